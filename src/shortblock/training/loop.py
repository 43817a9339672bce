"""The one training loop."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

import torch
from torch import Tensor

from shortblock.core.adapters import trusted
from shortblock.core.errors import InputError, RunError
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, private_global_seed
from shortblock.modems.checks import evaluating
from shortblock.training.checkpoint import Checkpoint, Snapshot, optimiser_state, restore_optimiser
from shortblock.training.cuda_graph import Replayed
from shortblock.training.trainer import Trainer
from shortblock.training.validation import Validation

# A timing takes at least this many steps, of which the first few build caches or record a graph.
_TIMED_STEPS, _TIMED_SECONDS = {"cpu": 3, "cuda": 10}, 0.1


@dataclass(frozen=True)
class Step:
    """What `on_step` is given after each update.

    Attributes:
        step: The updates done so far.
        steps: The updates in the whole run, unless it stops early.
        epoch: The epoch under way, from 1.
        loss: The training loss of this update's batch.
        modem: The modem as it is now.
    """

    step: int
    steps: int
    epoch: int
    loss: float
    modem: Modem


class DivergedError(RunError):
    def __init__(self, step: int) -> None:
        super().__init__(
            f"training diverged at step {step}, so there is no model: lower --learning-rate"
        )


def fit(
    trainer: Trainer[Any],
    on_step: Callable[[Step], object] | None = None,
    checkpoint: Checkpoint | None = None,
) -> Modem:
    """Run `trainer` to its end, and return its modem with the history of the run."""
    run = _Run(trainer, checkpoint)
    try:
        with closing(run.steps()) as steps:
            for step in steps:
                if on_step is not None:
                    on_step(step)
        return run.finish()
    except (KeyboardInterrupt, OSError):
        if checkpoint is not None:
            checkpoint.write()
        raise
    except DivergedError:
        # Resuming would only diverge again, and the file would block a run with other settings.
        if checkpoint is not None:
            checkpoint.path.unlink(missing_ok=True)
        raise


def seconds_a_step(trainer: Trainer[Any]) -> float:
    """The median time of the first few steps, which do change the weights."""
    times, fewest = [time.perf_counter()], _TIMED_STEPS[trainer.task.device.type]
    with closing(_Run(trainer, None).steps()) as steps:
        for step in steps:
            times.append(time.perf_counter())
            if step.step >= fewest and times[-1] - times[1] > _TIMED_SECONDS:
                break
    return median(after - before for before, after in pairwise(times))


def validate(trainer: Trainer[Any], modem: Modem) -> Validation:
    """`modem` on the trainer's validation blocks, which are the same each time."""
    seed = trainer.task.seed
    with evaluating(modem), private_global_seed("validation layers", seed):
        generator = keyed_generator("validation", seed, device=trainer.task.device)
        return trainer.validate(modem, generator)


class _Run:
    def __init__(self, trainer: Trainer[Any], checkpoint: Checkpoint | None) -> None:
        self.trainer, self.checkpoint = trainer, checkpoint
        self.optimiser = trainer.optimiser()
        self.rates = [group["lr"] for group in self.optimiser.param_groups]
        self.weights = [each for group in self.optimiser.param_groups for each in group["params"]]
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        # A graph is tied to one generator, so each epoch reseeds the same one.
        self.generator = torch.Generator(trainer.task.device)
        replays = trainer.replayable and trainer.task.device.type == "cuda"
        self.gradients = Replayed(self._gradients, self.generator) if replays else self._gradients
        if checkpoint is not None and (snapshot := checkpoint.read()):
            self._resume(snapshot, checkpoint)

    def steps(self) -> Generator[Step, None, None]:
        """Make each update that is left."""
        patience = self.trainer.patience or math.inf
        while len(self.history) < self.trainer.epochs and self._epochs_since_best() < patience:
            yield from self._epoch()
            if self.checkpoint is not None:
                state, moments = self.trainer.state(), optimiser_state(self.optimiser)
                self.checkpoint.keep(Snapshot(list(self.history), state, moments, self.best))

    def finish(self) -> Modem:
        if self.checkpoint is not None and self.checkpoint.path.exists():
            self.checkpoint.write()
        if self.best:
            self.trainer.restore(self.best)
        for weights in self.weights:
            weights.grad = None
        modem = self.trainer.finish().eval()
        modem.history = self.history
        return modem

    def _epoch(self) -> Iterator[Step]:
        trainer, started = self.trainer, time.perf_counter()
        epoch, seed, device = len(self.history) + 1, trainer.task.seed, trainer.task.device
        steps, done = (count * trainer.steps_per_epoch for count in (trainer.epochs, epoch - 1))
        self.generator.set_state(keyed_generator("train", seed, epoch, device=device).get_state())
        trainer.modem.train()
        total = 0.0
        with private_global_seed("layers", seed, epoch):
            for batch in trainer.batches(self.generator):
                loss = self._update(batch, trainer.rate_factor(done / steps), done + 1)
                total, done = total + loss, done + 1
                yield Step(done, steps, epoch, loss, trainer.modem)
        measured = validate(trainer, trainer.modem)
        if not math.isfinite(measured.loss + measured.mi):
            raise DivergedError(done)
        before = self.history[-1]["seconds"] if self.history else 0.0
        self.history.append(
            {
                "epoch": epoch,
                "step": done,
                "loss": total / trainer.steps_per_epoch,
                "validation_loss": measured.loss,
                "mi": measured.mi,
                "ber": sum(measured.bit_error_rates) / len(measured.bit_error_rates),
                "seconds": before + time.perf_counter() - started,
            }
        )
        if trainer.patience and self._epochs_since_best() == 0:
            self.best = trainer.state()

    def _update(self, batch: Any, rate_factor: float, step: int) -> float:
        loss, gradients = self.gradients(batch)
        if not math.isfinite(value := loss.item()):
            raise DivergedError(step)
        for weights, gradient in zip(self.weights, gradients, strict=True):
            weights.grad = gradient
        if step == 1:
            self._check_channel_learns()
        for group, rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = rate * rate_factor
        self.optimiser.step()
        return value

    def _gradients(self, batch: Any) -> tuple[Tensor, list[Tensor | None]]:
        for weights in self.weights:
            weights.grad = None
        with trusted():
            loss = self.trainer.loss(batch, self.generator)
        loss.backward(inputs=self.weights)
        return loss.detach(), [weights.grad for weights in self.weights]

    def _check_channel_learns(self) -> None:
        task = self.trainer.task
        for name, weights in task.channel_weights().items():
            if weights.grad is None and any(weights is each for each in self.weights):
                raise InputError(
                    f"no gradient reaches {name} of {task.channel.name}: use it through torch "
                    "in transmit, or fix it with requires_grad_(False)"
                )

    def _resume(self, snapshot: Snapshot, checkpoint: Checkpoint) -> None:
        before = self.trainer.state()
        try:
            self.trainer.restore(snapshot.design)
            restore_optimiser(self.optimiser, snapshot.optimiser)
            fits = not checkpoint.needs_proof or math.isclose(
                validate(self.trainer, self.trainer.modem).loss,
                snapshot.history[-1]["validation_loss"],
                rel_tol=1e-3,
            )
        except (KeyError, RuntimeError):
            fits = False
        if not fits:
            self.trainer.restore(before)
            raise checkpoint.refusal()
        self.history, self.best = snapshot.history, snapshot.best

    def _epochs_since_best(self) -> int:
        losses = [row["validation_loss"] for row in self.history]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0
