"""A codebook and its labels as a table that other programs read."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from numpy.typing import NDArray

from shortblock.core.labels import bits_of_table, label_table

Codebook = NDArray[np.complex64]


def _variables(codebook: Codebook) -> dict[str, Any]:
    k = bits_of_table(len(codebook))
    labels = label_table(k).numpy().astype(np.uint8)
    return {"codebook": codebook, "labels": labels, "k": k, "n": codebook.shape[1]}


def write_npz(path: Path, codebook: Codebook) -> None:
    with path.open("wb") as file:
        np.savez(file, **_variables(codebook))


def write_mat(path: Path, codebook: Codebook) -> None:
    # All doubles, because MATLAB will not multiply integer matrices, and 2^uint8(8) is 255.
    variables = {name: value * np.float64(1) for name, value in _variables(codebook).items()}
    scipy.io.savemat(path, variables, appendmat=False, do_compression=True)


def write_csv(path: Path, codebook: Codebook) -> None:
    """A column for each bit, since a spreadsheet would strip the leading zeros of a string."""
    labels = _variables(codebook)["labels"]
    names = [f"bit{place + 1}" for place in range(labels.shape[1])]
    names += [f"{part}{use + 1}" for use in range(codebook.shape[1]) for part in "IQ"]
    table = np.hstack([labels, codebook.view(np.float32)])
    np.savetxt(path, table, "%.9g", ",", header=",".join(names), comments="")


def write_gnuradio(path: Path, codebook: Codebook) -> None:
    """A Python module, since that is what a flowgraph's Import block reads."""
    k, n = bits_of_table(len(codebook)), codebook.shape[1]
    rows = [" ".join(f"{z.real:.9g}{z.imag:+.9g}j," for z in row) for row in codebook.tolist()]
    block = "chunks_to_symbols_bc" if k <= 8 else "chunks_to_symbols_ic"
    lines = [
        '"""A shortblock codebook for GNU Radio: digital.' + block + "(symbol_table, dimension).",
        "",
        f"A chunk is {k} bits, most significant first, and becomes {n} complex symbols.",
        '"""',
        "",
        f"bits_per_chunk = {k}",
        f"dimension = {n}",
        "symbol_table = [",
        *(f"    {row}" for row in rows),
        "]",
    ]
    path.write_text("\n".join(lines) + "\n")


WRITERS: dict[str, Callable[[Path, Codebook], None]] = {
    ".mat": write_mat,
    ".npz": write_npz,
    ".csv": write_csv,
    ".py": write_gnuradio,
}
