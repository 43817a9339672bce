"""Two ways to draw Rayleigh fades: as nature does, or deep ones more often, with weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from shortblock.core.random_streams import complex_normal, uniform
from shortblock.core.units import from_db
from shortblock.modulation.power import energy

# Where links fail at a |h|² above this, deep fades are common and weights only add variance.
SHALLOWEST_DEPTH = 0.25
_PLAIN_TRIALS = 0.2


@dataclass(frozen=True)
class PlainFades:
    def draw(
        self,
        shape: tuple[int, ...],
        depth: Tensor,
        generator: torch.Generator,
        groups: Sequence[int] = (1,),
    ) -> tuple[Tensor, Tensor]:
        return complex_normal(shape, generator), torch.ones_like(depth)

    def max_weight(self, count: int) -> float:
        return 1.0


@dataclass(frozen=True)
class ImportanceSampledFades:
    """Importance sampling over a continuous ladder of variances, log-uniform from 1 to `depth`.

    A fifth of the trials are plain, which bounds every weight by 5 however many gains a trial
    has. In the others each group of gains takes one rung, with a chance that makes up to three
    groups deep.
    """

    def draw(
        self,
        shape: tuple[int, ...],
        depth: Tensor,
        generator: torch.Generator,
        groups: Sequence[int] = (1,),
    ) -> tuple[Tensor, Tensor]:
        trials, repeats = shape[0], math.prod(shape[1:]) // sum(groups)
        chance = _ladder_chance(repeats * len(groups))
        helps = depth < SHALLOWEST_DEPTH
        span = -depth.clamp_max(SHALLOWEST_DEPTH).log()
        tilted = (uniform((trials,), generator) >= _PLAIN_TRIALS) & helps
        rung = uniform((repeats, len(groups), trials), generator) / chance
        deviations = torch.exp(-0.5 * span * rung * ((rung < 1) & tilted)).split(1, 1)
        plain = complex_normal((repeats, sum(groups), trials), generator).split([*groups], 1)
        gains = [group * deviation for group, deviation in zip(plain, deviations, strict=True)]
        ladder = _joined([_ladder_over_nature(group, span) for group in gains], 0)
        ratio = ladder.mul_(chance).add_(1 - chance).prod(0)
        weight = 1 / (_PLAIN_TRIALS + (1 - _PLAIN_TRIALS) * ratio)
        return _joined(gains, 1).flatten(0, 1).T.reshape(shape), torch.where(helps, weight, 1.0)

    def max_weight(self, count: int) -> float:
        return 1 / (_PLAIN_TRIALS + (1 - _PLAIN_TRIALS) * (1 - _ladder_chance(count)) ** count)


def _joined(parts: list[Tensor], axis: int) -> Tensor:
    return torch.cat(parts, axis) if len(parts) > 1 else parts[0]


def _ladder_over_nature(gains: Tensor, span: Tensor) -> Tensor:
    """The ratio of the densities of groups `[groups, D, trials]`, with L = ln(1/depth) the `span`.

    For a group's total power p, it is e^p·∫ u^(D−1)·e^−u du/(L·p^D), from p to p/depth.
    """
    if (size := gains.shape[1]) == 1:
        power = energy(gains[:, 0]).clamp_min(1e-30)
        return -torch.expm1(-power * span.expm1()) / (power * span)
    power = energy(gains).sum(1).double().clamp_min(1e-30)
    order, end = torch.full_like(power, size), power * span.exp()
    # Each form is the difference of two small numbers on its own side of the integrand's peak.
    lower = torch.special.gammainc(order, end) - torch.special.gammainc(order, power)
    upper = torch.special.gammaincc(order, power) - torch.special.gammaincc(order, end)
    share: Tensor = torch.where(power < size, lower, upper)
    return ((share.log() + math.lgamma(size) + power - size * power.log()).exp() / span).float()


def _ladder_chance(count: int) -> float:
    return 3 / (count + 3)


def fade_depth(noise_power: Tensor, rsi_power: Tensor | None) -> Tensor:
    """About the |h|² at which a link fails. RSI lowers the relay's gain, as more noise would."""
    return noise_power if rsi_power is None else noise_power * (1 + rsi_power)


def rician(scatter: Tensor, factor_db: float | None, generator: torch.Generator) -> Tensor:
    """CN(0, 1) `scatter` with a line of sight K times as strong, at any phase; unit power."""
    if factor_db is None:
        return scatter
    sight = line_of_sight(scatter.shape, factor_db, generator)
    return (sight + scatter) / math.sqrt(1 + from_db(factor_db))


def line_of_sight(shape: tuple[int, ...], factor_db: float, generator: torch.Generator) -> Tensor:
    """Gains of the power K, at any phase."""
    phase = 2 * math.pi * uniform(shape, generator)
    return torch.polar(torch.full_like(phase, from_db(factor_db / 2)), phase)


def estimate(
    h: Tensor, error: Tensor | None, generator: torch.Generator, size: float = 1.0
) -> Tensor:
    """The destination's estimate ĥ of `h` `[trials, ...]`, such that h − ĥ is independent of ĥ.

    Drawing ĥ given h, as CN((1−σ_e²)·h, σ_e²·(1−σ_e²)), keeps the weights of the fades valid.
    The variances are in units of the mean of |h|², whose root is `size`.
    """
    if error is None:
        return h
    error = error.reshape(-1, *[1] * (h.ndim - 1))
    spread = size * (error * (1 - error)).sqrt()
    return (1 - error) * h + spread * complex_normal(h.shape, generator)
