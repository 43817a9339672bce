"""Finding one frame after another in a stream, and reading their header."""

import math

import numpy as np

from shortblock.radio.front_end import MARGIN, Arrivals, FrontEnd
from shortblock.radio.header import HEADER_SYMBOLS, Header
from shortblock.radio.layout import PREAMBLE, SYNC_SYMBOLS
from shortblock.radio.samples import Complex
from shortblock.radio.search import Sighting
from shortblock.radio.synchronisation import MAX_CLOCK_OFFSET, acquire, opening

# On noise or data a score passes this once in 1e8 places.
_FOUND = 24.0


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
        if (last := self._last) is not None:
            due = math.floor(last.start) + self.symbols
            if due + self._slip >= horizon and not front.recording.ended:
                return None
            self._last = None
            if seen := self._following(last, due, horizon):
                return seen
        seen = PREAMBLE.first(front, self.cursor, horizon, _FOUND)
        self.cursor = self.cursor if seen else max(self.cursor, horizon)
        return seen

    def _following(self, last: Sighting, due: int, horizon: int) -> Sighting | None:
        """One frame usually follows another, and a look there is cheaper and keener."""
        front, slip, near = self.front, self._slip, len(PREAMBLE) // 2
        if not slip and PREAMBLE.score(front, due, last.swapped) > max(last.score / 3, _FOUND):
            return last._replace(start=due)
        if seen := PREAMBLE.first(front, due - near, min(due + near, horizon), _FOUND):
            return seen
        shifts = np.linspace(-slip, slip, 4 * slip + 1)
        faint, [score] = PREAMBLE.tuned(front, Arrivals.at([due], last.swapped), shifts)
        return Sighting(faint.start[0], last.swapped, 0.0) if score > _FOUND else None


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
            total += (mean_step(y).conj()[:, None] * _steps(y[:, len(PREAMBLE) - 1 :])).sum(0)
            self.header = self.header or Header.read(total)


def mean_step(y: Complex) -> Complex:
    """`[frames]`: the preamble's mean phase step, less that sent. Its angle is the frequency."""
    step: Complex = np.vecdot(_steps(PREAMBLE.symbols), _steps(y[:, : len(PREAMBLE)]))
    return step / len(PREAMBLE)


def _steps(y: Complex) -> Complex:
    phase = np.sign(y)
    steps: Complex = phase[..., 1:] * phase[..., :-1].conj()
    return steps
