"""Opening what the radio commands read and write: a file, a pipe, or `-` for a standard stream."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike, fspath
from pathlib import Path
from queue import Empty, Queue
from threading import Thread
from typing import IO, TypeAlias, cast

import numpy as np

from shortblock.core.errors import InputError
from shortblock.io.atomic import check_writable, replacing

Place: TypeAlias = str | PathLike[str]
OnProgress: TypeAlias = Callable[[str, float], object]
"""Is given a line of text and the share that is done, which is 0 while it is unknown."""

_PIPE_READ, _PIPE_READS_HELD = 2**16, 2**10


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
def reading(place: Place) -> Iterator[IO[bytes]]:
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
def writing(place: Place, *, in_place: bool = False) -> Iterator[IO[bytes]]:
    """A file is written whole or not at all; a stream, or a file `in_place`, as the data come."""
    if fspath(place) == "-":
        # Under PYTHONUNBUFFERED stdout is raw, and drops the rest of a write that a signal cuts.
        buffered = io.BufferedWriter(cast(io.RawIOBase, sys.stdout.buffer))
        try:
            yield buffered
        finally:
            buffered.detach().flush()
    elif in_place or is_stream(place):
        with Path(place).open("wb") as file:
            yield file
    else:
        with replacing(place) as draft, draft.open("wb") as file:
            yield file


class Pipe:
    """Drains a pipe in a thread, so that a radio does not overflow while a batch is decoded."""

    def __init__(self, file: IO[bytes]) -> None:
        self.ended = False
        self._held = bytearray()
        self._queue: Queue[bytes | OSError] = Queue(_PIPE_READS_HELD)
        # A buffered file would wait for a full read, and hold its lock while Python exits.
        Thread(target=self._drain, args=[getattr(file, "raw", file)], daemon=True).start()

    def read(self, size: int, patience: float | None = None) -> bytes:
        """`size` bytes, or those that come before the end, or within `patience` seconds."""
        deadline = time.monotonic() + (patience or 0)
        with suppress(Empty):
            while len(self._held) < size and not self.ended:
                data = self._queue.get(timeout=patience and max(deadline - time.monotonic(), 0))
                if isinstance(data, OSError):
                    raise data
                self._held += data
                self.ended = not data
        data = bytes(memoryview(self._held)[:size])
        del self._held[:size]
        return data

    def close(self) -> None:
        self.ended = True
        while not self._queue.empty():
            self._queue.get()

    def _drain(self, file: IO[bytes]) -> None:
        try:
            while not self.ended and (data := file.read(_PIPE_READ)):
                self._queue.put(data)
        except OSError as error:
            self._queue.put(error)
        except ValueError:  # the reader has finished, and closed the file
            return
        self._queue.put(b"")


class NpyWriter:
    """Appends rows to a .npy file. NumPy leaves room in the header for the count to grow."""

    def __init__(self, file: IO[bytes]) -> None:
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


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape, slowest axis first, and the type of the array that follows in `file`.

    Raises ValueError if none does.
    """
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    shape, fortran_order, dtype = read(file)
    return shape[::-1] if fortran_order else shape, dtype
