"""Opening what the radio commands read and write: a file, a pipe, or `-` for a standard stream."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import BinaryIO

import numpy as np

from shortblock.core.errors import InputError
from shortblock.io.atomic import check_writable, replacing

Place = str | PathLike[str]


def is_stream(place: Place) -> bool:
    """Whether `place` is `-`, a named pipe or a device, which are neither replaced nor reread."""
    return fspath(place) == "-" or Path(place).is_fifo() or Path(place).is_char_device()


def check_output(place: Place, overwrite: bool, *inputs: Place) -> None:
    """Refuse an output that cannot be written, or that is one of the `inputs`."""
    if is_stream(place):
        return
    path = Path(place)
    if path.exists() and any(Path(other).exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is also the input: choose another output")
    check_writable(path, overwrite=overwrite)


@contextmanager
def reading(place: Place) -> Iterator[BinaryIO]:
    if fspath(place) == "-":
        yield sys.stdin.buffer
        return
    try:
        file = Path(place).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot read {place}: {error.strerror}") from error
    with file:
        yield file


@contextmanager
def writing(place: Place) -> Iterator[BinaryIO]:
    """A file is written whole or not at all; a stream, as the data come."""
    if fspath(place) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif is_stream(place):
        with Path(place).open("wb") as file:
            yield file
    else:
        with replacing(place) as draft, draft.open("wb") as file:
            yield file


class NpyWriter:
    """Appends rows to a .npy file. NumPy leaves room in the header for the count to grow."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._rows = file, 0

    def write(self, rows: np.ndarray) -> None:
        self._rows += len(rows)
        header = np.lib.format.header_data_from_array_1_0(rows)
        self._file.seek(0)
        np.lib.format.write_array_header_1_0(
            self._file, {**header, "shape": (self._rows, *rows.shape[1:])}
        )
        self._file.seek(0, 2)
        self._file.write(rows.tobytes())


def read_npy_header(file: BinaryIO) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type of the array that follows in `file`. Raises ValueError if none does."""
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype
