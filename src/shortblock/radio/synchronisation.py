"""From a sighting of a preamble to a burst's symbols: frequency, timing, clock, DC, gain and phase.

Every estimate is from known symbols, and is made after the equaliser, so an echo biases none.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shortblock.radio.equaliser import AFTER, BEFORE, LAGS, Equaliser
from shortblock.radio.front_end import Arrivals, Cut, FrontEnd
from shortblock.radio.samples import Complex, Index, Real
from shortblock.radio.search import Preamble
from shortblock.radio.tracking import Tracker

MAX_CLOCK_OFFSET = 500e-6
# In symbols, coarse and then fine. A sighting is up to one out if the signal is far off centre.
_SHIFTS, _TIMINGS = np.linspace(-1, 1, 5), np.linspace(-0.4, 0.4, 5)
_DRIFT_STEPS = 4  # a symbol, in the search for the clock
_NUDGE = 1 / 16  # symbols, for the slope of the signal
# Below this share of its taps, a linear equaliser is within 0.03 dB of any other.
_FAINT_ECHO = 0.007
_MIN_NOISE, _MAX_NOISE = 1e-5, 1e6


@dataclass(frozen=True, eq=False)
class Burst:
    """What a receiver knows of a frame or a packet before it comes."""

    known: Complex
    """`[symbols]`: NaN where the data go."""
    preamble: int
    """How many of the first symbols it was found by."""
    blocks: Index
    """`[blocks, n]`: the places of the codewords."""

    def __len__(self) -> int:
        return len(self.known)

    @cached_property
    def tracker(self) -> Tracker:
        return Tracker(self.known, self.preamble)

    def filled(self, x: Complex) -> Complex:
        """The codewords of whole bursts → those bursts, `[bursts, symbols]`."""
        x = x.reshape(-1, *self.blocks.shape)
        symbols = np.tile(self.known.astype(np.complex64), (len(x), 1))
        symbols[:, self.blocks] = x
        return symbols


class Synchronised(NamedTuple):
    z: Complex
    """`[bursts, symbols]`: equalised, at unit gain."""
    noise: Real
    """`[bursts, symbols]`: the variance of their error."""
    gain: Complex
    """`[bursts, symbols]`: what was undone after the equaliser."""
    frequency: Real
    """`[bursts]`, as the next two: in radians a symbol."""
    clock: Real
    """By what share the transmitter's clock is faster."""
    start: Real
    profile: Real
    """`[bursts, BEFORE + 1 + AFTER]`: each tap's share of the equaliser, from the latest path's."""
    echoing: Index
    """The bursts that have an echo."""
    y: Complex
    """Those, `[echoing, antennas, BEFORE + symbols + AFTER]`, with all undone but their echoes."""


def acquire(front: FrontEnd, preamble: Preamble, sighted: Arrivals) -> Arrivals:
    """Tune and time each burst by its preamble."""
    tuned, length = preamble.tuned(front, sighted, np.zeros(1))[0], len(preamble)
    if not front.pulse.is_shaped:
        return tuned
    tuned, _ = preamble.tuned(front, tuned, _SHIFTS)
    # Taps for early paths would make up for bad timing, and so hide it.
    cut, places = front.cut(tuned, -BEFORE - 1, length + AFTER + 1), np.arange(length)
    reads = (_read(cut, timing, length) for timing in _TIMINGS)
    fits = [Equaliser.fit(*read, places, preamble.symbols, LAGS[LAGS >= 0]) for read in reads]
    errors = np.exp(-np.stack([fit.evidence for fit in fits], 1) / length)
    best = errors.argmin(1).clip(1, len(_TIMINGS) - 2)
    early, middle, late = np.take_along_axis(errors, best[:, None] + [-1, 0, 1], 1).T
    vertex = (early - late) / np.maximum(2 * (early - 2 * middle + late), 1e-12)
    timing = np.interp(best + vertex.clip(-1, 1), np.arange(len(_TIMINGS)), _TIMINGS)
    return replace(tuned, start=tuned.start + timing)


def opening(front: FrontEnd, preamble: Preamble, arrivals: Arrivals, count: int) -> Complex:
    """`[bursts, count]`: the first symbols of acquired bursts, equalised by their preambles."""
    y, tone = _read(front.cut(arrivals, -BEFORE, count + AFTER), 0.0, count)
    return Equaliser.fit(y, tone, np.arange(len(preamble)), preamble.symbols)(y, tone)


def synchronise(front: FrontEnd, burst: Burst, arrivals: Arrivals) -> Synchronised:
    """Follow acquired bursts to their ends."""
    length, tracker, shaped = len(burst), burst.tracker, front.pulse.is_shaped
    slack = 2 * math.ceil(MAX_CLOCK_OFFSET * length) + 2 if shaped else 0
    cut = front.cut(arrivals, -BEFORE - slack, length + AFTER + slack)
    first: Real = np.zeros(len(arrivals))
    period: Real = np.ones(len(arrivals))
    early = np.arange(burst.preamble)
    equaliser = Equaliser.fit(*_read(cut, first, burst.preamble), early, burst.known[early])
    if shaped and MAX_CLOCK_OFFSET * length * _DRIFT_STEPS >= 1:
        drift = _clock_drift(cut, burst, equaliser)
        first, period = -drift * burst.preamble / 2, 1 + drift

    places = np.flatnonzero(np.isfinite(burst.known))

    def measured() -> tuple[Complex, Complex, Complex]:
        """y, the DC offset's tone, and the known symbols under the gain that they met."""
        y, tone = _read(cut, first, length, period)
        gain = tracker.track(equaliser(y, tone, tracker.groups.ravel()), places).gain
        return y, tone, burst.known[places] * gain / _size(gain)

    y, tone, sent = measured()
    if shaped:
        late, soon = (_read(cut, first + nudge, length, period) for nudge in (_NUDGE, -_NUDGE))
        slope = (equaliser(*late, places) - equaliser(*soon, places)) / (2 * _NUDGE)
        for _ in range(2):
            shift, stretch = _timing_step(equaliser(y, tone, places), slope, sent, places)
            first, period = first + shift, period + stretch
            y, tone, sent = measured()
    # More symbols can fit more taps than the preamble did. With no echo, one is still enough.
    equaliser = Equaliser.fit(y, tone, places, sent, LAGS[: 3 * equaliser.taps.max() - 2])

    z = equaliser(y, tone)
    gain, noise, frequency = tracker.track(z[:, tracker.groups.ravel()])
    power = np.maximum(np.abs(gain) ** 2, 1e-12)
    z *= gain.conj() * (1 / power)
    noise = (noise[:, None].astype(np.float32) / power).clip(_MIN_NOISE, _MAX_NOISE)

    profile = (np.abs(equaliser.weights) ** 2).sum(1)
    profile /= profile.sum(1, keepdims=True) + 1e-100
    echoing = np.flatnonzero(profile.sum(1) - profile[:, BEFORE] > _FAINT_ECHO)
    y = y[echoing]
    if len(echoing):
        tone = cut.offset_tone(first - BEFORE * period, y.shape[2], period)[echoing]
        # The floor keeps a dropout from being raised above the rest of the burst.
        power = np.maximum(power, 0.1 * power.mean(1, keepdims=True))
        undone = np.pad((gain.conj() / power)[echoing], ((0, 0), (BEFORE, AFTER)), "edge")
        y = equaliser[echoing].without_offset(y, tone) * undone[:, None]
    frequency = arrivals.frequency + frequency / period
    start = arrivals.start + first
    return Synchronised(z, noise, gain, frequency, 1 / period - 1, start, profile, echoing, y)


def _read(
    cut: Cut, first: Real | float, count: int, period: Real | float = 1.0
) -> tuple[Complex, Complex]:
    """What an equaliser takes, for `count` symbols from `first`."""
    y = cut.symbols(first - BEFORE * period, BEFORE + count + AFTER, period).copy()
    # A far stronger neighbour would outweigh the whole burst in a fit, so it is turned down.
    inside = _size(y[..., BEFORE:-AFTER][..., :256].reshape(len(y), -1))
    for edge in (y[..., :BEFORE], y[..., -AFTER:]):
        edge *= np.minimum(2 * inside / _size(edge.reshape(len(y), -1)), 1)[..., None]
    return y, cut.offset_tone(first, count, period)


def _clock_drift(cut: Cut, burst: Burst, equaliser: Equaliser) -> Real:
    """The symbols that timing slips in each, by which the known groups add up best."""
    tracker, steps = burst.tracker, _DRIFT_STEPS
    reach = math.ceil(MAX_CLOCK_OFFSET * len(burst))
    timings = np.arange(steps) / steps - reach
    z = np.stack([equaliser(*_read(cut, at, len(burst) + 2 * reach + 1)) for at in timings], 2)
    slips = np.arange(2 * reach * steps + 1)
    gains = tracker.gains(z.reshape(len(z), -1)[:, steps * tracker.groups + slips[:, None, None]])

    # Timing is right at the middle of the preamble, so each drift is a line through there.
    ends = slips - reach * steps
    shares = (tracker.times - burst.preamble / 2) / len(burst)
    lines = np.rint(ends[:, None] * shares).astype(int) + reach * steps
    along = gains[:, lines, np.arange(len(shares))]
    fits = np.array([tracker.periodogram(each).max(1) for each in along])
    # Among lines that meet the same groups at the same places, the least steep.
    drift: Real = ends[(fits * (1 - 1e-5 * np.abs(ends))).argmax(1)] / (steps * len(burst))
    return drift


def _timing_step(z: Complex, slope: Complex, sent: Complex, places: Index) -> tuple[Real, Real]:
    """One Gauss-Newton step on the first instant and the period, to bring `z` nearer to `sent`."""
    error = sent * (np.vecdot(sent, z) / (np.vecdot(sent, sent) + 1e-30))[:, None] - z
    basis = np.stack([np.ones(len(places)), places])
    normal = (basis * np.abs(slope[:, None]) ** 2) @ basis.T
    # Priors, of a tenth of a symbol and of the clock's range, hold where the known symbols are few.
    priors = np.diag([0.1**-2, (MAX_CLOCK_OFFSET / 2) ** -2])
    normal += (_size(error)[..., None] ** 2 / 2 + 1e-12) * priors
    step = np.linalg.solve(normal, ((slope.conj() * error).real @ basis.T)[..., None])[..., 0]
    limit = 0.5 / places[-1]
    return step[:, 0].clip(-0.25, 0.25), step[:, 1].clip(-limit, limit)


def _size(values: Complex) -> Real:
    """`[rows, 1]`: the RMS of each row."""
    size: Real = np.sqrt(np.mean(np.abs(values) ** 2, 1, keepdims=True)) + 1e-20
    return size
