"""A channel with new fades in every block: its frequency offset, scale, N0 and RSI level.

Pilots say nothing there about the fades of other blocks, so only long-term values are estimated,
and the modem must work without CSI.
"""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortblock.core.channel import Conditions
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import channel_for
from shortblock.modems.checks import evaluating
from shortblock.modulation.power import energy
from shortblock.radio.demodulation import Blocks, Demodulated, checked_for
from shortblock.radio.frame_search import mean_step
from shortblock.radio.front_end import tones
from shortblock.radio.layout import PREAMBLE, FrameLayout
from shortblock.radio.samples import Complex, Index

_ESN0_DB = [2.5 * step for step in range(-2, 21)]
# A weaker loop than −15 dB hardly shows in energies, and to assume one costs a receiver little.
_RSI_DB = [2.5 * step for step in range(-6, 9)]
_MODEL_BLOCKS, _MODEL_SILENT_BLOCKS = 3000, 500
# About how far a frame's growth and contrast stray from their means, in nepers.
_SPREAD = torch.tensor([0.06, 0.35], dtype=torch.float32)
# Under independent fades the coherence is Gamma(2), and passes this once in 80,000 frames.
_STEADY = 14.0


class Fading(NamedTuple):
    """Each is `[frames]`."""

    by_block: NDArray[np.bool_]
    within_frame: NDArray[np.bool_]
    """Whether the phase holds through much of the preamble, but not from pilot to pilot."""


def fading_of(layout: FrameLayout, z: Complex, gain: Complex) -> Fading:
    """Where the phase of `z` × `gain` jumps, judged by how alike its steps between blocks are."""
    n, size = layout.n, layout.pilots.shape[1] * layout.n
    early = np.arange(len(PREAMBLE) // size * size).reshape(-1, size)
    pilots = layout.pilots[:, :1] * n + np.arange(size)
    shares = []
    for places in (early, pilots):
        gains = np.vecdot(layout.burst.known[places], z[:, places] * gain[:, places])
        shares.append(np.abs(np.sign(gains[:, 1:] * gains[:, :-1].conj()).mean(1)) ** 2)
    coherence = shares[0] * (len(early) - 1) + shares[1] * (len(pilots) - 1)
    return Fading(coherence <= _STEADY, shares[1] < shares[0] / 4)


class BlockFadingDemodulator:
    """For the papers' links without a CSI file. `asked` is the link to assume."""

    def __init__(self, modem: Modem, layout: FrameLayout, asked: Link) -> None:
        self.modem, self.layout = modem, layout
        channel = asked.implied_channel() or (modem.link.channel if modem.link else None)
        asked = replace(
            asked,
            channel="relay" if channel in (None, "awgn") else channel,
            effects="",
            coherence=0,
            antennas=1,
        )
        self._link = replace(asked.resolve(modem.link, coherent=modem.coherent), csi="none")

    def demodulate(self, frames: Complex, rows: Index) -> Demodulated:
        """Raises InputError if the modem cannot do without CSI."""
        modem, y = self._blind, torch.from_numpy(frames)
        # Phases alone found the frames. From here on, energies must fit in float32.
        y = y / y[:, : len(PREAMBLE)].abs().mean(1, keepdim=True).clamp_min(1e-37)
        frequency = self._estimator.frequency(y)
        blocks = Blocks(rows, *self._estimator.equalise(y, frequency))
        noise = blocks.csi.need("noise_power")[:, 0].numpy()
        attempts = [blocks.decoded(modem)]
        return Demodulated(attempts, blocks, noise, frequency.numpy())

    @cached_property
    def _estimator(self) -> "BlockFadingEstimator":
        with evaluating(self.modem):
            return BlockFadingEstimator(self.layout, self.modem, self._link)

    @cached_property
    def _blind(self) -> Modem:
        return checked_for(self.modem, self._link)


class BlockFadingEstimator:
    """Matches each frame's energies to those that `link` gives at a grid of levels.

    The first use of a block is free of the relay's loop, so its energy shows the scale. The growth
    from there to the last use shows the RSI, and the contrast with the silent blocks shows N0.
    Means of logarithms are used, because an unstable loop's energy has no useful mean.
    """

    def __init__(self, layout: FrameLayout, modem: Modem, link: Link) -> None:
        self.layout, self.link = layout, link
        self._known = np.r_[: len(PREAMBLE) // layout.n, layout.pilots.ravel()]
        levels = torch.tensor(
            [(-esn0, rsi) for esn0 in _ESN0_DB for rsi in (_RSI_DB if link.has_loop else [0.0])],
            dtype=torch.float32,
        )
        self._log_powers = levels * math.log(10) / 10
        x = modem.encode(random_bits((_MODEL_BLOCKS, modem.k), keyed_generator("model"))).cpu()
        x = torch.cat([x, x.new_zeros(_MODEL_SILENT_BLOCKS, modem.n)])[None]
        channel, rows = channel_for(link), []
        for noise, rsi in self._log_powers.exp()[..., None]:
            # The same draws at every level keep the grid smooth.
            draws = keyed_generator("model fades")
            y = channel.transmit(x, Conditions(noise, rsi), PlainFades(), draws).y
            rows.append(_features(y[:, :_MODEL_BLOCKS], y[:, _MODEL_BLOCKS:]))
        self._features = torch.cat(rows)

    def equalise(self, y: Tensor, frequency: Tensor) -> tuple[Tensor, CSI]:
        """The data blocks `[frames, blocks, n]` at the link's own scale, and long-term CSI."""
        layout = self.layout
        blocks = y * torch.from_numpy(tones(-frequency.numpy(), y.shape[1]))
        blocks = blocks.unflatten(1, (-1, layout.n))
        data = blocks[:, layout.data]
        seen = _features(data, blocks[:, layout.silent])
        misfit = ((seen[:, None, 1:] - self._features[:, 1:]) / _SPREAD).square().sum(2)
        weights = torch.softmax(-0.5 * misfit, 1)
        scale = torch.exp(0.5 * (weights @ self._features[:, 0] - seen[:, 0]))
        noise, rsi = (weights @ self._log_powers).exp().T[..., None].expand(-1, *data.shape[:2])
        loop = rsi * self.link.has_loop if self.link.channel == "relay" else None
        return data * scale[:, None, None], CSI(noise_power=noise, rsi_power=loop)

    def frequency(self, y: Tensor) -> Tensor:
        """Each frame's offset ω, by fitting y[t] = a·y[t−1] + g·x[t]·exp(jωt) to the known blocks.

        Each block has its own a, g and noise, so the likelihood is −Σ ln(what a block leaves).
        """
        n = self.layout.n
        received = y.unflatten(1, (-1, n))[:, self._known].to(torch.complex128)
        # Two uses leave nothing to fit a pole with.
        delayed = torch.nn.functional.pad(received, (1, -1)) * (n > 2)
        delayed = delayed / energy(delayed).sum(2, keepdim=True).sqrt().clamp_min(1e-30)
        rest = received - delayed * (delayed.conj() * received).sum(2, keepdim=True)
        total = energy(rest).sum(2, keepdim=True)
        sent = torch.from_numpy(self.layout.burst.known.reshape(-1, n)[self._known].conj())
        uses = torch.arange(n)

        frequency = torch.from_numpy(np.angle(mean_step(y.numpy()))).double()
        for reach in (0.5, 0.06, 0.008):
            offsets = torch.linspace(-reach, reach, 17, dtype=torch.float64)
            turns = torch.exp(-1j * uses[:, None] * offsets)
            guess = sent * torch.exp(-1j * frequency[:, None, None] * uses)
            room = (n - energy((delayed * guess) @ turns)).clamp_min(1e-9)
            left = total - energy((rest * guess) @ turns) / room
            frequency += offsets[left.clamp_min(1e-30).log().sum(1).argmin(1)]
        return frequency


def _features(data: Tensor, silent: Tensor) -> Tensor:
    """`[frames, 3]`: the level of blocks' first use, their growth, and their contrast."""

    def level(y: Tensor) -> Tensor:
        return energy(y).clamp_min(1e-20).log().flatten(1).mean(1)

    first = level(data[..., 0])
    return torch.stack([first, level(data[..., -1]) - first, level(data) - level(silent)], 1)
