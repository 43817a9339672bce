"""The contract of a channel, and what goes in and out of one."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.identity import Identity
from shortblock.core.link import Link
from shortblock.core.modem import Modem


@dataclass(frozen=True, eq=False)
class Conditions:
    """The long-term state of a link: linear powers, each a tensor `[trials]`."""

    noise_power: Tensor
    rsi_power: Tensor | None = None
    estimation_error: Tensor | None = None
    """σ_e² of the destination's channel estimates; None when they are perfect."""


class Reception(NamedTuple):
    y: Tensor
    csi: CSI
    weight: Tensor
    """`[trials]`: each trial's likelihood ratio, 1 when fades are drawn as nature draws them."""


class Fades(Protocol):
    """A way to draw CN(0, 1) gains."""

    def draw(
        self, shape: tuple[int, ...], depth: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Gains of `shape` `[trials, ...]` and weights `[trials]`.

        `depth` `[trials]` is about the |h|² at which a link fails.
        """

    def max_weight(self, count: int) -> float:
        """The largest weight of a trial that draws `count` gains."""


class Channel(ABC):
    """Carries blocks of symbols. A subclass writes `transmit`."""

    link = Link("awgn", "none")
    """The built-in link that this channel is, or is closest to. It picks default receivers."""
    differentiable: bool = True
    """If False, `transmit` is given no gradient, and training estimates one."""
    pilots: int = 0
    """The uses that it adds to each block. Its noise must charge them to Eb."""

    @property
    def is_ideal(self) -> bool:
        """Whether it is one of the papers' links, which theory and the receivers' models fit."""
        return False

    def for_link(self, link: Link) -> Self:
        """This channel, with its link completed."""
        bound = copy.copy(self)
        bound.link = link
        return bound

    def attach(self, modem: Modem) -> None:  # noqa: B027
        """Called with the modem that it will carry, for a channel that depends on the code."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @abstractmethod
    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        """`x` `[trials, blocks, n]` → y of that shape, CSI `[trials, blocks]` and weights."""

    def fade_count(self, n: int) -> int:
        """How many gains a block of `n` uses draws from `fades`; 0 keeps them unweighted."""
        return 0

    def declared_identity(self) -> Identity:
        """The data that defines its results, beside its link."""
        return Identity(self.name)
