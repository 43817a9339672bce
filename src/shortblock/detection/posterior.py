"""From the scores of every codeword to LLRs, a cache-sized tile of blocks at a time."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.compute.tiles import in_batches, tiles
from shortblock.core.csi import CSI
from shortblock.core.labels import bits_of_table, label_table, to_bits
from shortblock.core.receiver import Receiver

LOG2_E = 1 / math.log(2)
MIN_NOISE = 1e-14
# A codeword keeps at least this log2 mass beside the best one. So LLRs stay finite (below 70)
# with their sign intact, and nothing becomes a slow subnormal number.
_LOG2_FLOOR = -100.0

Reduction = Callable[[Tensor], Tensor]
Scorer = Callable[[slice], Tensor]
"""Some of a batch's blocks → log2-likelihoods `[codewords, blocks, hypotheses]`, or without
the last axis. The caller may overwrite them. Base 2, because exp2 is the fast exponential."""


class ScoringReceiver(Receiver):
    """A receiver that scores every codeword. A subclass writes `scorer`."""

    hypotheses: int = 1
    """How many hypotheses about the channel each codeword is scored under."""

    def scorer(self, y: Tensor, csi: CSI, codebook: Tensor) -> Scorer:
        """Do the work that is the same for every codeword, and return the rest as a function."""
        raise NotImplementedError

    def forward(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        sides = label_sides(len(codebook), y.device)
        return self._reduced(y, csi, codebook, lambda mass: matmul(sides, mass), llrs_of)

    def masses(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        """The unnormalised posterior, `[blocks, codewords]`."""
        return self._reduced(y, csi, codebook, lambda mass: mass, torch.t)

    def decide(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        best = self._reduced(y, csi, codebook, lambda mass: mass.max(0).indices, torch.t)
        return to_bits(best, bits_of_table(len(codebook))) > 0

    def _reduced(
        self, y: Tensor, csi: CSI, codebook: Tensor, per_tile: Reduction, per_run: Reduction
    ) -> Tensor:
        """Apply `per_tile` to each tile's posterior, and `per_run` to a run of its results."""
        # Work for each block is done on long runs, where the cost of a torch call is small;
        # work for each codeword on short tiles, which stay in cache.
        run, elements = (2**15, 2**19) if y.is_cpu else (2**20, 2**26)
        tile = max(max(elements // len(codebook), 64) // self.hypotheses, 1)

        def work(rows: slice) -> Tensor:
            scorer = self.scorer(y[rows], csi[rows], codebook)
            parts = [per_tile(mass_of(scorer(part))) for part in tiles(y[rows].shape[0], tile)]
            return per_run(torch.cat(parts, -1))

        return in_batches(work, y, min(run // self.hypotheses, 32 * tile))


def mass_of(scores: Tensor) -> Tensor:
    """A `Scorer`'s output, which is overwritten → unnormalised posterior `[codewords, blocks]`."""
    best = scores.detach().amax(0)
    if scores.ndim == 3:
        best = best.amax(-1, keepdim=True).expand_as(best).contiguous()
    mass = scores.sub_(best).clamp_min_(_LOG2_FLOOR).exp2_()
    return mass.sum(-1) if mass.ndim == 3 else mass


def label_sides(codewords: int, device: torch.device) -> Tensor:
    """`[2k, codewords]`: which codewords have a one at each bit, then which have a zero."""
    ones = label_table(bits_of_table(codewords), device).T
    return torch.cat([ones, 1 - ones])


def llrs_of(sides: Tensor) -> Tensor:
    """The masses `[2k, blocks]` of ones and zeros → LLRs `[blocks, k]`."""
    ones, zeros = sides.log().chunk(2)
    return (ones - zeros).T.contiguous()
