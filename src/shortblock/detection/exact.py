"""The `exact` receiver on the relay: the coloured-noise likelihood, summed over the prior on h_rr.

The prior is laid out as rings of Gaussian cells. Each cell's centre sets the Kalman filter, and
its width is integrated in closed form, so two dozen cells serve at any SNR.
"""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.core.receiver import Receiver
from shortblock.detection.knowledge import RelayKnowledge
from shortblock.detection.likelihood import Belief, gaussian_scorer
from shortblock.detection.posterior import Scorer
from shortblock.detection.relay import LoopReceiver, RelayReceiver, genie_belief, mean_belief

# A block whose LLRs all exceed this has too little error probability left to be worth more work.
CERTAIN_LLR = 7.0
# |h_rr|²/σ_rr² is Exp(1). Where it is unknown, this cuts it into an inner and an outer ring.
_RING_EDGE = 0.5
# Without CSI the gain is a product of two fades, and far likelier to be tiny than one Gaussian
# allows. So |h_rd|² is cut in two as well.
_HOP_EDGE = 0.15


class ExactReceiver(Receiver):
    """Decodes every block with a fast receiver, and those left in doubt again with a better one."""

    name = "exact"

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.fast, self.better = LoopReceiver(link), MixtureReceiver(link)

    def forward(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        llr = self.fast.forward(y, csi, codebook)
        doubt = _in_doubt(llr)
        if torch.compiler.is_exporting():  # a graph cannot choose its rows
            return torch.where(doubt[:, None], self.better.forward(y, csi, codebook), llr)
        rows = doubt.nonzero()[:, 0]
        if not len(rows):
            return llr
        return llr.index_copy(0, rows, self.better.forward(y[rows], csi[rows], codebook))

    def decide(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        llr = self.fast.forward(y, csi, codebook)
        rows = _in_doubt(llr).nonzero()[:, 0]
        return (llr > 0).index_copy(0, rows, self.better.decide(y[rows], csi[rows], codebook))


def _in_doubt(llr: Tensor) -> Tensor:
    return llr.detach().abs().amin(1) < CERTAIN_LLR


class MixtureReceiver(RelayReceiver):
    """Sums the likelihood of every codeword over the cells of the prior."""

    hypotheses = 24  # at most

    def metric(self, y: SplitComplex, known: RelayKnowledge, codebook: Tensor) -> Scorer:
        if known.h_rr is not None:
            return gaussian_scorer(y, genie_belief(known), codebook)
        belief, count = _mixture(y, known)
        repeated = SplitComplex(*(part.repeat_interleave(count, 1) for part in y))
        return gaussian_scorer(repeated, belief, codebook, count)


def _halves(edge: float, like: Tensor) -> tuple[Tensor, Tensor]:
    """Equally likely values `[4, 2]` of Exp(1) on each side of `edge`, and the sides' masses."""
    outer = math.exp(-edge)
    mass = like.new_tensor([1 - outer, outer])
    middles = like.new_tensor([[0.125], [0.375], [0.625], [0.875]])
    return -(like.new_tensor([outer, 0]) + mass * middles).log(), mass


def _mixture(y: SplitComplex, known: RelayKnowledge) -> tuple[Belief, int]:
    """A belief for each cell of each block, and the number of cells.

    The axes here are [second hop, ring, phase, block], after one for the values within a ring.
    """
    one = known.noise.new_ones(1)
    shares, mass = (one[None], one) if known.rsi_known else _halves(_RING_EDGE, one)
    # The less else is known, the less a finer grid of phases gains.
    phases = 4 if known.blind else 20 if known.rsi_known else 12
    phases = phases if known.link.has_loop else 1
    loop_power = shares[:, None, :, None, None] * known.rsi
    mass = mass[None]
    if known.blind:
        powers, hop_mass = _halves(_HOP_EDGE, one)
        second_hop = powers.mean(0)[:, None, None, None]
        known = replace(known, second_hop=second_hop, hops_variance=second_hop)
        mass = hop_mass[:, None] * mass
    belief = mean_belief(known, loop_power)
    radii = known.relay_gain(loop_power) * loop_power.sqrt()
    radius = radii.mean(0)
    arc = 2 * math.pi / phases
    # The first phase is that of the block's own lag-one correlation, where a strong pole lies.
    lag = y.times_conjugate(y.delayed()).total().polar()[1]
    steps = torch.arange(phases, dtype=one.dtype, device=one.device)[:, None]
    belief = replace(
        belief,
        radius=radius,
        angle=torch.atan2(lag.im, lag.re) + arc * steps,
        pole_variance=(arc * radius).square() / 12 + 1.5 * (radii - radius).square().mean(0),
        log_prior=mass.log()[..., None, None],
    )
    shape = (*mass.shape, phases, y.re.shape[1])
    cells: dict[str, Any] = {
        name: value.expand(shape).permute(3, 0, 1, 2).flatten()
        for name, value in vars(belief).items()
        if isinstance(value, Tensor)
    }
    return replace(belief, **cells), mass.numel() * phases
