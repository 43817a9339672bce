"""Training the `matched` design on the relay."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from shortblock.core.channel import Level, Reception
from shortblock.core.errors import InputError, whole_number
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.core.modem import Modem
from shortblock.core.units import from_db
from shortblock.designs.matched.calibration_trainer import CalibrationTrainer
from shortblock.designs.matched.comparison import MARGIN
from shortblock.designs.matched.frames_trainer import matched_in_frames
from shortblock.designs.matched.model import MAX_LEARNED_BITS, LearnedForRelay, MatchedModem
from shortblock.designs.matched.packing import Goal, Packing
from shortblock.designs.matched.settings import MatchedSettings
from shortblock.designs.matched.tail_biting import MAX_LONG
from shortblock.designs.matched.tail_biting_trainer import matched_tail_biting
from shortblock.designs.matched.trainer import Aim, MatchedTrainer, scheduled
from shortblock.designs.matched.trellis_model import MAX_TRELLIS_BITS, TrellisModem
from shortblock.modems.equalised import EqualisedModem
from shortblock.modems.loading import build_modem
from shortblock.modems.table import MAX_USES, CodebookModem
from shortblock.modulation.lattices import grid
from shortblock.modulation.power import Constraint
from shortblock.modulation.trellis import MAX_BITS_PER_USE
from shortblock.training.end_to_end import Schedule
from shortblock.training.loop import fit
from shortblock.training.trainer import Task, Trainer

# Each schedule, and the factors on its rate. A table's linear part moves every codeword at once,
# so it can go fast. A trellis's free shifts are each seen seldom, and would be mostly noise.
_TABLE = Schedule(800, 768, 2e-2), {"linear": 4.0, "constant": 2.0}
_TRELLIS = Schedule(2000, 512, 1e-2), {"free": 0.3}
# Most of those steps go to the learned receiver, which `exact` stands in for.
_INFORMED_TRELLIS = Schedule(800, 512, 1e-2), {"free": 0.3}
# A trained table may have to leave its shape, as for an amplifier that clips its peaks. Many small
# steps do that on the fewest blocks.
_ADAPTED_TABLE = (
    Schedule(900, 256, 2e-2),
    {"linear": 4.0, "free": 2.0, "correction.compression": 3.0, "correction.network": 0.3},
)
# QAM or a packing is nearly right as it is, and long steps would melt it.
_PACKED_TABLE = Schedule(800, 768, 2e-2), {"linear": 0.3, "constant": 0.3, "free": 0.1}
# Above this many bits a real dimension, the phases are too close, and amplitudes must carry bits.
_DENSE_RATE = 1.25
# For BER a trellis does as well as a larger table, in less time.
_CHEAP_TABLE_BITS = 10
_CATCH_UPS = 2


class RelayTrainer(MatchedTrainer):
    """Learns a code and its receiver together, and then the size of its LLRs."""

    modem: LearnedForRelay
    revision = 2
    single_threaded = True

    def prepare(self) -> None:
        modem, task = self.modem, self.task
        self.scale_free = modem.scale_free
        if task.start is not None or not isinstance(modem, MatchedModem):
            return
        if self.aim.by_words:
            # Under one fade a block errs at a low SNR, where far neighbours count too: so p = 8.
            kinds = {"by_distance": False, "by_bits": False, "keep_labels": False}
            goal = Goal(modem.constraint, sharpness=8.0, noise=0.5, restarts=0, steps=200, **kinds)
            search = Packing(modem.k, modem.n, task, self.levels, goal)
            self.starts = [search.found(validated=False)]
            modem.adopt(self.starts[0].codebook)
        elif modem.gain_rule and not modem.constraint.real:
            modem.adopt(torch.view_as_complex(grid(modem.k, 2 * modem.n).reshape(-1, modem.n, 2)))

    def restore(self, state: dict[str, Tensor]) -> None:
        super().restore(state)
        # A checkpoint of release 0.1.0 goes on with the receiver that it began with.
        self.modem.scale_free = self.scale_free = self.scale_free and "scale_free" in state

    def block_losses(self, bits: Tensor, reception: Reception) -> Tensor:
        if self.aim.by_words:
            return self.modem.message_losses(bits, reception.y, reception.csi)
        return super().block_losses(bits, reception)

    def finish(self) -> Modem:
        modem = self.modem
        self._catch_up()
        # A receiver that is not told the levels is a few percent behind on any code.
        chosen = self.or_its_start(modem, 1.0 if modem.informed or modem.gain_rule else MARGIN)
        if chosen is not modem or modem.gain_rule:
            return chosen
        blocks = int(self.schedule.steps * self.schedule.batch_size)
        return fit(CalibrationTrainer(modem, self.task, blocks))

    def _catch_up(self) -> None:
        """Train on, with more weight on each level at which a textbook scheme is ahead.

        Uncoded symbols are hard to beat without RSI, and a code that is best on average over the
        levels gives up some of that for its gain under RSI.
        """
        levels = self.levels
        schedule = replace(
            self.schedule,
            steps=(self.schedule.steps + 1) // 2,
            learning_rate=self.schedule.learning_rate / 2,
        )
        # Only a finished code takes `exact`, which passes no gradient.
        informed = self.modem.informed = self.settings.informed and _suits_exact(self.modem)
        for turn in range(_CATCH_UPS if self.is_guarded and self.rivals else 0):
            lags = torch.stack([each.lags() for each in self.standings(self.modem)]).amax(0)
            if not 0 < (lags > 1).sum() <= len(set(self.levels)) / 2:
                return
            repeats = (3 * len(levels) * (lags - 1).clamp_max(0.5) / (lags > 1).sum()).ceil()
            levels = levels + [self.levels[at] for at in torch.repeat_interleave(repeats.long())]
            task = replace(self.task, seed=self.task.seed + turn + 1)
            more = _Continued(self.modem, task, schedule, self.aim, self.rate_factors, levels)
            self.modem.informed = False
            fit(more)
            self.modem.informed = informed
            self.standings(self.modem, changed=True)


class _Continued(RelayTrainer):
    def finish(self) -> Modem:
        return self.modem


def matched_on_relay(task: Task, settings: MatchedSettings) -> Trainer[Any]:
    link = task.channel.link
    if link.csi not in ("none", "fading"):
        raise InputError(
            f"matched trains at --csi fading or none, not {link.csi}: train at fading, then "
            f"simulate MODEL:exact at --csi {link.csi}"
        )
    k = whole_number("k", 8 if task.k is None else task.k, 1, MAX_LONG)
    n = whole_number("n", 7 if task.n is None else task.n, 1, MAX_LONG)
    if _takes_tail_biting(k, n, task, settings):
        return matched_tail_biting(k, n, task, settings)
    if link.coherence:
        return matched_in_frames(k, n, task, settings)
    shape = _shape(k, n, task, settings)
    by_words = settings.objective == "bler"
    by_choice = (
        by_words
        or task.real
        or not _fits_trellis(k, n, task)
        or isinstance(task.start, MatchedModem | CodebookModem)
    )
    listed = k <= (MAX_LEARNED_BITS if by_choice else _CHEAP_TABLE_BITS) and "memory" not in shape
    if listed:
        del shape["sparse"]
    modem = build_modem(MatchedModem if listed else TrellisModem, shape, task.seed)
    assert isinstance(modem, LearnedForRelay)
    if task.start is not None:
        _start_from(task.start, modem)

    table = _ADAPTED_TABLE if isinstance(task.start, MatchedModem) else _TABLE
    table = _PACKED_TABLE if modem.gain_rule or by_words else table
    informed = _is_informed(modem, task, settings)
    trellis = _INFORMED_TRELLIS if informed and k <= MAX_TABLE_BITS else _TRELLIS
    default, rate_factors = table if listed else trellis
    schedule = scheduled(default, settings)
    # A textbook scheme needs the levels, so it cannot replace a code that must do without.
    in_full = schedule.steps >= default.steps and settings.informed is not False
    aim = Aim(by_words, Constraint(settings.power or "average", settings.peak, task.real), in_full)
    trainer = RelayTrainer(modem.to(task.device), task, schedule, aim, rate_factors)
    if link.has_loop and not (task.ebn0 or task.rsi):
        trainer.set_levels(trainer.levels + _more_levels(trainer))
    trainer.settings = replace(
        settings, **vars(schedule), power=modem.constraint.power, informed=informed
    )
    return trainer


def _is_informed(modem: LearnedForRelay, task: Task, settings: MatchedSettings) -> bool:
    """By default, where the best textbook scheme is so close that the receiver decides."""
    if settings.informed and not (modem.gain_rule or _suits_exact(modem)):
        raise InputError(
            f"above k={MAX_TABLE_BITS}, or with a correction, only a code whose amplitudes carry "
            "bits can be informed: leave informed out"
        )
    if settings.informed is not None:
        return settings.informed
    close = settings.objective == "bler" or (isinstance(modem, TrellisModem) and modem.sparse)
    usual = isinstance(task.start, LearnedForRelay) and task.start.informed
    return bool(modem.gain_rule) or ((close or usual) and _suits_exact(modem))


def _suits_exact(modem: LearnedForRelay) -> bool:
    return modem.k <= MAX_TABLE_BITS and modem.correction is None


def _fits_trellis(k: int, n: int, task: Task) -> bool:
    """Whether a `TrellisModem` can carry it."""
    link = task.channel.link
    uses = n - (link.csi == "none")
    return k <= min(MAX_TRELLIS_BITS, MAX_BITS_PER_USE * uses) and not (task.real or link.coherence)


def _takes_tail_biting(k: int, n: int, task: Task, settings: MatchedSettings) -> bool:
    if n > MAX_USES or isinstance(task.start, EqualisedModem):
        return True
    if settings.memory is not None or isinstance(task.start, TrellisModem):
        return not _fits_trellis(k, n, task)
    return k > MAX_LEARNED_BITS and (settings.objective == "bler" or not _fits_trellis(k, n, task))


def _shape(k: int, n: int, task: Task, settings: MatchedSettings) -> dict[str, Any]:
    """The settings of the modem: those given, then those of the start, then those of the rate."""
    link, start = task.channel.link, task.start
    coherent = link.csi != "none"
    dimensions = (n - (not coherent)) * (1 if task.real else 2)
    dense = k > _DENSE_RATE * dimensions and settings.peak != 0
    shape: dict[str, Any] = {"power": "average" if dense else "block"}
    if isinstance(start, LearnedForRelay):
        shape = start.settings() | {"tempered": False, "informed": False}
    elif start is not None and k <= MAX_LEARNED_BITS:
        shape["power"] = "block" if Constraint("block").holds(start.codebook) else "average"
    elif settings.peak is not None and k > _CHEAP_TABLE_BITS:
        shape["power"] = "block"
    shape["correction"] = shape.get("correction") or not task.channel.is_ideal or task.recorded
    for name in ("power", "peak", "correction", "memory"):
        if getattr(settings, name) is not None:
            shape[name] = getattr(settings, name)
    limit = Constraint(peak=shape.get("peak")).peak
    shape.setdefault("sparse", k < dimensions and (limit is None or from_db(limit) * k >= 2 * n))

    amplitudes = shape["power"] == "average" and k > dimensions and not task.recorded
    reads_gain = shape.get("gain_rule", amplitudes) and coherent and settings.informed is not False
    rule = link.relay_gain if reads_gain else None
    receiver = {"coherent": coherent, "gain_rule": rule, "scale_free": not rule}
    return shape | receiver | {"k": k, "n": n, "real": task.real}


def _more_levels(trainer: RelayTrainer) -> list[Level]:
    """What some models need beside the default mix."""
    task, modem = trainer.task, trainer.modem
    if modem.gain_rule:
        # Without this weight, the code would end 1.4 times behind Gray QAM where there is no RSI.
        return 30 * task.levels([30.0], [-60.0])
    # No first stage settles a trellis's clean blocks, so it must learn to make no floor.
    return task.levels([60.0], [0.0, 10.0]) if isinstance(modem, TrellisModem) else []


def _start_from(start: Modem, modem: Modem) -> None:
    alike = ("coherent", "memory", "gain_rule")
    if type(start) is type(modem) and all(
        start.settings().get(name) == modem.settings().get(name) for name in alike
    ):
        modem.load_state_dict(start.state_dict(), strict=False)  # a correction may be new
    elif isinstance(modem, MatchedModem):
        modem.adopt(start.codebook)
    else:
        raise InputError(
            f"above k={MAX_LEARNED_BITS}, matched is a trellis code, and can start only from one "
            f"with the same CSI level, memory and receiver, which {start.name} is not"
        )
