"""Where each symbol of a frame lies: preamble, header, silence, then blocks among pilots.

Every part is whole blocks long, so a channel that fades block by block never splits a codeword.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from shortblock.radio.header import HEADER_SYMBOLS, Header
from shortblock.radio.sequences import fixed_symbols

PREAMBLE = fixed_symbols("preamble", 512)
SYNC_SYMBOLS = len(PREAMBLE) + HEADER_SYMBOLS
_SILENT_SYMBOLS, _PILOT_SYMBOLS, _DATA_PER_PILOT, _MIN_GAPS = 64, 4, 16, 16
_MIN_BITS, _MIN_DATA_SYMBOLS = 3872, 2048


@dataclass(frozen=True, eq=False)
class Layout:
    n: int
    words: int
    """How many words a frame holds: of the outer code, or without one, of the modem."""
    bits: int
    """The information bits of those words."""
    template: Tensor
    """`[blocks, n]`: a frame, with zeros where its data go."""
    silent: slice
    pilots: Tensor
    """`[groups, blocks in a group]`: block numbers. The data lie between the groups."""
    data: Tensor
    """`[data blocks]`: block numbers."""

    @classmethod
    def of(cls, header: Header) -> "Layout":
        n = header.n
        word_bits, coded_bits = header.outer or (header.k, header.k)
        word_blocks = _ceil(coded_bits, header.k)
        words = max(_ceil(_MIN_BITS, word_bits), _ceil(_MIN_DATA_SYMBOLS, word_blocks * n))
        data_blocks, group = words * word_blocks, _ceil(_PILOT_SYMBOLS, n)
        gaps = max(_ceil(data_blocks, _DATA_PER_PILOT * group), _MIN_GAPS)

        silent = slice(start := _ceil(SYNC_SYMBOLS, n), start + _ceil(_SILENT_SYMBOLS, n))
        index = torch.arange(gaps + 1)
        firsts = silent.stop + index * group + index * data_blocks // gaps
        pilots = firsts[:, None] + torch.arange(group)
        is_data = torch.arange(int(pilots.max()) + 1) >= silent.stop
        is_data[pilots] = False

        symbols = fixed_symbols("pilots", len(is_data) * n)
        symbols[:SYNC_SYMBOLS] = torch.cat([PREAMBLE, header.symbols(PREAMBLE[-1])])
        template = symbols.reshape(-1, n)
        template[is_data] = template[silent] = 0
        return cls(n, words, words * word_bits, template, silent, pilots, is_data.nonzero()[:, 0])

    @property
    def symbols(self) -> int:
        return self.template.numel()

    def frames(self, x: Tensor) -> Tensor:
        """The codewords of whole frames → those frames, `[frames, symbols]`."""
        x = x.reshape(-1, len(self.data), self.n)
        return self.template.repeat(len(x), 1, 1).index_copy_(1, self.data, x).flatten(1)


def _ceil(amount: int, size: int) -> int:
    return -(-amount // size)
