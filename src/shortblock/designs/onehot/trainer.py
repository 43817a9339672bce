"""Training the `onehot` design, by default with the published recipe."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import torch
from torch import Tensor

from shortblock.core.labels import to_index
from shortblock.core.random_streams import random_bits
from shortblock.designs.onehot.model import OneHotModem
from shortblock.designs.samples import keras_adam, start_from
from shortblock.links.fades import PlainFades
from shortblock.modems.loading import build_modem
from shortblock.training.end_to_end import Schedule, epochs_of
from shortblock.training.trainer import Task, Trainer

_EBN0 = 7.0


@dataclass(frozen=True)
class OneHotSettings(Schedule):
    steps: int = 20_000
    batch_size: int = 512
    learning_rate: float = 1e-3
    power: str = "block"
    width: int | None = None


class OneHotTrainer(Trainer[Tensor]):
    """The cross-entropy of the message, with a learning rate that decays in the last quarter."""

    modem: OneHotModem
    single_threaded = replayable = True

    def __init__(self, task: Task, settings: OneHotSettings) -> None:
        k, n = 4 if task.k is None else task.k, 7 if task.n is None else task.n
        shape = {**asdict(settings), "k": k, "n": n, "real": task.real}
        modem = build_modem(OneHotModem, shape, task.seed).to(task.device)
        assert isinstance(modem, OneHotModem)
        self.task, self.modem = task, start_from(task.start, modem)
        self.settings = replace(settings, power=modem.power, width=modem.width)
        self.levels, self.batch_size = task.levels([_EBN0], []), int(settings.batch_size)
        self.epochs, self.steps_per_epoch = epochs_of(int(settings.steps))

    def batches(self, generator: torch.Generator) -> Iterator[Tensor]:
        for _ in range(self.steps_per_epoch):
            yield random_bits((self.batch_size, self.modem.k), generator)

    def loss(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        rows = torch.arange(len(batch), device=batch.device) % len(self.levels)
        y = self.transmit(self.modem.encode(batch), rows, PlainFades(), generator).y
        if self.task.loss is not None:
            return self.llr_loss(self.modem.decode(y), batch).mean()
        return torch.nn.functional.cross_entropy(self.modem.logits(y), to_index(batch))

    def optimiser(self) -> torch.optim.Optimizer:
        return keras_adam(self.modem, self.task, self.settings.learning_rate)

    def rate_factor(self, progress: float) -> float:
        return min(1.0, 4 * (1 - progress))
