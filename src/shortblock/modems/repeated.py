"""Several blocks of a modem, counted and sent as one: they share a fade, and the relay's echo."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.identity import Identity
from shortblock.core.labels import to_bits
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.detection.symbols import word_metrics, word_moments
from shortblock.fec.code import accepted
from shortblock.fec.enumeration import CHEAP_BITS
from shortblock.fec.trellis import bit_llrs
from shortblock.modems.equalised import EqualisedModem, in_tiles, refuse_to_save
from shortblock.modems.table import CodebookModem, TableModem

_MAX_COUNT = 1024


def repeated(inner: Modem, count: int) -> Modem:
    """`count` blocks of `inner` as one, under an equaliser if that can replace its receiver."""
    if isinstance(inner, EqualisedModem) or (has_plain_table(inner) and inner.coherent):
        return EqualisedRepeated(inner, count)
    return Repeated(inner, count)


def has_plain_table(modem: Modem) -> bool:
    """Whether `modem` is a small table, with no receiver chosen for it."""
    chosen = isinstance(modem, CodebookModem) and modem.receiver is not None
    return isinstance(modem, TableModem) and modem.k <= CHEAP_BITS and not chosen


def parts(uses: Tensor, n: int) -> Tensor:
    """`[rows, (antennas,) count·n]` → `[rows·count, (antennas,) n]`."""
    return torch.unflatten(uses, -1, (-1, n)).movedim(-2, 1).flatten(0, 1)


class Repeated(Modem):
    """Each part is decoded alone, by the receiver of `inner`."""

    save = refuse_to_save

    def __init__(self, inner: Modem, count: int) -> None:
        self.count = whole_number(f"the count in {count}x{inner.name}", count, 1, _MAX_COUNT)
        if inner.blocks > 1:
            raise InputError(f"{inner.name} spans several fades, so it cannot be sent as one block")
        super().__init__(count * inner.k, count * inner.n)
        self.inner, self.name, self.link = inner, f"{count}x{inner.name}", inner.link
        self.coherent, self.has_soft_output = inner.coherent, inner.has_soft_output
        self.decides_fast, self.detects_errors = inner.decides_fast, inner.detects_errors
        self.gpu_pays, self.recipe, self.training = inner.gpu_pays, inner.recipe, inner.training

    @property
    def receiver_name(self) -> str:
        return self.inner.receiver_name

    @property
    def decides_codewords(self) -> bool:
        return self.inner.decides_codewords

    def encode(self, bits: Tensor) -> Tensor:
        return self.inner.encode(bits.unflatten(1, (self.count, -1))).flatten(1)

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.inner.decode(*self._parts(y, csi)).reshape(len(y), self.k)

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.inner.decide(*self._parts(y, csi)).reshape(len(y), self.k)

    def _parts(self, y: Tensor, csi: CSI) -> tuple[Tensor, CSI]:
        shared = csi.map(lambda value: value.repeat_interleave(self.count, 0))
        if csi.h is not None and csi.h.shape[-1] > 1:
            shared = replace(shared, h=parts(csi.h, self.inner.n))
        return parts(y, self.inner.n), shared

    def for_link(self, link: Link) -> Modem:
        bound = type(self)(self.inner.for_link(link), self.count)
        bound.link = link
        return bound

    def declared_identity(self) -> Identity:
        return Identity("Repeated", count=self.count, equalised=isinstance(self, EqualisedModem))


class EqualisedRepeated(EqualisedModem, Repeated):
    """The whole block is equalised, and then each part is decoded."""

    design = "repeated"

    @property
    def receiver_name(self) -> str:
        return self.inner.receiver_name if isinstance(self.inner, EqualisedModem) else "equalised"

    def llrs(self, z: Tensor, precision: Tensor) -> Tensor:
        if isinstance(self.inner, EqualisedModem):
            return self.inner.llrs(*self._rows(z, precision)).reshape(len(z), self.k)
        return self._scored(z, precision, lambda metrics: (bit_llrs(metrics).flatten(0, 1).T,))[0]

    def decisions(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.inner, EqualisedModem):
            bits, passed = self.inner.decisions(*self._rows(z, precision))
            return bits.reshape(len(z), self.k), passed.reshape(len(z), self.count).all(1)
        [best] = self._scored(z, precision, lambda metrics: (metrics.max(1).indices.T,))
        return accepted(to_bits(best, self.inner.k).flatten(1) > 0)

    def moments(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self.inner, EqualisedModem):
            mean, variance = self.inner.moments(*self._rows(z, precision))
        else:
            mean, variance = self._scored(z, precision, partial(word_moments, self.inner.codebook))
        return mean.reshape(z.shape), variance.reshape(z.shape)

    def _rows(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        return parts(z, self.inner.n), parts(precision.expand(z.shape), self.inner.n)

    def _scored(
        self, z: Tensor, precision: Tensor, reduce: Callable[[Tensor], tuple[Tensor, ...]]
    ) -> list[Tensor]:
        words = self.inner.codebook
        size = self.count * len(words)
        return in_tiles(lambda *tile: reduce(word_metrics(words, *tile)), z, precision, size)
