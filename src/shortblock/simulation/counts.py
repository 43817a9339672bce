"""What a simulated point is made of: sums that add, and the intervals that follow from them."""

import math
from collections.abc import Mapping
from operator import add
from typing import NamedTuple

from scipy.special import betaincinv

NOT_MEASURED = math.inf
"""The sum of what a decoder does not give: soft output, or a check of its own."""


class Sums(NamedTuple):
    """Sums over independent trials. Each has a weight w, e wrong bits and f wrong blocks."""

    trials: int = 0
    bit_errors: int = 0
    block_errors: int = 0
    bits: float = 0.0
    """Σ w·e."""
    bits_squared: float = 0.0
    blocks: float = 0.0
    """Σ w·f."""
    blocks_squared: float = 0.0
    entropy: float = 0.0
    """Σ w·(the trial's summed binary cross-entropy), in bits."""
    undetected: float = 0.0
    """Σ w·(the wrong blocks that passed the code's own check)."""

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(add, self, other))

    @property
    def effective_errors(self) -> float:
        """How many equal, independent errors would pin the BER down as well as these do."""
        return self.bits**2 / self.bits_squared if self.bits_squared else 0.0


class Stream(NamedTuple):
    """A sequence of chunks, each with its own size and random numbers.

    A GPU has other random numbers than a CPU, and needs far larger chunks. So its samples of a
    seed are another stream, which adds to the CPU's.
    """

    seed: int
    gpu: bool = False


class Run(NamedTuple):
    """The sums of one stream's chunks 0, 1, … `chunks` − 1."""

    chunks: int = 0
    sums: Sums = Sums()


Tally = Mapping[Stream, Run]
"""Every sample of a point. A stream's chunks are always taken in order, so the union of two sets
of samples is the longer run of each stream."""


def union(first: Tally, second: Tally) -> dict[Stream, Run]:
    """The samples that are in either, each once."""
    streams = sorted({*first, *second})
    return {one: max(first.get(one, Run()), second.get(one, Run())) for one in streams}


def total(tally: Tally) -> Sums:
    sums = Sums()
    for stream in sorted(tally):
        sums = sums.plus(tally[stream].sums)
    return sums


class Rate(NamedTuple):
    value: float
    low: float
    high: float


def error_rate(first: float, second: float, trials: int, max_weight: float) -> Rate:
    """The mean of `trials` weighted error fractions, from their sum and sum of squares.

    The 95% interval is Clopper and Pearson's, at the binomial sample size that has the same
    variance (the method of Korn and Graubard). With no errors the value is the upper bound.

    >>> error_rate(0, 0, 1000, max_weight=1.0)
    Rate(value=0.003, low=0.0, high=0.003)
    """
    unseen = min(3 * max_weight / trials, 1.0)
    if first == 0:
        return Rate(unseen, 0.0, unseen)
    mean = first / trials
    variance = (second / trials - mean**2) / trials
    if mean >= 1 or variance <= 0:
        return Rate(min(mean, 1.0), max(min(mean, 1.0) - unseen, 0.0), min(mean + unseen, 1.0))
    size = mean * (1 - mean) / variance
    errors = mean * size
    low = float(betaincinv(errors, size - errors + 1, 0.025))
    high = float(betaincinv(errors + 1, size - errors, 0.975))
    if errors < 10:
        # So few errors say little about their spread: allow for unseen ones of the heaviest kind.
        high = max(high, min(mean + unseen, 1.0))
    return Rate(mean, low, high)
