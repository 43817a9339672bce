"""How samples are stored: I and Q in turn, and antennas in turn within each instant."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Complex: TypeAlias = NDArray[np.complexfloating]
Real: TypeAlias = NDArray[np.floating]
Index: TypeAlias = NDArray[np.intp]

FORMATS: dict[str, np.dtype] = {
    "cf32": np.dtype("<f4"),
    "cs16": np.dtype("<i2"),
    "cs8": np.dtype("i1"),
    "cu8": np.dtype("u1"),
}
MAX_ANTENNAS = 16


@dataclass(frozen=True)
class Metadata:
    """What a recording says of itself. None is unsaid."""

    component: np.dtype
    """The type of I, and of Q."""
    antennas: int = 1
    size: int | None = None
    """The bytes of its samples."""
    sample_rate: float | None = None
    sps: float | None = None
    roll_off: float | None = None
    captures: tuple[dict[str, object], ...] = ()
    """SigMF's segments, with their centre frequencies and times."""
    description: str = ""

    @property
    def sample_size(self) -> int:
        return 2 * self.antennas * self.component.itemsize

    @property
    def is_integer(self) -> bool:
        return self.component.kind != "f"


def from_bytes(data: bytes, about: Metadata) -> Complex:
    """Whole samples as complex64 `[antennas, samples]`. Integers have a full scale of 1."""
    with np.errstate(over="ignore"):
        parts = np.frombuffer(data, about.component).astype(np.float32)
    if about.is_integer:
        middle, scale = _range(about.component)
        parts -= middle
        parts /= scale
    return np.ascontiguousarray(parts.view(np.complex64).reshape(-1, about.antennas).T)


def to_stored(samples: Complex, component: np.dtype) -> NDArray[np.number]:
    """`[antennas, samples]` as they are stored. Integers are rounded, and clipped at full scale.

    >>> to_stored(np.array([[1 - 2j, 0.5j]]), FORMATS["cs8"]).tolist()
    [[127, -127], [0, 64]]
    """
    parts = np.ascontiguousarray(samples.T, np.complex64).view(np.float32)
    if component.kind != "f":
        middle, scale = _range(component)
        parts = np.rint(parts.clip(-1, 1) * scale + middle)
    return parts.astype(component, copy=False)


def _range(component: np.dtype) -> tuple[float, float]:
    """The integer level of 0, and how far above it 1 is."""
    top = np.iinfo(component).max
    return (top / 2, top / 2) if component.kind == "u" else (0, top)
