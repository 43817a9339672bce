"""Receivers in two stages: a fast one for every block, and a better one for those in doubt."""

from collections.abc import Callable

import torch
from torch import Tensor

# A block whose LLRs all exceed this has too little error probability left to be worth more work.
CERTAIN_LLR = 7.0

Rows = slice | Tensor


def in_doubt(llr: Tensor, axis: int = 1) -> Tensor:
    """Which blocks need the second stage, for LLRs with their bits along `axis`."""
    return llr.detach().abs().amin(axis) < CERTAIN_LLR


def redone(
    first: Tensor, doubt: Tensor, better: Callable[[Rows], Tensor], *, fixed_shapes: bool = False
) -> Tensor:
    """`first` `[blocks, k]`, with the rows in `doubt` replaced by `better` of those rows.

    Choosing rows is the one read back to the host. A graph, exported or replayed on a GPU, needs
    `fixed_shapes`, and so takes every block through both stages.
    """
    if fixed_shapes or torch.compiler.is_exporting():
        return torch.where(doubt[:, None], better(slice(None)), first)
    rows = doubt.nonzero()[:, 0]
    if not (count := len(rows)):
        return first.contiguous()
    # oneDNN compiles a kernel for each new shape, which takes milliseconds. So sizes are rounded up
    # to five binary digits.
    spare = -count % 2 ** max(count.bit_length() - 5, 0)
    return first.index_copy(0, rows, better(torch.cat([rows, rows[:spare]]))[:count])
