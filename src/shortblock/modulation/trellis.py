"""The shape of a trellis code: which bits each channel use carries, and which it remembers."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.modulation.uncoded import dealt

MAX_BITS_PER_USE = 4


@dataclass(frozen=True)
class Trellis:
    """Use t takes `fresh[t]` new bits, and sends a symbol chosen by those and the last `memory`.

    That window of bits, read as a number, is a branch. Its low `memory` bits are the next state.
    """

    fresh: tuple[int, ...]
    memory: int

    @classmethod
    def spread(cls, k: int, n: int, memory: int, *, pilot: bool, sparse: bool = False) -> "Trellis":
        """`k` bits dealt over `n` uses, the first of which may be left as a pilot.

        If `sparse`, uses carry two bits or none where they would otherwise carry one.

        >>> Trellis.spread(6, 7, 4, pilot=True).fresh
        (0, 1, 1, 1, 1, 1, 1)
        >>> Trellis.spread(6, 7, 4, pilot=True, sparse=True).fresh
        (0, 2, 0, 2, 0, 2, 0)
        """
        uses = n - pilot
        if k > MAX_BITS_PER_USE * uses:
            least = -(-k // MAX_BITS_PER_USE) + pilot
            raise InputError(f"k={k} needs n of at least {least} on this link, not {n}")
        loaded = min(-(-k // 2) if sparse else k, uses)
        return cls((0,) * pilot + dealt(k, uses, loaded), memory)

    @property
    def windows(self) -> list[int]:
        """How many bits choose each use's symbol."""
        ends = accumulate(self.fresh)
        return [min(end, self.memory + new) for end, new in zip(ends, self.fresh, strict=True)]

    @property
    def branches(self) -> list[int]:
        return [2**window for window in self.windows]

    def places(self) -> Tensor:
        """`[k, n]`: bits times this matrix are the branch taken at each use."""
        places = torch.zeros(sum(self.fresh), len(self.fresh), dtype=torch.float32)
        for t, (end, window) in enumerate(zip(accumulate(self.fresh), self.windows, strict=True)):
            places[end - window : end, t] = 2.0 ** torch.arange(window - 1, -1, -1)
        return places
