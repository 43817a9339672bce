"""Power constraints. All leave a mean energy of 1 in each complex use."""

from dataclasses import dataclass
from numbers import Real

import torch
from torch import Tensor

from shortblock.core.errors import InputError, one_of
from shortblock.core.units import from_db

POWER_CONSTRAINTS = ("block", "average")


def energy(z: Tensor) -> Tensor:
    """|z|², without the square root of `abs` and its undefined gradient at 0."""
    return z.real.square() + z.imag.square()


def normalise(codewords: Tensor, power: str) -> Tensor:
    """Scale complex `[..., rows, n]`: each row for `block`, each whole codebook for `average`."""
    pairs = torch.view_as_real(codewords)
    mean = 2 * pairs.square().mean((-2, -1) if power == "block" else (-3, -2, -1), keepdim=True)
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


@dataclass(frozen=True)
class Constraint:
    """What a transmitter may send.

    Args:
        power: `block` gives every codeword the same energy, and `average` only fixes the mean.
        peak: The most |x|², in dB above its mean. At 0 the modulus is constant.
        real: Whether symbols keep to the real axis.

    >>> Constraint(peak=0).applied(torch.tensor([[3, 1j]])).abs()
    tensor([[1., 1.]])
    """

    power: str = "average"
    peak: float | None = None
    real: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", one_of("power", self.power, POWER_CONSTRAINTS))
        peak = self.peak
        if peak is not None and not (isinstance(peak, Real) and 0 <= float(peak) <= 30):
            raise InputError(f"peak must be from 0 to 30 dB above the mean power, not {peak!r}")

    def applied(self, codewords: Tensor) -> Tensor:
        """Complex `[..., rows, n]`, scaled and clipped to keep to it, with the same phases."""
        if self.real:
            codewords = codewords.real.to(codewords.dtype)
        if self.peak == 0:
            return normalise(codewords[..., None], "block")[..., 0]
        codewords = normalise(codewords, self.power)
        if self.peak is None:
            return codewords
        before = energy(codewords) + 1e-12
        shared = before if self.power == "block" else before.flatten(-2)
        gains = (limit_peak(shared, from_db(self.peak)).reshape(before.shape) / before).sqrt()
        return torch.view_as_complex(torch.view_as_real(codewords) * gains[..., None])

    def holds(self, codewords: Tensor) -> bool:
        """Whether `codewords` `[rows, n]`, of a code with unit mean energy, keep to it."""
        energies = energy(codewords)
        return not (
            (self.real and codewords.imag.abs().max() > 1e-4)
            or (self.power == "block" and (energies.mean(1) - 1).abs().max() > 1e-3)
            or (self.peak is not None and energies.max() > from_db(self.peak) + 1e-3)
        )
