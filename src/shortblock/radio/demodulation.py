"""From a burst's symbols to the inner modem's LLRs, by each receiver that may suit them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.links.transmission import channel_for
from shortblock.modems.checks import check_modem, evaluating
from shortblock.modems.outer import decode_in_tiles
from shortblock.radio.block_fading import BlockFadingEstimator
from shortblock.radio.csi_file import CsiFile, phase_of
from shortblock.radio.layout import PREAMBLE, FrameLayout
from shortblock.radio.samples import Complex, Index, Real
from shortblock.radio.synchronisation import Burst, Synchronised


class Blocks(NamedTuple):
    """The codewords of some bursts of a batch, as the modem's own receiver is given them."""

    rows: Index
    y: Tensor
    """`[rows, blocks, n]`. Each field of `csi` has those first two axes."""
    csi: CSI

    def of(self, chosen: list[int]) -> "Blocks":
        return Blocks(self.rows[chosen], self.y[chosen], self.csi[chosen])

    def decoded(self, modem: Modem) -> "Attempt":
        csi = self.csi.map(lambda value: value.flatten(0, 1))
        with evaluating(modem):
            llr = decode_in_tiles(modem, self.y.flatten(0, 1), csi)
        return Attempt(self.rows, llr.reshape(*self.y.shape[:2], modem.k))


class Attempt(NamedTuple):
    rows: Index
    llr: Tensor
    """`[rows, blocks, k]`."""


class Demodulated(NamedTuple):
    attempts: list[Attempt]
    """The best first. A burst that fails its CRC in one is tried in the next that has it."""
    blocks: Blocks
    noise: Real
    """`[rows]`, as those below: N0, at unit gain."""
    frequency: Real
    """In radians a symbol."""
    loops: list[tuple[complex, ...]]


class SteadyDemodulator:
    """For a channel that holds from block to block, as a real one does."""

    def __init__(self, modem: Modem) -> None:
        self.modem = modem
        self._plain = _for_unit_gain(modem)
        # A correction, or training on a capture, knows of distortions that no linear filter undoes.
        corrected = getattr(modem, "correction", None) is not None
        self._adapted = corrected or bool(modem.recipe.get("recording"))

    def demodulate(self, burst: Burst, got: Synchronised, rows: Index) -> Demodulated:
        y = torch.from_numpy(got.z[rows].take(burst.blocks, 1))
        noise = torch.from_numpy(got.noise.take(burst.blocks[:, y.shape[2] // 2], 1)[rows])
        own = Blocks(rows, y, _unit_gain(self.modem, noise))
        attempts = [own.decoded(self.modem)] if self._adapted else []
        loops: list[tuple[complex, ...]] = [()] * len(rows)
        if not self._adapted or self._plain is not self.modem:
            attempts.append(Blocks(rows, y, _unit_gain(self._plain, noise)).decoded(self._plain))
        return Demodulated(attempts, own, np.median(noise[:, ::8], 1), got.frequency[rows], loops)


class BlockFadingDemodulator:
    """For the papers' links without a CSI file. `asked` is the link to assume."""

    def __init__(self, modem: Modem, layout: FrameLayout, asked: Link) -> None:
        self.modem, self.layout = modem, layout
        channel = asked.implied_channel() or (modem.link.channel if modem.link else None)
        asked = replace(
            asked, channel="relay" if channel in (None, "awgn") else channel, effects=""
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
        return Demodulated(attempts, blocks, noise, frequency.numpy(), [()] * len(rows))

    @cached_property
    def _estimator(self) -> BlockFadingEstimator:
        with evaluating(self.modem):
            return BlockFadingEstimator(self.layout, self.modem, self._link)

    @cached_property
    def _blind(self) -> Modem:
        return _checked_for(self.modem, self._link)


class InformedDemodulator:
    """Takes the channel from a CSI file. Frames come with its phase removed, as they were found."""

    def __init__(self, modem: Modem, layout: FrameLayout, file: CsiFile) -> None:
        self.layout, self.file = layout, file
        if file.n != modem.n:
            raise InputError(
                f"{file.place} is for blocks of n={file.n}, and {modem.name} has n={modem.n}: "
                "decode with the modem that encoded the recording"
            )
        self._unfaded = file.link.channel == "awgn"
        try:
            self.modem = _for_unit_gain(modem) if self._unfaded else _checked_for(modem, file.link)
        except InputError as error:
            raise InputError(
                f"the `channel` run behind {file.place} does not suit: {error}"
            ) from error

    def demodulate(self, frames: Complex, starts: Real) -> Demodulated:
        n, data, rows = self.layout.n, torch.from_numpy(self.layout.data), np.arange(len(frames))
        count = self.layout.symbols // n
        parts = [self.file.blocks(int(start) // n, count)[data] for start in starts]
        known = {name: torch.cat([part.need(name) for part in parts]) for name in parts[0].known()}
        csi = CSI(**known)
        y = torch.from_numpy(frames[:, self.layout.burst.blocks])
        y = (y.flatten(0, 1) * phase_of(csi)).view_as(y)
        csi = _unit_gain(self.modem, csi.need("noise_power")) if self._unfaded else csi
        blocks = Blocks(rows, y, csi.map(lambda value: value.unflatten(0, y.shape[:2])))
        noise = blocks.csi.need("noise_power")[:, 0].numpy()
        return Demodulated([blocks.decoded(self.modem)], blocks, noise, 0 * noise, [()] * len(y))


def _checked_for(modem: Modem, link: Link) -> Modem:
    bound = modem.for_link(link)
    with evaluating(bound):
        check_modem(bound, channel_for(link))
    return bound


def _for_unit_gain(modem: Modem) -> Modem:
    """`modem` with its receiver for `awgn`, or if it has none, with the one that it has."""
    try:
        return modem.for_link(Link("awgn").resolve())
    except InputError:
        return modem


def _unit_gain(modem: Modem, noise: Tensor) -> CSI:
    """y = x + w, in the terms of whichever link `modem` expects."""
    link = modem.link or Link()
    if link.channel == "awgn":
        return CSI(noise_power=noise)
    one = torch.ones_like(noise, dtype=torch.complex64)
    h = one[..., None].expand(*one.shape, 1 if link.fading == "block" else modem.n)
    if link.channel == "rayleigh":
        return CSI(h=h, noise_power=noise)
    relay = CSI(h_sr=one, h_rd=one, h_rr=0 * one, relay_gain=one.real, rsi_power=0 * noise)
    if link.channel == "relay":  # half of the noise is each hop's
        return replace(relay, noise_power=noise / 2)
    return replace(relay, h=h, noise_power=noise)
