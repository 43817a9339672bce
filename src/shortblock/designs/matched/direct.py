"""Training the `matched` design on direct links: a search, then descent through the receiver."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from shortblock.core.channel import Level
from shortblock.core.errors import InputError, whole_number
from shortblock.core.link import Link
from shortblock.core.units import estimation_error, from_db, noise_power, to_db
from shortblock.designs.matched.model import MAX_LEARNED_BITS
from shortblock.designs.matched.packing import PACKING_RATE, Goal, Packing
from shortblock.designs.matched.refinement import ThroughReceiver
from shortblock.designs.matched.settings import DirectSettings
from shortblock.designs.matched.tail_biting import MAX_LONG
from shortblock.designs.matched.tail_biting_trainer import matched_tail_biting
from shortblock.designs.matched.trainer import Aim, scheduled
from shortblock.modems.equalised import EqualisedModem
from shortblock.modems.table import MAX_USES
from shortblock.modulation.power import Constraint
from shortblock.theory.limits import converse_bound
from shortblock.training.end_to_end import Schedule
from shortblock.training.trainer import Task, Trainer

_STEPS = 600


def matched_on_direct(task: Task, settings: DirectSettings) -> Trainer[Any]:
    link = task.channel.link
    k = whole_number("k", 4 if task.k is None else task.k, 1, MAX_LONG)
    n = whole_number("n", 2 if task.n is None else task.n, 1, MAX_LONG)
    too_long = k > MAX_LEARNED_BITS or n > MAX_USES
    if too_long or settings.memory is not None or isinstance(task.start, EqualisedModem):
        return _long_blocks(k, n, task, settings)
    if link.channel == "rayleigh" and link.csi == "none":
        one_energy = settings.peak == 0 or (settings.power == "block" and n == 1)
        if one_energy and (n == 1 or link.fading == "use"):
            raise InputError(
                "without CSI, one use of fixed energy carries nothing: use average power, and no "
                "peak of 0"
            )
    if (settings.restarts or 0) * 4**k > 2**26:
        raise InputError(f"at k={k}, restarts must be at most {2**26 // 4**k}")
    task = replace(task, ebn0=task.ebn0 or _default_ebn0(k, n, link))
    settings = _completed(settings, k, n, link, from_start=task.start is not None)
    limits = Constraint(settings.power, settings.peak, task.real)
    search = _search(task, settings, limits, k, n)
    trainer: Trainer[Any] = search
    if settings.objective != "distance":
        # Without restarts, a given start keeps its labels and goes straight to the receiver.
        searches = task.start is None or settings.restarts
        schedule = scheduled(Schedule(), settings)
        aim = Aim(settings.objective == "bler", limits, in_full=schedule.steps >= _STEPS)
        trainer = ThroughReceiver(k, n, task, schedule, aim, search if searches else None)
    trainer.settings = settings
    return trainer


def _long_blocks(k: int, n: int, task: Task, settings: DirectSettings) -> Trainer[Any]:
    if settings.objective == "distance" or settings.restarts is not None:
        raise InputError(
            f"restarts and the distance objective are for tables, up to k={MAX_LEARNED_BITS} and "
            f"n={MAX_USES} with no memory: leave them out"
        )
    link = task.channel.link
    # Many fades average out, but still cost the gap between the two links' capacities.
    levels = [round(at + 3 * (link.fading == "use"), 1) for at in _default_ebn0(k, n, link)]
    return matched_tail_biting(k, n, replace(task, ebn0=task.ebn0 or levels), settings)


def _completed(
    settings: DirectSettings, k: int, n: int, link: Link, *, from_start: bool
) -> DirectSettings:
    defaults: dict[str, Any] = {"restarts": 0 if from_start else min(max(2**11 >> k, 1), 64)}
    if settings.objective == "distance":
        defaults |= {"steps": _search_steps(k), "learning_rate": PACKING_RATE}
    else:
        # Codewords lie about 2^(−k/2n) apart. What a search found has less far to move, above all
        # where pairs rule. The more codewords share a batch, the noisier each one's gradient.
        rate = 0.03 if from_start and not settings.restarts else 0.01
        rate *= min(2 ** (((4 if _pairs_rule(link) else 8) - k) / 2), 1)
        defaults |= {
            "steps": _STEPS,
            "batch_size": 2048 if k <= 6 else 1024 if k <= 10 else 512,
            "learning_rate": round(rate * 2 ** (-k / (2 * n)), 6),
        }
    return replace(
        settings, **{key: at for key, at in defaults.items() if getattr(settings, key) is None}
    )


def _search_steps(k: int) -> int:
    return 2000 if k <= 8 else 1000


def _default_ebn0(k: int, n: int, link: Link) -> list[float]:
    """Where codes of this size are used: about a BLER of 1e-2 to 1e-4."""
    rate = k / n
    levels = to_db((2**rate - 1) / rate) + np.arange(2, 13.0, 2)
    decades = -np.log10(converse_bound(k, n, rate * 10 ** (levels / 10)).clip(1e-30))
    # What fading costs for each decade, in dB: less, the more fades a block sees.
    penalty = 0.0 if link.channel == "awgn" else min(8 / n, 5) if _pairs_rule(link) else 5
    antennas = link.antennas or 1
    needed = (float(np.interp(at, decades, levels)) + penalty * at / antennas for at in (2, 3, 4))
    return [round(level - to_db(antennas), 1) for level in needed]


def _pairs_rule(link: Link) -> bool:
    """Whether a few near pairs make most errors. Under one deep fade, all pairs do at once."""
    return link.channel == "awgn" or (link.fading == "use" and link.csi != "none")


def _search(task: Task, settings: DirectSettings, limits: Constraint, k: int, n: int) -> Packing:
    link, levels = task.channel.link, task.levels([], [])
    by_distance = settings.objective == "distance"
    middle = sorted(levels, key=lambda level: level.ebn0_db)[len(levels) // 2]
    noise = noise_power(middle.ebn0_db, k / n)
    goal = Goal(
        constraint=limits,
        sharpness=2000.0 if by_distance else _error_exponent(k, n, link, middle),
        noise=noise + estimation_error(middle.csi_quality, noise),
        by_distance=by_distance,
        by_bits=settings.objective == "ber",
        keep_labels=task.start is not None and not settings.restarts,
        restarts=settings.restarts or 0,
        steps=(settings.steps if by_distance else None) or _search_steps(k) * 3 // 10,
        learning_rate=(settings.learning_rate if by_distance else None) or PACKING_RATE,
    )
    return Packing(k, n, task, levels, goal)


def _error_exponent(k: int, n: int, link: Link, level: Level) -> float:
    """The p for which separation^−p stands in for the chance that a pair is confused."""
    if link.channel == "rayleigh":
        return n + 1.0
    floor = float(converse_bound(k, n, k / n * from_db(level.ebn0_db)))
    return min(max(-math.log(max(floor, 1e-9)), 3.0), 20.0)
