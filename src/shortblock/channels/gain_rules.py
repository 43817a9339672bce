"""How the relay sets its gain α."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from shortblock.link import Link
from shortblock.units import from_db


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
        # Solve Σ_j (1 − j/n)·j!·σ_rr^2j·α^(2j+2)·(E|h_sr|² + N0) = power. The log of the sum is
        # convex in ln α², so Newton's method descends to the root from the loop-free α.
        lags = torch.arange(self.n, dtype=noise.dtype, device=noise.device)
        counts = noise.new_tensor([math.factorial(j) * (1 - j / self.n) for j in range(self.n)])
        terms = counts.log() + lags * rsi.clamp_min(1e-30).log()[..., None]
        root = target = (self.power / (self.first_hop + noise)).log()
        for _ in range(8):
            logs = terms + (lags + 1) * root[..., None]
            root = root - (logs.logsumexp(-1) - target) / (logs.softmax(-1) @ (lags + 1))
        return (root / 2).exp()


GAIN_RULES: dict[str, GainRule] = {"variable": variable_gain, "fixed": FixedGain()}
"""The paper's two rules, on its link."""


def gain_rule(link: Link, n: int) -> GainRule:
    """The rule of `link`. An `agc` measures what it hears, and settles on the variable gain."""
    if link.relay_gain != "fixed":
        return variable_gain
    effects = link.effect_values
    power = from_db(effects["relay_power"]) if "relay_power" in effects else None
    return FixedGain(from_db(effects.get("gain_sr", 0.0)), power, n)
