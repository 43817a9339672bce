"""A dry run: plan what a study lacks, which finds its mistakes, and time a little of each kind."""

import math
from dataclasses import dataclass

import torch

from shortblock.core.sweeps import RANGES
from shortblock.simulation.chunks import chunk_blocks, simulate_chunks
from shortblock.simulation.counts import Stream
from shortblock.simulation.engine import Target
from shortblock.studies.plans import Plans
from shortblock.studies.reading import located
from shortblock.studies.stages import Shard
from shortblock.studies.tasks import Measurement, Training

# About how many blocks a point takes, times its precision squared. Importance sampling keeps that
# steady, and without it the number grows as the error rate falls.
_WEIGHTED_BLOCKS, _PLAIN_BLOCKS = 100, 2000
_SECONDS_A_PAIR = 5e-9  # of codewords, in a geometry
_ALIKE_IN_SPEED = (*RANGES, "seed")


@dataclass
class Estimate:
    """The work ahead. Its times are those of this process's CPU."""

    models: int = 0
    points: int = 0
    geometries: int = 0
    seconds: float = 0.0
    training_seconds: float = 0.0
    longest: float = 0.0
    """The longest training, which no number of workers shortens."""

    @property
    def is_empty(self) -> bool:
        return not (self.models or self.points or self.geometries)


def estimate(plans: Plans, models: list[Training], shard: Shard, simulates: bool) -> Estimate:
    ahead, timed = Estimate(models=len(models)), dict[str, float]()
    for model in models:
        if (kind := model.call.key_without(_ALIKE_IN_SPEED)) not in timed:
            with located(f"model {model.title}"):
                timed[kind] = plans.outline(model).seconds()
        ahead.seconds, ahead.longest = ahead.seconds + timed[kind], max(ahead.longest, timed[kind])
    ahead.training_seconds = ahead.seconds

    stored = plans.folder.points() if simulates else {}
    for curve in plans.study.curves:
        # Training alone is not begun for a curve that could not be simulated afterwards.
        due = plans.targets(curve) if simulates or curve.model in models else []
        if plans.is_stored(curve.model):
            due = [one for one in due if not one.is_met_by(stored.get(one.point.identity))]
        if due and simulates:
            if (kind := _kind(curve)) not in timed:
                timed[kind] = _block_seconds(due[0])
            seconds = min(_blocks(due[0]) * timed[kind], due[0].limits.max_seconds)
            ahead.points += math.ceil(len(due) / shard.count)
            ahead.seconds += len(due) / shard.count * seconds

    for task in shard.of(plans.study.geometries) if simulates else []:
        if plans.geometry(task) is None:
            with located(f"geometry {task.title}"):
                ahead.seconds += _SECONDS_A_PAIR * 4 ** min(plans.modem(task).k, 16)
            ahead.geometries += 1
    return ahead


def _kind(curve: Measurement) -> str:
    calls = [curve.call, *([curve.model.call] if curve.model else [])]
    return "".join(call.key_without(_ALIKE_IN_SPEED) for call in calls)


def _block_seconds(target: Target) -> float:
    point, spent = target.point, list[float]()
    # The first chunk also builds the receiver's tables.
    while len(spent) < 2 and sum(spent) < 0.3:
        chunks = point.chunks(Stream(0), range(1))
        spent.append(simulate_chunks(point.curve, chunks, torch.device("cpu"))[1])
    return min(spent) / chunk_blocks(point.curve, False, 0)


def _blocks(target: Target) -> float:
    setting = target.point.setting
    precision, most = target.limits.resolved(setting)
    if setting.outer:  # of a waterfall's points, about half see no error and run to the limit
        return most / 2
    needed = _WEIGHTED_BLOCKS if setting.max_weight > 1 else _PLAIN_BLOCKS
    return min(needed * setting.trial_blocks / precision**2, most)
