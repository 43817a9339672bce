"""Power constraints. Both leave a mean energy of 1 in each complex use."""

import torch
from torch import Tensor

POWER_CONSTRAINTS = ("block", "average")


def energy(z: Tensor) -> Tensor:
    """|z|², without the square root of `abs` and its undefined gradient at 0."""
    return z.real.square() + z.imag.square()


def normalise(codewords: Tensor, power: str) -> Tensor:
    """Scale complex `[rows, n]`: each row for `block`, the whole codebook for `average`."""
    pairs = torch.view_as_real(codewords)
    mean = 2 * pairs.square().mean((-2, -1) if power == "block" else None, keepdim=True)
    return torch.view_as_complex(pairs * mean.clamp_min(1e-30).rsqrt())


def limit_peak(energies: Tensor, peak: float) -> Tensor:
    """Energies with a mean of 1 along the last axis → the same, none above `peak`, which is ≥ 1.

    Those above it are clipped and the others rise in proportion, until no more are above it.
    """
    energies, count = energies + 1e-12, energies.shape[-1]
    # With the j largest clipped, the others are scaled by (count − j·peak)/(their sum). That
    # grows with j for as long as clipping is needed, and falls after.
    others = energies.sort(-1).values.cumsum(-1).flip(-1)
    scales = (count - peak * torch.arange(count, device=energies.device)) / others
    return (energies * scales.amax(-1, keepdim=True)).clamp_max(peak)


def under_peak(codewords: Tensor, power: str, peak: float) -> Tensor:
    """Normalised `codewords` with no |x|² above `peak`, and the same phases and power."""
    before = energy(codewords) + 1e-12
    after = limit_peak(before if power == "block" else before.flatten(), peak)
    gains = (after.reshape(before.shape) / before).sqrt()
    return torch.view_as_complex(torch.view_as_real(codewords) * gains[..., None])
