"""Before any work: start each kind of training and curve, to find mistakes and to time them."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.sweeps import RANGES
from shortblock.designs.train import DESIGNS, train, training_link
from shortblock.links.transmission import asked_link, open_channel
from shortblock.modems.loading import load
from shortblock.simulation.engine import Limits
from shortblock.simulation.point import Point
from shortblock.simulation.results import Result
from shortblock.studies.calls import Call, Unpacked
from shortblock.studies.jobs import plan_for
from shortblock.studies.points import Demands
from shortblock.studies.reading import located
from shortblock.studies.tasks import Measurement, Training
from shortblock.training.loop import Step

_TIMED_SECONDS = 0.1
# About how many blocks a point takes, times its precision squared. Weighted fades keep that
# steady on the relay, and on awgn it grows as the error rate falls.
_BLOCKS_AT_UNIT_PRECISION = {"relay": 60, "rayleigh": 400, "awgn": 4000}
_SECONDS_A_PAIR = 5e-9  # of codewords, in a geometry


@dataclass
class Estimate:
    models: int = 0
    points: int = 0
    geometries: int = 0
    seconds: float = 0.0
    longest: float = 0.0
    """The longest training, which no number of workers shortens."""


class _Timed(Exception):
    """Ends a training once it has been timed."""


class Rehearsal:
    def __init__(self, demands: Demands, device: str) -> None:
        self.demands, self.folder, self.device = demands, demands.folder, device
        self.estimate = Estimate()
        self.trainings: dict[str, tuple[Modem, float, Unpacked]] = {}
        self.block_seconds: dict[str, float] = {}

    def training(self, model: Training) -> None:
        seconds = self._started(model)[1]
        self.estimate.models += 1
        self.estimate.seconds += seconds
        self.estimate.longest = max(self.estimate.longest, seconds)

    def curve(self, curve: Measurement, stored: dict[str, Result], share: float) -> None:
        """Count a `share` of what `curve` lacks."""
        if self.demands.is_ready(curve):
            demands = self.demands.of(curve)
            due = [one.point for one in demands if not one.stop(stored.get(one.point.identity))]
            limits = demands[0].limits
        else:
            assert curve.model is not None
            modem, unpacked = self._started(curve.model)[0], Unpacked(curve.options)
            with located(f"curve {curve.title}"), unpacked.own_names():
                due, limits, _ = plan_for(unpacked.arguments | {"modem": modem}, "cpu")
        if due and share:
            self.estimate.points += math.ceil(share * len(due))
            self.estimate.seconds += share * len(due) * self._point_seconds(curve, due[0], limits)

    def geometry(self, task: Measurement) -> None:
        if task.model is None:
            unpacked = Unpacked(task.options)
            reading = {key: unpacked.arguments.get(key) for key in ("labels", "layout")}
            with located(f"geometry {task.title}"), unpacked.own_names():
                k = load(unpacked.arguments["modem"], **reading).k
        else:
            k = int(task.labels.get("k", 8))
        self.estimate.geometries += 1
        self.estimate.seconds += _SECONDS_A_PAIR * 4 ** min(k, 16)

    def _started(self, model: Training) -> tuple[Modem, float, Unpacked]:
        """The modem after a few steps, and the seconds that all of them would take."""
        kind = _kind(model.recipe)
        if kind not in self.trainings:
            start = model.start
            waits = start is not None and not self.folder.has_model(start.key)
            unpacked = Unpacked(model.recipe if waits else model.call(self.folder.model_bytes))
            arguments = dict(unpacked.arguments)
            if start is not None and waits:
                del arguments["start"]
                arguments["design" if model.own_class else "start"] = self._started(start)[0]
            with located(f"model {model.title}"), unpacked.own_names():
                self.trainings[kind] = *_first_steps(arguments, self.device), unpacked
        return self.trainings[kind]

    def _point_seconds(self, curve: Measurement, point: Point, limits: Limits) -> float:
        kind = _kind(curve.options) + (_kind(curve.model.recipe) if curve.model else "")
        if kind not in self.block_seconds:
            spent: list[float] = []
            # The first chunk also builds the receiver's tables.
            while len(spent) < 2 and sum(spent) < 0.3:
                started = time.perf_counter()
                point.simulate_chunk(0, 0)
                spent.append(time.perf_counter() - started)
            self.block_seconds[kind] = min(spent) / point.chunk_trials(0)
        precision, most = limits.resolved(point.setting)
        needed = _BLOCKS_AT_UNIT_PRECISION[str(point.curve.channel.link.channel)] / precision**2
        # Of a waterfall's points, about half see no error and run to the limit.
        blocks = most / 2 if point.setting.outer else min(needed, most)
        return min(blocks * self.block_seconds[kind], limits.max_seconds)


def _kind(call: Call) -> str:
    """Calls that differ only in seeds and levels are alike in speed, and in their mistakes."""
    alike = (*RANGES, "seed")
    return Call({k: k in alike or v for k, v in call.arguments.items()}, call.files).key


def _first_steps(arguments: dict[str, Any], device: str) -> tuple[Modem, float]:
    times, steps = [time.perf_counter()], list[Step]()

    def watch(step: Step) -> None:
        times.append(time.perf_counter())
        steps.append(step)
        if step.step == step.steps or (step.step > 2 and times[-1] - times[1] > _TIMED_SECONDS):
            raise _Timed

    with suppress(_Timed):
        train(**arguments, device=device, on_step=watch)
    each = sorted(after - before for before, after in pairwise(times[1:]))
    modem = steps[-1].modem.cpu()
    modem.link = _link(arguments, modem)
    return modem, times[1] - times[0] + steps[-1].steps * (each[len(each) // 2] if each else 0)


def _link(arguments: dict[str, Any], modem: Modem) -> Link:
    """The link that `train` would have given the modem at the end."""
    design = str(arguments.get("design", modem.design or "matched")).lower()
    options = {field.name: arguments.get(field.name) for field in fields(Link)}
    asked = asked_link(open_channel(options.pop("channel")), **options)
    start = load(arguments["start"]) if "start" in arguments else None
    remembering = start if design in DESIGNS else start or modem
    return training_link(asked, next(iter(DESIGNS.get(design, ["relay"]))), remembering)
