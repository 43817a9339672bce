"""Arrays of numbers from the files that people have: NumPy, MATLAB and text."""

import math
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortblock.core.errors import InputError, one_of
from shortblock.io.columns import Table
from shortblock.io.readings import about
from shortblock.io.sizes import ARRAY_BYTES, ARRAY_NUMBERS, check_bytes, check_numbers, read_text
from shortblock.io.text_table import parse_table

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".mod")
ARRAY_SUFFIXES = (".npy", ".npz", ".mat", *TEXT_SUFFIXES)
_FEWER = "save only the arrays that are needed"

_Variables = Iterator[tuple[str, Any]]


def read_arrays(
    path: str | PathLike[str], *, decimal: str | None = None, max_rows: int = 2**20
) -> dict[str, Table]:
    """Every array of numbers in a file, by name, as float64 or complex128. Nothing is unpickled.

    A .npy or text file holds one, named "". Fields of a MATLAB struct are named `struct.field`.
    `decimal` and `max_rows` apply to text.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file" if path.exists() else f"no such file: {path}")
    suffix = one_of(f"format of {path}", path.suffix or "no suffix", ARRAY_SUFFIXES)
    if suffix in TEXT_SUFFIXES:
        text = read_text(path, max_rows)
        with about(path):
            return {"": parse_table(text, decimal)}
    check_bytes(path, ARRAY_BYTES, _FEWER)
    read, advice = _BINARY[suffix]
    try:
        stored = dict(read(path))
        _check_count(path, map(np.size, stored.values()))
        arrays = {name: _numeric(value) for name, value in stored.items()}
    except InputError:
        raise
    except Exception as error:  # these readers raise a dozen kinds on a damaged file
        raise InputError(f"cannot read {path} ({error}): {advice}") from error
    tables = {name: Table(array) for name, array in arrays.items() if array is not None}
    if not tables:
        raise InputError(f"{path} holds no array of numbers: {advice}")
    return tables


def _check_count(path: Path, sizes: Iterable[int]) -> None:
    check_numbers(path, sum(sizes), ARRAY_NUMBERS, _FEWER)


def _numeric(value: Any) -> NDArray[Any] | None:
    array = np.asarray(value)
    if array.dtype.names and len(array.dtype.names) == 2 and "imag" in array.dtype.names:
        array = array["real"] + 1j * array["imag"]
    if array.dtype.kind in "US" and np.strings.isdigit(array).all():
        words = array.astype(str).ravel().tolist()
        bits = len(words) > 1 and len(set(map(len, words))) == 1 and set("".join(words)) <= {*"01"}
        array = np.array(list(map(list, words)) if bits else array, float)  # as from dec2bin
    if array.dtype.kind not in "biufc" or array.size == 0:
        return None
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _npy(path: Path) -> _Variables:
    yield "", np.lib.format.open_memmap(path, mode="r")


def _npz(path: Path) -> _Variables:
    with zipfile.ZipFile(path) as archive:
        check_bytes(path, ARRAY_BYTES, _FEWER, sum(entry.file_size for entry in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        yield from arrays.items()


def _mat(path: Path) -> _Variables:
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        yield from _mat_hdf5(path)
        return
    # whosmat raises on a MATLAB object, which loadmat skips, with a warning if there are several.
    with suppress(TypeError):
        _check_count(path, (math.prod(shape) for _, shape, _ in scipy.io.whosmat(path)))
    with warnings.catch_warnings(action="ignore"):
        variables = scipy.io.loadmat(path, simplify_cells=True)
    yield from _fields(path, "", variables)


def _fields(path: Path, prefix: str, struct: dict[str, Any]) -> _Variables:
    for name, value in struct.items():
        if isinstance(value, dict):
            yield from _fields(path, f"{prefix}{name}.", value)
        elif hasattr(value, "toarray"):  # sparse, as parity-check matrices are
            _check_count(path, [math.prod(value.shape)])
            yield prefix + name, value.toarray()
        elif isinstance(value, np.ndarray) and not name.startswith("__"):
            yield prefix + name, value


def _mat_hdf5(path: Path) -> _Variables:
    import h5py

    with h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        # Groups such as #refs# hold MATLAB's own bookkeeping.
        items = {name: file[name] for name in names if not name.startswith("#")}
        datasets = {
            name: item
            for name, item in items.items()
            if isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
        }
        _check_count(path, (dataset.size or 0 for dataset in datasets.values()))
        check_bytes(path, ARRAY_BYTES, _FEWER, sum(each.nbytes for each in datasets.values()))
        for name, dataset in datasets.items():
            values = np.asarray(dataset).T  # MATLAB stores columns first
            if dataset.attrs.get("MATLAB_class") in (b"char", "char"):
                values = np.array(["".join(map(chr, row)) for row in np.atleast_2d(values)])
            if not dataset.attrs.get("MATLAB_empty"):
                yield name.replace("/", "."), values


_BINARY: dict[str, tuple[Callable[[Path], _Variables], str]] = {
    ".npy": (_npy, "save a numeric array with numpy.save"),
    ".npz": (_npz, "save numeric arrays with numpy.savez"),
    ".mat": (_mat, "save numeric arrays with save -v7"),
}
