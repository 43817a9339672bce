"""A channel that changes slowly: its frequency offset, its gain along a frame, and N0."""

import math

import torch
from torch import Tensor

from shortblock.modulation.power import energy
from shortblock.radio.layout import PREAMBLE, Layout

_FFT_SIZE = 4096
_FINE_RANGE = 0.004  # radians a symbol: several times the error of the preamble's estimate
_WIDTHS = (0.7, 1.5, 3, 6, 12, 24, 1000)  # of the smoothers, in pilot spacings
# Under independent fades the coherence is Gamma(2), and passes this once in 80,000 frames.
_STEADY = 14.0
_MIN_NOISE = 1e-5


def turned(y: Tensor, frequency: Tensor) -> Tensor:
    """`y` `[frames, symbols]` times exp(−j·`frequency`·t), with `frequency` `[frames]`."""
    # An outer product takes few sines, so they can be in float64, which long frames need.
    side = math.isqrt(y.shape[1]) + 1
    angles = -frequency.double()[:, None] * torch.arange(side)
    coarse, fine = (torch.exp(1j * part).to(y.dtype) for part in (side * angles, angles))
    return y * (coarse[:, :, None] * fine[:, None]).flatten(1)[:, : y.shape[1]]


class SteadyChannel:
    """Estimates each frame on its own, from its preamble and pilots."""

    def __init__(self, layout: Layout) -> None:
        self.layout, n = layout, layout.n
        self._places = (layout.pilots[..., None] * n + torch.arange(n)).flatten(1)
        self._known = layout.template.flatten()[self._places].conj()
        times = self._places.double().mean(1)
        spacing = float(times.diff().mean())

        reach = min(_FINE_RANGE, 0.9 * math.pi / spacing)
        self._offsets = torch.arange(-reach, reach, 0.5 / layout.symbols, dtype=torch.float64)
        self._tones = torch.exp(-1j * times[:, None] * self._offsets).to(torch.complex64)
        self._smoothers = torch.stack([_smoother(times / spacing, w, 1) for w in _WIDTHS])
        self._predictors = torch.stack([_smoother(times / spacing, w, 0) for w in _WIDTHS])
        centres = layout.data.double() * n + (n - 1) / 2
        self._left = torch.searchsorted(times, centres) - 1
        self._share = ((centres - times[self._left]) / times.diff()[self._left]).float()

    def frequency(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's offset in radians a symbol, and whether its phase holds between blocks."""
        preamble = y[:, : len(PREAMBLE)] * PREAMBLE.conj()
        peak = energy(torch.fft.fft(preamble.sgn(), _FFT_SIZE)).argmax(1)
        coarse = 2 * math.pi / _FFT_SIZE * peak.double()
        turn = torch.exp(-1j * coarse[:, None, None] * self._places).to(y.dtype)
        gains = (y[:, self._places] * self._known * turn).mean(2)
        fine = self._offsets[energy(gains @ self._tones).argmax(1)]

        size = self._places.shape[1]
        early = turned(preamble, coarse).unfold(1, size, size).mean(2)
        return coarse + fine, _coherence(early) + _coherence(gains) > _STEADY

    def equalise(self, y: Tensor, frequency: Tensor) -> tuple[Tensor, Tensor]:
        """The data blocks `[frames, blocks, n]` at unit gain, and the N0 of each."""
        y = turned(y, frequency)
        pilots = y[:, self._places] * self._known
        gains = pilots.mean(2)
        # The smoother that best predicts each pilot from the others suits this channel's pace.
        # What it misses is noise to the modem, whatever its cause.
        misses = energy(gains @ self._predictors - gains).mean(2)
        miss, best = misses.min(0)
        size = pilots.shape[2]
        early = (y[:, : len(PREAMBLE)] * PREAMBLE.conj()).unfold(1, size, size)
        noise = miss + torch.cat([early, pilots], 1).var(2, correction=0).mean(1)
        track = (gains @ self._smoothers)[best, torch.arange(len(y))]
        gain = track[:, self._left] + track.diff()[:, self._left] * self._share

        power = energy(gain).clamp_min(1e-12)
        blocks = y.unflatten(1, (-1, self.layout.n)).index_select(1, self.layout.data)
        noise = (noise[:, None] / power).clamp(_MIN_NOISE, 1e6)
        return blocks * (gain.conj() / power)[..., None], noise


def _coherence(gains: Tensor) -> Tensor:
    """How alike the phase steps along each row are: about 1 if random, the row's length if not."""
    steps = (gains[:, 1:] * gains[:, :-1].conj()).sgn()
    return energy(steps.sum(1)) / steps.shape[1]


def _smoother(times: Tensor, width: float, own_weight: float) -> Tensor:
    """Local linear regression under a Gaussian window, as a matrix `[given, fitted]`."""
    distance = times[:, None] - times
    window = torch.exp(-0.5 * (distance / width) ** 2)
    window.diagonal().mul_(own_weight)
    weights = window * ((window * distance**2).sum(0) - distance * (window * distance).sum(0))
    weights /= weights.sum(0)
    # Subnormal numbers would slow every product with the matrix.
    return weights.where(weights.abs() > 1e-9, 0).to(torch.complex64)
