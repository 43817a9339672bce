"""Sweeps as users write them: `0:2:10`, `0,3,7.5`, a number, or any iterable of numbers."""

import math
from collections.abc import Iterable
from itertools import islice
from typing import TypeAlias

from shortblock.core.errors import InputError

Sweep: TypeAlias = str | float | Iterable[float]

MAX_VALUES = 1000
RANGES = {
    "ebn0": (-50.0, 120.0),
    "esn0": (-50.0, 120.0),
    "rsi": (-200.0, 60.0),
    "csi_quality": (1e-6, math.inf),
}


def parse_sweep(name: str, sweep: Sweep) -> list[float]:
    """The distinct values of a sweep over the quantity `name`, in the order given.

    >>> parse_sweep("ebn0", "0:0.1:0.3, 7.5")
    [0.0, 0.1, 0.2, 0.3, 7.5]
    """
    shown = f"{name} {sweep!r:.60}"
    try:
        values = list(islice(_values(sweep, shown), MAX_VALUES + 1))
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"{shown} is not a sweep: write start:step:stop or a list such as 0,3,7.5"
        ) from None
    if not values:
        raise InputError(f"{shown} is empty: give at least one value")
    if len(values) > MAX_VALUES:
        raise InputError(f"{shown} has over {MAX_VALUES:,} values: take a larger step")
    low, high = RANGES[name]
    for value in values:
        if not low <= value <= high:
            raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value:g}")
    return list(dict.fromkeys(round(value, 10) + 0.0 for value in values))


def _values(sweep: Sweep, shown: str) -> Iterable[float]:
    if isinstance(sweep, str):
        for part in filter(str.strip, sweep.replace("−", "-").split(",")):
            yield from _range(part, shown) if ":" in part else [float(part)]
    elif isinstance(sweep, Iterable) and getattr(sweep, "ndim", None) != 0:
        yield from map(float, sweep)
    else:
        yield float(sweep)  # type: ignore[arg-type]  # a number or a 0-d array


def _range(text: str, shown: str) -> Iterable[float]:
    start, step, stop = map(float, text.split(":"))
    if step == 0 or not math.isfinite(start + step + stop):
        raise InputError(f"{shown} needs finite numbers and a step other than 0")
    steps = (stop - start) / step
    if steps < 0:
        raise InputError(f"{shown} runs backward: the order is start:step:stop, as in 0:2:10")
    if 0 < steps < 1 - 1e-9:
        raise InputError(f"{shown} steps past its end: the order is start:step:stop, as in 0:2:10")
    return (start + index * step for index in range(int(min(steps + 1e-9, MAX_VALUES)) + 1))
