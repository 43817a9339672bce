"""The outer code: a modem whose codeword is a 5G LDPC frame, sent in another modem's blocks."""

import hashlib
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortblock.csi import CSI
from shortblock.errors import InputError, one_of
from shortblock.link import Link
from shortblock.protocols import Modem
from shortblock.receivers.calibration import rescaled, threshold_information
from shortblock.receivers.ldpc import LdpcCode, checked_size

_BLOCKS_AT_ONCE = 20_000
# The clipping levels of the further tries at a frame that its LLRs, as they came, did not decode.
_RETRY_LIMITS = (8.0, 3.0)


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
        x = [self.inner.encode(part.float()) for part in labels.split(_BLOCKS_AT_ONCE)]
        return torch.cat(x).reshape(len(bits), self.n)

    @torch.no_grad()
    def decode(self, y: Tensor, csi: Any = None) -> Tensor:
        return self.decode_coded(self.coded_llrs(y, csi))

    def coded_llrs(self, y: Tensor, csi: CSI) -> Tensor:
        """The inner receiver's LLRs of the coded bits, `[frames, coded bits]`, in code order."""
        if self.blocks > 1:
            tail = (self.inner.blocks,) if self.inner.blocks > 1 else ()
            csi = csi.map(lambda value: value.reshape(-1, *tail, *value.shape[2:]))
        words = y.reshape(-1, self.inner.n)
        llr = words.real.new_empty(len(words), self.inner.k)
        for start in range(0, len(words), _BLOCKS_AT_ONCE):
            rows = slice(start, start + _BLOCKS_AT_ONCE)
            llr[rows] = self.inner.decode(words[rows], csi[rows])
        llr = llr.reshape(len(y), len(self.order))
        return llr.new_zeros(len(y), self.code.n).scatter_add_(1, self.order.expand_as(llr), llr)

    def decode_coded(self, llr: Tensor) -> Tensor:
        """LLRs of the coded bits, of any scale → LLRs of the information bits."""
        information = threshold_information(self.code.k, self.code.n)
        if self.receiver_name == "hard":
            return self.code.decode(rescaled(llr, information, _RETRY_LIMITS[0]))[0]
        decoded, solved = self.code.decode(llr)
        failed = (~solved).nonzero()[:, 0]
        for limit in _RETRY_LIMITS:
            again, solved = self.code.decode(rescaled(llr[failed], information, limit))
            decoded[failed[solved]], failed = again[solved], failed[~solved]
        return decoded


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
