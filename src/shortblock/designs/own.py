"""A user's modem as a design."""

from typing import TypeAlias

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.designs.registry import Design
from shortblock.io.user_code import CLASS_REFERENCE, load_class
from shortblock.modems.loading import build_modem, load
from shortblock.training.end_to_end import EndToEnd, Schedule
from shortblock.training.trainer import Task

DesignSource: TypeAlias = str | Modem | type[Modem]


def opened_design(design: DesignSource | None) -> DesignSource | None:
    """`mynet.py:MyNet` as its class, and `mynet.py:MyNet@FILE` as a modem."""
    if isinstance(design, str) and CLASS_REFERENCE.fullmatch(design):
        return load_class(design, Modem)
    if isinstance(design, str) and CLASS_REFERENCE.fullmatch(design.partition("@")[0]):
        return load(design, collapsed=True)
    return design


def own_modem(design: object, shape: dict[str, object], seed: int) -> Modem:
    """The user's modem. A class is given what it takes of `shape`: `k`, `n` and `real`."""
    if isinstance(design, type) and issubclass(design, Modem):
        design = build_modem(design, shape, seed)
    if not isinstance(design, Modem):
        raise InputError(f"cannot train a {type(design).__name__}: subclass shortblock.Modem")
    for name in shape.keys() & {"k", "n"}:
        if getattr(design, name) != shape[name]:
            raise InputError(f"{design.name} has {name}={getattr(design, name)}, not {shape[name]}")
    return design


def own_design(modem: Modem) -> Design:
    """Trains `modem` in place."""

    def build(task: Task, schedule: Schedule) -> EndToEnd:
        if any(weights.is_inference() for weights in modem.parameters()):
            # What is made under inference mode takes no gradient, but a copy of it does.
            copies = {name: tensor.clone() for name, tensor in modem.state_dict().items()}
            modem.load_state_dict(copies, assign=True)
        if modem.design:  # our finished modems are frozen; what a user froze in their own stays so
            modem.requires_grad_()
        return EndToEnd(modem.to(task.device), task, schedule)

    return Design(Schedule, build)
