"""The `nearest`, `loop` and `genie` receivers, for any codebook on the relay."""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.detection.knowledge import RelayKnowledge
from shortblock.detection.likelihood import Belief, gaussian_scorer, linear_features
from shortblock.detection.posterior import LOG2_E, Scorer, ScoringReceiver


class RelayReceiver(ScoringReceiver):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link

    def scorer(self, y: Tensor, csi: CSI, codebook: Tensor) -> Scorer:
        known = RelayKnowledge.of(csi, self.link, y.shape[1])
        return self.metric(SplitComplex.of(y).times_conjugate(known.phase), known, codebook)

    def metric(self, y: SplitComplex, known: RelayKnowledge, codebook: Tensor) -> Scorer:
        """The scorer for `y`, from which the known phase of the gain has been turned."""
        raise NotImplementedError


class NearestReceiver(RelayReceiver):
    """The closest codeword, with the loop treated as noise."""

    name = "nearest"

    def metric(self, y: SplitComplex, known: RelayKnowledge, codebook: Tensor) -> Scorer:
        belief = mean_belief(known)
        noise = belief.noise * (1 + belief.relay_noise) + belief.pole_variance * known.second_hop
        zero = torch.zeros_like(noise)
        flat = replace(belief, noise=noise, relay_noise=zero, pole_variance=zero)
        return gaussian_scorer(y, flat, codebook)


class LoopReceiver(RelayReceiver):
    """Models the loop as a one-pole filter in white noise, and integrates out what is unknown."""

    name = "loop"

    def metric(self, y: SplitComplex, known: RelayKnowledge, codebook: Tensor) -> Scorer:
        belief = mean_belief(known)
        noise = belief.noise * (1 + belief.relay_noise + belief.pole_variance)
        zero = torch.zeros_like(noise)
        white = replace(belief, noise=noise, relay_noise=zero)
        if known.hops_variance is not None:
            return gaussian_scorer(y, white, codebook)
        if known.h_rr is not None:
            pole = known.h_rr.scaled(known.relay_gain(known.rsi))
            y, white = y.minus(y.delayed().times(pole)), replace(white, pole_variance=zero)
        elif known.rsi_known and known.link.has_loop:
            return _unknown_phase(y, belief.gain, belief.pole_variance, noise, codebook)
        return gaussian_scorer(y, white, codebook)


class GenieReceiver(RelayReceiver):
    """The exact likelihood with h_rr known. No real receiver can beat it."""

    name = "genie"

    def scorer(self, y: Tensor, csi: CSI, codebook: Tensor) -> Scorer:
        csi.need("h_rr")
        return super().scorer(y, csi, codebook)

    def metric(self, y: SplitComplex, known: RelayKnowledge, codebook: Tensor) -> Scorer:
        return gaussian_scorer(y, genie_belief(known), codebook)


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
        relay_noise=power * known.second_hop,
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


def _unknown_phase(
    y: SplitComplex, gain: Tensor, pole_power: Tensor, noise: Tensor, codebook: Tensor
) -> Scorer:
    """−‖y − g·c‖²/v + ln I0(2|a|·|dᴴ(y − g·c)|/v), for a pole of known size."""
    energies = SplitComplex.of(codebook).energy().sum(0)[:, None]
    table = torch.cat([linear_features(codebook), energies], 1)
    distance = torch.cat([*y.scaled(2 * gain), -gain.square()[None]]) * (LOG2_E / noise)

    offset_table = torch.cat([linear_features(codebook), torch.ones_like(energies)], 1)
    d = y.delayed().scaled(2 * (pole_power + 1e-30).sqrt() / noise)
    overlap, d = y.times_conjugate(d).total(), d.scaled(-gain)
    real = torch.cat([d.re, d.im, overlap.re[None]])
    imaginary = torch.cat([-d.im, d.re, overlap.im[None]])

    def score(part: slice) -> Tensor:
        argument = SplitComplex(
            *(matmul(offset_table, terms[:, part]) for terms in (real, imaginary))
        )
        return matmul(table, distance[:, part]).add_(_log2_bessel(argument.energy()))

    return score


def _log2_bessel(square: Tensor) -> Tensor:
    """log2 I0(x) + a constant, from x². Within 0.015 nat; torch's i0e is slow and cannot export."""
    root = (square + 0.473).sqrt_()
    return torch.add((root - 0.0906).log2().mul_(-0.5), root, alpha=LOG2_E)
