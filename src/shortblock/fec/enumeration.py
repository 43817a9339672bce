"""Maximum-likelihood decoding of a small code, by scoring every word."""

from collections.abc import Callable

import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS, label_table
from shortblock.fec import gf2
from shortblock.fec.code import Decoder, accepted

CHEAP_BITS = 12
"""Up to this many information bits, scoring every word takes a few microseconds."""
# A word keeps at least this log mass beside the best one, so that LLRs stay finite.
_LOG_FLOOR = -69.0


class Enumeration(Decoder):
    """Its LLRs are the exact posterior."""

    name = "ml"
    labels: Tensor
    words: Tensor

    def __init__(self, generator: gf2.Matrix) -> None:
        super().__init__()
        if len(generator) > MAX_TABLE_BITS:
            raise InputError(
                f"ml scores all 2^k words, up to k={MAX_TABLE_BITS}: at k={len(generator)} use osd"
            )
        labels = label_table(len(generator))
        words = gf2.product(labels, torch.from_numpy(generator).float()).float()
        self.register_buffer("labels", labels, persistent=False)
        self.register_buffer("words", words, persistent=False)

    def forward(self, llr: Tensor) -> Tensor:
        return self._marginals(llr, self.labels)

    def posterior(self, llr: Tensor) -> Tensor:
        return self._marginals(llr, self.words)

    def check(self, llr: Tensor) -> tuple[Tensor, Tensor]:
        return accepted(self.labels[self._reduced(llr, lambda scores: scores.argmax(1))] > 0)

    def _marginals(self, llr: Tensor, bits: Tensor) -> Tensor:
        sides = torch.cat([bits, 1 - bits], 1)

        def masses(scores: Tensor) -> Tensor:
            scores = scores.sub_(scores.amax(1, keepdim=True)).clamp_min_(_LOG_FLOOR)
            return matmul(scores.exp_(), sides)

        # A coded bit that is always zero has no mass on one side.
        ones, zeros = self._reduced(llr, masses).log_().clamp_min_(_LOG_FLOOR).chunk(2, 1)
        return ones - zeros

    def _reduced(self, llr: Tensor, reduce: Callable[[Tensor], Tensor]) -> Tensor:
        rows = (2**19 if llr.is_cpu else 2**26) // len(self.words)
        return torch.cat([reduce(matmul(tile, self.words.T)) for tile in llr.split(rows)])
