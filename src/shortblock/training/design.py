"""What a design hands to the training loop, and the task that it is trained for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from shortblock.channels.transmission import Level, conditions_at, send
from shortblock.protocols import Channel, Fades, Modem, Reception

Batch = TypeVar("Batch")


@dataclass(frozen=True)
class Task:
    """What the user asked for. A field that is None is the design's to choose."""

    channel: Channel
    k: int | None
    n: int | None
    ebn0: list[float] | None
    rsi: list[float] | None
    csi_quality: list[float] | None
    seed: int
    device: torch.device
    start: Modem | None = None
    """A modem whose codewords, or weights, training starts from."""

    def levels(self, ebn0: list[float], rsi: list[float]) -> list[Level]:
        """Every combination of the levels asked for, with these defaults for the others."""
        loops = (self.rsi or rsi) if self.channel.link.has_loop else [None]
        return [
            Level(snr, loop, quality)
            for snr in self.ebn0 or ebn0
            for loop in loops
            for quality in self.csi_quality or [torch.inf]
        ]


class Design(ABC, Generic[Batch]):
    """A modem in training, with its batches, loss and optimiser."""

    modem: Modem
    task: Task
    levels: list[Level]
    """The operating points that it trains on."""
    epochs: int
    steps_per_epoch: int

    @abstractmethod
    def batches(self, generator: torch.Generator) -> Iterator[Batch]:
        """One epoch."""

    @abstractmethod
    def loss(self, batch: Batch, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def optimiser(self) -> torch.optim.Optimizer: ...

    def rate_factor(self, progress: float) -> float:
        """What scales the learning rates when `progress`, from 0 to 1, of the steps are done."""
        return 1.0

    def finish(self) -> Modem:
        """The trained modem."""
        return self.modem

    def transmit(
        self, x: Tensor, rows: Tensor, fades: Fades, generator: torch.Generator
    ) -> Reception:
        """Send codeword i at `levels[rows[i]]`."""
        conditions = conditions_at(self.levels, self.modem.k / self.modem.n, rows)
        return send(x, self.task.channel, conditions, fades, generator, self.modem.blocks)


def cross_entropy(llr: Tensor, bits: Tensor) -> Tensor:
    """The binary cross-entropy of each bit, in nats."""
    return nn.functional.softplus(llr * (1 - 2 * bits))
