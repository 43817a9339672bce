"""The contract of a channel, and what goes in and out of one."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from shortblock.core.csi import CSI
from shortblock.core.link import Link, TrainedOn
from shortblock.core.modem import Modem


@dataclass(frozen=True)
class Level:
    """One operating point, in the units that users give."""

    ebn0_db: float
    rsi_db: float | None = None
    csi_quality: float = math.inf


@dataclass(frozen=True, eq=False)
class Conditions:
    """The long-term state of a link: linear powers, each a tensor `[trials]`.

    Args:
        noise_power: N0 per complex use.
        rsi_power: σ_rr², the mean power of the relay's self-interference, or None for none.
        estimation_error: σ_e² of the destination's channel estimates; None when they are perfect.
    """

    noise_power: Tensor
    rsi_power: Tensor | None = None
    estimation_error: Tensor | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Conditions":
        """The same fields, each passed through `change`."""
        return Conditions(**{key: change(v) for key, v in vars(self).items() if v is not None})

    def __getitem__(self, rows: Tensor | slice) -> "Conditions":
        return self.map(lambda value: value[rows])


class Reception(NamedTuple):
    """What a channel delivers.

    Args:
        y: What was received, `[trials, blocks, ...]`.
        csi: What the destination knows. Each field is `[trials, blocks, ...]`.
        weight: `[trials]`: each trial's likelihood ratio under importance sampling, or else 1.
    """

    y: Tensor
    csi: CSI
    weight: Tensor


class Fades(Protocol):
    """A way to draw CN(0, 1) gains."""

    def draw(
        self,
        shape: tuple[int, ...],
        depth: Tensor,
        generator: torch.Generator,
        groups: Sequence[int] = (1,),
    ) -> tuple[Tensor, Tensor]:
        """Gains of `shape` `[trials, ...]` and weights `[trials]`.

        Args:
            shape: That of the gains.
            depth: `[trials]`: about the |h|² at which a link fails.
            generator: The source of randomness.
            groups: The sizes of runs of gains, such as a hop's antennas, that cause errors only
                by fading together. The pattern repeats through a trial's gains.
        """

    def max_weight(self, count: int) -> float:
        """The largest weight of a trial that draws `count` groups of gains."""


class Channel(ABC):
    """Carries blocks of symbols. A subclass writes `transmit`.

    Its `torch.nn.Parameter` and `torch.nn.Module` attributes are trained with the modem.

    >>> class Noiseless(Channel):
    ...     def transmit(self, x, conditions, fades, generator):
    ...         return Reception(x, CSI(), torch.ones(len(x)))
    """

    link = Link("awgn", "none")
    """The built-in link that this channel is, or is closest to. It picks default receivers."""
    differentiable: bool = True
    """If False, `transmit` is given no gradient, and training estimates one."""
    runs_on_gpu: bool = False
    """If False, `transmit` is given tensors and a generator on the CPU, wherever the run is."""
    pilots: int = 0
    """The uses that it adds to each block. Its noise must charge them to Eb."""

    @abstractmethod
    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        """What arrives of `x`.

        Args:
            x: Complex symbols, `[trials, blocks, n]`.
            conditions: The noise power and the other long-term levels of each trial.
            fades: Draws Rayleigh gains, with their weights.
            generator: The source of all randomness.
        """

    def fade_count(self, n: int) -> int:
        """How many gains, or groups, a block of `n` uses draws from `fades`; 0 for no weights."""
        return 0

    def attach(self, modem: Modem) -> None:  # noqa: B027
        """Called with the `modem` that it will carry, for a channel that depends on the code."""

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def is_ideal(self) -> bool:
        """Whether it is one of the papers' links, which theory and the receivers' models fit."""
        return False

    def for_link(self, link: Link) -> Self:
        """This channel, with its completed `link`."""
        bound = copy.copy(self)
        bound.link = link
        return bound

    def trainable(self) -> nn.Module:
        """Its parameters and modules, as one module that shares them."""
        if isinstance(self, nn.Module):
            return self
        parts = nn.Module()
        for name, value in vars(self).items():
            if isinstance(value, nn.Parameter | nn.Module) and not isinstance(value, Modem):
                setattr(parts, name, value)
        return parts

    def remembered(self) -> Link:
        """What a model that is trained on it keeps: its link, its name and its weights."""
        return replace(self.link, trained_on=TrainedOn.of(self.name, self.trainable().state_dict()))

    def charged_uses(self, n: int, blocks: int = 1) -> int:
        """The uses that a codeword of `n` symbols in `blocks` blocks costs, pilots included."""
        return n + blocks * self.pilots

    def result_columns(self, modem: Modem, level: Level) -> dict[str, Any]:
        """What a result says of the link, when `modem`, in evaluation mode, runs at `level`."""
        return self.link.columns() | {
            "channel": self.name,
            "relay_loop": None,
            "sinr_db": None,
            "relay_power": None,
            "throughput": self.link.kind.time_share(self.link)
            * modem.k
            / self.charged_uses(modem.n, modem.blocks),
        }
