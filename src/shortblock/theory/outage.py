"""Outage: the chance that the fades of a block support fewer than k bits.

Every figure assumes Gaussian codewords of unit mean energy and a destination that knows the
fades. It estimates what good codes reach, and bounds nothing at a finite length.
"""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from shortblock.links.gain_rules import GAIN_RULES
from shortblock.links.relay_power import exponential_nodes, gain_power
from shortblock.theory.tails import Array

_CELLS = 1024


def rayleigh_outage(k: int, n: int, snr: ArrayLike, fading: str) -> Array:
    """P[Σ_t log2(1 + snr·|h_t|²) < k], with a new fade each `use` or each `block`.

    >>> round(float(rayleigh_outage(2, 2, 100.0, "block")), 5)
    0.00995
    """
    snr = np.asarray(snr, dtype=float)
    if fading == "block" or n == 1:
        return np.asarray(-np.expm1(-(2 ** (k / n) - 1) / snr))
    return np.reshape([_summed_uses(k, n, ratio) for ratio in snr.flat], snr.shape)


def _summed_uses(k: int, n: int, snr: float) -> float:
    def below(bits: ArrayLike) -> Array:
        return np.asarray(-np.expm1(-(np.exp2(np.clip(bits, 0, 500)) - 1) / snr))

    # Round n − 1 uses to the middles of cells. A direct convolution adds only positive terms,
    # so it is accurate however deep the tail.
    width = k / _CELLS
    one = np.diff(below(np.arange(_CELLS + 1) * width))
    total = one
    for _ in range(n - 2):
        total = np.convolve(total, one)[:_CELLS]
    return float(total @ below(k - (np.arange(_CELLS) + (n - 1) / 2) * width))


def relay_outage(k: int, n: int, relay_gain: str, noise: float, rsi: float) -> float:
    """Outage of the relay when the destination knows h_rr too, and so undoes the loop.

    `noise` is N0 and `rsi` is σ_rr², 0 in half duplex. With A = I − a·(delay), a block is
    A·y = g·x + e, where e has covariance N0·(b·I + A·Aᴴ) and b = α²·|h_rd|². So it carries

        log det((b + b·|h_sr|²/N0)·I + A·Aᴴ) − log det(b·I + A·Aᴴ),

    which grows with b, towards n·log(1 + |h_sr|²/N0).
    """
    least = (2 ** (k / n) - 1) * noise
    surplus, loop, mass = _nodes(rsi)
    hop = least + surplus
    gain = gain_power(GAIN_RULES[relay_gain], hop, loop, noise, rsi)
    pole = gain * loop
    # Bisect on ln b for the least b that carries k bits.
    log_b, step = torch.zeros_like(mass), 32.0
    for _ in range(24):
        b = log_b.exp()
        carried = _log_det(b * (1 + hop / noise), pole, n) - _log_det(b, pole, n)
        log_b, step = log_b + step * torch.sign(k * math.log(2) - carried), step / 2
    return _either_hop(torch.full_like(mass, least), log_b.exp() / gain, mass)


def sinr_outage(k: int, n: int, relay_gain: str, noise: float, rsi: float) -> float:
    """Outage of the relay when the loop is taken as noise: P[log2(1 + SINR) < k/n].

    The SINR is α²|h_sr·h_rd|² / (α²|h_rd|²·(|h_rr|² + N0) + N0), whose interference term takes
    the relay's power as 1.
    """
    threshold = 2 ** (k / n) - 1
    surplus, loop, mass = _nodes(rsi)
    least = threshold * (loop + noise)
    gain = gain_power(GAIN_RULES[relay_gain], least + surplus, loop, noise, rsi)
    return _either_hop(least, threshold * noise / (gain * surplus), mass)


def _nodes(rsi: float) -> tuple[Tensor, Tensor, Tensor]:
    """|h_sr|² above the least that can do, which is Exp(1) again; |h_rr|²; and their weights."""
    surplus, mass = exponential_nodes(128)
    if rsi == 0:
        return surplus, torch.zeros_like(surplus), mass
    loop, loop_mass = exponential_nodes(64)
    return surplus[:, None], rsi * loop, mass[:, None] * loop_mass


def _either_hop(first: Tensor, second: Tensor, mass: Tensor) -> float:
    """The chance that |h_sr|² is below `first`, or else |h_rd|² is below `second`."""
    return float((-torch.expm1(-first - second) * mass).sum())


def _log_det(shift: Tensor, pole: Tensor, n: int) -> Tensor:
    """ln det(shift·I + A·Aᴴ) for |a|² = `pole`, from each pivot's excess over 1."""
    excess, total = shift, shift.log1p()
    for _ in range(n - 1):
        excess = shift + pole * excess / (1 + excess)
        total = total + excess.log1p()
    return total
