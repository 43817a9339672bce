"""The `exact` receiver on the relay: the coloured-noise likelihood, summed over the prior on h_rr.

The prior is laid out as rings of Gaussian cells. Each cell's centre sets the Kalman filter, and
its width is integrated in closed form, so two dozen cells serve at any SNR.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.core.receiver import Receiver
from shortblock.detection.codewords import Codewords
from shortblock.detection.exhaustive import Metric
from shortblock.detection.knowledge import RelayKnowledge
from shortblock.detection.likelihood import Belief, gaussian_metric
from shortblock.detection.relay import LoopReceiver, RelayReceiver, genie_belief, mean_belief
from shortblock.detection.shortlist import MAX_FULL_BITS, list_decoded
from shortblock.detection.stages import in_doubt, redone

# |h_rr|²/σ_rr² is Exp(1). Where it is unknown, this cuts it into an inner and an outer ring.
_RING_EDGE = 0.5
# Without CSI the gain is a product of two fades, and far likelier to be tiny than one Gaussian
# allows. So |h_rd|² is cut in two as well.
_HOP_EDGE = 0.15
_MAX_CELLS = 24


class ExactReceiver(Receiver[Codewords]):
    """Decodes every block with a fast metric, and those left in doubt again under the mixture."""

    name = "exact"

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.loop, self.cell, self.mixture = LoopReceiver(link), _OneCell(link), _Mixture(link)

    def prepare(self, codebook: Tensor) -> Codewords:
        return Codewords(codebook)

    def forward(self, y: Tensor, csi: CSI, codebook: Codewords) -> Tensor:
        if codebook.k > MAX_FULL_BITS:
            return list_decoded(self.cell, self.mixture, y, csi, codebook, decide=False)
        llr = self.loop.forward(y, csi, codebook)
        return redone(llr, in_doubt(llr), lambda at: self.mixture.forward(y[at], csi[at], codebook))

    def decide(self, y: Tensor, csi: CSI, codebook: Codewords) -> Tensor:
        if codebook.k > MAX_FULL_BITS:
            return list_decoded(self.cell, self.mixture, y, csi, codebook, decide=True)
        llr = self.loop.forward(y, csi, codebook)
        return redone(
            llr > 0, in_doubt(llr), lambda at: self.mixture.decide(y[at], csi[at], codebook)
        )


class _OneCell(RelayReceiver):
    """One Gaussian for the pole, drawn towards the block's own lag-one correlation."""

    def aligned_metric(self, y: SplitComplex, known: RelayKnowledge) -> Metric:
        belief = _drawn(mean_belief(known), y) if known.h_rr is None else genie_belief(known)
        occam = torch.full_like(belief.noise, 0.5 if belief.phase_known else 1.0)
        return gaussian_metric(y, replace(belief, occam=occam))


def _drawn(prior: Belief, y: SplitComplex) -> Belief:
    """With the codeword taken as noise, the pole's phase is von Mises, of concentration 2κ.

    Its mean then has I1/I0 ≈ κ/√(1 + κ²) of its size.
    """
    size, phase = y.times_conjugate(y.delayed()).total().polar()
    power = prior.pole_variance + 1e-30
    rest = prior.gain.square() + prior.noise * (1 + prior.relay_noise + power)
    rest = rest if prior.gain_variance is None else rest + prior.gain_variance
    kappa = (power.sqrt() * size / rest).clamp_max(1e3)
    doubt = power / (1 + kappa.square())
    radius = kappa * doubt.sqrt()
    return replace(
        prior,
        radius=radius,
        angle=torch.atan2(phase.im, phase.re),
        pole_variance=doubt + 0.3 * radius.square(),  # a codeword is not quite noise
        relay_noise=prior.relay_noise + doubt,
    )


class _Mixture(RelayReceiver):
    """Sums the likelihood of a codeword over the cells of the prior."""

    def terms(self, n: int) -> int:
        return _MAX_CELLS * super().terms(n) // 2

    def aligned_metric(self, y: SplitComplex, known: RelayKnowledge) -> Metric:
        if known.h_rr is not None:
            return gaussian_metric(y, genie_belief(known))
        return gaussian_metric(y.at((slice(None), None, None, None)), cells(y, known))


def _halves(edge: float, like: Tensor) -> tuple[Tensor, Tensor]:
    """Equally likely values `[4, 2]` of Exp(1) on each side of `edge`, and the sides' masses."""
    outer = math.exp(-edge)
    steps = torch.arange(4, dtype=like.dtype, device=like.device)
    inner = 1 - steps[:2]
    mass = outer + inner * (1 - 2 * outer)
    return -(inner * outer + mass * (steps[:, None] + 0.5) / 4).log(), mass


def cells(y: SplitComplex, known: RelayKnowledge) -> Belief:
    """A belief for each cell of each block, on the axes `[second hop, ring, phase, blocks]`."""
    one = known.noise.new_ones(1)
    shares, mass = (one[None], one) if known.rsi_known else _halves(_RING_EDGE, one)
    # The less else is known, the less a finer grid of phases gains.
    phases = 4 if known.blind else 20 if known.rsi_known else 12
    phases = phases if known.link.has_loop else 1
    loop_power = shares[:, None, :, None, None] * known.rsi
    mass = mass[None]
    if known.blind:
        powers, hop_mass = _halves(_HOP_EDGE, one)
        second_hop = powers.mean(0)[:, None, None, None] * known.second_hop
        known = replace(known, second_hop=second_hop, hops_variance=second_hop * known.first_hop)
        mass = hop_mass[:, None] * mass
    belief = mean_belief(known, loop_power)
    radii = known.relay_gain(loop_power) * loop_power.sqrt()
    radius = radii.mean(0)
    arc = 2 * math.pi / phases
    # The first phase is that of the block's own lag-one correlation, where a strong pole lies.
    lag = y.times_conjugate(y.delayed()).total().polar()[1]
    steps = torch.arange(phases, dtype=one.dtype, device=one.device)[:, None]
    return replace(
        belief,
        radius=radius.expand(*mass.shape, 1, -1),
        angle=torch.atan2(lag.im, lag.re) + arc * steps,
        pole_variance=(arc * radius).square() / 12 + 1.5 * (radii - radius).square().mean(0),
        log_prior=mass.log()[..., None, None],
    )
