"""The flags of the outer code."""

from typing import Annotated

from shortblock.cli.options import option

Outer = Annotated[str | None, option("CODE", "ldpc puts the 5G code round the modem.", "--outer")]
OuterK = Annotated[
    int | None, option("BITS", "Its information bits, 12 to 8448; 3872 by default.", "--outer-k")
]
OuterN = Annotated[
    int | None, option("BITS", "Its coded bits; three times --outer-k by default.", "--outer-n")
]
