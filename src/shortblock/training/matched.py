"""Training the `matched` design on the relay."""

from dataclasses import dataclass, replace
from typing import Any

from shortblock.errors import InputError, whole_number
from shortblock.modems.loading import build_modem
from shortblock.modems.matched import MAX_MATCHED_BITS, MatchedModem
from shortblock.modems.matched_trellis import MAX_TRELLIS_BITS, TrellisModem
from shortblock.protocols import Modem
from shortblock.training.design import Design, Task
from shortblock.training.end_to_end import EndToEnd, Schedule


@dataclass(frozen=True)
class MatchedSettings:
    steps: int | None = None
    """By default 1,200 for a table, and 2,000 for a trellis."""
    batch_size: int = 512
    learning_rate: float = 1e-2
    power: str = "block"
    memory: int | None = None
    """The bits that a trellis code remembers. Setting it picks a trellis at any k."""


def matched_on_relay(task: Task, settings: MatchedSettings) -> Design[Any]:
    link = task.channel.link
    if link.csi not in ("none", "fading"):
        raise InputError(
            f"matched trains at --csi fading or none, not {link.csi}: train at fading, then "
            f"simulate MODEL:exact at --csi {link.csi}"
        )
    k = whole_number("k", 8 if task.k is None else task.k, 1, MAX_TRELLIS_BITS)
    shape = {
        "k": k,
        "n": 7 if task.n is None else task.n,
        "coherent": link.csi != "none",
        "power": settings.power,
    }
    memory = settings.memory
    if memory is None and isinstance(task.start, TrellisModem):
        memory = task.start.trellis.memory
    if memory is not None:
        shape["memory"] = memory
    listed = k <= MAX_MATCHED_BITS and memory is None
    modem = build_modem(MatchedModem if listed else TrellisModem, shape, task.seed)
    if task.start is not None:
        _start_from(task.start, modem)

    steps = (1200 if listed else 2000) if settings.steps is None else settings.steps
    schedule = Schedule(steps, settings.batch_size, settings.learning_rate)
    # The free part has many parameters, each seen seldom: at the full rate it is mostly noise.
    design = EndToEnd(modem.to(task.device), task, schedule, rate_factors={"free": 0.3})
    design.completed = replace(settings, steps=steps)
    return design


def _start_from(start: Modem, modem: Modem) -> None:
    if type(start) is type(modem) and start.settings() == modem.settings():
        modem.load_state_dict(start.state_dict())
    elif isinstance(modem, MatchedModem):
        modem.adopt(start.codebook)
    else:
        raise InputError(
            f"above k={MAX_MATCHED_BITS}, matched is a trellis code, and can start only from one "
            f"of the same CSI level, power and memory, which {start.name} is not"
        )
