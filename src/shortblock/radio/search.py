"""Finding a preamble of unknown start, scale, phase and frequency, through fades or echoes.

Only phase steps are used: u[t]·conj(u[t−lag]), with u = y/|y|. A fade's phase cancels in them, a
frequency offset turns them all alike, and the relay's unstable blocks weigh no more than others.
A strong echo or a DC offset buries those steps, so each place is also scored on what a linear
predictor leaves of y. For a relay's loop, which has only poles, that is the equalised signal.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from shortblock.radio.front_end import Arrivals, FrontEnd
from shortblock.radio.samples import Complex, Real

_LAGS = (1, 2, 3)
SURE = 35.0
"""A score that noise or data reach once in 1e12 places."""
_SPAN = 2**14
_TINY = 1e-30


class Sighting(NamedTuple):
    start: float
    swapped: bool
    score: float
    """On noise or data it is Gamma(3), and so passes s once in 2·exp(s)/s² places."""


class Preamble:
    """`symbols`, sought through a predictor of `order` taps that is fitted to each `window`."""

    def __init__(self, symbols: Complex, window: int, order: int) -> None:
        self.symbols, self.window, self.order = symbols, window, order
        self._fft_size = 2 ** math.ceil(math.log2(max(4 * len(symbols), 1024)))

    def __len__(self) -> int:
        return len(self.symbols)

    def horizon(self, front: FrontEnd) -> int:
        """The latest start that can be judged on the samples that have come."""
        needed = 0 if front.recording.ended else 3 * len(self) // 2 + front.pulse.reach
        return math.floor(front.held) - needed

    def first(self, front: FrontEnd, first: int, last: int, threshold: float) -> Sighting | None:
        spans = ((start, min(start + _SPAN, last)) for start in range(first, last, _SPAN))
        return next((seen for span in spans for seen in self.find(front, *span, threshold)), None)

    def find(self, front: FrontEnd, first: int, last: int, threshold: float) -> list[Sighting]:
        """The starts from `first` to before `last` that pass `threshold` and their neighbours."""
        radius, found = len(self) // 2, []
        for begin in range(first, last, _SPAN):
            count = min(_SPAN, last - begin)
            scores = self.scores(front, begin - radius, count + 2 * radius)
            best, phases = scores.max(0), scores.shape[1] // (count + 2 * radius)
            reach = radius * phases
            for place in reach + np.flatnonzero(best[reach:-reach] > threshold):
                if best[place - reach : place + reach + 1].argmax() == reach:
                    start, swapped = begin - radius + place / phases, scores[:, place].argmax()
                    found.append(Sighting(float(start), bool(swapped), float(best[place])))
        return found

    def score(self, front: FrontEnd, start: int, swapped: bool) -> float:
        """That of one start, without the predictor."""
        y = front.cut(Arrivals.at([start], swapped), 0, len(self)).symbols(0, len(self))
        u = np.sign(y[0] * self.symbols.conj())
        steps = [np.sign(np.vecdot(u.T[:-lag], u.T[lag:])).sum() for lag in _LAGS]
        return float(np.vdot(steps, steps).real / len(self))

    def scores(self, front: FrontEnd, first: int, count: int) -> Real:
        """`[2, starts]`, with I and Q straight and swapped. Pulses have two starts a symbol."""
        phases, size = 1 + front.pulse.is_shaped, count + len(self) + self.order
        cut = front.cut(Arrivals.at([first]), -self.order, size)
        y = cut.symbols(-self.order, phases * size, 1 / phases)[0]
        u = torch.from_numpy(self._phases(y.reshape(len(y), size, phases).transpose(2, 0, 1)))
        # Overlap-save. Steps have no phase of their own, so those of the antennas add.
        hop = self._fft_size - len(self)
        u = torch.nn.functional.pad(u, (0, -count % hop + max(_LAGS)))
        total = torch.zeros((), dtype=torch.float32)
        for lag, spectra in zip(_LAGS, self._spectra, strict=True):
            steps = u[..., lag:] * u[..., :-lag].conj()
            steps = steps.sum(2).sgn() if len(y) > 1 else steps[:, :, 0]
            steps = steps.unfold(2, self._fft_size, hop)
            sums = torch.view_as_real(torch.fft.ifft(torch.fft.fft(steps) * spectra)[..., :hop])
            total = sums.square().add_(total)
        scores = (total[..., 0] + total[..., 1]).amax(1).flatten(2)[..., :count]
        return (scores.transpose(1, 2).flatten(1) / len(self)).numpy()

    def tuned(self, front: FrontEnd, arrivals: Arrivals, shifts: Real) -> tuple[Arrivals, Real]:
        """Moved to the one of `shifts`, and to the frequency, at which the symbols add up best.

        That sum is a far keener score than the steps'. On noise, each one tried is Exp(1).
        """
        length, order = len(self), self.order
        cut = front.cut(arrivals, shifts[0] - order, shifts[-1] + length)
        y = np.stack([cut.symbols(shift - order, order + length) for shift in shifts], 1)
        size = 2 ** math.ceil(math.log2(8 * length))
        turning = torch.from_numpy(self._phases(y) * self.symbols.conj().astype(np.complex64))
        spectra = np.abs(torch.fft.fft(turning, size).numpy()) ** 2
        scores = spectra.mean(3).max(0).reshape(len(y), -1) / length
        shift, line = np.divmod(scores.argmax(1), size)
        frequency = arrivals.frequency + 2 * np.pi * np.fft.fftfreq(size)[line]
        return Arrivals(arrivals.start + shifts[shift], frequency, arrivals.swapped), scores.max(1)

    def _phases(self, y: Complex) -> Complex:
        """`[..., order + count]` → `[2, ..., count]`: y/|y|, and the same after the predictor."""
        both = np.stack([y[..., self.order :], _innovations(y, self.window, self.order)])
        parts = both.view(np.float32).reshape(*both.shape, 2)
        parts /= np.maximum(np.abs(both), _TINY)[..., None]
        return both

    @cached_property
    def _spectra(self) -> list[torch.Tensor]:
        x = torch.from_numpy(self.symbols.astype(np.complex64))
        steps = (x[lag:] * x[:-lag].conj() for lag in _LAGS)
        both = (torch.stack([each, each.conj()])[:, None, None, None] for each in steps)
        return [torch.fft.fft(each, self._fft_size).conj().resolve_conj() for each in both]


def _innovations(y: Complex, window: int, order: int) -> Complex:
    """What is left of `y[..., order:]` by the mean and the Yule-Walker predictor of each window."""
    count = y.shape[-1] - order
    window = min(window, count)
    # The last window is moved back to be whole.
    firsts = np.minimum(np.arange(0, count, window), count - window)
    parts = sliding_window_view(y, order + window, axis=-1)[..., firsts, :].copy()
    parts -= parts.mean(-1, keepdims=True)
    parts *= 1 / np.maximum(np.abs(parts.view(np.float32)).max(-1, keepdims=True), _TINY)
    lags = np.arange(order + 1)
    r = np.stack(
        [np.vecdot(parts[..., : order + window - lag], parts[..., lag:]) for lag in lags], -1
    )
    r[..., 0] = 1.0001 * r[..., 0] + 1e-9
    toeplitz = np.concatenate([r[..., :0:-1].conj(), r], -1)[..., order + lags[1:, None] - lags[1:]]
    taps = np.linalg.solve(toeplitz, r[..., 1:, None])
    left = parts[..., order:].copy()
    for lag in lags[1:]:
        left -= taps[..., lag - 1, :] * parts[..., order - lag : -lag]
    whole = left[..., :-1, :].reshape(*y.shape[:-1], -1)
    return np.concatenate([whole, left[..., -1, whole.shape[-1] - count :]], -1)
