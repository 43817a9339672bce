"""The papers' relay, emptied for each block, for a code that is too large to score word by word.

A block is a frame of its own. It is too short to pin the pole down, and a decoder that hears each
symbol alone often misses the likeliest codeword. So a block left in doubt is list decoded: it is
equalised from each cell of the `exact` receiver's prior, each result is decoded under several
fixed dithers, and that receiver's likelihood weighs the codewords that come out.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from shortblock.compute.modes import plain_modes
from shortblock.compute.split_complex import SplitComplex
from shortblock.compute.tiles import parallel_map, tiles
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.detection.codewords import Codewords
from shortblock.detection.exact import ExactReceiver, cells
from shortblock.detection.frames.decoders import SoftDecoding, SymbolDecoder
from shortblock.detection.frames.model import TINY, Filter, Prior, Structure, Symbols
from shortblock.detection.knowledge import RelayKnowledge
from shortblock.detection.likelihood import Belief
from shortblock.detection.posterior import mass_of
from shortblock.detection.relay import genie_belief, mean_belief
from shortblock.detection.stages import in_doubt
from shortblock.modulation.power import energy

_USES_AT_ONCE = 2**16
# A longer block finds the pole better by itself, and a list's cost grows as n².
_LONGEST_LISTED = 32
# More noise than this, over what is told, means a wrong codeword that was fitted with confidence.
_MISFIT = 1.5
# The list takes so many codewords after the first round, and so many after the third, from dithers
# of this deviation beside the noise's.
_LISTED, _DITHER = 160, 0.7
# The share of the posterior that stays with the first stage, for the codewords off the list.
_UNLISTED = 0.2


@dataclass(frozen=True)
class EmptiedLoop:
    """The receiver of a modem that is `SoftDecoding`, on the full-duplex relay `link`."""

    modem: Modem
    link: Link

    def llrs(self, y: Tensor, csi: CSI) -> Tensor:
        """`y` `[blocks, n]` → LLRs `[blocks, k]`."""
        return self._decoded(y, csi)[0]

    def equalised(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        """The z and precision `[blocks, n]` from which the modem decides the likeliest codeword."""
        return self._decoder.equalised(self._decoded(y, csi)[1])

    @property
    def _decoder(self) -> SymbolDecoder:
        assert isinstance(self.modem, SoftDecoding)
        return SymbolDecoder(self.modem, self.modem.device)

    def _decoded(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        """The LLRs, and the terms that lead to the likeliest codeword."""
        device, n = y.device, y.shape[1]
        y, csi = y.detach().cpu(), csi.map(Tensor.cpu)

        def work(rows: slice) -> tuple[Tensor, Tensor]:
            block, state = y[rows], csi[rows]
            [terms], excess = self._turbo(block, state, rounds=6, each_cell=False)
            llr = self._decoder.llrs(terms).cpu()
            doubt = (in_doubt(llr / 2) | (excess > _MISFIT)) & (n <= _LONGEST_LISTED)
            for at in filter(len, doubt.nonzero()[:, 0].split(max(2**15 // n**2, 1))):
                llr[at], terms[at] = self._listed(block[at], state[at], llr[at])
            return llr, terms

        with plain_modes(gradients=False):
            parts = parallel_map(work, tiles(len(y), max(_USES_AT_ONCE // n, 8)))
        llr, terms = map(torch.cat, zip(*parts, strict=True))
        return llr.to(device), terms

    def _listed(self, y: Tensor, csi: CSI, llr: Tensor) -> tuple[Tensor, Tensor]:
        each_cell, generator = csi.h_rr is None, keyed_generator("dither", device=y.device)
        runs = [self._turbo(y, csi, rounds=rounds, each_cell=each_cell)[0] for rounds in (1, 3)]
        terms = torch.cat(runs).repeat(-(-_LISTED // len(runs[0])), 1, 1)
        dither = complex_normal((len(terms), 1, y.shape[1]), generator)
        dither[: 2 * len(runs[0])] = 0
        terms[..., ::2] += _DITHER * terms[..., 1::2].real.sqrt() * dither

        bits = self._decoder.decisions(terms.flatten(0, 1))[0]
        words = Codewords(self.modem.encode(bits).cpu())
        order = torch.arange(len(bits), device=y.device).reshape(terms.shape[:2])
        metric = ExactReceiver(self.link).mixture.metric(y, csi)
        mass = mass_of(metric.scores(words.chosen(order.T.contiguous())))
        best = terms.take_along_dim(mass.argmax(0)[None, :, None], 0)[0]

        # A codeword that came out several times counts once.
        bits = bits.cpu().unflatten(0, order.shape)
        keys = (bits * torch.randint(2**48, bits.shape[2:], generator=generator)).sum(2)
        mass /= (keys[:, None] == keys).sum(0)
        mass *= (1 - _UNLISTED) / mass.sum(0)
        ones, zeros = (
            (mass[..., None] * side).sum(0) + _UNLISTED * (sign * llr).sigmoid() + 1e-30
            for side, sign in ((bits, 1), (~bits, -1))
        )
        return ones.log() - zeros.log(), best

    def _turbo(self, y: Tensor, csi: CSI, rounds: int, each_cell: bool) -> tuple[Tensor, Tensor]:
        """The terms `[starts, blocks, 2n]`, and the noise that each run found over that told."""
        # Numba takes half a second to import.
        from shortblock.detection.frames.turbo import Turbo

        blocks, n = y.shape
        known = RelayKnowledge.of(csi, self.link, n)
        y = y * torch.complex(known.phase.re, -known.phase.im)[:, None]
        belief = mean_belief(known) if known.h_rr is None else genie_belief(known)
        belief = cells(SplitComplex.of(y), known) if each_cell else belief
        y, estimate, prior = _start(y.to(torch.complex128), belief, known.blind, each_cell)
        places = torch.arange(n, device=y.device)[None]
        times, phases = prior.noise.new_ones(1, 1), 16 * known.blind
        turbo = Turbo(Structure(1, 1, 1, 0, 1), self._decoder, places, times, n, phases, (), rounds)
        symbols = Symbols(
            y.new_zeros(y.shape, dtype=torch.complex64), torch.ones_like(y.real).float()
        )
        terms, estimate, _ = turbo(y[..., None], symbols, estimate, prior)
        return terms.reshape(-1, blocks, 2 * n), estimate.noises[:, 0] / prior.noise


def _start(y: Tensor, belief: Belief, blind: bool, centred: bool) -> tuple[Tensor, Filter, Prior]:
    """`y` once for each hypothesis of `belief`, with the filter that each starts from.

    The pole starts at the belief's mean if `centred`, and else where a linear predictor has it.
    """
    shape = torch.broadcast_shapes(belief.radius.shape, belief.angle.shape)

    def rows(value: Tensor) -> Tensor:
        return value.expand(shape).flatten().double()

    y = y.repeat(math.prod(shape[:-1]), 1)
    noise, variance, gain = rows(belief.noise), rows(belief.pole_variance), rows(belief.gain)
    centre = pole = torch.polar(rows(belief.radius), rows(belief.angle))
    past = torch.nn.functional.pad(y[:, :-1], (1, 0))
    if not centred:
        left = y - centre[:, None] * past
        shrunk = variance / (variance * energy(past).sum(1) + energy(left).mean(1) + TINY)
        pole = centre + shrunk * (left * past.conj()).sum(1)
    zero = torch.zeros_like(noise)
    doubt = zero if belief.gain_variance is None else rows(belief.gain_variance)
    if blind:
        gain = torch.maximum(energy(y - pole[:, None] * past).mean(1) - noise, noise).sqrt()
        doubt = gain.square()
    # A gain whose phase is known varies in size alone. Any other doubt is put on the output tap.
    step, doubt = ((2 * doubt).sqrt(), zero) if belief.phase_known else (zero, doubt)

    def taps(*parts: Tensor) -> Tensor:
        return torch.stack(parts, 1)[:, None]

    process, power = noise * rows(belief.relay_noise), gain.square() + TINY
    prior = Prior(
        taps(centre, gain, zero + 1),
        taps(variance, zero, doubt / power),
        taps(zero, torch.minimum(step, gain / 3), zero)[:, 0] + 0j,
        noise,
        process / power,
        zero,
    )
    return y, Filter(taps(pole, gain, zero + 1), torch.stack([noise, process], 1)), prior
