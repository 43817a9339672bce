"""A generator or parity-check matrix from a file."""

from os import PathLike

import numpy as np
from numpy.typing import NDArray

from shortblock.core.errors import InputError
from shortblock.io.arrays import read_arrays

_KINDS = {"h": "parity", "g": "generator"}


def read_binary_matrix(
    path: str | PathLike[str], kind: str | None = None
) -> tuple[NDArray[np.uint8], str | None]:
    """The matrix of zeros and ones in `path`, and its kind if its variable is named H or G.

    Args:
        path: A text table, whose rows may be strings of bits, or a .npy, .npz or .mat file.
        kind: "parity" or "generator", to choose in a file that has both H and G.
    """
    tables = read_arrays(path)
    kinds = {name: _KINDS.get(name.rpartition(".")[2].lower()) for name in tables}
    names = [name for name in tables if kinds[name] == (kind or "parity")]
    names = names or [name for name in tables if kinds[name]]
    names = names or [name for name in tables if len(tables) == 1 or tables[name].values.ndim == 2]
    if len(names) != 1:
        raise InputError(f"{path} holds {', '.join(tables)}: name one matrix H or G")
    values = np.atleast_2d(tables[names[0]].values)
    if values.ndim != 2:
        raise InputError(f"{path} has the shape {list(values.shape)}: save a matrix")
    for _ in ("header", "index"):  # as pandas numbers them
        counts = len(values[0]) > 2 and (values[0] == np.arange(len(values[0]))).all()
        values = (values[1:] if counts and len(values) > 1 else values).T
    if len(wrong := np.argwhere((values != 0) & (values != 1))):
        row, column = wrong[0]
        raise InputError(
            f"{path} has {values[row, column]:g} in row {row + 1}, column {column + 1}: a code's "
            "matrix holds only zeros and ones"
        )
    return values.real.astype(np.uint8), kinds[names[0]]
