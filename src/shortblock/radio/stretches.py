"""A transmitter's recording as symbols of unit energy, cut into the stretches that a link takes."""

import math
from collections.abc import Iterator

import numpy as np

from shortblock.core.errors import InputError
from shortblock.radio import layout, packet_format
from shortblock.radio.frame_search import FrameFinder
from shortblock.radio.front_end import Arrivals, FrontEnd
from shortblock.radio.samples import Complex
from shortblock.radio.search import SURE
from shortblock.radio.survey import Survey

CHUNK_SYMBOLS = 2**18
_LONGEST_STRETCH = 2**14


class SymbolStream:
    """Zeros go in front, so that the `first` burst starts on a block of `n`."""

    def __init__(self, front: FrontEnd, first: Survey | None, n: int) -> None:
        self.front, self.first, self.n = front, first, n
        self.count = 0
        """How many symbols it has given."""
        start, name = first.start if first else 0, front.recording.name
        self._origin = start - math.ceil(math.floor(start) / n) * n
        if front.recording.about.antennas > 1:
            raise InputError(f"{name} has several antennas: give it what one transmitter sends")
        if first is None:
            count = min(self._left, CHUNK_SYMBOLS)
        else:
            count = len(packet_format.PREAMBLE if first.is_packet else layout.PREAMBLE)
        self._size = np.sqrt(np.mean(np.abs(self._symbols(start, count).astype(complex)) ** 2))
        if not self._size:
            raise InputError(f"{name} starts with nothing but zeros: cut them off")

    def bursts(self) -> Iterator[Complex]:
        """All of it, cut so that each frame or packet lies in one stretch, and no two do."""
        header = self.first.header if self.first else None
        symbols = layout.FrameLayout.of(header).symbols if header else 0
        finder, cursor = FrameFinder(self.front, symbols), -1
        longest = max(symbols, _LONGEST_STRETCH)
        for _ in self._arrivals():
            if header:
                cuts = np.add.outer(finder.frames().start, [0, symbols]).ravel().tolist()
                cursor = finder.cursor
            else:
                # A packet's length in symbols depends on its modem, so it lasts until the next.
                horizon = packet_format.PREAMBLE.horizon(self.front)
                seen = packet_format.PREAMBLE.find(self.front, cursor, horizon, SURE)
                cuts, cursor = [each.start for each in seen], max(cursor, horizon)
            for cut in cuts:
                while (count := min(round(cut - self._time), self._left, longest)) > 0:
                    yield self._take(count)
            while cursor - self._time >= longest:
                yield self._take(longest)
        while self._left > 0:
            yield self._take(min(self._left, longest))

    def chunks(self, multiple: int) -> Iterator[Complex]:
        """All of it, in chunks of a `multiple` of blocks. Zeros fill the last to whole blocks."""
        size = max(CHUNK_SYMBOLS // (multiple * self.n), 1) * multiple * self.n
        for _ in self._arrivals():
            while self.front.holds(self._time + size) and self._left >= size:
                yield self._take(size)
        while self._left > 0:
            yield self._take(min(size, math.ceil(self._left / self.n) * self.n))

    def _arrivals(self) -> Iterator[None]:
        yield
        yield from self.front.chunks(CHUNK_SYMBOLS)

    @property
    def _time(self) -> float:
        return self._origin + self.count

    @property
    def _left(self) -> int:
        return math.ceil(self.front.held - self._time)

    def _take(self, count: int) -> Complex:
        recording = self.front.recording
        if recording.damaged:
            raise InputError(recording.damage)
        if recording.truncated:
            raise InputError(f"{recording.name} is truncated: copy or encode it again")
        x: Complex = self._symbols(self._time, count) / np.float32(self._size)
        self.count += count
        self.front.forget(self._time)
        return x

    def _symbols(self, start: float, count: int) -> Complex:
        return (
            self.front.cut(Arrivals.at([start]), 0, count, levelled=False).symbols(0, count).ravel()
        )
