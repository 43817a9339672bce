"""Following a burst's frequency, gain and phase from one group of known symbols to the next."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from shortblock.radio.front_end import tones
from shortblock.radio.products import product
from shortblock.radio.samples import Complex, Index, Real

_GROUP = 7
_MAX_OFFSET = 0.06  # radians a symbol
# How far the gain's random walk strays over a burst, as a variance in units of a group's noise.
_WANDERS = np.r_[0, np.logspace(-1, 6, 15)]
_WANDER_PENALTY = 3.0  # nats


class Track(NamedTuple):
    gain: Complex
    """`[bursts, places]`."""
    noise: Real
    """`[bursts]`: the variance of what that gain does not explain."""
    frequency: Real
    """`[bursts]`, in radians a symbol."""


class Tracker:
    """For bursts of the `known` symbols, which are NaN at data, and start with a `preamble`."""

    def __init__(self, known: Complex, preamble: int) -> None:
        self.length = len(known)
        self.groups = _groups(np.abs(known) > 0)
        """`[groups, symbols in each]`: places in the burst."""
        self.times: Real = self.groups.mean(1)
        self._sent = known[self.groups].conj().astype(np.complex64)

        # A preamble of N symbols gives the frequency to √(6/N³) at 0 dB. This is far more.
        reach, step = min(46 / preamble**1.5, _MAX_OFFSET), 0.25 / self.length
        self._offsets = step * np.arange(-math.ceil(reach / step), math.ceil(reach / step) + 1)
        self._tones = np.exp(-1j * self.times[:, None] * self._offsets).astype(np.complex64)

        # The precision matrix of a random walk. Its eigenvectors part the walk from the noise.
        steps = np.diff(np.eye(len(self.times)), axis=0)
        gaps = np.diff(self.times) / self.length
        precision = torch.from_numpy(product(steps.T, steps / gaps[:, None]))
        precisions, modes = (part.numpy() for part in torch.linalg.eigh(precision))
        self._modes = modes.astype(np.complex64)
        self._ratios = _WANDERS[:, None] / precisions[1:]
        self._gap = (gaps**2).sum() / gaps.sum()
        position = np.interp(np.arange(self.length), self.times, np.arange(len(self.times)))
        self._left = np.minimum(position.astype(int), len(self.times) - 2)
        self._share = (position - self._left).astype(np.float32)

    def gains(self, z: Complex) -> Complex:
        """The symbols `[..., groups, symbols in each]` of the groups → the gain of each."""
        gains: Complex = np.einsum("...gs,gs->...g", z, self._sent) / self.groups.shape[1]
        return gains

    def periodogram(self, gains: Complex) -> Real:
        """`[..., groups]` → `[..., offsets]`: how well each frequency offset aligns them."""
        fits: Real = np.abs(product(gains, self._tones))
        return fits

    def track(self, z: Complex, places: Index | slice = slice(None)) -> Track:
        """The likeliest steady offset and random walk, from the groups' symbols, at `places`."""
        z, size = z.reshape(-1, *self.groups.shape), self.groups.shape[1]
        frequency = self._offsets[self.periodogram(self.gains(z)).argmax(1)]
        turn = tones(frequency, self.length)
        each = z * self._sent * turn[:, self.groups].conj()
        gains = each.mean(2)
        noise = each.var(2, ddof=1).mean(1) + 1e-12

        parts = product(gains, self._modes)
        energies = np.abs(parts[:, 1:]) ** 2 / (noise[:, None] / size)
        misfit = product(energies, 1 / (1 + self._ratios.T)) + np.log1p(self._ratios).sum(1)
        best = (misfit + _WANDER_PENALTY * (_WANDERS > 0)).argmin(1)
        kept = self._ratios[best] / (1 + self._ratios[best])
        parts[:, 1:] *= kept
        smooth, left = product(parts, self._modes.T), self._left[places]
        gain = smooth.take(left, 1) + np.diff(smooth).take(left, 1) * self._share[places]
        # What the gain misses is noise to the modem: its own error, and the walk between groups.
        missed = (1 + kept.sum(1)) / len(self.times) + _WANDERS[best] * self._gap / 6
        return Track(gain * turn[:, places], noise * (1 + missed / size), frequency)


def _groups(is_known: NDArray[np.bool_]) -> Index:
    """Runs of known symbols, cut into groups of one size."""
    edges = np.flatnonzero(np.diff(np.r_[False, is_known, False])).reshape(-1, 2)
    size = min(_GROUP, np.diff(edges).min())
    firsts = [np.arange(first, last - size + 1, size) for first, last in edges]
    groups: Index = np.concatenate(firsts)[:, None] + np.arange(size)
    return groups
