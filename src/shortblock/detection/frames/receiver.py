"""The frame receiver, for a layout of blocks and known symbols."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from shortblock.compute.modes import plain_modes
from shortblock.compute.tiles import in_batches, parallel_map, tiles, worker_count
from shortblock.core.csi import CSI
from shortblock.core.modem import Modem
from shortblock.detection.frames import drift
from shortblock.detection.frames.decoders import Decoder, decoder_of, following
from shortblock.detection.frames.model import Filter, Structure, Symbols
from shortblock.detection.frames.start import is_coherent, start, structure_of
from shortblock.modulation.power import energy

_SAMPLES_AT_ONCE = 2**18
_FRAMES_IN_STEP = 8
# The phases that are tried for every two bits a use, where only the code can tell.
_PHASES = 16
FIELD_AXES = {
    **dict.fromkeys(("relay_gain", "noise_power", "rsi_power", "estimation_error"), 0),
    **dict.fromkeys(("h_sr", "h_rr"), 1),
    **dict.fromkeys(("h", "h_rd", "h_sd", "before"), 2),
}
"""The fields of `CSI` that frames use, and their axes: none, taps, or antennas and taps."""


class Layout(NamedTuple):
    """What a frame holds."""

    known: Tensor
    """The symbols sent, `[uses]` or `[frames, uses]`, with NaN for those that are not known."""
    starts: Sequence[int]
    """Where each block starts, in order."""

    @classmethod
    def after(cls, pilots: Tensor, blocks: int, n: int) -> "Layout":
        """The symbols `pilots`, and then `blocks` blocks of `n` uses."""
        known = pad(pilots, (0, blocks * n), value=math.nan)
        return cls(known, range(len(pilots), len(known), n))


@dataclass(frozen=True)
class Received:
    """Equalised frames, and their filters. One that drifts is as in the frame's last window."""

    decoder: Decoder
    terms: Tensor
    loop: Tensor
    """The a_l, `[frames, taps]`."""
    gain: Tensor
    """The first tap from the source to each antenna, by way of the relay, `[frames, antennas]`."""
    noise_power: Tensor
    """All noise at one antenna, before the loop repeats it, `[frames]`."""
    residual: Tensor
    """The power of what the filter and the decoded symbols fail to predict, `[frames]`."""

    @property
    def llr(self) -> Tensor:
        """`[frames, blocks, k]`."""
        blocks = self.terms.flatten(0, 1)
        llr = in_batches(lambda rows: self.decoder.llrs(blocks[rows]), blocks, 2**15)
        return torch.unflatten(llr, 0, self.terms.shape[:2])

    @property
    def decided(self) -> tuple[Tensor, Tensor]:
        """The bits of each block's likeliest codeword, and whether it passed the code's check."""
        bits, passed = self.decoder.decisions(self.terms.flatten(0, 1))
        return torch.unflatten(bits, 0, self.terms.shape[:2]), passed.reshape(self.terms.shape[:2])

    def following(self, x: Tensor) -> "Received":
        """The same, with a gradient by the symbols `x` `[frames, blocks, n]` that were sent."""
        return replace(self, terms=following(self.terms, self.decoder.span, x.cpu()))


@dataclass(frozen=True)
class FrameReceiver:
    """Estimates a frame's filter from the frame itself, and decodes it. It runs on the CPU.

    Args:
        modem: Any with a soft decoder, or few enough codewords to score.
        layout: The same for every frame.
        taps: How many uses late the relay's echo may be; 0 for no loop.
        paths: How many taps the way from source to destination has, where the CSI does not say.
        direct_path: Whether to estimate one beside the relay. Any `h_sd` is then a first guess.
        doppler: The largest Doppler shift to allow for, in cycles a use.
        rounds: The most that a frame takes.
    """

    modem: Modem
    layout: Layout
    taps: int = 4
    paths: int = 1
    direct_path: bool = False
    doppler: float = 0.0
    rounds: int = 12

    def __call__(self, y: Tensor, csi: CSI) -> Received:
        """`y` is `[frames, antennas, uses]`, and each field of `csi` has a row a frame."""
        decoder = decoder_of(self.modem)
        y = y.detach().cpu()
        csi = with_every_axis(csi, y.shape[1])
        known = self.layout.known.to("cpu", torch.complex64).expand(len(y), -1)
        structure = structure_of(csi, y.shape[1], self.taps, self.paths, self.direct_path)
        # A frame's memory goes to its samples, and to the Gram matrices of its taps.
        taps = structure.size + structure.antennas * len(structure.seen)
        weight = y[0].numel() + taps**2 * (4 if self.doppler else 0.25)
        size = min(_SAMPLES_AT_ONCE / weight, len(y) / worker_count())
        size = _FRAMES_IN_STEP * math.ceil(size / _FRAMES_IN_STEP)
        with plain_modes(gradients=False):
            parts = parallel_map(
                lambda rows: self._equalise(structure, decoder, y[rows], known[rows], csi[rows]),
                tiles(len(y), size),
            )
        return Received(decoder, *map(torch.cat, zip(*parts, strict=True)))

    def _equalise(
        self, structure: Structure, decoder: Decoder, y: Tensor, known: Tensor, csi: CSI
    ) -> tuple[Tensor, ...]:
        # Numba takes half a second to import.
        from shortblock.detection.frames.turbo import Turbo

        y = y.to(torch.complex128)
        y = (y if csi.before is None else torch.cat([csi.before, y], 2)).mT
        # Each step of the filter takes in a symbol. `origin` steps go before the frame's first
        # sample, and the first `unheard` of them have no sample of their own.
        origin = max(y.shape[1] - known.shape[1], structure.lead)
        unheard = origin + known.shape[1] - y.shape[1]
        symbols, places = self._sent(known, decoder, (origin - structure.lead, structure.lead))
        windows = drift.windows(self.doppler, places, unheard + y.shape[1])

        def read(steps: range) -> tuple[Tensor, Symbols]:
            sent = Symbols(*(part[:, steps.start : steps.stop].clone() for part in symbols))
            return y[:, max(steps.start - unheard, 0) : steps.stop - unheard], sent

        rate, (heard, sent) = self.modem.k / self.modem.n, read(windows[0].steps)
        estimate, prior, powers = start(structure, heard, sent, csi, rate, self.direct_path)
        if self.doppler:
            estimate, prior = drift.drifting(estimate, prior, powers, self.doppler)
        phases = 0 if is_coherent(csi) or sent.mean.any() else _PHASES * math.ceil(rate / 2)

        terms: list[Tensor] = []
        for blocks, steps in windows:
            if terms:
                uses, origin, phases = int(blocks[0, 0]) - origin, int(blocks[0, 0]), 0
                estimate, prior = drift.continued(structure, estimate, prior, uses)
            times, stretch = drift.times(self.doppler, steps, origin)
            places, horizons = blocks - steps.start, drift.horizons(self.doppler, *blocks.shape)
            turbo = Turbo(structure, decoder, places, times, stretch, phases, horizons, self.rounds)
            found, estimate, residual = turbo(*read(steps), estimate, prior)
            terms.append(found)
            if len(terms) < len(windows):
                posterior = decoder.posterior(found.flatten(0, 1))
                for whole, part in zip(symbols, posterior, strict=True):
                    whole[:, blocks] = part.reshape(len(y), *blocks.shape)
        return torch.cat(terms, 1), *_described(structure, estimate), residual

    def _sent(
        self, known: Tensor, decoder: Decoder, edges: tuple[int, int]
    ) -> tuple[Symbols, Tensor]:
        """What is known of each step's symbol at first, and the steps of each block."""
        starts = edges[0] + torch.tensor(self.layout.starts, device=known.device)
        places = starts[:, None] + torch.arange(self.modem.n, device=known.device)
        known = pad(known, edges, value=math.nan)
        mean, variance = known.masked_fill(known.isnan(), 0), known.isnan().float()
        mean[:, places], variance[:, places] = 0, decoder.energies
        return Symbols(mean, variance), places


def with_every_axis(csi: CSI, antennas: int) -> CSI:
    """The fields that frames use, in double precision on the CPU, with their optional axes."""
    shaped = {}
    for name, value in csi.known().items():
        if name in FIELD_AXES:
            double = torch.complex128 if value.is_complex() else torch.float64
            axes = ((), (-1,), (antennas, -1))[FIELD_AXES[name]]
            shaped[name] = value.detach().to("cpu", double).reshape(len(value), *axes)
    return CSI(**shaped)


def _described(structure: Structure, estimate: Filter) -> tuple[Tensor, Tensor, Tensor]:
    taps, (noise, process) = estimate.taps[:, 0], estimate.noises.T
    outputs = structure.heard(taps)[..., : structure.outputs]
    gain = outputs[..., 0] * taps[:, structure.input_places[0], None]
    noise = noise + process * energy(outputs).sum(2).mean(1)
    return taps[:, : structure.loop].to(torch.complex64), gain.to(torch.complex64), noise.float()
