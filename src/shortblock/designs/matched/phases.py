"""A codebook of constant modulus, stored in one byte a symbol."""

import math
from typing import Self

import torch
from torch import Tensor

from shortblock.core.modem import Modem
from shortblock.modems.table import CodebookModem

_STEP = 2 * math.pi / 256


class PhaseCodebook(CodebookModem):
    """Each symbol is a point of 256-PSK. Rounding to that adds an error 43 dB under the signal."""

    design = "matched-phases"
    phases: Tensor

    def __init__(self, k: int, n: int, scheme: None = None, receiver: None = None) -> None:
        super().__init__(k, n)
        del self.pairs
        self.register_buffer("phases", torch.zeros(2**k, n, dtype=torch.uint8))

    @classmethod
    def rounded(cls, modem: Modem) -> Self:
        """The phases of the codewords of `modem`, with its link and the record of its training."""
        table = cls(modem.k, modem.n)
        table.phases.copy_((modem.codebook.angle() / _STEP).round() % 256)
        table.link, table.recipe, table.history = modem.link, modem.recipe, modem.history
        return table

    @property
    def codebook(self) -> Tensor:
        angles = _STEP * self.phases.float()
        return torch.complex(angles.cos(), angles.sin())
