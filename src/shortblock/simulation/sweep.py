"""`simulate`: measure modems over a sweep, adding to what is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import torch

from shortblock.compute.devices import pick_device
from shortblock.core.channel import Channel
from shortblock.core.effects import Effects
from shortblock.core.errors import InputError, one_of
from shortblock.core.random_streams import checked_seed
from shortblock.core.sweeps import Sweep
from shortblock.links.transmission import ChannelSource, asked_link, open_channel
from shortblock.modems.outer import OuterCoded, outer_size
from shortblock.simulation.engine import Limits, measure
from shortblock.simulation.plan import bind, load_all, plan_points
from shortblock.simulation.point import Curve, Point
from shortblock.simulation.results import Result, Results
from shortblock.simulation.store import Recorder, check_output


@dataclass(frozen=True)
class Progress:
    """What `on_progress` is given after each chunk."""

    result: Result
    index: int
    points: int


class Plan(NamedTuple):
    """What a call of `simulate` measures, once all its arguments are checked."""

    points: list[Point]
    limits: Limits
    seed: int


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `simulate`. `results` holds what had been measured."""

    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results = results


def simulate(
    modems: Any,
    *,
    channel: ChannelSource | None = None,
    ebn0: Sweep | None = None,
    esn0: Sweep | None = None,
    rsi: Sweep | None = None,
    csi: str | None = None,
    csi_quality: Sweep | None = None,
    relay_gain: str | None = None,
    duplex: str | None = None,
    fading: str | None = None,
    effects: Effects | None = None,
    outer: str | None = None,
    outer_k: int | None = None,
    outer_n: int | None = None,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    precision: float | None = None,
    max_blocks: int | None = None,
    max_seconds: float = 60.0,
    decision: str = "bit",
    weighted: bool = True,
    seed: int = 0,
    device: str | torch.device = "auto",
    output: str | PathLike[str] | None = None,
    on_progress: Callable[[Progress], object] | None = None,
    executor: Callable[[Plan], Results] | None = None,
) -> Results:
    """Error rates with 95% intervals, for one modem or several, at every point of the sweeps.

    A modem is anything that `load` takes. Each one's link comes from these arguments, then from
    its memory, then from the paper's pairing. A point stops when its BER interval's half-width
    is `precision` times the BER, or at `max_blocks` or `max_seconds`. `decision` is `bit` (LLR
    signs, best for BER) or `codeword` (the most likely one, best for BLER). `weighted` draws deep
    fades more often, without bias, where that helps. An `output` file (.csv or .json) is added
    to, and its samples are reused. `labels` and `layout` apply to the codebook files among the
    modems. An `executor` is handed the `Plan`, to measure it in place of this process.

    `outer="ldpc"` puts the 5G code of `outer_k` information bits and `outer_n` coded bits, 3,872
    and 11,616 by default, round every modem. A result's block is then a frame. `precision` is 0.05
    by default, or 0.2 for frames; `max_blocks` is 20 million, or the frames of 40 million bits.

    >>> [point] = simulate("bpsk", ebn0=4)
    >>> 0.011 < point.ber < 0.014
    True
    """
    limits, seed = Limits(precision, max_blocks, max_seconds), checked_seed(seed)
    decision = one_of("decision", decision, ("bit", "codeword"))
    opened = open_channel(channel)
    options = {"csi": csi, "relay_gain": relay_gain, "duplex": duplex, "fading": fading}
    asked = asked_link(opened, **options, effects=effects)
    custom = opened if isinstance(opened, Channel) else None
    size = outer_size(outer, outer_k, outer_n)
    loaded = load_all(modems, labels, layout)
    pairs = bind(loaded, asked, custom, pick_device(device), rsi is not None)
    if size:
        pairs = [(OuterCoded(modem, *size), carrier) for modem, carrier in pairs]
    if decision == "codeword" and any(isinstance(modem, OuterCoded) for modem, _ in pairs):
        raise InputError("an outer code decides bit by bit: leave out --decision codeword")
    curves = [Curve(modem, carrier, decision, weighted) for modem, carrier in pairs]
    points = plan_points(curves, ebn0, esn0, rsi, csi_quality)
    limits.check(points)
    if executor is not None:
        return executor(Plan(points, limits, seed))
    return run_points(points, limits, seed, output, on_progress)


def plan_of(modems: Any, **options: Any) -> Plan:
    """What `simulate` would measure, given the same arguments."""
    plans: list[Plan] = []

    def keep(plan: Plan) -> Results:
        plans.append(plan)
        return Results()

    simulate(modems, **options, executor=keep)
    return plans[0]


def run_points(
    points: list[Point],
    limits: Limits,
    seed: int,
    output: str | PathLike[str] | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Results:
    """Measure `points` in order. However the run ends, `output` has what was measured."""
    known = {result.point: result for result in check_output(output)} if output else {}
    results: dict[int, Result] = {}
    try:
        with Recorder(output) as recorder:
            for index, point in enumerate(points):
                for result in measure(point, known.get(point.identity), limits, seed):
                    results[index] = known[result.point] = result
                    recorder.add(result)
                    recorder.save_if_due()
                    if on_progress is not None:
                        on_progress(Progress(result, index, len(points)))
    except KeyboardInterrupt:
        raise Interrupted(Results(results.values())) from None
    return Results(results.values())
