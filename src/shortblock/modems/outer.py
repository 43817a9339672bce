"""The outer code: a binary code's word, sent in the blocks of another modem."""

import copy
import hashlib
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.identity import Identity
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.detection.rescaling import rescaled, threshold_information
from shortblock.fec.belief_propagation import BeliefPropagation
from shortblock.fec.code import Code, accepted
from shortblock.fec.ldpc import LdpcCode, checked_size
from shortblock.fec.names import load_code, split_suffix
from shortblock.modems.repeated import parts

_USES_AT_ONCE = 140_000


class OuterCoded(Modem):
    """`inner` under a binary code, by default 5G's LDPC code.

    A fixed interleaver spreads the coded bits over the blocks. The last block is filled with
    repeats of coded bits, and is charged to the rate like the others. The CSI of a frame has one
    more axis, of length `blocks`. No gradient passes through the code.

    Args:
        inner: The modem that sends the coded bits.
        k: The information bits of a frame, for a code whose name has no sizes.
        coded_bits: Its coded bits.
        code: Anything that `load_code` takes.

    >>> from shortblock import load
    >>> OuterCoded(load("16qam"), code="golay").encode([0] * 12).shape
    (6,)
    """

    design = "outer"
    order: Tensor

    def __init__(
        self,
        inner: Modem,
        k: int | None = None,
        coded_bits: int | None = None,
        code: str | PathLike[str] | Code = "ldpc",
    ) -> None:
        if isinstance(inner, OuterCoded):
            raise InputError(f"{inner.name} has an outer code already: leave outer out")
        code = copy.deepcopy(_sized(code, k, coded_bits))
        words = -(-code.n // inner.k)
        super().__init__(code.k, words * inner.n)
        self.inner, self.code = inner, code.to(inner.device)
        self.blocks, self.coherent = words * inner.blocks, inner.coherent
        self.name, self.link = inner.name, inner.link
        order = np.resize(interleaver(code.n), words * inner.k)
        self.register_buffer("order", torch.tensor(order, device=inner.device), persistent=False)
        self.training, self.gpu_pays = inner.training, inner.gpu_pays and code.decoder.gpu_pays
        self.has_soft_output = code.decoder.has_soft_output
        self.decides_fast = code.decoder.decides_fast
        self.detects_errors = code.decoder.detects_errors

    @property
    def outer_name(self) -> str:
        """Such as `ldpc 3872/11616`, or `polar 64/128 scl8`."""
        code = self.code
        family = code.name.replace(f"-{code.n}-{code.k}", "")
        return f"{family} {code.k}/{code.n} {code.decoder.name}".removesuffix(" bp")

    @property
    def decides_codewords(self) -> bool:
        return not isinstance(self.code.decoder, BeliefPropagation)

    @property
    def receiver_name(self) -> str:
        return self.inner.receiver_name

    def for_link(self, link: Link) -> Modem:
        inner = self.inner.for_link(link)
        return self if inner is self.inner else OuterCoded(inner, code=self.code)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        raise InputError("a model file holds no outer code: save the modem's `inner`")

    def labels(self, bits: Tensor) -> Tensor:
        """The inner modem's bits, in the order sent, for the `bits` `[frames, k]`."""
        coded: Tensor = self.code(bits)
        return coded.T.index_select(0, self.order).T.reshape(-1, self.inner.k)

    def encode(self, bits: Tensor) -> Tensor:
        return encode_in_tiles(self.inner, self.labels(bits)).reshape(len(bits), self.n)

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.decode_coded(self._coded_llrs(y, csi))

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.decide_and_check(y, csi)[0]

    def decide_and_check(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        llr = self._coded_llrs(y, csi)
        return (
            self.code.check(llr) if self.decides_codewords else accepted(self.decode_coded(llr) > 0)
        )

    @torch.no_grad()
    def _coded_llrs(self, y: Tensor, csi: CSI) -> Tensor:
        if self.blocks > 1:
            tail = (self.inner.blocks,) if self.inner.blocks > 1 else ()
            csi = csi.map(lambda value: value.reshape(-1, *tail, *value.shape[2:]))
        return self.deinterleave(decode_in_tiles(self.inner, parts(y, self.inner.n), csi))

    def deinterleave(self, llr: Tensor) -> Tensor:
        """The inner `llr` of whole frames, in the order sent → `[frames, coded bits]`."""
        llr = llr.reshape(-1, len(self.order))
        return llr.new_zeros(len(llr), self.code.n).scatter_add_(1, self.order.expand_as(llr), llr)

    def decode_coded(self, llr: Tensor) -> Tensor:
        """The `llr` of the coded bits → LLRs of the information bits.

        Belief propagation tries a frame that its LLRs do not decode again with them rescaled, so
        calibrated ones lose nothing and others little. Hard decisions have no size of their own.
        """
        information, decoder = threshold_information(self.code.k, self.code.n), self.code.decoder
        if self.receiver_name == "hard" or not self.inner.has_soft_output:
            return self.code.decode(rescaled(llr, information))
        if not isinstance(decoder, BeliefPropagation):
            return self.code.decode(llr)
        decoded, solved = decoder.propagate(llr)
        failed = (~solved).nonzero()[:, 0]
        if len(failed):
            again, solved = decoder.propagate(rescaled(llr[failed], information))
            decoded[failed] = again.where(solved[:, None], decoded[failed])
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


def outer_code(
    outer: str | PathLike[str] | Code | None,
    k: object = None,
    n: object = None,
    matrix: str | None = None,
) -> Code | None:
    """The code that a caller's options ask for; None for no outer code."""
    if outer is not None and str(outer).strip().lower() != "none":
        return _sized(outer, k, n, matrix)
    if k is not None or n is not None:
        raise InputError("outer_k and outer_n size the outer code: add --outer ldpc")
    return None


def _sized(
    source: str | PathLike[str] | Code, k: object, n: object, matrix: str | None = None
) -> Code:
    if k is None and n is None:
        return load_code(source, matrix=matrix)
    family, decoder = split_suffix(str(source).strip().lower())
    if family == "ldpc":
        k, n = checked_size(k, n)
    elif not family.isalpha():
        raise InputError(f"{source} has its sizes already: leave out --outer-k and --outer-n")
    k, n = whole_number("outer_k", k, 1, 99_999), whole_number("outer_n", n, 1, 99_999)
    return load_code(f"{family}-{n}-{k}" + (f":{decoder}" if decoder else ""))


def outer_size(outer: str | None, k: object = None, n: object = None) -> tuple[int, int] | None:
    """The information and coded bits of an outer code that must be 5G's LDPC code, if any."""
    code = outer_code(outer, k, n)
    if code is not None and not (isinstance(code, LdpcCode) and code.decoder.name == "bp"):
        raise InputError(
            f"a radio frame's header can name only ldpc, not {outer}: use --outer ldpc"
        )
    return None if code is None else (code.k, code.n)


def inner_of(modem: Modem) -> Modem:
    """The modem that makes the blocks: `modem` itself, unless it has an outer code."""
    return modem.inner if isinstance(modem, OuterCoded) else modem
