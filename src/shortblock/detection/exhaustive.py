"""Scoring every codeword, in tiles that suit the device. The metrics themselves know no tiles.

Work for each block is done on long runs, where the cost of a torch call is small. Work for each
codeword is done on tiles, which on a CPU stay in cache.
"""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortblock.compute.tiles import in_batches, tiles
from shortblock.core.csi import CSI
from shortblock.core.labels import to_bits
from shortblock.core.receiver import Receiver
from shortblock.detection.codewords import Codewords
from shortblock.detection.posterior import LOG2_FLOOR, best_of, mass_of

_TILE_CODEWORDS = 2048

Reduction = Callable[[Tensor], Tensor]


class Metric(NamedTuple):
    """The log2-likelihood of some blocks, as a pure function of codewords."""

    score: Callable[..., Tensor]
    """`Codewords` and the terms → new scores `[codewords, ..., blocks]`."""
    terms: tuple[Tensor, ...]
    """Each has the blocks along its last axis. The first is `[features, ..., blocks]`."""

    def scores(self, code: Codewords) -> Tensor:
        return self.score(code, *self.terms)

    def tiles(self, elements: int) -> Iterator[tuple[slice, "Metric"]]:
        """Its blocks a tile at a time, where one hypothesis of one block takes `elements`."""
        first = self.terms[0]
        size = tile_elements(first) // (elements * math.prod(first.shape[1:-1]))
        # Whole vectors of blocks, and no power of two, whose rows would share their cache lines.
        for part in tiles(first.shape[-1], (size // 64 - 1 | 1) * 64 if size >= 128 else size + 1):
            yield part, Metric(self.score, tuple(term[..., part] for term in self.terms))


def tile_elements(like: Tensor) -> int:
    """How many numbers one array of a tile holds on the device of `like`."""
    return 2**19 if like.is_cpu else 2**26


def in_runs(work: Callable[[slice], Tensor], y: Tensor, scores: int, terms: int) -> Tensor:
    """`work` on runs of the blocks `y`, each of which has so many `scores` and `terms`."""
    _free_a_large_array()
    elements = tile_elements(y)
    longest = min(2 * elements // max(terms, 32), max(32 * elements // scores, 512))
    # Halving a batch that fits one run would cost about as much in calls as two threads gain.
    whole = not torch.compiler.is_exporting() and len(y) <= longest
    return (work(slice(None)) if whole else in_batches(work, y, max(longest, 1))).contiguous()


@cache
def _free_a_large_array() -> None:
    """glibc hands freed memory back to the system until it has seen an array this large freed.

    Until then every tile is faulted in anew, which costs up to as much as its arithmetic.
    """
    np.empty(30 * 2**20, np.uint8)


def scan(metric: Metric, code: Codewords, reduce: Reduction, join: Reduction) -> Tensor:
    """`reduce` the scores of each tile, which keeps the blocks along the last axis.

    A large codebook is cut into slices of whole rows, whose results are stacked for `join`.
    """
    count = len(code.codebook)
    parts = tiles(count, _TILE_CODEWORDS if code.codebook.is_cpu else count)

    def scanned(tile: Metric) -> Tensor:
        if len(parts) == 1:
            return reduce(tile.scores(code))
        return join(torch.stack([reduce(tile.scores(code.chosen(part))) for part in parts]))

    results = [scanned(tile) for _, tile in metric.tiles(count // len(parts))]
    return torch.cat(results, -1) if len(results) > 1 else results[0]


def marginals(metric: Metric, code: Codewords) -> Tensor:
    """The posterior mass of each row, then of each column: `[rows + columns, blocks]`."""

    def reduce(scores: Tensor) -> Tensor:
        best = best_of(scores)
        return torch.cat([best[None], *code.halves(mass_of(scores, best), torch.sum)])

    def join(sliced: Tensor) -> Tensor:
        scales = sliced[:, 0].detach()
        best = best_of(scales)
        masses = sliced[:, 1:] * mass_of(scales.clone(), best)[:, None]
        floor = code.rows * 2**LOG2_FLOOR  # so that LLRs saturate where they do without slices
        return torch.cat([best[None], code.joined(masses, torch.sum).clamp_min(floor)])

    return scan(metric, code, reduce, join)[1:]


def max_marginals(metric: Metric, code: Codewords) -> Tensor:
    """The best score in each row, then in each column: `[rows + columns, blocks]`."""
    return scan(
        metric,
        code,
        lambda scores: torch.cat(code.halves(scores, torch.amax)),
        lambda sliced: code.joined(sliced, torch.amax),
    )


def posterior(metric: Metric, code: Codewords) -> Tensor:
    """The unnormalised posterior of every codeword, `[codewords, blocks]`."""
    return torch.cat([mass_of(tile.scores(code)) for _, tile in metric.tiles(2**code.k)], 1)


def most_likely(metric: Metric, code: Codewords) -> Tensor:
    """The bits `[blocks, k]` of the most likely codeword."""

    def reduce(scores: Tensor) -> Tensor:
        if scores.ndim > 2:
            best = best_of(scores)
            scores = mass_of(scores, best).log2().add_(best)
        score, index = scores.detach().max(0)
        return torch.stack([score, index.to(score.dtype)])

    def join(sliced: Tensor) -> Tensor:
        score, winner = sliced[:, 0].max(0, keepdim=True)
        start = winner * (len(code.codebook) // len(sliced))
        return torch.cat([score, start + sliced[:, 1].gather(0, winner)])

    return to_bits(scan(metric, code, reduce, join)[1].long(), code.k) > 0


class ScoringReceiver(Receiver[Codewords]):
    """A receiver that scores every codeword. A subclass writes `metric`."""

    def metric(self, y: Tensor, csi: CSI) -> Metric:
        """Do the work that is the same for every codeword, and return the rest."""
        raise NotImplementedError

    def terms(self, n: int) -> int:
        """About how many terms its metric has for a block of `n` uses."""
        return (n + 1) ** 2

    def prepare(self, codebook: Tensor) -> Codewords:
        return Codewords(codebook)

    def forward(self, y: Tensor, csi: CSI, codebook: Codewords) -> Tensor:
        return self.reduced(y, csi, codebook, lambda of, code: code.llrs(marginals(of, code)))

    def decide(self, y: Tensor, csi: CSI, codebook: Codewords) -> Tensor:
        return self.reduced(y, csi, codebook, most_likely)

    def masses(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        """The unnormalised posterior `[blocks, codewords]`, for a codebook that is in training."""
        return posterior(self.metric(y, csi), Codewords(codebook)).T

    def reduced(
        self, y: Tensor, csi: CSI, code: Codewords, reduce: Callable[[Metric, Codewords], Tensor]
    ) -> Tensor:
        """`reduce` of the metric of each run of blocks, joined along the first axis."""

        def work(rows: slice) -> Tensor:
            return reduce(self.metric(y[rows], csi[rows]), code)

        return in_runs(work, y, len(code.codebook), self.terms(y.shape[-1]))
