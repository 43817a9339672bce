"""Gray constellations, Hamming(7,4), and the textbook schemes made of them."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from shortblock.core.labels import label_table, to_index
from shortblock.fec.hamming import hamming
from shortblock.modulation.power import normalise


def hamming_words() -> Tensor:
    """The 16 codewords of Hamming(7,4), `[16, 7]`, data bits first."""
    return hamming().encode(label_table(4))


def psk(bits: int) -> Tensor:
    """Gray-labelled points on the unit circle, `[2**bits]`, with label 0 at phase 0."""
    position = torch.arange(2**bits)
    phase = torch.empty(2**bits, dtype=torch.float64)
    phase[position ^ (position >> 1)] = position.double() * (2 * math.pi / 2**bits)
    return torch.polar(torch.ones_like(phase), phase).to(torch.complex64)


def qam(bits: int) -> Tensor:
    """Square QAM, `[2**bits]`, labelled as in 3GPP TS 38.211: even bits set I and odd bits Q."""
    signs = (1 - 2 * label_table(bits)).reshape(-1, bits // 2, 2)
    level = signs[:, -1]
    for depth in range(1, bits // 2):
        level = signs[:, -1 - depth] * (2**depth - level)
    return normalise(torch.view_as_complex(level.contiguous())[:, None], "average")[:, 0]


@dataclass(frozen=True)
class Scheme:
    """A constellation, alone or carrying one Hamming word on each of its bits."""

    bits_per_symbol: int
    square: bool = False
    coded: bool = False
    differential: bool = False

    def points(self) -> Tensor:
        """The constellation; for a differential scheme, the phase steps."""
        return (qam if self.square else psk)(self.bits_per_symbol)

    def codebook(self) -> Tensor:
        """`[2**k, n]`. Bits 4j to 4j+3 are word j, whose bit t is bit j of symbol t."""
        if not self.coded:
            return self.points()[:, None]
        data = label_table(4 * self.bits_per_symbol).reshape(-1, self.bits_per_symbol, 4)
        symbols = self.points()[to_index(hamming_words()[to_index(data)].transpose(1, 2))]
        if self.differential:
            return torch.cat([torch.ones_like(symbols[:, :1]), symbols], 1).cumprod(1)
        return symbols


MODULATIONS = {
    "bpsk": Scheme(1),
    "qpsk": Scheme(2, square=True),
    "8psk": Scheme(3),
    "16qam": Scheme(4, square=True),
    "64qam": Scheme(6, square=True),
    "dbpsk": Scheme(1, differential=True),
    "dqpsk": Scheme(2, differential=True),
    "d8psk": Scheme(3, differential=True),
}
SCHEMES = {name: scheme for name, scheme in MODULATIONS.items() if not scheme.differential} | {
    f"{name}+hamming": replace(scheme, coded=True)
    for name, scheme in MODULATIONS.items()
    if scheme.bits_per_symbol <= 4
}
