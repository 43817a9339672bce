"""List decoding of a large codebook: a fast metric picks codewords, and a better one rescores them.

The fast metric leaves only the best score of each row and of each column of labels. The shortlist
is where the best rows cross the best columns, so it holds the best codewords and their likely
rivals. The rows on the list share their mass anew by the better metric, and so do the columns.
The others keep theirs, so no bit lacks a rival, and a hopeless block keeps small LLRs.
"""

import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.labels import to_bits
from shortblock.detection.codewords import Codewords
from shortblock.detection.exhaustive import Metric, ScoringReceiver, in_runs, max_marginals
from shortblock.detection.posterior import mass_of
from shortblock.detection.stages import Rows, in_doubt, redone

MAX_FULL_BITS = 10
"""Up to this k, a list saves little, and every codeword is rescored."""
_SIDE = 16


def list_decoded(
    fast: ScoringReceiver,
    better: ScoringReceiver,
    y: Tensor,
    csi: CSI,
    code: Codewords,
    *,
    decide: bool,
) -> Tensor:
    """LLRs `[blocks, k]`, or to `decide`, the bits of the most likely codeword."""
    masses = fast.reduced(y, csi, code, lambda metric, code: mass_of(max_marginals(metric, code)).T)

    def rescored(at: Rows) -> Tensor:
        signal, state, first = y[at], csi[at], masses[at]

        def work(rows: slice) -> Tensor:
            return _rescored(better.metric(signal[rows], state[rows]), code, first[rows], decide)

        return in_runs(work, signal, _SIDE**2, better.terms(y.shape[1]))

    llr = code.llrs(masses.T)
    return redone(llr > 0 if decide else llr, in_doubt(llr), rescored)


def _rescored(metric: Metric, code: Codewords, masses: Tensor, decide: bool) -> Tensor:
    first = masses.split([code.rows, code.columns], 1)
    rows, columns = (half.topk(_SIDE, sorted=False) for half in first)
    listed = (rows.indices[:, :, None] * code.columns + columns.indices[:, None]).flatten(1)
    tiles = metric.tiles(2 * _SIDE**2)
    mass = torch.cat([mass_of(tile.scores(code.chosen(listed[at]))).T for at, tile in tiles])
    if decide:
        return to_bits(listed.gather(1, mass.argmax(1, keepdim=True))[:, 0], code.k) > 0
    grid = torch.unflatten(mass / mass.sum(1, keepdim=True), 1, (_SIDE, _SIDE))
    shared = [
        half.scatter(1, best.indices, grid.sum(axis) * best.values.sum(1, keepdim=True))
        for half, best, axis in zip(first, (rows, columns), (2, 1), strict=True)
    ]
    return code.llrs(torch.cat(shared, 1).T)
