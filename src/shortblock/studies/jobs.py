"""The pieces of work. Each takes a `Call` and returns plain data, so it needs no shared disk."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from filelock import Timeout

from shortblock import __version__
from shortblock.compute.devices import pick_device
from shortblock.core.errors import RunError
from shortblock.core.modem import Modem
from shortblock.designs.train import train
from shortblock.modems.loading import load
from shortblock.report.inspection import inspect
from shortblock.simulation.engine import measure
from shortblock.simulation.results import Result
from shortblock.simulation.sweep import Plan, plan_of
from shortblock.studies.calls import Call, Unpacked
from shortblock.studies.folder import Folder
from shortblock.training.loop import Step
from shortblock.training.verdict import CollapseWarning

SLICE_SECONDS = 5.0
"""A long point comes back this often, so that little is lost with a worker or a run."""

_PLANS_KEPT = 16
_plans: dict[tuple[str, str], tuple[Plan, Unpacked]] = {}
# Layers draw from torch's global generator, which two jobs in one process would share.
_one_at_a_time = threading.Lock()


def train_model(
    call: Call,
    key: str,
    device: str,
    folder: Folder | None,
    waits: bool,
    on_step: Callable[[Step], object] | None,
) -> bytes | None:
    """The model file. Where the `folder` is at hand, training resumes from a checkpoint in it.

    If another run is training the model there, this one `waits` for it, or else returns None.
    """
    unpacked = Unpacked(call)

    def trained(checkpoint: Any) -> bytes:
        # A study keeps a collapsed model, and its report says so.
        with _working(call), warnings.catch_warnings(action="ignore", category=CollapseWarning):
            modem = train(
                **unpacked.arguments, device=device, checkpoint=checkpoint, on_step=on_step
            )
        modem.save(path := unpacked.folder / "trained.safetensors")
        return path.read_bytes()

    with unpacked.own_names():
        if folder is None:
            return trained(None)
        try:
            with folder.training_lock(key).acquire(blocking=waits):
                if not folder.has_model(key):
                    folder.add_model(key, trained(folder.checkpoint(key)))
        except Timeout:
            return None
        return folder.model_bytes(key)


def simulate_slice(
    call: Call, index: int, identity: str, stored: Result | None, seconds: float, device: str
) -> Result:
    """Point `index` of the call, with chunks added until it is done or `seconds` have passed."""
    with _working(call):
        points, limits, seed = planned(call, device)
        # The identity of a user's code rests on a trial run, which differs between devices.
        vars(points[index])["identity"] = identity
        limits, end = replace(limits, max_seconds=math.inf), time.perf_counter() + seconds
        for result in measure(points[index], stored, limits, seed):
            if time.perf_counter() >= end and (stored is None or result.blocks > stored.blocks):
                break
    return result


def measure_geometry(call: Call) -> dict[str, Any]:
    unpacked = Unpacked(call)
    with _working(call), unpacked.own_names():
        found = inspect(**unpacked.arguments)
    centred = found.nearest - found.nearest.mean()
    spread = centred.std() > 1e-6 * found.nearest.mean()
    skewness = float((centred**3).mean() / centred.std() ** 3) if spread else None
    return found.to_dict() | {"nearest_skewness": skewness}


def planned(call: Call, device: str = "cpu") -> Plan:
    """The points of a curve's call. A worker meets the same curve many times in a row."""
    key = call.key, str(pick_device(device))
    if key not in _plans:
        if len(_plans) >= _PLANS_KEPT:
            del _plans[next(iter(_plans))]
        unpacked = Unpacked(call)
        with unpacked.own_names():
            _plans[key] = plan_for(unpacked.arguments, device), unpacked
    return _plans[key][0]


def plan_for(arguments: dict[str, Any], device: str) -> Plan:
    """`arguments` are those of `simulate`, a `modem` and perhaps its `receiver`."""
    options: dict[str, Any] = {"max_seconds": math.inf} | arguments
    reading = {key: options.pop(key, None) for key in ("receiver", "labels", "layout")}
    modem: Modem = load(options.pop("modem"), **reading)
    return plan_of(modem, **options, device=device)


@contextmanager
def _working(call: Call) -> Iterator[None]:
    if call.version != __version__:
        raise RunError(
            f"a worker has shortblock {__version__} and this run {call.version}: make them the same"
        )
    with _one_at_a_time:
        yield
