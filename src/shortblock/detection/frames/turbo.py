"""The loop of the frame receiver: refit the filter, equalise, decode, and go round again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from shortblock.detection.frames.decoders import Decoder, turned
from shortblock.detection.frames.estimation import (
    floored,
    free_taps,
    gauss_newton,
    rebalanced,
    unexplained,
)
from shortblock.detection.frames.model import Filter, Prior, Structure, Symbols
from shortblock.detection.frames.smoother import Smoother
from shortblock.modulation.power import energy

# A frame's symbols have settled once their mean variance or squared change is below the first, or
# that change is below this share of the variance. It leaves the loop after one more refit, unless
# that finds so much more noise, or fits so much worse than it promised.
_SETTLED, _SETTLED_SHARE, _MORE_NOISE = 1e-4, 0.02, 1.6
_BLOCKS_FOR_PHASE = 32
_BLIND_FITS = 3

Rows = TypeVar("Rows", Filter, Prior, Symbols)


@dataclass(frozen=True)
class Turbo:
    """The loop, for frames of one layout.

    Args:
        structure: The filter's.
        decoder: The code's.
        places: The step at which each symbol of each block enters the filter, `[blocks, n]`.
        times: Each term of the taps' polynomial in each stretch, `[stretches, terms]`.
        stretch: The steps in a stretch.
        phases: How many phases of the gain to try, where only the code can tell it; else 0.
        horizons: How many blocks the first rounds decode, where later ones have drifted away.
        rounds: The most rounds that follow those.
    """

    structure: Structure
    decoder: Decoder
    places: Tensor
    times: Tensor
    stretch: int
    phases: int
    horizons: Sequence[int]
    rounds: int

    def __call__(
        self, y: Tensor, symbols: Symbols, estimate: Filter, prior: Prior
    ) -> tuple[Tensor, Filter, Tensor]:
        """Each block's likelihood `[frames, blocks, terms]`, its filter, and that one's residual.

        `y` is `[frames, samples, antennas]`. `symbols` is overwritten.
        """
        structure, span = self.structure, self.decoder.span
        active = torch.arange(len(y), device=y.device)
        doubt, undecided = torch.zeros_like(prior.noise), torch.ones_like(prior.noise)
        settled, finished, free = active < 0, [], free_taps(structure, prior)
        horizons = [*self.horizons, *[len(self.places)] * self.rounds]
        if structure.direct and prior.gain_step.any():
            estimate, prior = self._fitted_blind(y, symbols, estimate, prior, free)
        for index, horizon in enumerate(horizons):
            smoother = Smoother(structure, y, symbols, prior.spread, self.stretch)
            earlier = estimate.noises[:, 0]
            gram = smoother.fit(*self._along(estimate, prior, undecided), free)
            taps, misfit = gauss_newton(structure, estimate.taps, prior, gram, self.times, doubt)
            # Soft symbols were drawn towards this very y. So their variance, which the filter
            # expects on top of the noise, is in truth missing from it.
            excess = ((misfit + 2 * doubt) / y[0].numel()).clamp(1e-3, 1e3)
            refitted = index > len(self.horizons)
            noises = estimate.noises * excess[:, None] if refitted else estimate.noises
            estimate = floored(structure, Filter(taps, noises), prior)

            places = self.places[:horizon].flatten()
            along = self._along(estimate, prior, undecided)
            equalised = smoother.equalise(*along, places[::span], span)
            terms = equalised.terms.reshape(len(y), horizon, -1)
            if self.phases and not index:
                terms, estimate, prior = self._phased(terms, estimate, prior)

            precision = equalised.precision.flatten(1)
            if refitted or self.rounds == 1:
                steady = estimate.noises[:, 0] < _MORE_NOISE * earlier
                steady &= equalised.misfit < _MORE_NOISE * y[0].numel()
                done = (settled & steady) | (index + 1 == len(horizons))
                finished.append(
                    [part[done] for part in (active, terms, equalised.residual, *estimate)]
                )
                if done.all():
                    break
                rest = (~done).nonzero()[:, 0]
                estimate = floored(structure, rebalanced(estimate, equalised), prior)
                active, y, terms, precision = (part[rest] for part in (active, y, terms, precision))
                symbols, estimate = _rows(symbols, rest), _rows(estimate, rest)
                prior = _rows(prior, rest)

            posterior = self.decoder.posterior(terms.flatten(0, 1))
            mean, variance = (part.reshape(len(y), -1) for part in posterior)
            change = energy(mean - symbols.mean[:, places]).mean(1)
            if index >= len(self.horizons):
                undecided = variance.mean(1)
            settled = torch.minimum(change, undecided) < _SETTLED
            settled |= change < _SETTLED_SHARE * undecided
            symbols.mean[:, places], symbols.variance[:, places] = mean, variance
            doubt = (1 - 1 / (1 + variance * precision)).sum(1).double()

        order, terms, residual, taps, noises = map(torch.cat, zip(*finished, strict=True))
        order = order.argsort()
        # A filter that has run away knows nothing of the blocks.
        return (
            terms[order].nan_to_num_(0, 0, 0),
            Filter(taps[order], noises[order]),
            residual[order],
        )

    def _fitted_blind(
        self, y: Tensor, symbols: Symbols, estimate: Filter, prior: Prior, free: int
    ) -> tuple[Filter, Prior]:
        """The loop and α from y's spectrum alone. A direct path misleads a linear predictor."""
        smoother = Smoother(self.structure, y, symbols, prior.spread, self.stretch)
        zero = torch.zeros_like(prior.noise)
        for _ in range(_BLIND_FITS):
            gram = smoother.fit(*self._along(estimate, prior, zero), free)
            taps, misfit = gauss_newton(
                self.structure, estimate.taps, prior, gram, self.times, zero
            )
            # With no symbol known, α shows only in the innovations' power.
            scale = (misfit / y[0].numel()).clamp(0.25, 4).sqrt()[:, None]
            scale = torch.where(prior.gain_step != 0, scale, 1)
            step, centre = prior.gain_step * scale, prior.centre * scale[:, None]
            prior = prior._replace(centre=centre, gain_step=step)
            estimate = floored(self.structure, estimate._replace(taps=taps * scale[:, None]), prior)
        return estimate, prior

    def _along(self, estimate: Filter, prior: Prior, undecided: Tensor) -> tuple[Tensor, Tensor]:
        """The taps and the noises of each stretch."""
        noises = estimate.noises.clone()
        noises[:, 1] += unexplained(self.structure, estimate, prior, self.places.numel(), undecided)
        taps = self.times.to(estimate.taps) @ estimate.taps
        return taps, noises[:, None].expand(-1, len(self.times), -1)

    def _phased(
        self, terms: Tensor, estimate: Filter, prior: Prior
    ) -> tuple[Tensor, Filter, Prior]:
        """Each with the gain at the phase that makes the first blocks most like codewords."""
        angles = torch.arange(self.phases, dtype=torch.float32, device=terms.device)
        turns = torch.exp(2j * math.pi / self.phases * angles)
        first, span = terms[:, :_BLOCKS_FOR_PHASE], self.decoder.span
        evidence = [self.decoder.evidence(turned(first, span, t).flatten(0, 1)) for t in turns]
        best = torch.stack(evidence).unflatten(1, first.shape[:2]).sum(2).argmax(0)
        factor = torch.ones_like(estimate.taps)
        factor[..., self.structure.size + 1 :] = turns[best, None, None]
        return (
            turned(terms, span, turns[best, None, None, None]),
            estimate._replace(taps=estimate.taps * factor),
            prior._replace(centre=prior.centre * factor),
        )


def _rows(value: Rows, rows: Tensor) -> Rows:
    return type(value)(*(part[rows] for part in value))
