"""The exact posterior on `awgn` and `rayleigh`."""

import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.detection.likelihood import Belief, gaussian_scorer, linear_features
from shortblock.detection.posterior import LOG2_E, MIN_NOISE, Scorer, ScoringReceiver


class DirectReceiver(ScoringReceiver):
    """Exact for a gain that is known, estimated or unknown, and codewords of any energy."""

    name = "exact"

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link

    def scorer(self, y: Tensor, csi: CSI, codebook: Tensor) -> Scorer:
        noise = csi.need("noise_power").clamp_min(MIN_NOISE)
        signal = SplitComplex.of(y)
        if self.link.channel == "awgn" and csi.h is None:
            return _known_gain(signal, torch.ones_like(noise), noise, codebook)
        if self.link.csi == "none" and csi.h is None:
            zero = torch.zeros_like(noise)[None]
            h, error = SplitComplex(zero, zero), torch.ones_like(noise)
        else:
            h, error = SplitComplex.of(csi.need("h")), csi.estimation_error
        if error is None:
            return _known_gain(signal.times_conjugate(h), h.energy(), noise, codebook)
        if self.link.fading == "use":
            return _uncertain_gains(signal, h, error, noise, codebook)
        size, phase = h.at(0).polar()
        zero = torch.zeros_like(noise)
        belief = Belief(
            noise=noise,
            relay_noise=zero,
            radius=zero,
            angle=zero,
            pole_variance=zero,
            gain=size,
            gain_variance=error,
        )
        return gaussian_scorer(signal.times_conjugate(phase), belief, codebook)


def _known_gain(matched: SplitComplex, power: Tensor, noise: Tensor, codebook: Tensor) -> Scorer:
    """(2·Re(cᴴ·h̄y) − Σ|h|²|c|²)/N0, from h̄y and |h|²."""
    table = torch.cat([2 * linear_features(codebook), -SplitComplex.of(codebook).energy().T], 1)
    terms = torch.cat([*matched, power.expand_as(matched.re)]) * (LOG2_E / noise)
    return lambda part: matmul(table, terms[:, part])


def _uncertain_gains(
    y: SplitComplex, h: SplitComplex, error: Tensor, noise: Tensor, codebook: Tensor
) -> Scorer:
    """Each use is CN(ĥ·c, σ_e²·|c|² + N0), independently of the others."""
    c = SplitComplex.of(codebook).at((..., None))
    h = SplitComplex(h.re.expand_as(y.re), h.im.expand_as(y.re))

    def use(t: int, part: slice) -> Tensor:
        variance = torch.addcmul(noise[part], c.at(t).energy(), error[part])
        miss = y.at((t, part)).minus(c.at(t).times(h.at((t, part))))
        return -LOG2_E * miss.energy() / variance - variance.log2()

    return lambda part: sum((use(t, part) for t in range(1, codebook.shape[1])), use(0, part))
