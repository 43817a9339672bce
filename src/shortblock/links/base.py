"""What the built-in channels share: gains, noise, hardware, and the limit on what is known."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from shortblock.core.channel import Channel, Conditions, Fades
from shortblock.core.csi import CSI, LEVEL_OF
from shortblock.core.errors import InputError
from shortblock.core.link import CHOICES, Link
from shortblock.core.random_streams import complex_normal
from shortblock.links.fades import PlainFades, rician
from shortblock.links.hardware import Hardware


class BuiltInChannel(Channel):
    def __init__(self, link: Link) -> None:
        self.link, self.effects = link, link.effect_values
        self.source, self.destination = Hardware(link, "source"), Hardware(link, "destination")
        self.pilots = int(self.effects.get("pilots", 0))

    @property
    def name(self) -> str:
        return str(self.link.channel)

    @property
    def is_ideal(self) -> bool:
        ours = type(self).__module__.startswith("shortblock.")
        return ours and not self.effects and self.link.relay_gain != "agc"

    @property
    def is_rayleigh(self) -> bool:
        """Whether its hops fade as `Fades` draws them, so that deep fades can be weighted."""
        return not {"rician", "rician_sr", "rician_rd"} & self.effects.keys()

    def for_link(self, link: Link) -> Self:
        return self if link == self.link else type(self)(link)

    def gains(
        self,
        hops: tuple[str, ...],
        shape: tuple[int, ...],
        depth: Tensor,
        fades: Fades,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """Gains of unit mean power and `shape`, whose last axis runs over `hops`, and weights."""
        if self.is_rayleigh:
            return fades.draw(shape, depth, generator)
        scatter, weight = PlainFades().draw(shape, depth, generator)
        factors = [self.effects.get(f"rician_{hop}", self.effects.get("rician")) for hop in hops]
        pairs = zip(scatter.unbind(-1), factors, strict=True)
        return torch.stack([rician(*pair, generator) for pair in pairs], -1), weight

    def charged(self, conditions: Conditions, n: int) -> Conditions:
        """The conditions once pilots, which carry no bits, have had their share of Eb."""
        if not self.pilots:
            return conditions
        if conditions.estimation_error is not None:
            raise InputError("pilots set the quality of the CSI themselves: leave csi_quality out")
        return replace(conditions, noise_power=conditions.noise_power * (n + self.pilots) / n)

    def arrive(self, signal: Tensor, conditions: Conditions, generator: torch.Generator) -> Tensor:
        """`signal` with the destination's noise and hardware."""
        return self.destination(add_noise(signal, conditions.noise_power, generator), generator)

    def reveal(self, y: Tensor, conditions: Conditions, **state: Tensor) -> CSI:
        """The long-term conditions, and as much of `state` as the link's CSI level allows."""
        rank = CHOICES["csi"].index
        level = rank(str(self.link.csi))
        allowed = {name: value for name, value in state.items() if rank(LEVEL_OF[name]) <= level}
        long_term = CSI(**vars(conditions)).map(lambda value: value[:, None].expand(y.shape[:2]))
        return CSI(**allowed, **long_term.known())


def add_noise(signal: Tensor, power: Tensor, generator: torch.Generator) -> Tensor:
    """`signal` `[trials, blocks, n]` plus complex Gaussian noise of `power` `[trials]`."""
    noise = complex_normal(signal.shape, generator)
    torch.view_as_real(noise).flatten(1).mul_(power.sqrt()[:, None])
    return signal + noise
