"""Training the `matched` design on direct links."""

from dataclasses import dataclass
from typing import Any

from shortblock.errors import InputError
from shortblock.training.design import Design, Task


@dataclass(frozen=True)
class DirectSettings:
    power: str = "average"
    objective: str = "ber"


def matched_on_direct(task: Task, settings: DirectSettings) -> Design[Any]:
    raise InputError("matched trains on the relay only")
