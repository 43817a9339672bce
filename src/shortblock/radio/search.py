"""Finding frames in a stream of unknown start, scale, phase and frequency, faded or not.

Only phase steps are used: u[t]·conj(u[t−lag]), with u = y/|y|. A fade's phase cancels in them, a
frequency offset turns them all alike, and the relay's unstable blocks weigh no more than others.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.radio.header import Header
from shortblock.radio.layout import PREAMBLE, SYNC_SYMBOLS

_LAGS = (1, 2, 3)
# On noise or data a score is Gamma(3): it passes these once in 1e8 places, and once in 360.
_FOUND, _CONFIRMED = 24.0, 10.0
_WINDOW = 2**14
# A radio's filters swallow a few symbols at each end of a transmission.
_MARGIN = 64


def _steps(y: Tensor, lag: int) -> Tensor:
    phase = y.sgn()
    return phase[..., lag:] * phase[..., :-lag].conj()


_PREAMBLE_STEPS = [_steps(PREAMBLE, lag) for lag in _LAGS]
_PREAMBLE_SPECTRA = [torch.fft.fft(steps, _WINDOW).conj() for steps in _PREAMBLE_STEPS]


def mean_step(y: Tensor, lag: int = 1) -> Tensor:
    """`[frames]`: the preamble's correlation at `lag`. Its angle is `lag` × the frequency."""
    return (_steps(y[:, : len(PREAMBLE)], lag) * _PREAMBLE_STEPS[lag - 1].conj()).mean(1)


def first_preamble(y: Tensor) -> tuple[int, float] | None:
    """Where the first preamble that lies wholly in `y` starts, and its score."""
    length = len(PREAMBLE)
    for start in range(0, len(y) - length + 1, _WINDOW - 2 * length):
        window = y[start : start + _WINDOW]
        scores = torch.zeros(len(window) - length + 1, dtype=torch.float32)
        for lag, spectrum in zip(_LAGS, _PREAMBLE_SPECTRA, strict=True):
            sums = torch.fft.ifft(torch.fft.fft(_steps(window, lag), _WINDOW) * spectrum)
            scores += sums[: len(scores)].abs().square() / length
        if len(above := (scores[: _WINDOW - 2 * length] > _FOUND).nonzero()):
            first = int(above[0])
            peak = first + int(scores[first : first + length].argmax())
            return start + peak, float(scores[peak])
    return None


class Frames(NamedTuple):
    starts: list[int]
    """The sample of the recording at which each begins."""
    y: Tensor
    """`[frames, symbols]`."""


class FrameFinder:
    """Cuts frames of `symbols` out of a stream, and reads their header on the way."""

    def __init__(self, symbols: int) -> None:
        self.symbols = symbols
        self.found = 0
        self.header: Header | None = None
        self.cut_short = False
        """Whether the stream ended inside a frame."""
        self._header_steps = torch.zeros(SYNC_SYMBOLS - len(PREAMBLE), dtype=torch.complex64)
        self._buffer = torch.zeros(_MARGIN, dtype=torch.complex64)
        self._origin = -_MARGIN
        self._expected: int | None = None
        self._needed = _CONFIRMED

    def frames(self, chunks: Iterable[Tensor]) -> Iterator[Frames]:
        for chunk in chunks:
            yield from self._take(chunk)
        yield from self._take(torch.zeros(_MARGIN, dtype=torch.complex64))
        # Another modem's frames may be shorter than ours, so the header of the rest counts too.
        if found := first_preamble(self._buffer):
            self.cut_short = True
            self.read_header(self._buffer[None, found[0] :])

    def read_header(self, y: Tensor) -> None:
        """Add the headers of frames `y` `[frames, any]` to those seen, until one can be read."""
        if self.header is None and y.shape[1] >= SYNC_SYMBOLS:
            steps = _steps(y[:, len(PREAMBLE) - 1 : SYNC_SYMBOLS], 1)
            self._header_steps += (steps * mean_step(y).conj()[:, None]).sum(0)
            self.header = Header.read(self._header_steps)

    def _take(self, chunk: Tensor) -> Iterator[Frames]:
        y, size = torch.cat([self._buffer, chunk]), self.symbols
        starts: list[int] = []
        cursor = 0
        while True:
            # One frame usually follows another, and a look there is cheaper and keener.
            if self._expected is not None:
                count = (len(y) - self._expected) // size
                if count < 1:
                    break
                run = self._confirmed(y[self._expected :][: count * size].reshape(count, size))
                starts += range(self._expected, self._expected + run * size, size)
                cursor = starts[-1] + SYNC_SYMBOLS if run else cursor
                self._expected = self._expected + run * size if run == count else None
            elif found := first_preamble(y[cursor:]):
                cursor, self._needed = cursor + found[0], max(0.3 * found[1], _CONFIRMED)
                if cursor + size > len(y):
                    break
                starts.append(cursor)
                self._expected, cursor = cursor + size, cursor + SYNC_SYMBOLS
            else:
                cursor = max(cursor, len(y) - len(PREAMBLE))
                break

        origin = self._origin
        self._buffer, self._origin = y[cursor:].clone(), origin + cursor
        if self._expected is not None:
            self._expected -= cursor
        if starts:
            frames = torch.stack([y[start : start + size] for start in starts])
            self.found += len(starts)
            self.read_header(frames)
            yield Frames([origin + start for start in starts], frames)

    def _confirmed(self, y: Tensor) -> int:
        """How many of the leading rows of `y` start with the preamble."""
        sizes = torch.stack([mean_step(y, lag).abs() for lag in _LAGS])
        return int((len(PREAMBLE) * sizes.square().sum(0) > self._needed).cumprod(0).sum())
