"""Training `matched` for long blocks: the best classical start, then descent on its symbols."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Reception
from shortblock.core.errors import InputError, whole_number
from shortblock.core.modem import Modem
from shortblock.designs.matched.comparison import best_of, standing
from shortblock.designs.matched.rivals import BEST_MEMORY, trellis_starts
from shortblock.designs.matched.settings import DirectSettings, MatchedSettings
from shortblock.designs.matched.tail_biting import Layout, TailBitingModem
from shortblock.designs.matched.trainer import Aim, MatchedTrainer, scheduled
from shortblock.fec.tail_biting import TailBitingCode
from shortblock.modems.coded import CodedModem
from shortblock.modulation.power import Constraint
from shortblock.training.end_to_end import Schedule
from shortblock.training.trainer import Task
from shortblock.training.validation import Validation

_SCHEDULE = Schedule(300, 256, 5e-3)
# Each use's energy gets a small part of the gradient, and much of its noise.
_RATE_FACTORS = {"amplitudes": 0.3}
_EPOCHS = 4


class TailBitingTrainer(MatchedTrainer):
    """Descends on the cross-entropy of the message, whatever the objective that picks the start.

    No equaliser of an echo passes a gradient. So the symbols are learned with the relay's loop
    silent, and then measured against their start on the whole link.
    """

    modem: TailBitingModem
    replayable, single_threaded = False, True

    def __init__(
        self, k: int, n: int, task: Task, schedule: Schedule, aim: Aim, memory: int | None
    ) -> None:
        if task.loss is not None or task.recorded:
            raise InputError(
                "at this size matched is a tail-biting trellis, whose LLRs pass no gradient: leave "
                "loss and recording out"
            )
        layouts = _layouts(k, n, task, aim.limits, memory)
        if not layouts:
            raise InputError(
                f"no trellis carries k={k} in n={n} on this link, within these limits: raise n or "
                "the peak, or leave memory out. Without CSI, a fade must last the block"
            )
        corrected = not task.channel.is_ideal
        self._candidates = [
            TailBitingModem(k, n, vars(layout), **vars(aim.limits), correction=corrected)
            for layout in layouts
        ]
        if isinstance(task.start, TailBitingModem):
            self._candidates[0].load_state_dict(task.start.state_dict(), strict=False)
        super().__init__(self._candidates[0].to(task.device), task, schedule, aim, _RATE_FACTORS)
        self.starts = []  # the first candidate stands for it
        if schedule.steps % _EPOCHS == 0:  # validation costs many steps
            self.epochs, self.steps_per_epoch = _EPOCHS, schedule.steps // _EPOCHS

    def prepare(self) -> None:
        self.modem = best_of(self, self._candidates, by_words=self.aim.by_words)
        self.modem.to(self.task.device).link = self.task.channel.link
        self.start = copy.deepcopy(self.modem).eval()

    def framed(self, modem: Modem) -> Modem:
        return modem if modem is self.modem and modem.training else super().framed(modem)

    def conditions(self, rows: Tensor, rate: float | None = None) -> Conditions:
        conditions = super().conditions(rows, rate)
        if self.modem.training and conditions.rsi_power is not None:
            return replace(conditions, rsi_power=torch.full_like(conditions.rsi_power, 1e-9))
        return conditions

    def block_losses(self, bits: Tensor, reception: Reception) -> Tensor:
        return self.modem.message_losses(bits, reception.y, reception.csi)

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        """With the loop silent, as in training: its equaliser would take most of the run."""
        mode = modem.training
        measured = super().validate(modem.train(modem is self.modem), generator)
        modem.train(mode)
        return measured

    def finish(self) -> Modem:
        """The start stays unless learning clearly gained, which on awgn it does not."""
        learned = self.modem.eval()
        if not self.may_choose:
            return learned
        gained = standing(self, learned, self.start, by_words=self.aim.by_words).high < 1
        self.modem = learned if gained else self.start
        return self.or_its_start(self.modem)


def matched_tail_biting(
    k: int, n: int, task: Task, settings: MatchedSettings | DirectSettings
) -> TailBitingTrainer:
    schedule, power = scheduled(_SCHEDULE, settings), settings.power or "average"
    limits = Constraint(power, settings.peak, task.real)
    aim = Aim(settings.objective == "bler", limits, in_full=schedule.steps >= _SCHEDULE.steps)
    memory = settings.memory and whole_number("memory", settings.memory, 2, BEST_MEMORY)
    trainer = TailBitingTrainer(k, n, task, schedule, aim, memory)
    trainer.settings = replace(settings, **vars(schedule), power=power)
    return trainer


def _layouts(k: int, n: int, task: Task, limits: Constraint, memory: int | None) -> list[Layout]:
    link, start = task.channel.link, task.start
    if isinstance(start, TailBitingModem):
        return [start.layout]
    if isinstance(start, CodedModem) and start.coherent and isinstance(start.code, TailBitingCode):
        return [Layout("qam", start.width, start.code.memory)]
    if start is not None:
        raise InputError(
            f"at this size matched is a tail-biting trellis, and can start only from one, or from "
            f"a code such as qpsk+tbcc-128-64, which {start.name} is not: leave --from out"
        )
    layouts = [each.layout for each in trellis_starts(k, n, link, limits, memory)]
    if link.fading == "use" and limits == Constraint():
        layouts += [replace(layout, staggered=True) for layout in layouts if layout.memory]
    return layouts
