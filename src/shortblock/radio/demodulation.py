"""From frames of samples to the inner modem's LLRs, with a CSI file or from the pilots."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.links.transmission import channel_for
from shortblock.modems.checks import check_modem
from shortblock.modems.outer import decode_in_tiles
from shortblock.radio.csi_file import CsiFile, phase_of
from shortblock.radio.faded import FadedChannel
from shortblock.radio.layout import PREAMBLE, Layout
from shortblock.radio.search import Frames
from shortblock.radio.steady import SteadyChannel


class Demodulated(NamedTuple):
    llr: Tensor
    """`[frames, data blocks, k]`."""
    noise: Tensor
    """`[frames]`: N0."""
    frequency: Tensor
    """`[frames]`: the offset in radians a symbol."""


class Demodulator:
    """Estimates the channel of each frame. `asked` is the link to assume where blocks fade."""

    def __init__(self, modem: Modem, layout: Layout, asked: Link) -> None:
        self.modem, self.layout = modem, layout
        remembered = modem.link.channel if modem.link else None
        channel = asked.implied_channel() or remembered
        asked = replace(
            asked, channel="relay" if channel in (None, "awgn") else channel, effects=""
        )
        self._faded_link = replace(asked.resolve(modem.link, coherent=modem.coherent), csi="none")
        self._steady = SteadyChannel(layout)
        self.lacks_csi = False
        """Whether frames faded block by block, and the modem is one that needs to know how."""

    def demodulate(self, frames: Frames) -> Demodulated:
        # Phases alone found the frames. From here on, energies must fit in float32.
        y = frames.y / frames.y[:, : len(PREAMBLE)].abs().mean(1, keepdim=True).clamp_min(1e-37)
        llr = torch.zeros(len(y), len(self.layout.data), self.modem.k, dtype=torch.float32)
        frequency, steady = self._steady.frequency(y)
        noise = torch.ones(len(y), dtype=torch.float32)
        if steady.any():
            blocks, noises = self._steady.equalise(y[steady], frequency[steady])
            llr[steady] = _decode(self._unfaded, blocks, _unit_gain(self._unfaded, noises))
            noise[steady] = noises.median(1).values
        if (faded := ~steady).any():
            self.lacks_csi |= self.modem.coherent
            # A dropout makes a frame look faded too, and must not end the run.
            try:
                modem = self._blind
                frequency[faded] = self._faded.frequency(y[faded])
                blocks, csi = self._faded.equalise(y[faded], frequency[faded])
                llr[faded], noise[faded] = _decode(modem, blocks, csi), csi.noise_power[:, 0]
            except InputError:
                self.lacks_csi = True
        return Demodulated(llr, noise, frequency)

    @cached_property
    def _unfaded(self) -> Modem:
        return _for_unit_gain(self.modem)

    @cached_property
    def _faded(self) -> FadedChannel:
        return FadedChannel(self.layout, self.modem, self._faded_link)

    @cached_property
    def _blind(self) -> Modem:
        return _checked_for(self.modem, self._faded_link)


class InformedDemodulator:
    """Takes the channel from a CSI file. Frames come with its phase removed, as they were found."""

    def __init__(self, modem: Modem, layout: Layout, file: CsiFile) -> None:
        self.layout, self.file = layout, file
        self._unfaded = file.link.channel == "awgn"
        try:
            self.modem = _for_unit_gain(modem) if self._unfaded else _checked_for(modem, file.link)
        except InputError as error:
            raise InputError(
                f"the `channel` run behind {file.place} does not suit: {error}"
            ) from error
        self.lacks_csi = False

    def demodulate(self, frames: Frames) -> Demodulated:
        n, data, count = self.layout.n, self.layout.data, len(self.layout.template)
        parts = [self.file.blocks(start // n, count)[data] for start in frames.starts]
        known = {name: torch.cat([part.need(name) for part in parts]) for name in parts[0].known()}
        csi = CSI(**known)
        y = frames.y.unflatten(1, (-1, n)).index_select(1, data)
        y = (y.flatten(0, 1) * phase_of(csi)).view_as(y)
        csi = csi.map(lambda value: value.unflatten(0, y.shape[:2]))
        noise = csi.need("noise_power")[:, 0]
        if self._unfaded:
            csi = _unit_gain(self.modem, csi.noise_power)
        return Demodulated(_decode(self.modem, y, csi), noise, torch.zeros_like(noise))


def _decode(modem: Modem, y: Tensor, csi: CSI) -> Tensor:
    """`y` `[frames, blocks, n]` → LLRs `[frames, blocks, k]`."""
    llr = decode_in_tiles(modem, y.flatten(0, 1), csi.map(lambda value: value.flatten(0, 1)))
    return llr.cpu().reshape(*y.shape[:2], modem.k)


def _checked_for(modem: Modem, link: Link) -> Modem:
    bound = modem.for_link(link)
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
