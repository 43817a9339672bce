"""Any linear code, from its generator matrix, and the decoders that need nothing more."""

import hashlib
import re

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.core.identity import Identity
from shortblock.fec import gf2
from shortblock.fec.code import Code, Decoder
from shortblock.fec.enumeration import CHEAP_BITS, Enumeration
from shortblock.fec.ordered_statistics import OrderedStatistics


class LinearCode(Code):
    """The code whose words are the information bits times `generator`, modulo 2.

    It is decoded by enumeration up to 12 information bits, and by ordered statistics above.

    Args:
        name: What results call it.
        generator: Zeros and ones `[k, n]`, with independent rows.

    >>> LinearCode("repeat", [[1, 1, 1]]).decide([2.0, -0.5, -0.5])
    array([ True])
    """

    generator: Tensor

    def __init__(self, name: str, generator: ArrayLike) -> None:
        given = np.asarray(generator)
        if given.ndim != 2 or not given.size or not np.isin(given, (0, 1)).all():
            raise InputError(f"the generator of {name} must be a matrix of zeros and ones")
        self.matrix = given.astype(np.uint8)
        super().__init__(name, *self.matrix.shape)
        if (rank := len(gf2.row_reduce(self.matrix)[1])) < self.k:
            raise InputError(
                f"{name} gives two messages the same word: its generator has {self.k} rows, of "
                f"which {rank} are independent"
            )
        self.register_buffer("generator", torch.from_numpy(self.matrix).float(), persistent=False)
        self.decoder = self.decoder_named(None)

    def forward(self, bits: Tensor) -> Tensor:
        return gf2.product(bits, self.generator)

    def decoder_named(self, name: str | None) -> Decoder:
        return general_decoder(self, name or ("ml" if self.k <= CHEAP_BITS else "osd"))

    def declared_identity(self) -> Identity:
        """What defines the code, for the ids of results."""
        digest = hashlib.sha256(self.matrix.tobytes()).hexdigest()
        return Identity("Code", k=self.k, n=self.n, generator=digest, decoder=self.decoder.name)


def general_decoder(code: Code, name: str, *own: str) -> Decoder:
    """The decoder `ml`, `osd` or `osdN` for a linear code, whose `own` decoders are the others."""
    ordered = re.fullmatch(r"osd(\d{0,2})", name)
    if name != "ml" and not ordered:
        choices = ", ".join([*own, "ml", "osd", "osd2"])
        raise InputError(f"{code.name} has no decoder {name!r}: choose from {choices}")
    generator = code(torch.eye(code.k, dtype=torch.float32, device=code.device)).numpy(force=True)
    if ordered:
        return OrderedStatistics(generator, int(ordered[1]) if ordered[1] else None)
    return Enumeration(generator)
