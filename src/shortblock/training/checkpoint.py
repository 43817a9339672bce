"""Checkpoints: the state of a run at the end of an epoch, from which it resumes exactly."""

import logging
import time
from dataclasses import dataclass
from os import PathLike
from typing import Any

import torch
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.io.atomic import check_writable
from shortblock.io.model_file import read_model, write_model

SECONDS_BETWEEN_WRITES = 30.0


@dataclass(frozen=True, eq=False)
class Snapshot:
    history: list[dict[str, float]]
    design: dict[str, Tensor]
    """The trainer's state."""
    optimiser: dict[str, Tensor]
    best: dict[str, Tensor]
    """The trainer's state at its lowest validation loss, where the run stops early."""


@dataclass(frozen=True)
class RunIdentity:
    """What a checkpoint must share with the run that resumes it."""

    digest: str
    released: str
    """The hash by which release 0.1.0 knew the same run."""
    has_user_inputs: bool
    """Whether the run uses code or gains of the user's, which `released` does not cover."""


class Checkpoint:
    """Holds the latest snapshot of a run, and writes it now and then."""

    def __init__(self, path: str | PathLike[str], identity: RunIdentity) -> None:
        self.path, self.identity = check_writable(path), identity
        self.unwritten: Snapshot | None = None
        self.due = time.monotonic() + SECONDS_BETWEEN_WRITES
        self.has_failed = False
        self.needs_proof = False
        """Whether what was read must still show that it gives its stored validation loss."""

    def refusal(self) -> InputError:
        return InputError(
            f"{self.path} is not a checkpoint of this run, as its settings, code or files differ: "
            "repeat its command to resume it, or remove it, or choose another name"
        )

    def read(self) -> Snapshot | None:
        if not self.path.exists():
            return None
        header, tensors = read_model(self.path)
        if header.get("run") == self.identity.released:
            self.needs_proof = self.identity.has_user_inputs
        elif header.get("run") != self.identity.digest:
            raise self.refusal()
        parts: dict[str, dict[str, Tensor]] = {"design": {}, "optimiser": {}, "best": {}}
        for key, tensor in tensors.items():
            part, name = key.split("/", 1)
            parts[part][name] = tensor
        return Snapshot(header["history"], **parts)

    def keep(self, snapshot: Snapshot) -> None:
        self.unwritten = snapshot
        if time.monotonic() >= self.due:
            self.write()

    def write(self) -> None:
        """A write that fails is a warning: the run is worth more than its checkpoint."""
        if self.unwritten is None:
            return
        parts = dict(vars(self.unwritten))
        header = {"design": "checkpoint", "run": self.identity.digest}
        header["history"] = parts.pop("history")
        tensors = {f"{part}/{name}": parts[part][name] for part in parts for name in parts[part]}
        try:
            write_model(self.path, header, tensors, overwrite=True)
            self.unwritten = None
        except (OSError, InputError) as error:
            if not self.has_failed:
                message = f"the checkpoint {self.path} is not written, and the run goes on: {error}"
                logging.getLogger("shortblock").warning(message)
            self.has_failed = True
        self.due = time.monotonic() + SECONDS_BETWEEN_WRITES


def optimiser_state(optimiser: torch.optim.Optimizer) -> dict[str, Tensor]:
    """A copy of the moments and step counts."""
    return {
        f"{index}.{name}": value.clone()
        for index, state in optimiser.state_dict()["state"].items()
        for name, value in state.items()
        if isinstance(value, Tensor)
    }


def restore_optimiser(optimiser: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state: dict[int, dict[str, Any]] = {}
    for key, tensor in tensors.items():
        index, name = key.split(".", 1)
        state.setdefault(int(index), {})[name] = tensor
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
