"""Training a `matched` table for the running relay, through the frame receiver."""

from dataclasses import replace

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.designs.matched.comparison import best_of
from shortblock.designs.matched.model import MatchedModem
from shortblock.designs.matched.settings import MatchedSettings
from shortblock.designs.matched.trainer import Aim, MatchedTrainer, scheduled
from shortblock.modems.loading import build_modem
from shortblock.modems.table import CodebookModem
from shortblock.modulation.power import Constraint
from shortblock.training.end_to_end import Schedule
from shortblock.training.trainer import Task

_SCHEDULE, _RATE_FACTORS = Schedule(400, 2048, 1e-2), {"free": 0.1}
_USUAL_PEAK = 3.0


class FramesTrainer(MatchedTrainer):
    """Learns the codewords alone: the frame receiver has no weights."""

    modem: MatchedModem
    replayable, single_threaded = False, True

    def prepare(self) -> None:
        if starts := self.starts or self.rivals:
            self.modem.adopt(best_of(self, starts, by_words=self.aim.by_words).codebook)

    def finish(self) -> Modem:
        return self.or_its_start(CodebookModem.from_modem(self.modem, None))


def matched_in_frames(k: int, n: int, task: Task, settings: MatchedSettings) -> FramesTrainer:
    if task.receiver_only or settings.correction or settings.informed is not None:
        raise InputError(
            "the frame receiver has nothing to learn: leave receiver_only, correction and informed "
            "out, or train with --coherence 0"
        )
    # A real relay's amplifier does not pass the 8 dB peaks that would otherwise emerge.
    peak = _USUAL_PEAK if settings.peak is None and k <= 3 * n else settings.peak
    limits, schedule = (
        Constraint(settings.power or "average", peak, task.real),
        scheduled(_SCHEDULE, settings),
    )
    modem = build_modem(MatchedModem, {"k": k, "n": n, **vars(limits)}, task.seed).to(task.device)
    aim = Aim(settings.objective == "bler", limits, in_full=schedule.steps >= _SCHEDULE.steps)
    trainer = FramesTrainer(modem, task, schedule, aim, _RATE_FACTORS)
    trainer.settings = replace(settings, **vars(schedule), power=limits.power, peak=peak)
    return trainer
