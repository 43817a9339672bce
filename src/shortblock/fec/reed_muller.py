"""Reed-Muller codes: the values of a polynomial in m binary variables at every point."""

import numpy as np

from shortblock.core.errors import InputError
from shortblock.fec.linear import LinearCode


def reed_muller(n: int, k: int) -> LinearCode:
    """The message is the polynomial's coefficients, lowest degree first."""
    if n not in [2**m for m in range(2, 11)]:
        raise InputError(f"rm-{n}-{k} does not exist: n must be a power of 2 from 4 to 1024")
    points = np.arange(n)
    degrees = np.bitwise_count(points)
    if k not in (sizes := np.bincount(degrees).cumsum()[:-1].tolist()):
        raise InputError(f"rm-{n}-{k} does not exist: k must be {', '.join(map(str, sizes))}")
    monomials = degrees.argsort(kind="stable")[:k, None]
    return LinearCode(f"rm-{n}-{k}", points & monomials == monomials)
