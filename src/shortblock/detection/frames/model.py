"""Every frame link as one linear filter, in state-space form.

    z[t]   = Σ a_l·z[t−l] + Σ g_p·x[t−p] + u[t]           what the relay sends
    y_r[t] = Σ c_rp·z[t−p] + Σ d_rp·x[t+1−p] + w_r[t]     what antenna r receives

On the relay a = α·h_rr, g = α·h_sr, c = h_rd and d = h_sd, and u is the relay's amplified noise.
A direct link has no a and no d, and c = h. Where the hops are not known, g is one fixed number and
c stands for both hops in a row. The state holds the latest values of z, then those of x.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

TINY = 1e-60
"""Keeps a sum positive where y or a gain is zero."""


@dataclass(frozen=True)
class Structure:
    """How many taps of a, g, c and d there are, and their places in a frame's vector of taps.

    That vector starts with z[t]'s weight on each place of the state and on the newest symbol. Each
    antenna's c and d follow.
    """

    loop: int
    inputs: int
    outputs: int
    direct: int
    antennas: int

    @property
    def lead(self) -> int:
        """1 if the destination hears a symbol one use before the relay sends it on."""
        return min(self.direct, 1)

    @property
    def source(self) -> int:
        """The state's place for the newest symbol, which is past its end if it holds none."""
        return max(self.loop, self.outputs)

    @property
    def size(self) -> int:
        return self.source + max(self.inputs - 1 + self.lead, self.direct)

    @cached_property
    def seen(self) -> list[int]:
        """The places of the state that the antennas hear."""
        return [*range(self.outputs), *range(self.source, self.source + self.direct)]

    @cached_property
    def input_places(self) -> list[int]:
        held = range(self.source, self.source + self.inputs - 1 + self.lead)
        return [*held] if self.lead else [self.size, *held]

    def join(self, loop: Tensor, inputs: Tensor, heard: Tensor) -> Tensor:
        """a `[..., loop]`, g `[..., inputs]`, then c and d `[..., antennas, seen]`, in a row."""
        feedback = loop.new_zeros(*loop.shape[:-1], self.size + 1)
        feedback[..., : self.loop], feedback[..., self.input_places] = loop, inputs
        return torch.cat([feedback, heard.flatten(-2)], -1)

    def heard(self, taps: Tensor) -> Tensor:
        """c then d, `[..., antennas, seen]`."""
        return taps[..., self.size + 1 :].reshape(*taps.shape[:-1], self.antennas, len(self.seen))


class Filter(NamedTuple):
    """An estimate of the filter, for each frame."""

    taps: Tensor
    """`[frames, terms, taps]`: a polynomial in the time since the frame began, in uses."""
    noises: Tensor
    """`[frames, 2]`: the variances of w and of u."""


class Prior(NamedTuple):
    """What is known of the filter before a frame is decoded. Fields have a row a frame."""

    centre: Tensor
    variance: Tensor
    """Shaped like `Filter.taps`: the taps are independent Gaussians about `centre`, but for α."""
    gain_step: Tensor
    """`[frames, taps]`: what one standard deviation of α, which is real, adds to g."""
    noise: Tensor
    """The least variance of w: N0 where that is told."""
    relay_noise: Tensor
    """The least variance of u, over ‖g‖²."""
    spread: Tensor
    """The variance of z before the first sample."""


class Symbols(NamedTuple):
    """A Gaussian for each symbol sent, `[frames, uses]`."""

    mean: Tensor
    variance: Tensor
