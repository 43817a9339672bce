"""The exact posterior on `awgn` and `rayleigh`."""

from collections.abc import Callable

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.detection.codewords import Codewords, energy_features, linear_features
from shortblock.detection.exhaustive import Metric, ScoringReceiver
from shortblock.detection.likelihood import Belief, Form, form_metric
from shortblock.detection.posterior import LOG2_E, MIN_NOISE
from shortblock.detection.stages import redone

# Scores are as large as Σ|h|²/N0. Above this, their rounding in float32 swamps the faded uses,
# which alone tell apart codewords that agree on the others.
_MOST_SNR = 1e5


class DirectReceiver(ScoringReceiver):
    """Exact for a gain that is known, estimated or unknown, and codewords of any energy.

    y may have an axis of antennas before its uses, whose gains and noises are independent.
    """

    name = "exact"

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link, self.precise = link, _InDoublePrecision()

    def terms(self, n: int) -> int:
        return 3 * n

    def metric(self, y: Tensor, csi: CSI) -> Metric:
        noise = csi.need("noise_power").clamp_min(MIN_NOISE)
        signal = _by_use(y)
        if self.link.channel == "awgn" and csi.h is None:
            return _known_gain(signal, torch.ones_like(signal.re[:1]), noise)
        error: Tensor | None
        if self.link.csi == "none" and csi.h is None:
            zero = torch.zeros_like(signal.re[:1])
            h, error = SplitComplex(zero, zero), torch.ones_like(noise)
        else:
            h, error = _by_use(csi.need("h")), csi.estimation_error
        if error is None:
            return _known_gain(signal.times_conjugate(h), h.energy(), noise)
        if self.link.fading == "use":
            return _uncertain_gains(signal, h, error, noise)
        return _uncertain_gain(signal, h.at(0), error, noise)

    def reduced(
        self, y: Tensor, csi: CSI, code: Codewords, reduce: Callable[[Metric, Codewords], Tensor]
    ) -> Tensor:
        """Blocks with known fades that differ by use take a second stage at a very high SNR."""
        first, h = super().reduced(y, csi, code, reduce), csi.h
        if h is None or h.shape[-1] == 1 or csi.estimation_error is not None:
            return first
        if code.codebook.requires_grad or torch.compiler.is_exporting():
            return first  # graphs keep to float32
        power = torch.view_as_real(h).flatten(1).square().sum(1)
        strong = power > _MOST_SNR * csi.need("noise_power")
        return redone(first, strong, lambda at: self.precise.reduced(y[at], csi[at], code, reduce))


class _InDoublePrecision(ScoringReceiver):
    """−‖y − h·c‖²/N0, which is small for a likely codeword however large its terms are."""

    def metric(self, y: Tensor, csi: CSI) -> Metric:
        y, h = y.to(torch.complex128), csi.need("h").to(torch.complex128)
        signal, gain = _by_use(y), _by_use(h)
        energy = signal.energy().sum(0, keepdim=True)
        terms = torch.cat([*signal.times_conjugate(gain), gain.energy(), -energy]).sum(1)
        scale = LOG2_E / csi.need("noise_power").clamp_min(MIN_NOISE).double()
        return Metric(lambda code, terms: code.dot(_doubled, terms).float(), (terms * scale,))


def _doubled(codebook: Tensor) -> Tensor:
    features = _distance_features(codebook.to(torch.complex128))
    return torch.cat([features, torch.ones_like(features[:, :1])], 1)


def _by_use(z: Tensor) -> SplitComplex:
    """`[blocks, (antennas,) uses]` → `[uses, antennas, blocks]`."""
    return SplitComplex.of(z.mT if z.ndim == 3 else z[..., None])


def _known_gain(matched: SplitComplex, power: Tensor, noise: Tensor) -> Metric:
    """(2·Re(cᴴ·h̄y) − Σ|h|²|c|²)/N0, from h̄y and |h|²."""
    terms = torch.cat([*matched, power.expand_as(matched.re)])
    combined = terms[:, 0] if terms.shape[1] == 1 else terms.sum(1)
    return Metric(
        lambda code, terms: code.dot(_distance_features, terms), (combined * (LOG2_E / noise),)
    )


def _distance_features(codebook: Tensor) -> Tensor:
    c = SplitComplex.of(codebook)
    return torch.cat([2 * c.re, 2 * c.im, -c.energy()]).T


def _uncertain_gain(y: SplitComplex, h: SplitComplex, error: Tensor, noise: Tensor) -> Metric:
    """Each antenna's block is CN(ĥ·c, σ_e²·c·cᴴ + N0·I)."""
    size, phase = h.polar()
    white = torch.cat(y.times_conjugate(phase)) * noise.rsqrt()
    zero = torch.zeros_like(noise)
    ones = torch.ones_like(y.re)
    form = Form(white, ones, ones, energy_features, lambda: torch.zeros_like(size))
    belief = Belief(
        noise=noise,
        relay_noise=zero,
        radius=zero,
        angle=zero,
        pole_variance=zero,
        gain=size,
        gain_variance=error,
    )
    each = form_metric(form, belief)
    return Metric(lambda code, *terms: each.score(code, *terms).sum(1), each.terms)


def _uncertain_gains(y: SplitComplex, h: SplitComplex, error: Tensor, noise: Tensor) -> Metric:
    """Each use at each antenna is CN(ĥ·c, σ_e²·|c|² + N0), independently of the others."""
    n = len(y.re)

    def score(code: Codewords, signals: Tensor, error: Tensor, noise: Tensor) -> Tensor:
        parts = code.table(linear_features).T[..., None, None]

        def use(t: int) -> Tensor:
            c, (y_re, y_im, h_re, h_im) = SplitComplex(parts[t], parts[n + t]), signals[t::n]
            variance = torch.addcmul(noise, c.energy(), error)
            miss = SplitComplex(y_re, y_im).minus(c.times(SplitComplex(h_re, h_im)))
            return -LOG2_E * miss.energy() / variance - variance.log2()

        return sum(map(use, range(1, n)), use(0)).sum(1)

    return Metric(score, (torch.cat([*y, *(part.expand_as(y.re) for part in h)]), error, noise))
