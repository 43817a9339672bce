"""Pilots from the source, and the end-to-end gain that the destination makes of them."""

import math

import torch
from torch import Tensor

from shortblock.modulation.power import energy


def pilot_block(count: int, like: Tensor) -> Tensor:
    """`[trials, blocks, count]` pilots of unit energy: a chirp, so unlike its own echoes."""
    t = torch.arange(count, dtype=torch.float32, device=like.device)
    chirp = torch.polar(torch.ones_like(t), math.pi * t * (t + count % 2) / count)
    return chirp.expand(*like.shape[:2], count)


def estimate_gain(
    y: Tensor, noise: Tensor, gain_power: Tensor, pole_power: Tensor
) -> tuple[Tensor, Tensor]:
    """The linear MMSE estimate of g in y[t] = g·pilot[t] + a·y[t−1] + noise, and its error.

    `y` is `[trials, blocks, pilots]`. The powers of the noise, g and a are `[trials]`.
    """
    noise, gain_power, pole_power = noise[:, None], gain_power[:, None], pole_power[:, None]
    pilots, past = pilot_block(y.shape[-1], y), y[..., :-1]
    share = pole_power / (noise + pole_power * energy(past).sum(-1))
    echo, overlap = ((past.conj() * later[..., 1:]).sum(-1) for later in (y, pilots))
    matched = (pilots.conj() * y).sum(-1) - share * overlap.conj() * echo
    strength = y.shape[-1] - share * energy(overlap) + noise / gain_power
    return matched / strength, noise / strength
