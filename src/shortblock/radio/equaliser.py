"""A linear MMSE equaliser, fitted to known symbols. It also combines antennas and removes DC."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shortblock.radio.products import product
from shortblock.radio.samples import Complex, Index, Real

BEFORE, AFTER = 16, 8
"""The symbols of y that it reads on each side of the one that it estimates."""
# In the order in which they join the fit: late paths are far more common than early ones.
LAGS = np.array([0, 1, 2, -1, 3, 4, -2, 5, 6, 7, 8, -3, -4, *range(9, 17), -5, -6, -7, -8])
# A tap that only fits noise gains 1 nat on average. An error 40 dB down is not worth a tap.
_PENALTY, _FLOOR = 3.0, 1e-4
_IN_CACHE = 2**15


@dataclass(frozen=True)
class Equaliser:
    weights: Complex
    """`[bursts, antennas, BEFORE + 1 + AFTER]`, for the earliest sample first."""
    offset: Complex
    """`[bursts]`: the weight of the DC offset's tone."""
    evidence: Real
    """`[bursts]`: the log-likelihood against there being no signal, less a penalty a tap."""

    @classmethod
    def fit(
        cls, y: Complex, tone: Complex, places: Index, sent: Complex, lags: Index = LAGS
    ) -> "Equaliser":
        """Taps at as few of the first `lags` as will do, to give `sent` `[(bursts,) places]`.

        `y` is `[bursts, antennas, BEFORE + symbols + AFTER]`, and `tone` `[bursts, symbols]`.
        """
        bursts, antennas, _ = y.shape
        lags = lags[: max(len(places) // (3 * antennas), 1)]
        sent = np.broadcast_to(sent, (bursts, len(places)))
        step = max(_IN_CACHE // (antennas * len(lags) * len(places)), 1)
        tiles = [slice(first, first + step) for first in range(0, bursts, step)]
        gram = np.concatenate([_gram(y[at], tone[at], sent[at], places, lags) for at in tiles])
        diagonal = np.einsum("bii->bi", gram)
        diagonal += 1e-9 * diagonal.real + 1e-100

        # One Cholesky factor holds the fits of all lengths: its last row is what each tap explains.
        factor = np.linalg.cholesky(gram)
        shares = factor[:, -1, :-1].conj()
        explained = np.cumsum(np.abs(shares) ** 2, 1)[:, antennas::antennas] / diagonal[:, -1:].real
        sizes = antennas * np.arange(1, len(lags) + 1)
        evidence = -len(places) * np.log(np.maximum(1 - explained, 0) + _FLOOR) - _PENALTY * sizes
        shares *= np.arange(shares.shape[1]) <= sizes[evidence.argmax(1), None]
        solved = np.linalg.solve(factor[:, :-1, :-1].conj().mT, shares[..., None])[..., 0]
        weights = np.zeros((bursts, antennas, BEFORE + 1 + AFTER), np.complex128)
        weights[:, :, BEFORE - lags] = solved[:, 1:].reshape(bursts, -1, antennas).mT
        return cls(weights, solved[:, 0], evidence.max(1))

    @property
    def taps(self) -> Index:
        """`[bursts]`: how many were worth having."""
        count: Index = self.weights.any(1).sum(1)
        return count

    def __getitem__(self, rows: Index) -> "Equaliser":
        return Equaliser(self.weights[rows], self.offset[rows], self.evidence[rows])

    def __call__(self, y: Complex, tone: Complex, places: Index | slice = slice(None)) -> Complex:
        """The estimates `[bursts, places]` of the symbols sent."""
        used = np.flatnonzero(self.weights.any((0, 1)) | (np.arange(BEFORE + 1 + AFTER) == BEFORE))
        span = slice(used[0], used[-1] + 1)
        windows = sliding_window_view(y, BEFORE + 1 + AFTER, axis=2)[..., span][:, :, places]
        z: Complex = np.einsum("batl,bal->bt", windows, self.weights[..., span].astype(y.dtype))
        z += self.offset[:, None].astype(y.dtype) * tone[:, places]
        return z

    def without_offset(self, y: Complex, tone: Complex) -> Complex:
        """`y` less its DC offset. `tone` is as long as `y` here."""
        # The mean of y holds some of the signal too, so it is mended by what the fit found.
        offsets = (tone[:, None].conj() * y).mean(2)
        shifts = tone[:, None, : BEFORE + 1 + AFTER] / tone[:, None, BEFORE, None]
        response = (self.weights * shifts).sum(2)
        left = self.offset + (response * offsets).sum(1)
        size = (np.abs(response) ** 2).sum(1) + 1e-3 * (np.abs(self.weights) ** 2).sum((1, 2))
        offsets -= response.conj() * (left / (size + 1e-100))[:, None]
        clean: Complex = y - offsets[..., None] * tone[:, None]
        return clean


def _gram(y: Complex, tone: Complex, sent: Complex, places: Index, lags: Index) -> Complex:
    """The inner products of the tone, each lag of each antenna, and what was sent."""
    taps = y.take(places + BEFORE - lags[:, None], 2).swapaxes(1, 2)
    columns = [tone[:, None, places], taps.reshape(len(y), -1, len(places)), sent[:, None]]
    rows = np.concatenate(columns, 1, dtype=np.complex128)
    return product(rows.conj(), rows.mT)
