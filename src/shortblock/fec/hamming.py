"""Hamming(7,4), with the generator of Gupta, Sellathurai and Ratnarajah's baselines."""

from shortblock.fec.linear import LinearCode

_ROWS = ("1000110", "0100101", "0010011", "0001111")


def hamming() -> LinearCode:
    """The code, data bits first."""
    return LinearCode("hamming", [[int(bit) for bit in row] for row in _ROWS])
