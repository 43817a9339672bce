"""What a design hands to the training loop, and the task that it is trained for."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from shortblock.core.channel import Channel, Fades, Reception
from shortblock.core.modem import Modem
from shortblock.core.random_streams import random_bits
from shortblock.links.fades import ImportanceSampledFades
from shortblock.links.transmission import Level, conditions_at, send
from shortblock.training.validation import Trial, Validation, measure

Batch = TypeVar("Batch")

_VALIDATION_BLOCKS = 4096
_VALIDATION_SYMBOLS = 2**16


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
    recorded: bool = False
    """Whether the blocks will come from a recording, and not from `channel`."""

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
    patience: int | None = None
    """Stop after this many epochs without a lower validation loss, and keep the best weights."""
    longer: str = "--steps"
    """The flag that makes a run longer, for the verdict's advice."""
    short_passes: bool = False
    """Whether torch's own threads gain it nothing, so that it keeps to one core between any
    pieces of work that it runs `parallel_map`."""
    completed: Any = None
    """Its settings with the choices that it made itself filled in, if any, for the recipe."""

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

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        """Measure `modem`, which is in evaluation mode. `generator` is the same every epoch."""
        count = max(min(_VALIDATION_BLOCKS, _VALIDATION_SYMBOLS // modem.n), 8)
        rows = torch.arange(count, device=generator.device) % len(self.levels)
        bits = random_bits((count, modem.k), generator)
        trial: Trial = (
            bits,
            rows,
            self.transmit(modem.encode(bits), rows, ImportanceSampledFades(), generator),
        )
        return measure(modem.decode, [trial], balanced=True)

    def message_sets(self) -> dict[str, Tensor]:
        """The labels, as row numbers, in the `training` and `validation` sets, if it has such."""
        return {}

    def state(self) -> dict[str, Tensor]:
        """A copy of all that training changes: each attribute that is a module, tensor or number.

        A design that keeps its state elsewhere extends this and `restore`.
        """
        state: dict[str, Tensor] = {}
        for name, value in vars(self).items():
            if isinstance(value, nn.Module):
                state |= value.state_dict(prefix=f"{name}.")
            elif isinstance(value, Tensor):
                state[name] = value
            elif isinstance(value, int | float):
                state[name] = torch.tensor(value, dtype=torch.float64)
        return {name: tensor.detach().clone() for name, tensor in state.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go back to a `state`. Parameters change in place, as the optimiser holds them."""
        for name, value in list(vars(self).items()):
            if isinstance(value, nn.Module):
                value.load_state_dict({key: state[f"{name}.{key}"] for key in value.state_dict()})
            elif isinstance(value, Tensor) and value.requires_grad:
                value.data = state[name].to(value.device, copy=True)
            elif isinstance(value, Tensor):
                setattr(self, name, state[name].to(value.device, copy=True))
            elif isinstance(value, int | float):
                number = state[name].item()
                setattr(self, name, type(value)(number) if number % 1 == 0 else number)

    def transmit(
        self, x: Tensor, rows: Tensor, fades: Fades, generator: torch.Generator
    ) -> Reception:
        """Send codeword i at `levels[rows[i]]`."""
        conditions = conditions_at(self.levels, self.modem.k / self.modem.n, rows)
        return send(x, self.task.channel, conditions, fades, generator, self.modem.blocks)
