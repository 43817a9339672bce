"""The one training loop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shortblock.errors import RunError
from shortblock.protocols import Modem
from shortblock.runtime import keyed_generator, private_global_seed
from shortblock.training.design import Design


@dataclass(frozen=True)
class Step:
    """What `on_step` is given after each update."""

    step: int
    steps: int
    epoch: int
    loss: float
    modem: Modem


def fit(design: Design[Any], on_step: Callable[[Step], object] | None = None) -> Modem:
    """Train `design`, and return its modem with the history of the run."""
    task, optimiser = design.task, design.optimiser()
    rates = [group["lr"] for group in optimiser.param_groups]
    steps, done = design.epochs * design.steps_per_epoch, 0
    history, started = [], time.perf_counter()
    for epoch in range(1, design.epochs + 1):
        generator = keyed_generator("train", task.seed, epoch, device=task.device)
        design.modem.train()
        total = 0.0
        with private_global_seed("layers", task.seed, epoch):
            for batch in design.batches(generator):
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * design.rate_factor(done / steps)
                loss = design.loss(batch, generator)
                value, done = loss.item(), done + 1
                if not math.isfinite(value):
                    raise RunError(f"training diverged at step {done}: lower the learning rate")
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                total += value
                if on_step is not None:
                    on_step(Step(done, steps, epoch, value, design.modem))
        loss_mean, seconds = total / design.steps_per_epoch, time.perf_counter() - started
        history.append({"epoch": epoch, "step": done, "loss": loss_mean, "seconds": seconds})
    modem = design.finish().eval()
    modem.history = history
    return modem
