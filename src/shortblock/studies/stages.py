"""Training and simulating what a study's folder lacks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from shortblock.compute.workers import LocalWorkers, Workers
from shortblock.core.errors import InputError, RunError
from shortblock.simulation.engine import Target, sample
from shortblock.simulation.results import Result
from shortblock.simulation.store import Recorder
from shortblock.studies.jobs import measure_geometry, train_model
from shortblock.studies.plans import Plans
from shortblock.studies.tasks import Measurement, Training
from shortblock.training.loop import Step

Item = TypeVar("Item")
OnProgress = Callable[[str, float, float], object]
"""Takes a description, the work done in this stage, and the work in all."""


@dataclass(frozen=True)
class Shard:
    """One of `count` shares of a stage, counted from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        number, _, count = (part.strip() for part in str(text).partition("/"))
        if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
            raise InputError(f"shard must be I/N with I from 1 to N, such as 2/8, not {text!r}")
        return cls(int(number), int(count))

    def of(self, items: list[Item]) -> list[Item]:
        """Shares are dealt from all the items, done or not, so they never depend on timing."""
        return items[self.number - 1 :: self.count]


def models_due(plans: Plans, shard: Shard, *, everything: bool) -> list[Training]:
    """The missing models of this shard, and then if `everything` is needed those of the others.

    A model goes with the one that it starts from, and after it.
    """
    families: dict[str, dict[str, Training]] = {}
    for model in plans.study.models:
        root = model
        while root.start is not None:
            root = root.start
        families.setdefault(root.call.key, {}).setdefault(model.call.key, model)
    chosen = shard.of([*families.values()]) + ([*families.values()] if everything else [])
    models = {key: model for family in chosen for key, model in family.items()}
    return [model for model in models.values() if not plans.is_stored(model)]


@dataclass
class Stages:
    plans: Plans
    on_progress: OnProgress
    failures: list[str] = field(default_factory=list)
    """A job that fails does not stop the others."""

    def train(self, models: list[Training], workers: Workers, device: str) -> None:
        plans, finished, elsewhere = self.plans, list[Training](), list[Training]()
        is_local = isinstance(workers, LocalWorkers)

        def show(model: Training, step: Step) -> None:
            text = f"training {model.title}: loss {step.loss:.2e}"
            self.on_progress(text, len(finished) + step.step / step.steps, len(models))

        def submit(model: Training, *, waits: bool = False) -> None:
            on_step = partial(show, model) if is_local and workers.count == 1 else None
            arguments = plans.key(model), device, plans.folder if is_local else None, waits, on_step
            workers.submit(partial(done, model), train_model, plans.request(model), *arguments)

        def done(model: Training, outcome: Callable[[], bytes | None]) -> None:
            failures = len(self.failures)
            if (data := self._result(f"model {model.title}", outcome)) is not None:
                plans.folder.add_model(plans.key(model), data)
                finished.append(model)
                self.on_progress(f"trained {model.title}", len(finished), len(models))
                for heir in models:
                    if heir.start is not None and heir.start.call.key == model.call.key:
                        submit(heir)
            elif len(self.failures) == failures:
                elsewhere.append(model)

        due = {model.call.key for model in models}
        for model in models:
            if model.start is None or model.start.call.key not in due:
                submit(model)
        workers.drain()
        # What another run is training comes last, when there is nothing better to do than wait.
        while elsewhere:
            while elsewhere:
                submit(elsewhere.pop(), waits=True)
            workers.drain()

    def targets(self, shard: Shard) -> dict[Target, Measurement]:
        """This shard's points, each with its curve."""
        by_point: dict[str, dict[Target, Measurement]] = {}
        for curve in self.plans.study.curves:
            for target in self.plans.targets(curve) if self.plans.is_stored(curve.model) else []:
                by_point.setdefault(target.point.identity, {})[target] = curve
        return dict(pair for alike in shard.of([*by_point.values()]) for pair in alike.items())

    def simulate(self, curves: dict[Target, Measurement], workers: Workers, writer: str) -> None:
        stored, finished = self.plans.folder.points(), set[Target]()
        due = [one for one in curves if not one.is_met_by(stored.get(one.point.identity))]

        def keep(target: Target, result: Result) -> None:
            recorder.add(replace(result, modem=curves[target].title))
            if result.stop != "interrupted":
                finished.add(target)
            self.on_progress(f"simulating {curves[target].title}", len(finished), len(due))

        def failed(target: Target, error: Exception) -> None:
            self.failures.append(f"curve {curves[target].title}: {error}")

        with Recorder(self.plans.folder.point_file(writer)) as recorder:
            sample(due, stored, workers, keep, failed)

    def inspect(self, tasks: list[Measurement], workers: Workers) -> None:
        plans, finished = self.plans, list[Measurement]()
        due = [one for one in tasks if plans.is_stored(one.model) and plans.geometry(one) is None]

        def done(task: Measurement, outcome: Callable[[], dict[str, Any]]) -> None:
            if (figures := self._result(f"geometry {task.title}", outcome)) is not None:
                plans.folder.add_geometry(plans.geometry_key(task), figures)
                finished.append(task)
                self.on_progress(f"inspected {task.title}", len(finished), len(due))

        for task in due:
            modem, options = plans.modem(task), plans.options(task)
            workers.submit(partial(done, task), measure_geometry, modem, options)
        workers.drain()

    def _result(self, what: str, outcome: Callable[[], Item]) -> Item | None:
        try:
            return outcome()
        except (InputError, RunError) as error:
            self.failures.append(f"{what}: {error}")
            return None
