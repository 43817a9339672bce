"""The `exact` receiver on the relay: the coloured-noise likelihood, summed over the prior on h_rr.

The prior is laid out as rings of Gaussian cells. Each cell's centre sets the Kalman filter, and
its width is integrated in closed form, so a few dozen cells serve at any SNR.
"""

import math

import torch
from torch import Tensor

from shortblock.algebra import Split
from shortblock.csi import CSI
from shortblock.link import Link
from shortblock.protocols import Receiver
from shortblock.receivers.knowledge import RelayKnowledge
from shortblock.receivers.likelihood import Belief, gaussian_scorer
from shortblock.receivers.posterior import Scorer
from shortblock.receivers.relay import LoopReceiver, RelayReceiver, genie_belief

# A block whose LLRs all exceed this has too little error probability left to be worth more work.
CERTAIN_LLR = 9.0
_PHASES = {"known size": 12, "unknown size": 8}
# |h_rr|²/σ_rr² is Exp(1). These are the edges of its rings.
_RING_EDGES = (0.0, 0.12, 0.6, 1.8, math.inf)
# Without CSI, |h_rd|² is split too: a weak block may come from either hop, with unlike noise.
_HOP_EDGES = (0.0, 0.12, math.inf)


class Rescoring(Receiver):
    """Decodes every block with a fast receiver, and those left in doubt again with a better one."""

    def __init__(self, name: str, fast: Receiver, better: Receiver) -> None:
        super().__init__()
        self._name, self.fast, self.better = name, fast, better

    @property
    def name(self) -> str:
        return self._name

    def forward(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        llr = self.fast.forward(y, csi, codebook)
        doubt = llr.detach().abs().amin(1) < CERTAIN_LLR
        if torch.compiler.is_exporting():  # a graph cannot choose its rows
            return torch.where(doubt[:, None], self.better.forward(y, csi, codebook), llr)
        rows = doubt.nonzero()[:, 0]
        if not len(rows):
            return llr
        return llr.index_copy(0, rows, self.better.forward(y[rows], csi[rows], codebook))

    def decide(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        llr = self.fast.forward(y, csi, codebook)
        rows = (llr.abs().amin(1) < CERTAIN_LLR).nonzero()[:, 0]
        return (llr > 0).index_copy(0, rows, self.better.decide(y[rows], csi[rows], codebook))


def exact_receiver(link: Link) -> Receiver:
    return Rescoring("exact", LoopReceiver(link), MixtureReceiver(link))


class MixtureReceiver(RelayReceiver):
    """Sums the likelihood of every codeword over the cells of the prior."""

    hypotheses = 32

    def metric(self, y: Split, known: RelayKnowledge, codebook: Tensor) -> Scorer:
        if known.h_rr is not None:
            return gaussian_scorer(y, genie_belief(known), codebook)
        belief, count = _mixture(y, known)
        repeated = Split(*(part.repeat_interleave(count, 1) for part in y))
        return gaussian_scorer(repeated, belief, codebook, count)


def _cells(edges: tuple[float, ...], like: Tensor, nodes: int = 4) -> tuple[Tensor, Tensor]:
    """Exp(1) cut at `edges` → equally likely values `[nodes, cells]` in each cell, and its mass."""
    tails = torch.exp(-like.new_tensor(edges))
    mass = tails[:-1] - tails[1:]
    middles = (torch.arange(nodes, dtype=like.dtype, device=like.device)[:, None] + 0.5) / nodes
    return -(tails[1:] + mass * middles).log(), mass


def _mixture(y: Split, known: RelayKnowledge) -> tuple[Belief, int]:
    """A belief for each cell of each block, and the number of cells.

    Tensors here have the axes [second hop, ring, phase, block].
    """
    one = known.noise.new_ones(1)
    if known.rsi_known:
        shares, ring_mass = one[None], one
    else:
        shares, ring_mass = _cells(_RING_EDGES, one)
    phases = _PHASES["known size" if known.rsi_known else "unknown size"]
    if not known.link.has_loop:
        phases = 1
    loop_power = shares[..., None, None] * known.rsi
    alpha = known.relay_gain(loop_power)
    radii = alpha * loop_power.sqrt()
    radius, mean, power = radii.mean(0), alpha.mean(0), alpha.square().mean(0)
    # A cell is as wide as its arc and as deep as its ring.
    spread = (radius * 2 * math.pi / phases).square() / 6 + 2 * (radii - radius).square().mean(0)

    second_hop, hop_mass, variance = known.second_hop, one, None
    if not known.rsi_known and known.given_gain is None:
        variance = (alpha - mean).square().mean(0) * known.hops.square()
    if known.blind:
        values, hop_mass = _cells(_HOP_EDGES, one)
        second_hop = values.mean(0)[:, None, None, None]
        variance = power * second_hop
    elif known.hops_variance is not None:
        variance = power * known.hops_variance + (0 if variance is None else variance)

    # The first phase is that of the block's own lag-one correlation, where a strong pole lies.
    lag = y.times_conjugate(y.delayed()).total().polar()[1]
    steps = torch.arange(phases, dtype=one.dtype, device=one.device)[:, None]
    fields = {
        "noise": known.noise,
        "relay_noise": power * second_hop,
        "radius": radius,
        "angle": torch.atan2(lag.im, lag.re) + steps * (2 * math.pi / phases),
        "pole_variance": spread,
        "gain": mean * known.hops,
        "log_prior": (hop_mass[:, None] * ring_mass).log()[..., None, None],
    }
    if variance is not None:
        fields["gain_variance"] = variance
    shape = (len(hop_mass), len(ring_mass), phases, y.re.shape[1])
    flat = {
        name: value.expand(shape).permute(3, 0, 1, 2).flatten() for name, value in fields.items()
    }
    return Belief(**flat, phase_known=known.hops_variance is None), math.prod(shape[:3])
