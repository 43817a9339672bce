"""From log-likelihoods to posterior masses and LLRs. Scores are in base 2: exp2 is the fast one."""

import math

import torch
from torch import Tensor

from shortblock.core.labels import bits_of_table, label_table

LOG2_E = 1 / math.log(2)
MIN_NOISE = 1e-14
# A codeword keeps at least this log2 mass beside the best one. So LLRs stay finite (below 70)
# with their sign intact, and nothing becomes a slow subnormal number.
LOG2_FLOOR = -100.0


def floored(values: Tensor, floor: float) -> Tensor:
    """`clamp_min_`, with a gradient that takes a third of its time."""
    return torch.threshold_(values, floor, floor)


def best_of(scores: Tensor) -> Tensor:
    """The largest of scores `[codewords, ..., blocks]` for each block, with no gradient."""
    best = scores.detach().amax(0)
    return best.flatten(0, -2).amax(0) if best.ndim > 1 else best


def mass_of(scores: Tensor, best: Tensor | None = None) -> Tensor:
    """The posterior `[codewords, blocks]`, in units of each block's `best` score.

    `scores` `[codewords, ..., blocks]` is overwritten. Any middle axes hold hypotheses about the
    channel, and are summed over.
    """
    best = best_of(scores) if best is None else best
    mass = floored(scores.sub_(best), LOG2_FLOOR).exp2_()
    return mass.sum(tuple(range(1, mass.ndim - 1))) if mass.ndim > 2 else mass


def label_sides(codewords: int, device: torch.device) -> Tensor:
    """`[2k, codewords]`: which codewords have a one at each bit, then which have a zero."""
    ones = label_table(bits_of_table(codewords), device).T
    return torch.cat([ones, 1 - ones])


def llrs_of(sides: Tensor) -> Tensor:
    """The masses `[2k, blocks]` of ones and zeros → LLRs `[blocks, k]`, as a view."""
    ones, zeros = sides.log().chunk(2)
    return (ones - zeros).T
