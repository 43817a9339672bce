"""Soft decoders under the equaliser: a table scored a block at a time, or a modem's own."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.compute.tiles import tiles
from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS, bits_of_table, to_bits
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.detection.frames.model import Symbols
from shortblock.detection.posterior import LOG2_E, label_sides, llrs_of, mass_of
from shortblock.modulation.power import energy

# Above this a modem's own decoder is used where it has one, though it hears each symbol alone.
_CHEAP_TABLE_BITS = 12
_SCORES_IN_CACHE = 2**17
_LEAST_PRECISION = 1e-12


@runtime_checkable
class SoftDecoding(Protocol):
    """A modem that decodes z = x + CN(0, 1/precision), both `[blocks, n]`."""

    def moments(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior mean and variance of each symbol."""

    def llrs(self, z: Tensor, precision: Tensor) -> Tensor:
        """LLRs `[blocks, k]`."""


class Decoder(Protocol):
    """Decodes the `terms` of `Equalised`, reshaped to a row a block."""

    span: int
    """How many symbols in a row it takes a joint likelihood of."""
    energies: Tensor
    """The mean energy of each use of a block."""

    def posterior(self, terms: Tensor) -> Symbols: ...

    def llrs(self, terms: Tensor) -> Tensor: ...

    def decisions(self, terms: Tensor) -> tuple[Tensor, Tensor]:
        """The bits of the likeliest codeword, and whether it passed the code's own check."""

    def evidence(self, terms: Tensor) -> Tensor:
        """Each block's log-likelihood, summed over the codewords, up to a constant."""


def has_soft_decoder(modem: Modem) -> bool:
    """Whether the frame receiver can decode `modem`."""
    return isinstance(modem, SoftDecoding) or modem.k <= MAX_TABLE_BITS


def needs_phase(modem: Modem) -> bool:
    """Whether codewords turned by half a circle are codewords too."""
    decoder = decoder_of(modem)
    with torch.no_grad():
        x = modem.encode(random_bits((8, modem.k), keyed_generator("phase", device=modem.device)))
    x = -x.cpu()
    i, j = torch.tril_indices(decoder.span, decoder.span, device=x.device)
    matched = x.unflatten(1, (-1, decoder.span))
    terms = torch.cat([matched, (i == j).expand(*matched.shape[:2], -1)], 2).flatten(1)
    nearest = modem.encode(decoder.decisions(100 * terms)[0].to(modem.device)).cpu()
    return bool(energy(nearest - x).mean() < 1e-4)


def decoder_of(modem: Modem) -> Decoder:
    if not has_soft_decoder(modem):
        raise InputError(
            f"{modem.name} has too many codewords to score them all in frames: give it the methods "
            "moments(z, precision) and llrs(z, precision)"
        )
    if isinstance(modem, SoftDecoding) and modem.k > _CHEAP_TABLE_BITS:
        return SymbolDecoder(modem, modem.device)
    return TableDecoder(modem.codebook.cpu())


class TableDecoder:
    """Scores every codeword on the whole block's likelihood, by one matrix product."""

    def __init__(self, codebook: Tensor) -> None:
        self.span = codebook.shape[1]
        i, j = torch.tril_indices(self.span, self.span, device=codebook.device)
        pairs = codebook[:, i] * codebook[:, j].conj() * torch.where(i == j, -1, -2)
        self.table = LOG2_E * torch.view_as_real(torch.cat([2 * codebook, pairs], 1)).flatten(1)
        words = codebook.detach().T
        self.powers = torch.cat(
            [words.real, words.imag, energy(words), torch.ones_like(words[:1].real)]
        )
        self.energies = energy(words).mean(1)
        self.sides = label_sides(len(codebook), codebook.device)

    def posterior(self, terms: Tensor) -> Symbols:
        sums = torch.cat([matmul(self.powers, mass_of(part)) for part in self._scores(terms)], 1)
        real, imaginary, power = (sums[:-1] / sums[-1]).chunk(3)
        variance = (power - real.square() - imaginary.square()).clamp_min_(0)
        return Symbols(torch.complex(real, imaginary).T, variance.T)

    def llrs(self, terms: Tensor) -> Tensor:
        sums = [matmul(self.sides, mass_of(part)) for part in self._scores(terms)]
        return llrs_of(torch.cat(sums, 1))

    def decisions(self, terms: Tensor) -> tuple[Tensor, Tensor]:
        best = torch.cat([part.max(0).indices for part in self._scores(terms)])
        return to_bits(best, bits_of_table(len(self.table))) > 0, best >= 0

    def evidence(self, terms: Tensor) -> Tensor:
        parts = (part.amax(0) + mass_of(part).sum(0).log2() for part in self._scores(terms))
        return torch.cat([*parts]) / LOG2_E

    def _scores(self, terms: Tensor) -> Iterator[Tensor]:
        features = torch.view_as_real(terms).flatten(1)
        for rows in tiles(len(terms), max(_SCORES_IN_CACHE // len(self.table), 64)):
            yield matmul(self.table, features[rows].T)


class SymbolDecoder:
    """A modem's own soft decoder, which is given the likelihood of each symbol alone."""

    span = 1

    def __init__(self, modem: SoftDecoding, device: torch.device) -> None:
        self.modem, self.device = modem, device
        self.energies = torch.ones((), dtype=torch.float32, device="cpu")

    def posterior(self, terms: Tensor) -> Symbols:
        return Symbols(*(part.cpu() for part in self.modem.moments(*self.equalised(terms))))

    def llrs(self, terms: Tensor) -> Tensor:
        return self.modem.llrs(*self.equalised(terms))

    def decisions(self, terms: Tensor) -> tuple[Tensor, Tensor]:
        if hasattr(self.modem, "decisions"):
            bits, passed = self.modem.decisions(*self.equalised(terms))
            return bits, passed
        bits = self.llrs(terms) > 0
        return bits, torch.ones_like(bits[:, 0])

    def evidence(self, terms: Tensor) -> Tensor:
        # The posterior mean of the log-likelihood: a decoder does not give its sum over paths.
        mean, variance = self.posterior(terms)
        fit = 2 * (mean.conj() * terms[:, ::2]).real
        return (fit - terms[:, 1::2].real * (energy(mean) + variance)).sum(1)

    def equalised(self, terms: Tensor) -> tuple[Tensor, Tensor]:
        """z and its precision."""
        terms = terms.to(self.device)
        precision = terms[:, 1::2].real.clamp_min(_LEAST_PRECISION)
        return terms[:, ::2] / precision, precision


def turned(terms: Tensor, span: int, turn: Tensor) -> Tensor:
    """`terms` `[..., terms]` for a gain times `turn`, which has two more axes or none."""
    matched, packed = _parts(terms, span)
    return torch.cat([matched * turn.conj(), packed], -1).flatten(-2)


def following(terms: Tensor, span: int, x: Tensor) -> Tensor:
    """The same `terms`, with the gradient of h = Q·x + noise by the symbols `x` `[..., n]`."""
    matched, packed = _parts(terms, span)
    i, j = torch.tril_indices(span, span, device=terms.device)
    lower = packed.new_zeros(*matched.shape, span)
    lower[..., i, j] = packed
    shift = (x - x.detach()).reshape(matched.shape)
    matched = matched + ((lower + lower.tril(-1).mH) * shift[..., None, :]).sum(-1)
    return torch.cat([matched, packed], -1).flatten(-2)


def _parts(terms: Tensor, span: int) -> tuple[Tensor, Tensor]:
    """h and Q's lower triangle, with an axis for the spans of a block."""
    spans = terms.unflatten(-1, (-1, span * (span + 3) // 2))
    return spans[..., :span], spans[..., span:]
