"""Training and simulating what a study's folder lacks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from shortblock.core.errors import InputError, RunError
from shortblock.simulation.results import Result
from shortblock.simulation.store import Recorder
from shortblock.studies.folder import Folder
from shortblock.studies.jobs import SLICE_SECONDS, measure_geometry, simulate_slice, train_model
from shortblock.studies.points import Demand, Demands
from shortblock.studies.tasks import Measurement, Study, Training
from shortblock.studies.workers import InProcess, Workers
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


def models_due(study: Study, folder: Folder, shard: Shard, *, everything: bool) -> list[Training]:
    """The missing models of this shard, and then if `everything` is needed those of the others.

    A model goes with the one that it starts from, and after it.
    """
    families: dict[str, dict[str, Training]] = {}
    for model in study.models:
        root = model
        while root.start is not None:
            root = root.start
        families.setdefault(root.key, {}).setdefault(model.key, model)
    chosen = shard.of([*families.values()]) + ([*families.values()] if everything else [])
    models = {key: model for family in chosen for key, model in family.items()}
    return [model for key, model in models.items() if not folder.has_model(key)]


def geometries_due(tasks: list[Measurement], demands: Demands) -> list[Measurement]:
    folder = demands.folder
    return [
        task
        for task in tasks
        if not demands.is_ready(task) or folder.geometry(task.call(folder.model_bytes).key) is None
    ]


@dataclass
class Stages:
    demands: Demands
    workers: Workers
    shares_disk: bool
    device: str
    on_progress: OnProgress
    failures: list[str] = field(default_factory=list)
    """A job that fails does not stop the others."""

    @property
    def folder(self) -> Folder:
        return self.demands.folder

    def train(self, models: list[Training]) -> None:
        finished: list[Training] = []
        elsewhere: list[Training] = []

        def show(model: Training, step: Step) -> None:
            text = f"training {model.title}: loss {step.loss:.2e}"
            self.on_progress(text, len(finished) + step.step / step.steps, len(models))

        def submit(model: Training, *, waits: bool = False) -> None:
            call, folder = model.call(self.folder.model_bytes), self.shares_disk and self.folder
            on_step = partial(show, model) if isinstance(self.workers, InProcess) else None
            arguments = model.key, self.device, folder or None, waits, on_step
            self.workers.submit(partial(done, model), train_model, call, *arguments)

        def done(model: Training, outcome: Callable[[], bytes | None]) -> None:
            failures = len(self.failures)
            if (data := self._result(f"model {model.title}", outcome)) is not None:
                self.folder.add_model(model.key, data)
                finished.append(model)
                self.on_progress(f"trained {model.title}", len(finished), len(models))
                for heir in models:
                    if heir.start is not None and heir.start.key == model.key:
                        submit(heir)
            elif len(self.failures) == failures:
                elsewhere.append(model)

        due = {model.key for model in models}
        for model in models:
            if model.start is None or model.start.key not in due:
                submit(model)
        self.workers.drain()
        # What another run is training comes last, when there is nothing better to do than wait.
        while elsewhere:
            while elsewhere:
                submit(elsewhere.pop(), waits=True)
            self.workers.drain()

    def simulate(self, study: Study, shard: Shard, writer: str) -> None:
        asked: dict[str, list[Demand]] = {}
        for curve in study.curves:
            for demand in self.demands.of(curve):
                asked.setdefault(demand.point.identity, []).append(demand)
        stored, counts = self.folder.points(), {"done": 0, "all": 0}

        def advance(identity: str) -> bool:
            """Submit the next slice of a point, if it needs one."""
            result = stored.get(identity)
            demand = next((one for one in asked[identity] if not one.stop(result)), None)
            if demand is not None:
                left = demand.limits.max_seconds - (result.seconds if result else 0)
                arguments = demand.index, identity, result, min(left, SLICE_SECONDS), self.device
                self.workers.submit(partial(done, demand), simulate_slice, demand.call, *arguments)
            return demand is not None

        def done(demand: Demand, outcome: Callable[[], Result]) -> None:
            if (result := self._result(f"curve {demand.curve.title}", outcome)) is None:
                return
            stop = demand.stop(result) or "interrupted"
            stored[result.point] = result = replace(result, modem=demand.curve.title, stop=stop)
            counts["done"] += not advance(result.point)
            recorder.add(result)
            recorder.save_if_due()
            self.on_progress(f"simulating {demand.curve.title}", counts["done"], counts["all"])

        with Recorder(self.folder.point_file(writer)) as recorder:
            counts["all"] = sum(map(advance, shard.of([*asked])))
            self.workers.drain()

    def inspect(self, tasks: list[Measurement]) -> None:
        due = [task for task in geometries_due(tasks, self.demands) if self.demands.is_ready(task)]
        finished: list[Measurement] = []

        def done(task: Measurement, key: str, outcome: Callable[[], dict[str, Any]]) -> None:
            if (figures := self._result(f"geometry {task.title}", outcome)) is not None:
                self.folder.add_geometry(key, figures)
                finished.append(task)
                self.on_progress(f"inspected {task.title}", len(finished), len(due))

        for task in due:
            call = task.call(self.folder.model_bytes)
            self.workers.submit(partial(done, task, call.key), measure_geometry, call)
        self.workers.drain()

    def _result(self, what: str, outcome: Callable[[], Item]) -> Item | None:
        try:
            return outcome()
        except (InputError, RunError) as error:
            self.failures.append(f"{what}: {error}")
            return None
