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
