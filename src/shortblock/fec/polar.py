"""5G's uplink polar code, of 3GPP TS 38.212, and its CRC-aided list decoder.

The standard's A, K, N and E are here k, `protected`, `length` and n.
"""

import math
import re

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortblock.core.errors import InputError, whole_number
from shortblock.fec.code import Decoder
from shortblock.fec.gf2 import cyclic_generator
from shortblock.fec.linear import LinearCode, general_decoder
from shortblock.fec.polar_sequence import RELIABILITY

Places = NDArray[np.int64]

_CRC6, _CRC11 = 0b1100001, 0b111000100001
# Table 5.4.1.1-1.
_SUB_BLOCKS = np.array([
    0, 1, 2, 4, 3, 5, 6, 7, 8, 16, 9, 17, 10, 18, 11, 19,
    12, 20, 13, 21, 14, 22, 15, 23, 24, 25, 26, 28, 27, 29, 30, 31,
])  # fmt: skip
_KNOWN_ZERO = 1e12


class PolarCode(LinearCode):
    """With an 11-bit CRC, or below 20 bits a 6-bit one and three parity-check bits.

    Args:
        n: The coded bits.
        k: The information bits, without the CRC: 12 to 1012.
    """

    def __init__(self, n: int, k: int) -> None:
        name = f"polar-{n}-{k}"
        if k < 12:
            raise InputError(f"5G has no polar code for under 12 bits: use small-{n}-{k}")
        whole_number(f"the k of {name}", k, 12, 1012)
        with_crc = cyclic_generator(_CRC11 if k >= 20 else _CRC6, k)
        protected, parity_count = with_crc.shape[1], 3 * (k < 20)
        # Above these sizes the standard cuts a message in two.
        whole_number(f"the n of {name}", n, protected + parity_count, 8192 if k < 360 else 1087)

        self.length = _mother_length(n, protected)
        sent, self.shortened, frozen = _rate_matching(n, protected, self.length)
        self.sent = sent[_channel_interleaver(n)]
        usable = [bit for bit in RELIABILITY if bit < self.length and bit not in frozen]
        active = usable[-protected - parity_count :]
        self.parity_bits = _parity_bits(active, n - protected + 3 > 192) if parity_count else []
        self.carriers = np.array(sorted(set(active) - set(self.parity_bits)))

        # Each row is a sum of the transform's inputs that is 0: the CRC's, then the parity checks.
        self.checks = np.zeros((protected - k + parity_count, self.length), np.uint8)
        crc = np.hstack([with_crc[:, k:].T, np.eye(protected - k, dtype=np.uint8)])
        self.checks[: protected - k, self.carriers] = crc
        inputs = np.zeros((k, self.length), np.uint8)
        inputs[:, self.carriers] = with_crc
        for row, bit in enumerate(self.parity_bits, protected - k):
            # The standard's cyclic register sums the earlier bits that are a multiple of 5 away.
            earlier = self.carriers[(self.carriers < bit) & (self.carriers % 5 == bit % 5)]
            self.checks[row, [*earlier, bit]] = 1
            inputs[:, bit] = inputs[:, earlier].sum(1) % 2
        transform = np.arange(self.length)[:, None] & self.sent == self.sent
        super().__init__(name, inputs.astype(np.float32) @ transform % 2)

    def decoder_named(self, name: str | None) -> Decoder:
        if listed := re.fullmatch(r"scl(\d{1,3})?", name := name or "scl"):
            return ListDecoder(self, whole_number("the list size", int(listed[1] or 8), 1, 128))
        return general_decoder(self, name, "scl8", "scl32")


def _mother_length(n: int, protected: int) -> int:
    """Section 5.3.1."""
    power = (n - 1).bit_length()
    power -= 16 * n <= 9 * 2**power and 16 * protected < 9 * n
    return 1 << max(min(power, (8 * protected - 1).bit_length(), 10), 5)


def _rate_matching(n: int, protected: int, length: int) -> tuple[Places, Places, set[int]]:
    """Section 5.4.1: the coded bits that are sent, those known to be 0, and the inputs frozen."""
    order = np.arange(length).reshape(32, -1)[_SUB_BLOCKS].flatten()
    if n >= length:
        return np.resize(order, n), order[:0], set()
    if 16 * protected > 7 * n:
        return order[:n], order[n:], set(order[n:])
    weak = 3 * length / 4 - n / 2 if 4 * n >= 3 * length else 9 * length / 16 - n / 4
    return order[-n:], order[:0], {*order[:-n], *range(math.ceil(weak))}


def _channel_interleaver(n: int) -> Places:
    """Section 5.4.1.3: written into a triangle by rows, and read by columns."""
    side = math.ceil((math.sqrt(8 * n + 1) - 1) / 2)
    columns = np.concatenate([np.arange(side - row) for row in range(side)])
    return columns[:n].argsort(kind="stable")


def _parity_bits(active: list[int], by_weight: bool) -> list[int]:
    """Section 5.3.1.2: the least reliable inputs, or for the third the best of the lightest row."""
    third = min(reversed(active[3:]), key=int.bit_count) if by_weight else active[2]
    return [*active[:2], third]


class ListDecoder(Decoder):
    """Successive cancellation with `paths` paths, for the words that fewer do not decode."""

    has_soft_output, detects_errors, gpu_pays = False, True, False

    def __init__(self, code: PolarCode, paths: int) -> None:
        super().__init__()
        self.name, self.sent = f"scl{paths}", code.sent
        self.prior = np.zeros(code.length, np.float32)
        self.prior[code.shortened] = _KNOWN_ZERO
        # A 6-bit CRC passes so many wrong words that a short list would raise the BLER.
        shorter = [] if code.parity_bits else [1, 2, 8]
        self.lists = [*(size for size in shorter if size < paths), paths]
        self.message = code.carriers[: code.k]
        self.free = np.isin(np.arange(code.length), code.carriers)
        self.checks = ((1 << np.arange(len(code.checks))) @ code.checks).astype(np.int32)

    def check(self, llr: Tensor) -> tuple[Tensor, Tensor]:
        from shortblock.fec.kernels.polar import decode

        values = np.ascontiguousarray(llr.numpy(force=True))
        bits, passed = np.empty((len(llr), len(self.message)), bool), np.zeros(len(llr), bool)
        for paths in self.lists:
            code = self.sent, self.prior, self.free, self.checks, self.message
            decode(values, np.flatnonzero(~passed), *code, paths, bits, passed)
        return torch.from_numpy(bits).to(llr.device), torch.from_numpy(passed).to(llr.device)
