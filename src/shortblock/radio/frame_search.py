"""Finding one frame after another in a stream, and reading their header."""

import math

import numpy as np

from shortblock.radio.front_end import MARGIN, Arrivals, FrontEnd
from shortblock.radio.header import HEADER_SYMBOLS, Header
from shortblock.radio.layout import PREAMBLE, SYNC_SYMBOLS
from shortblock.radio.samples import Complex
from shortblock.radio.search import Sighting
from shortblock.radio.synchronisation import MAX_CLOCK_OFFSET, acquire, opening

# On noise or data a score passes these once in 1e8 places, and once in 1,900.
FOUND, _CONFIRMED = 24.0, 12.0


class FrameFinder:
    """Sights frames of `symbols` in what `front` holds."""

    def __init__(self, front: FrontEnd, symbols: int) -> None:
        self.front, self.symbols = front, symbols
        self.cursor = -MARGIN
        """No frame that starts before this is still to come."""
        self.unfinished: Sighting | None = None
        """A frame whose end has not come."""
        self._last: Sighting | None = None
        self._slip = math.ceil(MAX_CLOCK_OFFSET * symbols) * front.pulse.is_shaped

    def frames(self) -> Arrivals:
        """Those that have come whole since the last call."""
        whole = []
        while seen := self.unfinished or self._next():
            if not self.front.holds(seen.start + self.symbols):
                self.unfinished, self.cursor = seen, math.floor(seen.start)
                break
            whole.append(seen)
            self.unfinished, self._last = None, seen
            self.cursor = math.floor(seen.start) + SYNC_SYMBOLS
        return Arrivals.at([seen.start for seen in whole], [seen.swapped for seen in whole])

    def _next(self) -> Sighting | None:
        front, horizon = self.front, PREAMBLE.horizon(self.front)
        # One frame usually follows another, and a look there is cheaper and keener.
        if (last := self._last) is not None:
            first = math.floor(last.start) + self.symbols - self._slip
            if first + 2 * self._slip >= horizon and not front.recording.ended:
                return None
            self._last, needed = None, max(0.3 * last.score, _CONFIRMED)
            if not self._slip and PREAMBLE.score(front, first, last.swapped) > needed:
                return last._replace(start=first)
            if seen := PREAMBLE.first(front, first, first + 2 * self._slip + 1, needed):
                return seen
        seen = PREAMBLE.first(front, self.cursor, horizon, FOUND)
        self.cursor = self.cursor if seen else max(self.cursor, horizon)
        return seen


class HeaderReader:
    """Adds up the headers of frames until the CRC holds, both as they came and equalised."""

    def __init__(self) -> None:
        self.header: Header | None = None
        self._steps = np.zeros((2, HEADER_SYMBOLS), complex)

    def add(self, front: FrontEnd, sighted: Arrivals) -> None:
        if self.header is not None:
            return
        plain = front.cut(sighted, 0, SYNC_SYMBOLS).symbols(0, SYNC_SYMBOLS)[:, 0]
        equalised = opening(front, PREAMBLE, acquire(front, PREAMBLE, sighted), SYNC_SYMBOLS)
        for total, y in zip(self._steps, (plain, equalised), strict=True):
            total += mean_step(y).conj() @ _steps(y[:, len(PREAMBLE) - 1 :])
            self.header = self.header or Header.read(total)


def mean_step(y: Complex) -> Complex:
    """`[frames]`: the preamble's mean phase step, less that sent. Its angle is the frequency."""
    step: Complex = np.vecdot(_steps(PREAMBLE.symbols), _steps(y[:, : len(PREAMBLE)]))
    return step / len(PREAMBLE)


def _steps(y: Complex) -> Complex:
    phase = np.sign(y)
    steps: Complex = phase[..., 1:] * phase[..., :-1].conj()
    return steps
