"""How the relay sets its gain α."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from shortblock.core.link import Link
from shortblock.core.units import from_db


class GainRule(Hashable, Protocol):
    def __call__(self, hop: Tensor, loop: Tensor, noise: Tensor, rsi: Tensor) -> Tensor:
        """α, from |h_sr|², |h_rr|², the relay's N0 and σ_rr². It broadcasts against all four."""


def variable_gain(hop: Tensor, loop: Tensor, noise: Tensor, rsi: Tensor) -> Tensor:
    return (hop + loop + noise).rsqrt()


@dataclass(frozen=True)
class FixedGain:
    """The paper's α, which would send unit power if the loop's gain were always its mean.

    With `power`, it is the α that does send that mean power over `n` uses of equal energy.
    """

    first_hop: float = 1.0
    """E|h_sr|²."""
    power: float | None = None
    n: int = 1

    def __call__(self, hop: Tensor, loop: Tensor, noise: Tensor, rsi: Tensor) -> Tensor:
        if self.power is None:
            return (self.first_hop + rsi + noise).rsqrt()
        # Over the fades, E|h_rr|^2j = j!·σ_rr^2j.
        j = torch.arange(self.n, dtype=noise.dtype, device=noise.device)
        counts = j.clamp_min(1).cumprod(0) * (1 - j / self.n)
        return _unit_gain(counts * ((self.first_hop + noise) / self.power)[..., None], rsi)


@dataclass(frozen=True, eq=False)
class AutomaticGain:
    """A slow control that has settled on α² = 1/(the mean power that the relay hears).

    That power depends on α through the loop. The result is a mean power of 1 in every fade.
    """

    profile: Tensor
    """`[n]`: the mean energy that the source sends in each use."""

    def __call__(self, hop: Tensor, loop: Tensor, noise: Tensor, rsi: Tensor) -> Tensor:
        uses = self.profile.to(hop.device)
        signal, count = uses.cumsum(0).flip(0), torch.ones_like(uses).cumsum(0).flip(0)
        return _unit_gain((hop[..., None] * signal + noise[..., None] * count) / len(uses), loop)


def _unit_gain(echoes: Tensor, loop: Tensor) -> Tensor:
    """The α at which Σ_j echoes[j]·loop^j·α^(2j+2) = 1: the relay's power, echo by echo.

    The log of the sum is convex in ln α², so Newton's method descends to the root from where the
    largest term alone is 1.
    """
    lags = torch.arange(echoes.shape[-1], dtype=echoes.dtype, device=echoes.device)
    terms = echoes.clamp_min(1e-30).log() + lags * loop.clamp_min(1e-30).log()[..., None]
    root = (-terms / (lags + 1)).amin(-1)
    for _ in range(4):
        logs = terms + (lags + 1) * root[..., None]
        root = root - logs.logsumexp(-1) / (logs.softmax(-1) * (lags + 1)).sum(-1)
    return (root / 2).exp()


GAIN_RULES: dict[str, GainRule] = {"variable": variable_gain, "fixed": FixedGain()}
"""The paper's two rules, on its link."""


def gain_rule(link: Link, n: int, profile: Tensor | None = None) -> GainRule:
    """The rule of `link` for blocks of `n` uses, whose energies are `profile` or else equal."""
    if link.relay_gain == "variable":
        return variable_gain
    if link.relay_gain == "agc":
        return AutomaticGain(torch.ones(n, dtype=torch.float32) if profile is None else profile)
    effects = link.effect_values
    power = from_db(effects["relay_power"]) if "relay_power" in effects else None
    return FixedGain(from_db(effects.get("gain_sr", 0.0)), power, n)
