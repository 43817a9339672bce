"""Recordings of complex samples, read and written a chunk at a time: SigMF, .cf32 and .npy."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

from shortblock.core.errors import InputError, import_extra
from shortblock.radio.sigmf_files import open_sigmf, write_sigmf
from shortblock.radio.streams import (
    NpyWriter,
    Place,
    check_output,
    is_stream,
    read_npy_header,
    reading,
    writing,
)

_FORMATS = {
    **dict.fromkeys((".cf32", ".fc32", ".cfile"), "raw"),
    **dict.fromkeys((".sigmf-meta", ".sigmf-data"), "pair"),
    ".sigmf": "archive",
    ".npy": "npy",
}
_RAW = np.dtype("<c8")


def format_of(place: Place) -> str:
    suffix = ".cf32" if is_stream(place) else Path(place).suffix.lower()
    if suffix not in _FORMATS:
        raise InputError(
            f"cannot tell the format of the recording {place}: end its name in .sigmf, "
            ".sigmf-meta, .cf32 or .npy, or give - for raw complex64 through a pipe"
        )
    return _FORMATS[suffix]


def files_of(place: Place) -> list[Place]:
    """The files of a recording: for a SigMF pair, its metadata and its data."""
    if format_of(place) != "pair":
        return [place]
    return [Path(place).with_suffix(suffix) for suffix in (".sigmf-meta", ".sigmf-data")]


def check_recording_output(place: Place, overwrite: bool, *inputs: Place) -> None:
    if format_of(place) in ("pair", "archive"):
        import_extra("sigmf", "sigmf")
    for file in files_of(place):
        check_output(file, overwrite, *inputs)


class Recording:
    """An open recording. `read` gives its next samples."""

    def __init__(self, place: Place, stack: ExitStack) -> None:
        self.name = "the input" if str(place) == "-" else str(place)
        self.position = 0
        self.length: int | None = None
        """How many samples it has; None for a pipe."""
        self.sample_rate: float | None = None
        self.truncated = False
        """Whether it ends inside a sample or short of its stated length, as far as is known."""
        self._next: Callable[[int], np.ndarray]
        kind = format_of(place)
        path = files_of(place)[0]
        file = stack.enter_context(reading(path))
        if not is_stream(path) and not Path(path).stat().st_size:
            raise InputError(f"{path} is empty")
        if kind in ("pair", "archive"):
            opened, self.truncated = open_sigmf(*map(Path, files_of(place)))
            self.length = opened.sample_count
            self.sample_rate = opened.get_global_field("core:sample_rate")
            self._next = lambda count: opened.read_samples(self.position, count)
            return
        dtype = self._open_npy(file) if kind == "npy" else _RAW
        if not is_stream(path):
            whole, part = divmod(Path(path).stat().st_size - file.tell(), dtype.itemsize)
            self.truncated = part > 0 or whole < (self.length or 0)
            self.length = whole if self.length is None else min(whole, self.length)
        self._next = lambda count: self._from_bytes(file.read(count * dtype.itemsize), dtype)

    def read(self, count: int) -> Tensor:
        """The next `count` samples as complex64, or as many as are left."""
        wanted = count if self.length is None else min(count, self.length - self.position)
        samples = np.array(self._next(wanted) if wanted else [], np.complex64)
        if not self.position and not len(samples):
            state = "truncated" if self.truncated else "empty"
            raise InputError(f"{self.name} is {state}: it holds no samples")
        if not np.isfinite(samples.view(np.float32)).all():
            first = self.position + int(np.isfinite(samples).argmin())
            raise InputError(
                f"{self.name} holds NaN or infinity, first at sample {first:,}: it is damaged, "
                "or is not complex64"
            )
        self.position += len(samples)
        return torch.from_numpy(samples)

    def _from_bytes(self, data: bytes, dtype: np.dtype) -> np.ndarray:
        self.truncated |= len(data) % dtype.itemsize > 0
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize)

    def _open_npy(self, file: BinaryIO) -> np.dtype:
        try:
            shape, dtype = read_npy_header(file)
        except ValueError as error:
            raise InputError(f"{self.name} is truncated or is not a .npy file") from error
        self.length = math.prod(shape)
        if dtype.kind != "c" or (self.length and self.length not in shape):
            raise InputError(
                f"{self.name} must hold one row of complex samples, not {dtype} of shape "
                f"{list(shape)}"
            )
        return dtype


@contextmanager
def new_recording(
    place: Place, description: str, sample_rate: float | None
) -> Iterator[Callable[[Tensor], object]]:
    """Yield a function that appends samples. Only SigMF has room for the other arguments."""
    kind, path = format_of(place), Path(place)
    with ExitStack() as stack:
        if kind in ("raw", "npy"):
            file = stack.enter_context(writing(place))
        else:
            folder = stack.enter_context(TemporaryDirectory(prefix=".draft-", dir=path.parent))
            data = Path(folder, "samples.sigmf-data")
            file = stack.enter_context(data.open("wb"))
        write: Callable[[Any], object] = NpyWriter(file).write if kind == "npy" else file.write
        yield lambda samples: write(np.ascontiguousarray(samples.flatten().numpy(), _RAW))
        if kind in ("pair", "archive"):
            file.close()
            write_sigmf(data, description, sample_rate, *map(Path, files_of(place)))
