"""The receiver's front end: a recording as it arrives, filtered and sampled wherever it is asked.

Times are in nominal symbols from the recording's first sample.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from shortblock.radio.pulses import Pulse, planes_of
from shortblock.radio.recordings import Recording
from shortblock.radio.samples import Complex, Index, Real

_FIRST_CHUNK, _MAX_SAMPLES, _OPENING = 2**15, 2**22, 2**21
_PATIENCE = 0.02  # seconds
# Symbols: what an equaliser and a slow clock read past a burst, and what a radio's filters may
# swallow at each end of a transmission.
_LOOK_AHEAD, MARGIN = 16, 64


@dataclass(frozen=True)
class Arrivals:
    """Where some bursts lie, and how they are tuned. Each field is `[bursts]`."""

    start: Real
    frequency: Real
    """In radians a symbol, once I and Q are the right way round."""
    swapped: NDArray[np.bool_]

    @classmethod
    def at(cls, starts: list[float], swapped: list[bool] | bool = False) -> Self:
        count = len(starts)
        return cls(np.array(starts, float), np.zeros(count), np.full(count, swapped, bool))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: Index | NDArray[np.bool_] | slice) -> Self:
        return type(self)(self.start[rows], self.frequency[rows], self.swapped[rows])


class FrontEnd:
    """Holds the samples that are still needed. `prepare` may change each chunk as it is read."""

    def __init__(
        self,
        recording: Recording,
        pulse: Pulse,
        prepare: Callable[[int, Complex], Complex] | None = None,
    ) -> None:
        self.recording, self.pulse, self._prepare = recording, pulse, prepare
        self.samples: Complex = np.zeros((recording.about.antennas, 0), np.complex64)
        self.origin: int = 0
        """The place in the recording of the first of `samples`."""
        self.opening = self.samples
        """The recording's first samples, by which a failure is explained."""
        self.paused = False
        """Whether a pipe has stopped giving samples for now."""

    @property
    def held(self) -> float:
        """The time up to which samples have come."""
        return float(self.origin + self.samples.shape[1]) / self.pulse.sps

    def holds(self, end: float) -> bool:
        """Whether a burst that ends at `end` has come, with as much after it as can be had."""
        if self.recording.ended:
            return end <= self.held + MARGIN
        return end + (0 if self.paused else self.pulse.reach + _LOOK_AHEAD) <= self.held

    def chunks(self, symbols: int) -> Iterator[None]:
        """Take up to `symbols` more, or what a pipe has ready, and yield, until the end."""
        most = min(math.ceil(symbols * self.pulse.sps), _MAX_SAMPLES)
        recording = self.recording
        while not recording.ended:
            position = recording.position
            chunk = recording.read(min(max(4 * position, _FIRST_CHUNK), most), _PATIENCE)
            self.paused = not chunk.size
            if chunk.size:
                chunk = chunk if self._prepare is None else self._prepare(position, chunk)
                self.samples = np.hstack([self.samples, chunk])
                if position < _OPENING:
                    self.opening = np.hstack([self.opening, chunk[:, : _OPENING - position]])
            yield

    def forget(self, time: float) -> None:
        """Drop what no burst from `time` on can need."""
        first = math.floor((time - MARGIN - self.pulse.reach) * self.pulse.sps)
        count = min(max(first - self.origin, 0), self.samples.shape[1])
        self.samples, self.origin = self.samples[:, count:], self.origin + count

    def cut(self, arrivals: Arrivals, first: float, last: float, *, levelled: bool = True) -> "Cut":
        """`levelled` scales each burst to a peak of 1, so that its energies fit in float32."""
        return Cut(self, arrivals, first, last, levelled)


class Cut:
    """Bursts from `first` to `last` symbols after their starts, with I and Q right and in tune.

    They are tuned before the matched filter, which would cut into a signal that is far off centre.
    """

    def __init__(
        self, front: FrontEnd, arrivals: Arrivals, first: float, last: float, levelled: bool
    ) -> None:
        held, pulse = front.samples, front.pulse
        self.pulse, self.frequency = pulse, arrivals.frequency
        spare, sps = pulse.reach + 2 * pulse.is_shaped, pulse.sps
        begins = np.floor((arrivals.start + first - spare) * sps).astype(int)
        size = math.ceil((last - first + 2 * spare) * sps)
        samples = np.zeros((len(begins), len(held), size), np.complex64)
        for row, begin in zip(samples, begins - front.origin, strict=True):
            part = held[:, max(begin, 0) : max(begin + size, 0)]
            row[:, max(-begin, 0) :][:, : part.shape[1]] = part
        if arrivals.swapped.any():
            samples.imag[arrivals.swapped] *= -1
        if self.frequency.any():
            samples *= tones(-self.frequency / sps, size)[:, None]
        if levelled:
            peaks = np.abs(samples.view(np.float32)).max((1, 2), keepdims=True)
            samples *= 1 / np.maximum(peaks, np.float32(1e-37))
        self._zero = arrivals.start * sps - begins
        self._antennas = len(held)
        self._samples = planes_of(samples) if pulse.is_shaped else samples

    def symbols(self, first: Real | float, count: int, period: Real | float = 1.0) -> Complex:
        """`[bursts, antennas, count]`, from `first` symbols after each start, `period` apart."""
        places = self._zero + first * self.pulse.sps
        if not self.pulse.is_shaped:
            return self._samples[:, :, round(places[0]) :][:, :, :count]  # type: ignore[return-value]
        places, periods = (
            np.repeat(each, self._antennas) for each in (places, period + 0 * places)
        )
        y = self.pulse.matched(self._samples, places, periods, count)  # type: ignore[arg-type]
        return y.reshape(-1, self._antennas, count)

    def offset_tone(self, first: Real | float, count: int, period: Real | float = 1.0) -> Complex:
        """`[bursts, count]`: what tuning has made of a DC offset in those symbols."""
        return tones(-self.frequency * period, count, -self.frequency * first)


def tones(frequency: Real, count: int, phase: Real | float = 0.0) -> Complex:
    """exp(j·(`frequency`·t + `phase`)), `[rows, count]`. As an outer product it takes few sines."""
    side = math.isqrt(count) + 1
    angles = frequency[:, None] * np.arange(side)
    parts = side * angles + np.reshape(phase, (-1, 1)), angles
    coarse, fine = (np.exp(1j * part).astype(np.complex64) for part in parts)
    return (coarse[:, :, None] * fine[:, None]).reshape(len(frequency), -1)[:, :count]
