"""A request to train once it is checked: what it will do, its hash, and the run itself."""

import copy
import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, fields
from os import PathLike
from typing import Any

import torch

from shortblock import __version__
from shortblock.compute.devices import describe_device
from shortblock.compute.modes import plain_modes
from shortblock.compute.tiles import keeping_to_one_core
from shortblock.core.identity import identities, is_ours
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.designs.released import released_hash, trained_alike
from shortblock.io.model_file import content_hash
from shortblock.io.user_identity import code_digest
from shortblock.training.checkpoint import Checkpoint, RunIdentity
from shortblock.training.freezing import encoder_frozen
from shortblock.training.loop import Step, fit, seconds_a_step
from shortblock.training.recording import FromRecording
from shortblock.training.trainer import Trainer
from shortblock.training.verdict import CollapseWarning, describe, verdict_on

# A run of fewer blocks ends on a CPU in about the time that starting CUDA and recording take.
_WORTH_A_GPU = 2**18


class TrainingPlan:
    """A checked request, which can be run once.

    Attributes:
        design: The design's name, or `own` for a user's modem.
        link: The link, with every option filled in.
        device: Where it will run.
        steps: The updates that it will make, unless it stops early.
        gpu_pays: Whether a GPU would be the faster, and is sure to work.
        method: A hash of how it trains: its link, levels, code and settings, defaults included.
        identity: A hash of all that defines the result: the method, the seed and the start.
    """

    def __init__(
        self,
        design: str,
        trainer: Trainer[Any],
        home: torch.device,
        given: dict[str, object],
        *,
        in_place: bool,
    ) -> None:
        """`given` are the settings that the user chose, and `home` is where the modem ends up.

        `in_place` tells that the modem is the caller's object, which a broken-off run has changed.
        """
        self.design, self._trainer, self._home, self._given = design, trainer, home, given
        task, modem, users = trainer.task, trainer.modem, _users_parts(trainer)
        self.link: Link = task.channel.link
        self.device, self.steps = task.device, trainer.epochs * trainer.steps_per_epoch
        modem.name, modem.link = modem.name if design == "own" else design, self.link
        # A graph would skip the Python of a user's code, and without one a GPU is the slower.
        trainer.replayable &= trainer.framed(modem).gpu_pays and not users
        self.gpu_pays = trainer.replayable and self.steps * trainer.batch_size >= _WORTH_A_GPU

        recipe, start = self.recipe, task.start
        self.method = self._method(users)
        origin = start and [recipe["start"]["hash"], identities([*start.modules()])]
        run = [self.method, task.seed, origin, recipe["recording"]]
        self.identity = content_hash(run, modem.state_dict() if design == "own" else {})
        self._run = RunIdentity(
            digest=content_hash(run, {}) if in_place else self.identity,
            released=released_hash(recipe, given, task.channel, modem),
            has_user_inputs=bool(users) or task.channel.name != self.link.channel,
        )

    @property
    def modem(self) -> Modem:
        """The modem that it will train, of the final size."""
        return self._trainer.modem

    @property
    def settings(self) -> dict[str, object]:
        """The design's settings, with every default filled in."""
        return asdict(self._trainer.settings)

    @property
    def recipe(self) -> dict[str, Any]:
        """What the model file will say of its training, apart from the verdict."""
        trainer, task = self._trainer, self._trainer.task
        start, loss = task.start, task.loss
        return {
            "design": self.design,
            "settings": self.settings,
            "levels": [
                # JSON has no infinity, so perfect CSI is null, as in results.
                [at.ebn0_db, at.rsi_db, at.csi_quality if at.csi_quality < torch.inf else None]
                for at in trainer.levels
            ],
            "start": start and {"name": start.name, "hash": content_hash("", start.state_dict())},
            "receiver_only": task.receiver_only,
            "recording": trainer.digest if isinstance(trainer, FromRecording) else None,
            "real": task.real,
            "loss": loss and getattr(loss, "__name__", type(loss).__name__),
            "seed": task.seed,
            "device": self.device.type,
            "version": __version__,
        }

    def seconds(self) -> float:
        """About how long `run` will take, from a few steps of a copy."""
        started = time.perf_counter()
        with _prepared(copy.deepcopy(self._trainer)) as trainer:
            return time.perf_counter() - started + self.steps * seconds_a_step(trainer)

    def run(
        self,
        on_step: Callable[[Step], object] | None = None,
        checkpoint: str | PathLike[str] | None = None,
    ) -> Modem:
        """The trained modem, with its history and verdict. The arguments are those of `train`."""
        kept = None if checkpoint is None else Checkpoint(checkpoint, self._run)
        logging.getLogger("shortblock").info(f"training on {describe_device(self.device)}")
        try:
            with _prepared(self._trainer) as trainer:
                modem = fit(trainer, on_step, kept)
                modem.link = trainer.task.channel.remembered()
                verdict = verdict_on(trainer, modem)
        finally:
            self.modem.to(self._home)
        modem.to(self._home).recipe = {**self.recipe, "verdict": verdict}
        if verdict["status"] == "collapsed":
            warnings.warn(describe(verdict), CollapseWarning, stacklevel=3)
        if self.design != "own":
            modem.name = self.design
        return modem.requires_grad_(False) if modem.design else modem

    def fits_released(self, header: dict[str, Any]) -> bool:
        """Whether it trains the model that release 0.1.0 stored for the same arguments."""
        same = self._trainer.revision == 1
        return same and trained_alike(header, self.recipe, self._given, self.link)

    def _method(self, users: list[object]) -> str:
        trainer, recipe = self._trainer, self.recipe
        for setting in fields(trainer.settings):
            if setting.metadata.get("follows_machine"):
                recipe["settings"][setting.name] = self._given.get(setting.name)
        keys = ("design", "settings", "levels", "receiver_only", "real")
        parts = identities([*self.modem.modules(), trainer.task.channel])
        facts = [trainer.revision, self.link.as_data(), parts, code_digest(*users)]
        return content_hash([[recipe[key] for key in keys], *facts], {})


def _users_parts(trainer: Trainer[Any]) -> list[object]:
    """The objects in a run whose code is a user's."""
    task = trainer.task
    layers = [*trainer.modem.modules(), *(task.start.modules() if task.start else ())]
    parts: list[object] = [at for at in layers if not type(at).__module__.startswith("torch.")]
    parts += [task.channel, task.loss]
    return [part for part in parts if part is not None and not is_ours(part)]


@contextmanager
def _prepared(trainer: Trainer[Any]) -> Iterator[Trainer[Any]]:
    with ExitStack() as stack:
        stack.enter_context(plain_modes(gradients=True))
        if trainer.single_threaded and trainer.task.device.type == "cpu":
            stack.enter_context(keeping_to_one_core())
        trainer.prepare()
        trainer.task.channel.attach(trainer.modem)
        if trainer.task.receiver_only:
            stack.enter_context(encoder_frozen(trainer.modem))
        yield trainer
