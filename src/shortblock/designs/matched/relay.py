"""Training the `matched` design on the relay."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from shortblock.core.errors import InputError, whole_number
from shortblock.core.modem import Modem
from shortblock.designs.matched.calibration_trainer import CalibrationDesign
from shortblock.designs.matched.model import MAX_MATCHED_BITS, LearnedForRelay, MatchedModem
from shortblock.designs.matched.trellis_model import MAX_TRELLIS_BITS, TrellisModem
from shortblock.modems.loading import build_modem
from shortblock.modulation.power import energy
from shortblock.training.design import Design, Task
from shortblock.training.end_to_end import EndToEnd, Schedule
from shortblock.training.loop import fit

# Each schedule, and the factors on its rate. A table's linear part moves every codeword at once,
# so it can go fast. A trellis's free shifts are each seen seldom, and would be mostly noise.
_TABLE = Schedule(800, 768, 2e-2), {"linear": 4.0, "constant": 2.0}
_TRELLIS = Schedule(2000, 512, 1e-2), {"free": 0.3}
# A trained table may have to leave its shape, as for an amplifier that clips its peaks. Many small
# steps do that on the fewest blocks.
_ADAPTED_TABLE = (
    Schedule(900, 256, 2e-2),
    {"linear": 4.0, "free": 2.0, "correction.compression": 3.0, "correction.network": 0.3},
)


@dataclass(frozen=True)
class MatchedSettings:
    """A schedule's None is the default for a table or for a trellis."""

    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    power: str | None = None
    """By default `block`, or what the starting modem keeps to."""
    peak: float | None = None
    """The most |x|², in dB above its mean."""
    correction: bool | None = None
    """Whether to learn a correction to the metric. By default, on any link but the paper's."""
    memory: int | None = None
    """The bits that a trellis code remembers. Setting it picks a trellis at any k."""


class _MatchedDesign(EndToEnd):
    modem: LearnedForRelay
    short_passes = True

    def finish(self) -> Modem:
        if self.task.ebn0 or self.task.rsi:  # at named levels, training itself sizes the LLRs
            return self.modem
        blocks = int(self.schedule.steps * self.schedule.batch_size)
        return fit(CalibrationDesign(self.modem, self.task, blocks))


def matched_on_relay(task: Task, settings: MatchedSettings) -> Design[Any]:
    link = task.channel.link
    if link.csi not in ("none", "fading"):
        raise InputError(
            f"matched trains at --csi fading or none, not {link.csi}: train at fading, then "
            f"simulate MODEL:exact at --csi {link.csi}"
        )
    k = whole_number("k", 8 if task.k is None else task.k, 1, MAX_TRELLIS_BITS)
    if not isinstance(settings.correction, bool | None):
        raise InputError(f"correction must be True or False, not {settings.correction!r}")
    shape = _inherited(task.start) | {"k": k, "n": 7 if task.n is None else task.n}
    shape["coherent"] = link.csi != "none"
    shape["correction"] = shape.get("correction") or not task.channel.is_ideal or task.recorded
    for name in ("power", "peak", "correction", "memory"):
        if getattr(settings, name) is not None:
            shape[name] = getattr(settings, name)
    listed = k <= MAX_MATCHED_BITS and "memory" not in shape
    modem = build_modem(MatchedModem if listed else TrellisModem, shape, task.seed)
    if task.start is not None:
        _start_from(task.start, modem)

    table = _ADAPTED_TABLE if isinstance(task.start, MatchedModem) else _TABLE
    default, rate_factors = table if listed else _TRELLIS
    given = {name: getattr(settings, name) for name in asdict(default)}
    schedule = replace(default, **{name: at for name, at in given.items() if at is not None})
    design = _MatchedDesign(modem.to(task.device), task, schedule, rate_factors)
    design.completed = replace(settings, **asdict(schedule), power=modem.settings()["power"])
    return design


def _inherited(start: Modem | None) -> dict[str, Any]:
    if isinstance(start, LearnedForRelay):
        return start.settings() | {"tempered": False}
    if start is None or start.k > MAX_MATCHED_BITS:
        return {}
    energies = energy(start.codebook.detach()).mean(1)
    return {"power": "block" if (energies - 1).abs().max() < 1e-3 else "average"}


def _start_from(start: Modem, modem: Modem) -> None:
    alike = ("coherent", "memory")
    if type(start) is type(modem) and all(
        start.settings().get(name) == modem.settings().get(name) for name in alike
    ):
        modem.load_state_dict(start.state_dict(), strict=False)  # a correction may be new
    elif isinstance(modem, MatchedModem):
        modem.adopt(start.codebook)
    else:
        raise InputError(
            f"above k={MAX_MATCHED_BITS}, matched is a trellis code, and can start only from one "
            f"of the same CSI level and memory, which {start.name} is not"
        )
