"""WAV files of I and Q as two channels, as SDR# and SDRuno record them.

The header is read here because `wave` takes no floats, and SciPy neither streams nor opens the file
of a recorder that was stopped before it wrote the length.
"""

import struct
import wave
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from shortblock.core.errors import InputError, RunError
from shortblock.radio.samples import Metadata

_COMPONENTS = {(1, 8): "u1", (1, 16): "<i2", (1, 32): "<i4", (3, 32): "<f4", (3, 64): "<f8"}
_EXTENSIBLE, _UNKNOWN_SIZE, _MAX_HEADER = 0xFFFE, 0xFFFFFFFF, 2**24
_DEFAULT_RATE = 48_000


def read_wav_header(file: IO[bytes], name: str) -> Metadata:
    """Read up to the first sample."""
    try:
        riff, _, kind = struct.unpack("<4sI4s", file.read(12))
        chunks = {}
        while riff in (b"RIFF", b"RF64") and kind == b"WAVE":
            label, size = struct.unpack("<4sI", file.read(8))
            if label == b"data" or size > _MAX_HEADER:
                break
            chunks[label] = file.read(size + size % 2)
        code, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", chunks[b"fmt "])
        if code == _EXTENSIBLE:
            (code,) = struct.unpack_from("<H", chunks[b"fmt "], 24)
    except (struct.error, KeyError) as error:
        raise InputError(f"{name} is truncated or is not a WAV file") from error
    if channels % 2 or not channels:
        raise InputError(f"{name} has {channels} audio channel(s): record I and Q, as two")
    if (code, bits) not in _COMPONENTS:
        raise InputError(
            f"{name} has {bits}-bit samples of WAV type {code}: save it as PCM of 8, 16 or 32 "
            "bits, or as floats"
        )
    known = None if size in (0, _UNKNOWN_SIZE) else size
    return Metadata(np.dtype(_COMPONENTS[code, bits]), channels // 2, known, rate or None)


@contextmanager
def new_wav(file: IO[bytes], about: Metadata) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends stored samples."""
    with wave.open(file, "wb") as opened:
        opened.setnchannels(2 * about.antennas)
        opened.setsampwidth(about.component.itemsize)
        opened.setframerate(max(about.sample_rate or _DEFAULT_RATE, 1))

        def write(stored: np.ndarray) -> None:
            if file.tell() + stored.nbytes > _UNKNOWN_SIZE:
                raise RunError("a WAV file holds at most 4 GB: write .cs16 or .sigmf-meta instead")
            opened.writeframesraw(stored.tobytes())

        yield write
