"""Recordings of complex samples, read and written a chunk at a time: raw, WAV, SigMF and .npy."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np

from shortblock.core.errors import InputError, one_of, whole_number
from shortblock.radio.samples import (
    FORMATS,
    MAX_ANTENNAS,
    Complex,
    Metadata,
    from_bytes,
    to_stored,
)
from shortblock.radio.sigmf_files import ARCHIVES, DAMAGE, DATA, META, open_sigmf, write_sigmf
from shortblock.radio.streams import (
    NpyWriter,
    Pipe,
    Place,
    check_output,
    is_stream,
    read_npy_header,
    reading,
    writing,
)
from shortblock.radio.wav_files import new_wav, read_wav_header

# By how a name ends: a container, or the format of raw samples.
_KINDS = {
    **{f".{name}": name for name in FORMATS},
    ".fc32": "cf32",
    ".cfile": "cf32",
    ".sc16": "cs16",
    ".sc8": "cs8",
    **dict.fromkeys((META, DATA, *ARCHIVES), "sigmf"),
    ".wav": "wav",
    ".npy": "npy",
}
# No radio gives more, and sums of larger samples would overflow float32.
_LARGEST = 1e30


def named_kind(place: Place) -> str | None:
    """`sigmf`, `wav`, `npy` or a raw format, by how the name ends."""
    name = Path(place).name.lower()
    return next((kind for ending, kind in _KINDS.items() if name.endswith(ending)), None)


def kind_of(place: Place, format: str | None = None) -> str | None:
    """Likewise, but `format` decides for raw samples, and a pipe holds nothing else."""
    named = named_kind(place)
    if format is not None:
        format = one_of("format", format, FORMATS)
    if named is not None and named not in FORMATS and not is_stream(place):
        return named
    return format or (named if named in FORMATS else "cf32" if is_stream(place) else None)


def _known_kind(place: Place, format: str | None) -> str:
    if kind := kind_of(place, format):
        return kind
    raise InputError(
        f"cannot tell the format of the recording {place}: end its name in .sigmf, .sigmf-meta, "
        ".wav, .npy, .cf32, .cs16, .cs8 or .cu8, or give --format"
    )


def files_of(place: Place) -> list[Place]:
    """The files of a recording: for a SigMF pair, its metadata and its data."""
    if Path(place).suffix.lower() not in (META, DATA) or is_stream(place):
        return [place]
    return [Path(place).with_suffix(suffix) for suffix in (META, DATA)]


def check_recording_output(
    place: Place, format: str | None, overwrite: bool, *inputs: Place
) -> np.dtype:
    """Refuse a recording that cannot be written, and return the type of its I and Q."""
    kind = _known_kind(place, format)
    allowed = {"npy": ["cf32"], "wav": ["cs16", "cu8"], "sigmf": list(FORMATS)}.get(kind, [kind])
    format = format.lower() if format else allowed[0]
    if format not in allowed:
        raise InputError(f"a .{kind} file is written as {' or '.join(allowed)}, not {format}")
    for file in files_of(place):
        check_output(file, overwrite, *inputs)
    return FORMATS[format]


class Recording:
    """An open recording. `format` and `antennas` describe raw samples, which cannot say."""

    def __init__(
        self, place: Place, stack: ExitStack, format: str | None = None, antennas: int | None = None
    ) -> None:
        self.name = "the input" if str(place) == "-" else str(place)
        self.position = 0
        self.ended = self.truncated = False
        self.damaged = self.clipped = 0
        """How many samples were not finite, and how many were at an integer's full scale."""
        self._first_damaged = 0
        self._part = b""
        self._pipe: Pipe | None = None

        kind, path = _known_kind(place, format), Path(files_of(place)[0])
        if format is not None and kind not in FORMATS:
            raise InputError(f"{self.name} says its own format: leave out --format")
        if not is_stream(place) and path.is_file() and not path.stat().st_size:
            raise InputError(f"{path} is empty")
        if kind == "sigmf":
            self._file, about = open_sigmf(path, stack)
        else:
            self._file = stack.enter_context(reading(path))
            if kind == "wav":
                about = read_wav_header(self._file, self.name)
            elif kind == "npy":
                about = _npy_metadata(self._file, self.name)
            else:
                about = Metadata(FORMATS[kind], 1 if antennas is None else antennas)
            if is_stream(place):
                self._pipe = stack.enter_context(closing(Pipe(self._file)))
            else:
                left = path.stat().st_size - self._file.tell()
                self.truncated = left < (about.size or 0)
                about = replace(about, size=left if about.size is None else min(left, about.size))
        count = whole_number(f"the antennas of {self.name}", about.antennas, 1, MAX_ANTENNAS)
        if antennas not in (None, count):
            raise InputError(f"{self.name} has {count} antenna(s): leave out --antennas")
        self.about = replace(about, antennas=count)
        self.length = None if about.size is None else about.size // self.about.sample_size
        """How many samples it has; None for a pipe."""
        self.truncated |= (about.size or 0) % self.about.sample_size > 0

    @property
    def share_read(self) -> float:
        return self.position / self.length if self.length else 0.0

    @property
    def damage(self) -> str:
        """What to say of the samples that were not finite, if there were any."""
        return (
            f"{self.name} holds NaN or infinity, first at sample {self._first_damaged:,}: it is "
            "damaged, or is not complex64 (--format names another type)"
        ) * (self.damaged > 0)

    def read(self, count: int, patience: float | None = None) -> Complex:
        """The next `count` samples `[antennas, count]`, with zeros for any that are not finite.

        Fewer come at the end, and from a pipe that is slower than `patience` seconds allow.
        """
        size = self.about.sample_size
        if self._pipe is not None:
            data = self._part + self._pipe.read(count * size - len(self._part), patience)
            self.ended = self._pipe.ended and len(data) < count * size
            whole = len(data) // size * size
            data, self._part = data[:whole], data[whole:]
            self.truncated = self.ended and len(self._part) > 0
        else:
            left = (self.length or 0) - self.position
            try:
                data = self._file.read(min(count, left) * size)
            except DAMAGE as error:
                raise InputError(f"{self.name} is truncated or damaged: {error}") from error
            self.ended = count >= left
        samples = from_bytes(data, self.about)
        if self.ended and not self.position and not samples.size:
            state = "truncated" if self.truncated else "empty"
            raise InputError(f"{self.name} is {state}: it holds no samples")
        sizes = np.abs(samples.view(np.float32))
        if self.about.is_integer:
            self.clipped += int(np.count_nonzero(sizes >= 1))
        elif not sizes.max(initial=0) < _LARGEST:
            bad = ~(sizes < _LARGEST).reshape(*samples.shape, 2).all(2)
            if not self.damaged:
                self._first_damaged = self.position + int(bad.any(0).argmax())
            samples[bad], self.damaged = 0, self.damaged + int(bad.sum())
        self.position += samples.shape[1]
        return samples


def _npy_metadata(file: IO[bytes], name: str) -> Metadata:
    try:
        shape, dtype = read_npy_header(file)
    except ValueError as error:
        raise InputError(f"{name} is truncated or is not a .npy file") from error
    long = [size for size in shape if size != 1]
    if dtype.kind != "c" or len(long) > 2 or max(long[1:], default=1) > MAX_ANTENNAS:
        raise InputError(
            f"{name} must hold one row of complex samples, or a column for each antenna, not "
            f"{dtype} of shape {list(shape)}"
        )
    component = np.empty(0, dtype).real.dtype
    return Metadata(component, math.prod(long[1:]), math.prod(shape) * dtype.itemsize)


@contextmanager
def new_recording(place: Place, about: Metadata) -> Iterator[Callable[[Complex], object]]:
    """Yield a function that appends samples `[antennas, samples]`."""
    kind, path = kind_of(place), Path(files_of(place)[0])
    if kind == "sigmf":
        with TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
            data = Path(folder, f"samples{DATA}")
            with data.open("wb") as raw:
                yield lambda samples: raw.write(to_stored(samples, about.component).data)
            write_sigmf(data, about, path)
        return
    with writing(place) as file:
        if kind == "wav":
            with new_wav(file, about) as write:
                yield lambda samples: write(to_stored(samples, about.component))
        elif kind == "npy":
            rows, shape = NpyWriter(file), (-1,) if about.antennas == 1 else (-1, about.antennas)
            yield lambda samples: rows.write(samples.T.astype("<c8", order="C").reshape(shape))
        else:

            def send(samples: Complex) -> None:
                file.write(to_stored(samples, about.component).data)
                file.flush()

            yield send
