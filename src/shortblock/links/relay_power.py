"""The relay's mean power and SINR, by integration: their tails are too heavy to sample."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from shortblock.core.units import to_db
from shortblock.links.gain_rules import GainRule


def exponential_nodes(count: int = 48) -> tuple[Tensor, Tensor]:
    """Nodes and weights for E f(p), p ~ Exp(1): the trapezoid rule, on a log scale near 0."""
    steps = torch.linspace(-3.2, 4.6, count, dtype=torch.float64)
    nodes = torch.exp(steps - torch.exp(-steps))
    weights = nodes * (1 + torch.exp(-steps)) * torch.exp(-nodes)
    return nodes, weights / weights.sum()


def relay_power(rule: GainRule, noise: float, rsi: float, profile: list[float]) -> float:
    """The mean of |z|² over a block whose uses have the mean energies `profile`.

    The pole's phase is uniform, so the echoes add in power, whatever the codebook:
    E|z[t]|² = Σ_j E[α²·|a|^2j·(|h_sr|²·profile[t−j] + N0)]. Under fixed gain this is the
    closed form with E|a|^2j = j!·(α²σ_rr²)^j.

    >>> from shortblock.links.gain_rules import FixedGain
    >>> round(relay_power(FixedGain(), 7 / 8000, 1.0, [1.0] * 7), 2)
    2.76
    """
    nodes, weights = exponential_nodes()
    hop, loop = nodes[:, None], rsi * nodes
    gain = gain_power(rule, hop, loop, noise, rsi)
    mass, n = weights[:, None] * weights * gain, len(profile)
    echoes = (
        mass * (gain * loop) ** lag * (hop * sum(profile[: n - lag]) + noise * (n - lag))
        for lag in range(n)
    )
    return math.fsum(float(echo.sum()) for echo in echoes) / n


@lru_cache(maxsize=4096)
def mean_sinr_db(rule: GainRule, noise: float, rsi: float) -> float:
    """The mean over the fades of paper A's SINR (its eq. 6), in dB.

    >>> from shortblock.links.gain_rules import variable_gain
    >>> round(mean_sinr_db(variable_gain, 7 / 8000, 1.0), 1)
    7.0
    """
    nodes, weights = exponential_nodes()
    first, loop, second = nodes[:, None, None], rsi * nodes[:, None], nodes
    forwarded = gain_power(rule, first, loop, noise, rsi) * second
    sinr = forwarded * first / (forwarded * (loop + noise) + noise)
    return to_db(float(sinr @ weights @ weights @ weights))


def gain_power(rule: GainRule, hop: Tensor, loop: Tensor, noise: float, rsi: float) -> Tensor:
    """α²."""
    return rule(hop, loop, hop.new_tensor(noise), hop.new_tensor(rsi)).square()
