"""The outer code: a modem whose codeword is a 5G LDPC frame, sent in another modem's blocks."""

import hashlib
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.errors import InputError, one_of
from shortblock.core.identity import Identity
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.detection.rescaling import rescaled, threshold_information
from shortblock.fec.ldpc import LdpcCode, checked_size

_USES_AT_ONCE = 140_000


class OuterCoded(Modem):
    """`inner` under the 5G LDPC code of `k` information bits and `coded_bits` coded ones.

    A fixed interleaver spreads the coded bits over the blocks. The last block is filled with
    repeats of coded bits, and is charged to the rate like the others. The CSI of a frame has one
    more axis, of length `blocks`. No gradient passes through the code.
    """

    design = "outer"
    order: Tensor

    def __init__(self, inner: Modem, k: int | None = None, coded_bits: int | None = None) -> None:
        if isinstance(inner, OuterCoded):
            raise InputError(f"{inner.name} has an outer code already: leave outer out")
        code = LdpcCode(k, coded_bits)
        words = -(-code.n // inner.k)
        super().__init__(code.k, words * inner.n)
        self.inner, self.code = inner, code.to(inner.device)
        self.blocks, self.coherent = words * inner.blocks, inner.coherent
        self.name, self.link = inner.name, inner.link
        order = np.resize(interleaver(code.n), words * inner.k)
        self.register_buffer("order", torch.tensor(order, device=inner.device), persistent=False)
        self.training = inner.training

    @property
    def outer_name(self) -> str:
        return f"ldpc {self.code.k}/{self.code.n}"

    @property
    def receiver_name(self) -> str:
        return self.inner.receiver_name

    def for_link(self, link: Link) -> Modem:
        inner = self.inner.for_link(link)
        return self if inner is self.inner else OuterCoded(inner, self.code.k, self.code.n)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        raise InputError("a model file holds no outer code: save the modem's `inner`")

    def encode(self, bits: Tensor) -> Tensor:
        labels = self.code.encode(bits).T.index_select(0, self.order).T.reshape(-1, self.inner.k)
        return encode_in_tiles(self.inner, labels).reshape(len(bits), self.n)

    @torch.no_grad()
    def decode(self, y: Tensor, csi: Any = None) -> Tensor:
        if self.blocks > 1:
            tail = (self.inner.blocks,) if self.inner.blocks > 1 else ()
            csi = csi.map(lambda value: value.reshape(-1, *tail, *value.shape[2:]))
        llr = decode_in_tiles(self.inner, y.reshape(-1, self.inner.n), csi)
        return self.decode_coded(self.deinterleave(llr))

    def deinterleave(self, llr: Tensor) -> Tensor:
        """The inner LLRs of whole frames, in the order sent → `[frames, coded bits]`."""
        llr = llr.reshape(-1, len(self.order))
        return llr.new_zeros(len(llr), self.code.n).scatter_add_(1, self.order.expand_as(llr), llr)

    def decode_coded(self, llr: Tensor) -> Tensor:
        """LLRs of the coded bits → LLRs of the information bits.

        A frame that its LLRs do not decode is tried again with them rescaled, so calibrated ones
        lose nothing and others little. Hard decisions have no size of their own to try first.
        """
        information = threshold_information(self.code.k, self.code.n)
        if self.receiver_name == "hard":
            return self.code.decode(rescaled(llr, information))[0]
        decoded, solved = self.code.decode(llr)
        failed = (~solved).nonzero()[:, 0]
        again, solved = self.code.decode(rescaled(llr[failed], information))
        decoded[failed[solved]] = again[solved]
        return decoded

    def declared_identity(self) -> Identity:
        return Identity(
            "OuterCoded", k=self.k, n=self.n, blocks=self.blocks, coherent=self.coherent
        )


def encode_in_tiles(modem: Modem, bits: Tensor) -> Tensor:
    """`modem.encode` of any number of rows, in the memory that a network needs for a tile."""
    return torch.cat([modem.encode(tile) for tile in bits.split(_tile_rows(modem))])


def decode_in_tiles(modem: Modem, y: Tensor, csi: CSI) -> Tensor:
    """`modem.decode` of `y` `[rows, n]`, likewise. Each field of `csi` has those rows."""
    llr = torch.empty(len(y), modem.k, dtype=torch.float32, device=modem.device)
    for start in range(0, len(y), size := _tile_rows(modem)):
        rows = slice(start, start + size)
        llr[rows] = modem.decode(y[rows], csi[rows])
    return llr


def _tile_rows(modem: Modem) -> int:
    return max((_USES_AT_ONCE if modem.device.type == "cpu" else 16 * _USES_AT_ONCE) // modem.n, 1)


def interleaver(length: int) -> np.ndarray:
    """A permutation that no library's generator can change: recordings depend on it.

    >>> interleaver(6).tolist()
    [5, 3, 1, 2, 0, 4]
    """
    keys = hashlib.shake_256(b"shortblock interleaver").digest(8 * length)
    return np.frombuffer(keys, "<u8").argsort(kind="stable")


def outer_size(outer: str | None, k: object = None, n: object = None) -> tuple[int, int] | None:
    """The information and coded bits that a caller's options ask for; None for no outer code."""
    if outer is not None and one_of("outer code", outer, ("ldpc", "none")) == "ldpc":
        return checked_size(k, n)
    if k is not None or n is not None:
        raise InputError("outer_k and outer_n size the outer code: add --outer ldpc")
    return None


def inner_of(modem: Modem) -> Modem:
    """The modem that makes the blocks: `modem` itself, unless it has an outer code."""
    return modem.inner if isinstance(modem, OuterCoded) else modem
