"""Where each symbol of a frame lies: preamble, header, silence, then blocks among pilots.

Every part is whole blocks long, so a channel that fades block by block never splits a codeword.
"""

from dataclasses import dataclass

import numpy as np

from shortblock.radio.header import HEADER_SYMBOLS, Header
from shortblock.radio.samples import Index
from shortblock.radio.search import Preamble
from shortblock.radio.sequences import fixed_symbols
from shortblock.radio.synchronisation import Burst

PREAMBLE = Preamble(fixed_symbols("preamble", 512), window=256, order=16)
SYNC_SYMBOLS = len(PREAMBLE) + HEADER_SYMBOLS
_SILENT_SYMBOLS, _PILOT_SYMBOLS, _DATA_PER_PILOT, _MIN_GAPS = 64, 4, 16, 16
_MIN_BITS, _MIN_DATA_SYMBOLS = 3872, 2048


@dataclass(frozen=True, eq=False)
class FrameLayout:
    n: int
    words: int
    """How many words a frame holds: of the outer code, or without one, of the modem."""
    bits: int
    """The information bits of those words."""
    burst: Burst
    silent: slice
    pilots: Index
    """`[groups, blocks in a group]`: block numbers. The data lie between the groups."""
    data: Index
    """`[data blocks]`: block numbers."""

    @classmethod
    def of(cls, header: Header) -> "FrameLayout":
        n = header.n
        word_bits, coded_bits = header.outer or (header.k, header.k)
        word_blocks = _ceil(coded_bits, header.k)
        words = max(_ceil(_MIN_BITS, word_bits), _ceil(_MIN_DATA_SYMBOLS, word_blocks * n))
        data_blocks, group = words * word_blocks, _ceil(_PILOT_SYMBOLS, n)
        gaps = max(_ceil(data_blocks, _DATA_PER_PILOT * group), _MIN_GAPS)

        silent = slice(start := _ceil(SYNC_SYMBOLS, n), start + _ceil(_SILENT_SYMBOLS, n))
        index = np.arange(gaps + 1)
        firsts = silent.stop + index * group + index * data_blocks // gaps
        pilots = firsts[:, None] + np.arange(group)
        is_data = np.arange(int(pilots.max()) + 1) >= silent.stop
        is_data[pilots] = False

        symbols = fixed_symbols("pilots", len(is_data) * n)
        symbols[:SYNC_SYMBOLS] = np.r_[PREAMBLE.symbols, header.symbols(PREAMBLE.symbols[-1])]
        blocks, data = symbols.reshape(-1, n), np.flatnonzero(is_data)
        blocks[data], blocks[silent] = np.nan, 0
        burst = Burst(symbols, len(PREAMBLE), data[:, None] * n + np.arange(n))
        return cls(n, words, words * word_bits, burst, silent, pilots, data)

    @property
    def symbols(self) -> int:
        return len(self.burst)


def _ceil(amount: int, size: int) -> int:
    return -(-amount // size)
