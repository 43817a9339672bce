"""A packet: a preamble, its length, and the codewords of a message and its CRC, among pilots."""

import zlib
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.modems.outer import OuterCoded
from shortblock.radio.samples import Complex
from shortblock.radio.search import Preamble
from shortblock.radio.sequences import fixed_bytes, fixed_symbols
from shortblock.radio.synchronisation import Burst

MAX_BYTES = 256
PREAMBLE = Preamble(fixed_symbols("packet preamble", 40), window=128, order=8)
_CRC_BYTES, _PILOTS, _DATA_PER_GROUP = 4, 7, 72
_PRIME = 17


def _length_words() -> Complex:
    """A chirp for each length. Over a prime number of symbols, no two correlate by over 1/√17."""
    rate, frequency = np.divmod(np.arange(MAX_BYTES + 1)[:, None], _PRIME)
    t = np.arange(_PRIME)
    chirps = np.exp(2j * np.pi * (rate * t**2 + frequency * t) / _PRIME)
    words: Complex = chirps * fixed_symbols("packet length", _PRIME)
    return words


LENGTH_WORDS = _length_words()
_WHITENER = np.unpackbits(fixed_bytes("packet whitener", MAX_BYTES + _CRC_BYTES + 32))


class PacketFormat:
    def __init__(self, modem: Modem) -> None:
        if isinstance(modem, OuterCoded):
            raise InputError(
                "a packet is too short for the outer code: leave out --outer, and put a code in "
                "the modem, as in qpsk+tbcc-128-64"
            )
        self.k, self.n = modem.k, modem.n

    def burst(self, size: int) -> Burst:
        """The symbols of a packet of `size` bytes."""
        return _burst(size, self._blocks(size), self.n)

    def to_bits(self, message: bytes) -> NDArray[np.uint8]:
        """`[blocks, k]`."""
        data = np.frombuffer(message + zlib.crc32(message).to_bytes(_CRC_BYTES), np.uint8)
        bits = np.unpackbits(data, count=self._blocks(len(message)) * self.k)
        return (bits ^ _WHITENER[: len(bits)]).reshape(-1, self.k)

    def from_bits(self, bits: NDArray[np.bool_], size: int) -> bytes | None:
        """The message in `bits` `[blocks, k]`; None if its CRC fails."""
        data = np.packbits(bits.ravel() ^ _WHITENER[: bits.size]).tobytes()
        message, crc = data[:size], data[size : size + _CRC_BYTES]
        return message if zlib.crc32(message) == int.from_bytes(crc) else None

    def _blocks(self, size: int) -> int:
        return -(-8 * (size + _CRC_BYTES) // self.k)


@lru_cache(MAX_BYTES + 1)
def _burst(size: int, blocks: int, n: int) -> Burst:
    head = np.r_[PREAMBLE.symbols, LENGTH_WORDS[size]]
    groups = min(-(-blocks * n // _DATA_PER_GROUP), blocks)
    index = np.arange(blocks)
    starts = len(head) + index * n + _PILOTS * (index * groups // blocks)
    places = starts[:, None] + np.arange(n)
    known = fixed_symbols("packet pilots", len(head) + blocks * n + groups * _PILOTS)
    known[: len(head)], known[places] = head, np.nan
    return Burst(known, len(head), places)
