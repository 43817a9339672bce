"""Training the `matched` design on the relay."""

from dataclasses import dataclass
from typing import Any

from shortblock.errors import InputError
from shortblock.modems.loading import build_modem
from shortblock.modems.matched import MatchedModem
from shortblock.training.design import Design, Task
from shortblock.training.end_to_end import EndToEnd, Schedule


@dataclass(frozen=True)
class MatchedSettings(Schedule):
    steps: int = 1500
    learning_rate: float = 1e-2
    power: str = "block"


def matched_on_relay(task: Task, settings: MatchedSettings) -> Design[Any]:
    link = task.channel.link
    if link.csi not in ("none", "fading"):
        raise InputError(
            f"matched trains at --csi fading or none, not {link.csi}: train at fading, then "
            f"simulate MODEL:exact at --csi {link.csi}"
        )
    shape = {
        "k": 8 if task.k is None else task.k,
        "n": 7 if task.n is None else task.n,
        "coherent": link.csi != "none",
        "power": settings.power,
    }
    return EndToEnd(build_modem(MatchedModem, shape, task.seed).to(task.device), task, settings)
