"""What the built-in links share. Each class owns its options, defaults and two steps."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar, Generic, Self, TypeVar

import torch
from torch import Tensor

from shortblock.core.channel import Channel, Conditions, Fades, Reception
from shortblock.core.csi import CSI, LEVEL_OF
from shortblock.core.effects import hardware_at
from shortblock.core.errors import InputError
from shortblock.core.identity import Identity, is_ours
from shortblock.core.link import CHOICES, Link
from shortblock.core.random_streams import complex_normal
from shortblock.links.fades import PlainFades, rician
from shortblock.links.hardware import Hardware

Gains = TypeVar("Gains")


class BuiltInChannel(Channel, Generic[Gains]):
    """A link in two steps: `draw` its gains, then `apply` them."""

    kind: ClassVar[str]
    """Its name in the ids of stored results."""
    options: ClassVar[frozenset[str]] = frozenset({"csi"})
    """The fields of `Link` that it takes."""
    effect_names: ClassVar[frozenset[str]] = frozenset(hardware_at("source", "destination"))
    default_ebn0: ClassVar[str]
    """The sweep of `simulate`, if none is given."""
    training_ebn0: ClassVar[tuple[float, ...]]
    """The levels that a design mixes, if it is given none and has none of its own."""
    runs_on_gpu = True

    def __init__(self, link: Link) -> None:
        self.link, self.effects = link, dict(link.effect_values)
        self.source, self.destination = Hardware(link, "source"), Hardware(link, "destination")
        self.pilots = int(self.effects.get("pilots", 0))

    @classmethod
    @abstractmethod
    def defaults(cls, coherent: bool) -> Link:
        """Its options for a modem that uses CSI, or for one that does not."""

    @classmethod
    def complete(cls, asked: Link, memory: Link, coherent: bool) -> Link:
        """What is `asked`, then what a model remembers, then the defaults."""
        link = asked.over(memory).over(cls.defaults(coherent))
        if "pilots" in link.effect_values:
            return asked.over(cls.defaults_with_pilots()).over(link)
        return link

    @classmethod
    def defaults_with_pilots(cls) -> Link:
        """Pilots show the end-to-end gain and no more."""
        return Link(csi="fading")

    @classmethod
    def check(cls, link: Link) -> None:
        """Refuse options and effects that do not go together."""
        effects = link.effect_values
        for name in effects:
            saturation = name.replace("smoothness", "saturation")
            if name.endswith("smoothness") and saturation not in effects:
                raise InputError(f"{name} shapes a saturation: give that too")
        if (
            "pilots" in effects
            and not link.coherence
            and (link.csi != "fading" or link.fading == "use")
        ):
            raise InputError("pilots needs CSI fading and block fades")

    @classmethod
    def training_grids(
        cls, link: Link, ebn0_given: bool, rsi_given: bool
    ) -> list[tuple[list[float], list[float]]]:
        """Grids of Eb/N0 by RSI for training to mix. Levels that are given replace their axis."""
        return [([*cls.training_ebn0], [])]

    @classmethod
    def time_share(cls, link: Link) -> float:
        """The share of the time in which the source may send."""
        return 0.5 if link.duplex == "half" else 1.0

    @abstractmethod
    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[Gains, Tensor]:
        """The gains for symbols of `shape` `[trials, blocks, n]`, and each trial's weight."""

    @abstractmethod
    def apply(
        self, x: Tensor, gains: Gains, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, CSI]:
        """What arrives of `x` under `gains`, and what the destination knows."""

    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        conditions = self.completed(conditions, x.shape[2])
        gains, weight = self.draw(x.shape, conditions, fades, generator)
        return Reception(*self.apply(x, gains, conditions, generator), weight)

    @property
    def name(self) -> str:
        return str(self.link.channel)

    @property
    def is_ideal(self) -> bool:
        link = self.link
        departs = link.effects or link.coherence or link.antennas or link.relay_gain == "agc"
        return is_ours(self) and not departs

    @property
    def is_rayleigh(self) -> bool:
        """Whether its hops fade as `Fades` draws them, so that deep fades can be weighted."""
        return not {"rician", "rician_sr", "rician_rd"} & self.effects.keys()

    def for_link(self, link: Link) -> Self:
        return self if link == self.link else type(self)(link)

    def remembered(self) -> Link:
        return self.link if is_ours(self) else super().remembered()

    def declared_identity(self) -> Identity:
        return Identity(self.kind, pilots=self.pilots)

    def rician_factor(self, hop: str) -> float | None:
        """K in dB, if `hop` has a line of sight."""
        return self.effects.get(f"rician_{hop}", self.effects.get("rician"))

    def unit_gains(
        self,
        hops: tuple[str, ...],
        shape: tuple[int, ...],
        depth: Tensor,
        fades: Fades,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """Gains of unit mean power and `shape`, whose last axis runs over `hops`, and weights."""
        if self.is_rayleigh:
            return fades.draw(shape, depth, generator, [self.link.antennas or 1])
        scatter, weight = PlainFades().draw(shape, depth, generator)
        factors = map(self.rician_factor, hops)
        pairs = zip(scatter.unbind(-1), factors, strict=True)
        return torch.stack([rician(*pair, generator) for pair in pairs], -1), weight

    def completed(self, conditions: Conditions, n: int) -> Conditions:
        """The conditions once pilots, which carry no bits, have had their share of Eb."""
        if not self.pilots:
            return conditions
        if conditions.estimation_error is not None:
            raise InputError("pilots set the quality of the CSI themselves: leave csi_quality out")
        return replace(conditions, noise_power=conditions.noise_power * self.charged_uses(n) / n)

    def arrive(self, signal: Tensor, conditions: Conditions, generator: torch.Generator) -> Tensor:
        """`signal` with the destination's noise and hardware."""
        return self.destination(add_noise(signal, conditions.noise_power, generator), generator)

    def reveal(self, y: Tensor, conditions: Conditions, **state: Tensor) -> CSI:
        """The long-term conditions, and as much of `state` as the link's CSI level allows."""
        rank = CHOICES["csi"].index
        level = rank(str(self.link.csi))
        known = {key: v for key, v in state.items() if rank(LEVEL_OF.get(key, "none")) <= level}
        for name, value in vars(conditions).items():
            if value is not None:
                known[name] = value[:, None].expand(y.shape[:2])
        return CSI(**known)


def add_noise(signal: Tensor, power: Tensor, generator: torch.Generator) -> Tensor:
    """`signal` `[trials, ...]` plus complex Gaussian noise of `power` `[trials]`."""
    noise = complex_normal(signal.shape, generator)
    torch.view_as_real(noise).flatten(1).mul_(power.sqrt()[:, None])
    return signal + noise


def neighbours(x: Tensor, back: int) -> Tensor:
    """For each block of `x` `[trials, blocks, n]`, the one `back` places before it in the batch."""
    return x.flatten(0, 1).roll(back, 0).reshape(x.shape)
