"""The `nearest`, `loop` and `genie` receivers, for any codebook on the relay."""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.detection.codewords import Codewords, linear_features
from shortblock.detection.exhaustive import Metric, ScoringReceiver
from shortblock.detection.knowledge import RelayKnowledge
from shortblock.detection.likelihood import Belief, gaussian_metric
from shortblock.detection.posterior import LOG2_E


class RelayReceiver(ScoringReceiver):
    """A subclass writes `aligned_metric`."""

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link

    def metric(self, y: Tensor, csi: CSI) -> Metric:
        known = RelayKnowledge.of(csi, self.link, y.shape[1])
        return self.aligned_metric(SplitComplex.of(y).times_conjugate(known.phase), known)

    def aligned_metric(self, y: SplitComplex, known: RelayKnowledge) -> Metric:
        """The metric of `y` `[n, blocks]`, with the known phase of the gain turned out of it."""
        raise NotImplementedError


class NearestReceiver(RelayReceiver):
    """The closest codeword, with the loop treated as noise."""

    name = "nearest"

    def aligned_metric(self, y: SplitComplex, known: RelayKnowledge) -> Metric:
        belief = mean_belief(known)
        noise = belief.noise * (1 + belief.relay_noise) + belief.pole_variance * known.second_hop
        zero = torch.zeros_like(noise)
        flat = replace(belief, noise=noise, relay_noise=zero, pole_variance=zero)
        return gaussian_metric(y, flat)


class LoopReceiver(RelayReceiver):
    """Models the loop as a one-pole filter in white noise, and integrates out what is unknown."""

    name = "loop"

    def aligned_metric(self, y: SplitComplex, known: RelayKnowledge) -> Metric:
        belief = mean_belief(known)
        noise = belief.noise * (1 + belief.relay_noise + belief.pole_variance)
        zero = torch.zeros_like(noise)
        white = replace(belief, noise=noise, relay_noise=zero)
        if known.hops_variance is not None:
            return gaussian_metric(y, white)
        if known.h_rr is not None:
            pole = known.h_rr.scaled(known.relay_gain(known.rsi))
            y, white = y.minus(y.delayed().times(pole)), replace(white, pole_variance=zero)
        elif known.rsi_known and known.link.has_loop:
            return _unknown_phase(y, white)
        return gaussian_metric(y, white)


class GenieReceiver(RelayReceiver):
    """The exact likelihood with h_rr known. No real receiver can beat it."""

    name = "genie"

    def metric(self, y: Tensor, csi: CSI) -> Metric:
        csi.need("h_rr")
        return super().metric(y, csi)

    def aligned_metric(self, y: SplitComplex, known: RelayKnowledge) -> Metric:
        return gaussian_metric(y, genie_belief(known))


def mean_belief(known: RelayKnowledge, loop_power: Tensor | None = None) -> Belief:
    """The Gaussian with the moments of the pole and the gain, the pole's phase being unknown.

    `loop_power` has equally likely values of |h_rr|² along its first axis; by default, all.
    """
    loop_power = known.loop_powers() if loop_power is None else loop_power
    alpha = known.relay_gain(loop_power)
    mean, power = alpha.mean(0), alpha.square().mean(0)
    variance = None
    if not known.rsi_known and known.given_gain is None:
        variance = (alpha - mean).square().mean(0) * known.hops.square()
    if known.hops_variance is not None:
        variance = power * known.hops_variance + (0 if variance is None else variance)
    return Belief(
        noise=known.noise,
        relay_noise=power * (known.second_hop * known.relay_noise),
        radius=torch.zeros_like(mean),
        angle=torch.zeros_like(mean),
        pole_variance=(alpha.square() * loop_power).mean(0),
        gain=mean * known.hops,
        gain_variance=variance,
        phase_known=known.hops_variance is None,
    )


def genie_belief(known: RelayKnowledge) -> Belief:
    """The belief of a destination that knows h_rr."""
    assert known.h_rr is not None
    belief = mean_belief(known)
    size, phase = known.h_rr.polar()
    return replace(
        belief,
        radius=size * known.relay_gain(known.rsi),
        angle=torch.atan2(phase.im, phase.re),
        pole_variance=torch.zeros_like(size),
    )


def _unknown_phase(y: SplitComplex, belief: Belief) -> Metric:
    """−‖y − g·c‖²/v + ln I0(2|a|·|dᴴ(y − g·c)|/v), for a pole of known size."""
    gain, noise = belief.gain, belief.noise
    distance = torch.cat([*y.scaled(2 * gain), -gain.square()[None]]) * (LOG2_E / noise)
    d = y.delayed().scaled(2 * (belief.pole_variance + 1e-30).sqrt() / noise)
    overlap, d = y.times_conjugate(d).total(), d.scaled(-gain)
    real = torch.cat([d.re, d.im, overlap.re[None]])
    imaginary = torch.cat([-d.im, d.re, overlap.im[None]])

    def score(code: Codewords, distance: Tensor, *parts: Tensor) -> Tensor:
        real, imaginary = (code.dot(linear_features, part) for part in parts)
        bessel = _log2_bessel(real.square_().addcmul_(imaginary, imaginary))
        return bessel.add_(code.dot(_distance_features, distance))

    return Metric(score, (distance, real, imaginary))


def _distance_features(codebook: Tensor) -> Tensor:
    """`[codewords, 2n + 1]`: real parts, imaginary parts and ‖c‖²."""
    c = SplitComplex.of(codebook)
    return torch.cat([*c, c.energy().sum(0, keepdim=True)]).T


def _log2_bessel(square: Tensor) -> Tensor:
    """log2 I0(x) + a constant, from x². Within 0.015 nat; torch's i0e is slow and cannot export."""
    root = square.add_(0.473).sqrt_()
    return (root - 1.0906).log1p_().mul_(-LOG2_E / 2).add_(root, alpha=LOG2_E)
