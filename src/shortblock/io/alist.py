"""MacKay's alist format for a sparse binary matrix."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shortblock.core.errors import InputError
from shortblock.io.readings import about
from shortblock.io.sizes import read_text

MAX_BITS = 8192


def read_alist(path: str | PathLike[str]) -> NDArray[np.uint8]:
    """The matrix, with its longer side as the columns: tools differ on which comes first.

    After the sizes, the largest degrees and every degree, the file lists each column's ones and
    then each row's, counted from 1. Lists may be padded with zeros, and `#` starts a comment.
    """
    lines = read_text(Path(path), 4 * MAX_BITS).splitlines()
    words = [word for line in lines for word in line.partition("#")[0].split()]
    with about(path):
        if odd := next((w for w in words if not (w.isascii() and w.isdigit() and len(w) < 9)), 0):
            raise InputError(f"an alist holds only counts and positions, not {str(odd)[:20]!r}")
        numbers = np.array(words, np.int64)
        if len(numbers) < 4 or not 1 <= min(numbers[:2]) <= max(numbers[:2]) <= MAX_BITS:
            raise InputError(f"an alist starts with its two sizes, from 1 to {MAX_BITS:,}")
        n, m = numbers[:2]
        degrees, places = np.split(numbers[4:], [n + m])
        places = places[places > 0] - 1
        if len(degrees) < n + m or len(places) != degrees.sum():
            raise InputError(
                f"its degrees promise {degrees.sum()} positions from 1, and it has {len(places)}: "
                "it is cut short, or counts from 0"
            )
        owners = np.repeat(np.arange(n + m), degrees)
        by_column = {(row, owner) for row, owner in zip(places, owners, strict=True) if owner < n}
        by_row = {(owner - n, bit) for bit, owner in zip(places, owners, strict=True) if owner >= n}
        if by_column != by_row or 2 * len(by_row) != len(places):
            raise InputError("its lists of columns and of rows describe different matrices")
    matrix = np.zeros((m, n), np.uint8)
    matrix[places[owners < n], owners[owners < n]] = 1
    return matrix if m <= n else matrix.T
