"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from shortblock.core.errors import InputError, RunError
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, private_global_seed
from shortblock.modems.checks import evaluating
from shortblock.training.checkpoint import Checkpoint, Snapshot, optimiser_state, restore_optimiser
from shortblock.training.design import Design
from shortblock.training.validation import Validation


@dataclass(frozen=True)
class Step:
    """What `on_step` is given after each update."""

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
    design: Design[Any],
    on_step: Callable[[Step], object] | None = None,
    checkpoint: Checkpoint | None = None,
) -> Modem:
    """Train `design`, and return its modem with the history of the run."""
    run = _Run(design, on_step)
    if checkpoint is None:
        while not run.is_over():
            run.epoch()
        return run.finish()

    if resumed := checkpoint.read():
        try:
            run.resume(resumed)
        except (KeyError, RuntimeError) as error:
            raise InputError(f"{checkpoint.path} does not fit this network: remove it") from error
    try:
        while not run.is_over():
            run.epoch()
            checkpoint.keep(run.snapshot())
    except KeyboardInterrupt:
        checkpoint.write()
        raise
    except DivergedError:
        # Resuming would only diverge again, and the file would block a run with other settings.
        checkpoint.path.unlink(missing_ok=True)
        raise
    if checkpoint.path.exists():
        checkpoint.write()
    return run.finish()


def validate(design: Design[Any], modem: Modem) -> Validation:
    """`modem` on the design's validation blocks, which are the same each time."""
    seed = design.task.seed
    with evaluating(modem), private_global_seed("validation layers", seed):
        generator = keyed_generator("validation", seed, device=design.task.device)
        return design.validate(modem, generator)


class _Run:
    def __init__(self, design: Design[Any], on_step: Callable[[Step], object] | None) -> None:
        self.design, self.on_step = design, on_step
        self.optimiser = design.optimiser()
        self.rates = [group["lr"] for group in self.optimiser.param_groups]
        self.history: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}

    def is_over(self) -> bool:
        patience = self.design.patience or math.inf
        return len(self.history) >= self.design.epochs or self._epochs_since_best() >= patience

    def epoch(self) -> None:
        design, optimiser, started = self.design, self.optimiser, time.perf_counter()
        epoch, seed = len(self.history) + 1, design.task.seed
        steps, done = design.epochs * design.steps_per_epoch, (epoch - 1) * design.steps_per_epoch
        generator = keyed_generator("train", seed, epoch, device=design.task.device)
        design.modem.train()
        total, trained = 0.0, [w for group in optimiser.param_groups for w in group["params"]]
        with private_global_seed("layers", seed, epoch):
            for batch in design.batches(generator):
                for group, rate in zip(optimiser.param_groups, self.rates, strict=True):
                    group["lr"] = rate * design.rate_factor(done / steps)
                loss = design.loss(batch, generator)
                value, done = loss.item(), done + 1
                if not math.isfinite(value):
                    raise DivergedError(done)
                for weights in trained:  # as zero_grad does, without its profiler hooks
                    weights.grad = None
                loss.backward()
                optimiser.step()
                total += value
                if self.on_step is not None:
                    self.on_step(Step(done, steps, epoch, value, design.modem))
        measured = validate(design, design.modem)
        if not math.isfinite(measured.loss + measured.mi):
            raise DivergedError(done)
        before = self.history[-1]["seconds"] if self.history else 0.0
        self.history.append(
            {
                "epoch": epoch,
                "step": done,
                "loss": total / design.steps_per_epoch,
                "validation_loss": measured.loss,
                "mi": measured.mi,
                "ber": sum(measured.bit_error_rates) / design.modem.k,
                "seconds": before + time.perf_counter() - started,
            }
        )
        if design.patience and self._epochs_since_best() == 0:
            self.best = design.state()

    def snapshot(self) -> Snapshot:
        moments = optimiser_state(self.optimiser)
        return Snapshot(list(self.history), self.design.state(), moments, self.best)

    def resume(self, snapshot: Snapshot) -> None:
        self.history, self.best = snapshot.history, snapshot.best
        self.design.restore(snapshot.design)
        restore_optimiser(self.optimiser, snapshot.optimiser)

    def finish(self) -> Modem:
        if self.best:
            self.design.restore(self.best)
        modem = self.design.finish().eval()
        modem.history = self.history
        return modem

    def _epochs_since_best(self) -> int:
        losses = [row["validation_loss"] for row in self.history]
        return len(losses) - 1 - losses.index(min(losses)) if losses else 0
