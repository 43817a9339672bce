"""What the built-in channels share: noise, impairment hooks, and the limit on what is known."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from shortblock.csi import CSI, LEVEL_OF
from shortblock.link import CHOICES, Link
from shortblock.protocols import Channel, Conditions
from shortblock.runtime import complex_normal

Impairment = Callable[[Tensor, torch.Generator], Tensor]


def _ideal(signal: Tensor, generator: torch.Generator) -> Tensor:
    return signal


@dataclass(frozen=True)
class Impairments:
    """Distortions of what the source sends, what the relay sends, and what arrives."""

    source: Impairment = _ideal
    relay: Impairment = _ideal
    """Acts inside the loop, on one use `[trials, blocks]` at a time."""
    destination: Impairment = _ideal


class BuiltInChannel(Channel):
    def __init__(self, link: Link, impairments: Impairments | None = None) -> None:
        self.link = link
        self.impairments = impairments or Impairments()

    @property
    def name(self) -> str:
        return str(self.link.channel)

    def arrive(self, signal: Tensor, conditions: Conditions, generator: torch.Generator) -> Tensor:
        """`signal` with the destination's noise and impairments."""
        return self.impairments.destination(add_noise(signal, conditions, generator), generator)

    def reveal(self, y: Tensor, conditions: Conditions, **state: Tensor) -> CSI:
        """The long-term conditions, and as much of `state` as the link's CSI level allows."""
        rank = CHOICES["csi"].index
        level = rank(str(self.link.csi))
        allowed = {name: value for name, value in state.items() if rank(LEVEL_OF[name]) <= level}
        long_term = CSI(**vars(conditions)).map(lambda value: value[:, None].expand(y.shape[:2]))
        return CSI(**allowed, **long_term.known())


def add_noise(signal: Tensor, conditions: Conditions, generator: torch.Generator) -> Tensor:
    """`signal` `[trials, blocks, n]` plus CN(0, N0)."""
    noise = complex_normal(signal.shape, generator)
    torch.view_as_real(noise).flatten(1).mul_(conditions.noise_power.sqrt()[:, None])
    return signal + noise
