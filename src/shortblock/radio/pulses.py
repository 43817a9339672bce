"""Root-raised-cosine pulses at any number of samples a symbol: shaping, and the matched filter."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from shortblock.core.errors import InputError, positive_number
from shortblock.radio.samples import Complex, Metadata, Real

_ROLL_OFF, _MIN_ROLL_OFF, _MAX_SPS = 0.35, 0.05, 1000
# Instants are rounded to this part of a symbol, which leaves an error 58 dB down.
_PHASES = 512


@dataclass(frozen=True)
class Pulse:
    """At one sample a symbol there is no pulse: the samples are the symbols."""

    sps: float = 1
    roll_off: float = _ROLL_OFF

    @classmethod
    def of(
        cls, sps: float | None, roll_off: float | None, about: Metadata | None = None
    ) -> "Pulse":
        """The pulse of a caller's options, or else of a recording's metadata."""
        if about is not None:
            sps = about.sps if sps is None else sps
            roll_off = about.roll_off if roll_off is None and sps != 1 else roll_off
        sps = 1 if sps is None else positive_number("sps", sps, _MAX_SPS)
        if sps == 1:
            if roll_off is not None:
                raise InputError("roll_off shapes pulses, and one sample has none: add --sps")
            return cls()
        roll_off = _ROLL_OFF if roll_off is None else positive_number("roll_off", roll_off, 1)
        if roll_off < _MIN_ROLL_OFF:
            raise InputError(f"roll_off must be from {_MIN_ROLL_OFF} to 1, not {roll_off:g}")
        if sps < 1 + roll_off:
            raise InputError(
                f"pulses of roll-off {roll_off:g} need sps of {1 + roll_off:g} or more, not {sps:g}"
            )
        return cls(sps, roll_off)

    @property
    def is_shaped(self) -> bool:
        return self.sps != 1

    @property
    def reach(self) -> int:
        """The symbols on each side of the peak. What lies beyond is about 40 dB down."""
        return max(round(2.1 / self.roll_off), 4) if self.is_shaped else 0

    @property
    def overshoot(self) -> float:
        """The largest sample that symbols of magnitude 1 can add up to."""
        return float(np.abs(self._shaping_bank).sum(1).max()) if self.is_shaped else 1.0

    def noted_in(self, about: Metadata) -> Metadata:
        sps, roll_off = (self.sps, self.roll_off) if self.is_shaped else (None, None)
        return replace(about, sps=sps, roll_off=roll_off)

    def shaped(self, chunks: Iterable[Complex]) -> Iterator[Complex]:
        """Chunks of symbols `[antennas, any]` → samples of the same mean power.

        The first symbol peaks `reach` symbols in, and the last has its whole tail.
        """
        if not self.is_shaped:
            yield from chunks
            return
        tail = 2 * self.reach
        held, given, made = None, 0, 0
        for chunk in chain(chunks, [None]):
            if held is None and chunk is not None:
                held = np.zeros((len(chunk), tail + 1), np.complex64)
            if held is None:
                return
            held = np.hstack([held, np.zeros((len(held), tail)) if chunk is None else chunk])
            first, given = given - tail - 1, given + held.shape[1] - tail - 1
            count = math.ceil(given * self.sps) - made
            start = np.full(len(held), made / self.sps - self.reach - first)
            planes = planes_of(np.pad(held, ((0, 0), (0, 1))))
            yield _filtered(planes, self._shaping_bank, start, 1 / self.sps, count)
            held, made = held[:, -tail - 1 :], made + count

    def matched(self, planes: Real, first: Real, period: Real, count: int) -> Complex:
        """`count` outputs a row, from sample `first` on and `period` symbols apart."""
        return _filtered(planes, self._matched_bank, first, period * self.sps, count)

    @cached_property
    def _shaping_bank(self) -> Real:
        return self._bank(1)

    @cached_property
    def _matched_bank(self) -> Real:
        return self._bank(self.sps) / np.float32(self.sps)

    def _bank(self, sps: float) -> Real:
        half, phases = math.ceil(self.reach * sps), math.ceil(_PHASES / sps)
        t = (np.arange(1 - half, half + 1) - np.linspace(0, 1, phases + 1)[:, None]) / sps
        # The ends are tapered, as a step there would splash into the neighbouring channels.
        taper = (2 * (self.reach - np.abs(t))).clip(0, 1)
        bank: Real = (taper * root_raised_cosine(t, self.roll_off)).astype(np.float32)
        return bank


def root_raised_cosine(t: Real, roll_off: float) -> Real:
    """The pulse of unit energy at `t` symbols from its peak, in a form with no 0/0.

    >>> round(float(root_raised_cosine(np.zeros(1), 0.5)[0]), 4)  # 1 − β + 4β/π
    1.1366
    """
    edges = sum(
        np.sinc(roll_off * t + shift) * np.cos(np.pi * (t + shift)) for shift in (0.25, -0.25)
    )
    pulse: Real = (1 - roll_off) * np.sinc((1 - roll_off) * t) + roll_off * edges
    return pulse


def planes_of(samples: Complex) -> Real:
    """`[..., samples]` → I and Q apart, `[2, rows, samples]`, as the filter's vector loop needs."""
    rows = samples.reshape(-1, samples.shape[-1])
    return np.stack([rows.real, rows.imag], dtype=np.float32)


def _filtered(planes: Real, bank: Real, first: Real, step: Real | float, count: int) -> Complex:
    from shortblock.radio.polyphase import filter_at

    out = np.empty((len(first), count), np.complex64)
    filter_at(planes, bank, first.astype(float), np.full(len(first), step, float), out)
    return out
