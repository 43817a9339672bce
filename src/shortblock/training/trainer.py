"""What a design hands to the training loop, and the task that it is trained for."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

import torch
from torch import Tensor, nn

from shortblock.core.channel import Channel, Conditions, Fades, Level, Reception
from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.core.random_streams import random_bits
from shortblock.links.fades import ImportanceSampledFades
from shortblock.links.transmission import conditions_at, send
from shortblock.modems.framed import Equalising, on_link
from shortblock.training.frames import send_among_others
from shortblock.training.validation import Decoded, Validation, bitwise_loss, score

Batch = TypeVar("Batch")
Loss: TypeAlias = Callable[[Tensor, Tensor, Tensor], Tensor]
"""LLRs and bits `[blocks, k]`, and codewords `[blocks, n]` → a loss of 0 or more, `[blocks]`."""

_VALIDATION_BLOCKS = 4096
_VALIDATION_SYMBOLS = 2**16


@dataclass(frozen=True)
class Task:
    """A request with its files opened. A field that is None is the design's to choose."""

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
    receiver_only: bool = False
    """Whether the codewords, and any weights of the channel, must stay as they are."""
    real: bool = False
    """Whether the codewords must lie on the real axis."""
    loss: Loss | None = None
    """The user's loss, in place of the cross-entropy of the bits."""

    def levels(self, ebn0: list[float], rsi: list[float]) -> list[Level]:
        """Every combination of the levels asked for, with these defaults for the others."""
        loops = (self.rsi or rsi) if self.channel.link.has_loop else [None]
        return [
            Level(snr, loop, quality)
            for snr in self.ebn0 or ebn0
            for loop in loops
            for quality in self.csi_quality or [torch.inf]
        ]

    def channel_weights(self) -> dict[str, Tensor]:
        """The parameters of a user's channel that are trained with the modem."""
        named = () if self.receiver_only else self.channel.trainable().named_parameters()
        return {name: weights for name, weights in named if weights.requires_grad}


@dataclass(frozen=True)
class Comparison:
    """A trained modem's error rate over that of the best textbook scheme, with a 95% interval."""

    rival: str
    metric: Literal["BER", "BLER"]
    ratio: float
    low: float
    high: float


class Trainer(ABC, Generic[Batch]):
    """A modem in training, with its batches, loss and optimiser.

    Building one is cheap, as a request is planned and hashed without being run.
    """

    revision: ClassVar[int] = 1
    """Raise this when the same settings would train differently. It is in a request's hash."""
    modem: Modem
    task: Task
    settings: Any = None
    """The design's settings, a dataclass, with every default filled in."""
    levels: list[Level]
    """The operating points that it trains on."""
    epochs: int
    steps_per_epoch: int
    batch_size: int = 0
    """The blocks in a step, if it draws any."""
    patience: int | None = None
    """Stop after this many epochs without a lower validation loss, and keep the best weights."""
    length_flag: str = "--steps"
    """The flag that makes a run longer, for the verdict's advice."""
    single_threaded: bool = False
    """Whether torch's own threads gain it nothing, so that it leaves them to `parallel_map`."""
    replayable: bool = False
    """Whether a CUDA graph can stand in for `loss`. That takes batches that are tensors or tuples
    of them, the same kernels at every step, and state that changes in place."""

    @abstractmethod
    def batches(self, generator: torch.Generator) -> Iterator[Batch]:
        """One epoch."""

    @abstractmethod
    def loss(self, batch: Batch, generator: torch.Generator) -> Tensor: ...

    @abstractmethod
    def optimiser(self) -> torch.optim.Optimizer: ...

    def prepare(self) -> None:
        """Costly work before the first step, such as a search for a start. It may set `modem`."""

    def rate_factor(self, progress: float) -> float:
        """What scales the learning rates when `progress`, from 0 to 1, of the steps are done."""
        return 1.0

    def finish(self) -> Modem:
        """The trained modem."""
        return self.modem

    def compare(self, modem: Modem) -> Comparison | None:
        """The finished `modem` beside its best textbook rival, for the verdict."""
        return None

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        """Measure `modem`, which is in evaluation mode. `generator` is the same every epoch."""
        framed, blocks = self.framed(modem), min(_VALIDATION_BLOCKS, _VALIDATION_SYMBOLS // modem.n)
        each = framed.k // modem.k
        count = max(blocks // each, 8, len(self.levels) * (each > 1))
        rows = torch.arange(count, device=generator.device) % len(self.levels)
        bits = random_bits((count, framed.k), generator)
        y, csi, weight = self.transmit(
            framed.encode(bits), rows, ImportanceSampledFades(), generator
        )
        llr, bits = (part.reshape(-1, modem.k) for part in (framed.decode(y, csi), bits))
        decoded = Decoded(llr, bits, rows.repeat_interleave(each), weight.repeat_interleave(each))
        return score([decoded], self.llr_loss, balanced=True)

    def llr_loss(self, llr: Tensor, bits: Tensor) -> Tensor:
        """The loss of each block, `[blocks]`: the user's, or the mean cross-entropy of its bits."""
        if self.task.loss is None:
            return bitwise_loss(llr, bits)
        losses = self.task.loss(llr, bits, self.modem.encode(bits))
        if not isinstance(losses, Tensor) or losses.shape != (len(bits),) or (losses < 0).any():
            raise InputError(
                "the loss must return a tensor [blocks] of values that are 0 or more, one for "
                "each block: take no mean over the batch"
            )
        return losses

    def message_sets(self) -> dict[str, Tensor]:
        """The labels, as row numbers, in the `training` and `validation` sets, if it has such."""
        return {}

    def state(self) -> dict[str, Tensor]:
        """A copy of all that training changes: the channel's weights, and each public attribute
        that is a module, a tensor or a number.
        """
        state: dict[str, Tensor] = {}
        for name, value in self._changing().items():
            if isinstance(value, nn.Module):
                state |= value.state_dict(prefix=f"{name}.")
            elif isinstance(value, Tensor):
                state[name] = value
            elif isinstance(value, int | float):
                state[name] = torch.tensor(value, dtype=torch.float64)
        return {name: tensor.detach().clone() for name, tensor in state.items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        """Go back to a `state`. Parameters change in place, as the optimiser holds them."""
        for name, value in self._changing().items():
            if isinstance(value, nn.Module):
                value.load_state_dict({key: state[f"{name}.{key}"] for key in value.state_dict()})
            elif isinstance(value, Tensor) and value.requires_grad:
                value.data = state[name].to(value, copy=True)
            elif isinstance(value, Tensor):
                setattr(self, name, state[name].to(value, copy=True))
            elif isinstance(value, int | float) and name in state:
                number = state[name].item()
                setattr(self, name, type(value)(number) if number % 1 == 0 else number)

    def framed(self, modem: Modem) -> Modem:
        """`modem` under the frame receiver, where it gets that. Its codeword is then a frame."""
        link = self.task.channel.link
        framed = on_link(modem, link) if link.coherence else modem
        return framed if isinstance(framed, Equalising) else modem

    def conditions(self, rows: Tensor, rate: float | None = None) -> Conditions:
        """The conditions of trials at `levels[rows]`, and at `rate` if that is not the modem's."""
        rate = rate or self.modem.k / self.modem.n
        if rate not in self._conditions_by_rate:
            each = torch.arange(len(self.levels), device=rows.device)
            self._conditions_by_rate[rate] = conditions_at(self.levels, rate, each)
        return self._conditions_by_rate[rate][rows]

    def transmit(
        self, x: Tensor, rows: Tensor, fades: Fades, generator: torch.Generator
    ) -> Reception:
        """Send codeword i, of a modem of this size or its `framed` form, at `levels[rows[i]]`."""
        modem, channel = self.modem, self.task.channel
        if not (coherence := channel.link.coherence):
            return send(x, channel, self.conditions(rows), fades, generator, modem.blocks)
        if x.shape[1] == modem.n and self.framed(modem) is modem:
            return send_among_others(x, modem, channel, self.conditions(rows), fades, generator)
        conditions = self.conditions(rows, coherence * modem.k / x.shape[1])  # pilots are charged
        return send(x, channel, conditions, fades, generator)

    @cached_property
    def _conditions_by_rate(self) -> dict[float, Conditions]:
        return {}

    def _changing(self) -> dict[str, object]:
        public = {name: value for name, value in vars(self).items() if not name.startswith("_")}
        return public | {"channel": self.task.channel.trainable()}
