"""5G's codes for 1 to 11 bits: 3GPP TS 38.212, section 5.3.3, with the rate matching of 5.4.3."""

import numpy as np

from shortblock.core.errors import whole_number
from shortblock.fec.linear import LinearCode

# Table 5.3.3.3-1: for each coded bit, the information bits that it sums.
_BASIS = """
    11000000001 11100000011 10010010111 10110000101 11110001001 11001011101 10101010111 10011001101
    11011001011 10111010011 10100111011 11100110101 10010101111 11010101011 10001101001 11001111011
    11101110010 10011100100 11011111000 10000110000 10100010001 11010000011 10001001101 11101000111
    11111011110 11000111001 10110100110 11110101110 10101110100 10111111100 11111111111 10000000000
"""
# One and two bits have codes of their own. These are their forms for BPSK and QPSK.
_SHORTEST = {1: "1", 2: "10 01 11"}


def small_block(n: int, k: int) -> LinearCode:
    """The word of 32 bits, cut short or repeated to make `n`."""
    name = f"small-{n}-{k}"
    whole_number(f"the k of {name}", k, 1, 11)
    whole_number(f"the n of {name}", n, k, 8192)
    basis = np.array([list(row[:k]) for row in _SHORTEST.get(k, _BASIS).split()], np.uint8)
    return LinearCode(name, np.resize(basis, (n, k)).T)
