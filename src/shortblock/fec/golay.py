"""The extended Golay code."""

from shortblock.fec.gf2 import cyclic_generator, extended
from shortblock.fec.linear import LinearCode

_POLYNOMIAL = 0b101011100011  # x¹¹ + x⁹ + x⁷ + x⁶ + x⁵ + x + 1


def golay() -> LinearCode:
    """(24,12): the data bits, the cyclic code's 11 check bits, and a parity bit."""
    return LinearCode("golay", extended(cyclic_generator(_POLYNOMIAL, 12)))
