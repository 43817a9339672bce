"""The flags of the outer code."""

from typing import Annotated

from shortblock.cli.options import option

Outer = Annotated[
    str | None, option("CODE", "A code round the modem: ldpc, polar-128-64, a file.", "--outer")
]
OuterK = Annotated[
    int | None, option("BITS", "Its information bits; for ldpc, 3872 by default.", "--outer-k")
]
OuterN = Annotated[
    int | None,
    option("BITS", "Its coded bits; for ldpc, three times --outer-k by default.", "--outer-n"),
]
