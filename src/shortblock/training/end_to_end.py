"""Training any modem on bitwise cross-entropy, with importance sampling and balanced levels."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from shortblock.core.channel import Level, Reception
from shortblock.core.errors import InputError, positive_number, whole_number
from shortblock.core.modem import Modem
from shortblock.core.random_streams import random_bits
from shortblock.links.fades import ImportanceSampledFades
from shortblock.modems.framed import Equalising
from shortblock.training.trainer import Task, Trainer
from shortblock.training.validation import LOSS_FLOOR

_EPOCHS = 20
_MAX_GRADIENT = 3.0


@dataclass(frozen=True)
class Schedule:
    steps: int = 2000
    batch_size: int = 512
    learning_rate: float = 3e-3

    def __post_init__(self) -> None:
        whole_number("steps", self.steps, 1, 10**8)
        whole_number("batch_size", self.batch_size, 2, 2**16)
        positive_number("learning_rate", self.learning_rate, 1e3)


def epochs_of(steps: int) -> tuple[int, int]:
    """As many equal epochs as `steps` divides into, up to 20, and the steps in each."""
    epochs = next(count for count in range(_EPOCHS, 0, -1) if steps % count == 0)
    return epochs, steps // epochs


class EndToEnd(Trainer[Tensor]):
    """Minimises the mean over the levels of the log of each level's cross-entropy.

    Each level's loss is divided by its running mean, so the worst does not own the gradient.
    """

    replayable = True

    def __init__(
        self,
        modem: Modem,
        task: Task,
        schedule: Schedule,
        rate_factors: Mapping[str, float] | None = None,
    ) -> None:
        """`rate_factors` scale the learning rate of the parameters whose names start so."""
        self.modem, self.task, self.schedule = modem, task, schedule
        self.settings, self.batch_size = schedule, int(schedule.batch_size)
        self.rate_factors = rate_factors or {}
        self.levels = _training_levels(task)
        self.epochs, self.steps_per_epoch = epochs_of(int(schedule.steps))
        self.level_loss = torch.ones(len(self.levels), dtype=torch.float32, device=task.device)
        self.steps_done = self.level_loss.new_zeros(())

    def batches(self, generator: torch.Generator) -> Iterator[Tensor]:
        k = self.framed(self.modem).k
        for _ in range(self.steps_per_epoch):
            yield random_bits((max(self.batch_size * self.modem.k // k, 2), k), generator)

    def block_losses(self, bits: Tensor, reception: Reception) -> Tensor:
        """The loss of each block, `[blocks]`, or under the frame receiver of each frame."""
        y, csi, _ = reception
        if not isinstance(framed := self.framed(self.modem), Equalising):
            return self.llr_loss(self.modem.decode(y, csi), bits)
        llr = framed.training_llrs(framed.encode(bits), y, csi)
        losses = self.llr_loss(*(part.reshape(-1, self.modem.k) for part in (llr, bits)))
        return losses.reshape(len(bits), -1).mean(1)

    def loss(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        rows = torch.randint(
            len(self.levels), (len(batch),), generator=generator, device=batch.device
        )
        framed = self.framed(self.modem)
        # No gradient passes the frame equaliser, so `block_losses` brings in the codewords' own.
        with torch.set_grad_enabled(framed is self.modem):
            x = framed.encode(batch)
            reception = self.transmit(x, rows, ImportanceSampledFades(), generator)
        losses = self.block_losses(batch, reception) * reception.weight
        sums = torch.zeros_like(self.level_loss).index_add_(0, rows, losses.detach())
        means = sums * (len(self.levels) / len(batch))
        # At first a level may have had no error, and must not get a huge weight for that.
        first = (means + 0.03 * means.mean()).clamp_min(LOSS_FLOOR)
        torch.where(self.steps_done == 0, first, self.level_loss, out=self.level_loss)
        scale = self.level_loss.log().mean().exp()
        balanced = scale * (losses / self.level_loss[rows]).mean()
        share = (self.steps_done.add_(1) + 1).reciprocal_().clamp_min_(0.03)
        self.level_loss.lerp_(means, share).clamp_min_(LOSS_FLOOR)
        # Adam sees a loss of steady size; the history, the geometric mean of the levels' losses.
        return balanced.detach() + (balanced - balanced.detach()) / scale

    def optimiser(self) -> torch.optim.Optimizer:
        by_factor: dict[float, list[Tensor]] = {}
        for name, weights in [*self.modem.named_parameters(), *self.task.channel_weights().items()]:
            if weights.requires_grad:
                named = (f for part, f in self.rate_factors.items() if name.startswith(part))
                by_factor.setdefault(next(named, 1.0), []).append(weights)
        if not by_factor:
            raise InputError(f"{self.modem.name} has no parameters to train")
        trainable = [weights for group in by_factor.values() for weights in group]
        optimiser = torch.optim.Adam(
            [
                {"params": group, "lr": factor * self.schedule.learning_rate}
                for factor, group in by_factor.items()
            ],
            betas=(0.9, 0.99),
            fused=not any(weights.is_complex() for weights in trainable),
        )

        def clip(*_: object) -> None:
            # One confident error on a heavy block would otherwise undo many steps.
            torch.nn.utils.clip_grad_norm_(trainable, _MAX_GRADIENT, foreach=True)

        optimiser.register_step_pre_hook(clip)
        return optimiser

    def rate_factor(self, progress: float) -> float:
        return min(1.0, 0.1 + progress / 0.03) * (1 + math.cos(math.pi * progress)) / 2


def _training_levels(task: Task) -> list[Level]:
    link = task.channel.link
    grids = link.kind.training_grids(link, bool(task.ebn0), bool(task.rsi))
    return [level for grid in grids for level in task.levels(*grid)]
