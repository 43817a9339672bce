"""What every trainer of `matched` shares: its objective, and its measure against the textbook."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import torch

from shortblock.core.channel import Level
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.core.modem import Modem
from shortblock.core.random_streams import random_bits
from shortblock.designs.matched.comparison import Standing, decodes_a_list, standing
from shortblock.designs.matched.rivals import keeps_to, textbook_schemes
from shortblock.links.fades import ImportanceSampledFades
from shortblock.modems.stored import is_stored
from shortblock.modems.table import MAX_USES, CodebookModem
from shortblock.modulation.power import Constraint
from shortblock.training.end_to_end import EndToEnd, Schedule
from shortblock.training.trainer import Comparison, Task
from shortblock.training.validation import LOSS_FLOOR, Validation


@dataclass(frozen=True)
class Aim:
    """What the user asked for: fewer wrong blocks or fewer wrong bits, and within which limits."""

    by_words: bool
    limits: Constraint
    in_full: bool
    """False for a run cut short, whose result is wanted as it is, and not a textbook scheme."""


def scheduled(default: Schedule, settings: object) -> Schedule:
    """`default`, with those of its fields that `settings` gives."""
    given = {name: getattr(settings, name) for name in vars(default)}
    return replace(default, **{name: at for name, at in given.items() if at is not None})


class MatchedTrainer(EndToEnd):
    """Ends with what it trained, unless one of its starts makes fewer errors."""

    def __init__(
        self,
        modem: Modem,
        task: Task,
        schedule: Schedule,
        aim: Aim,
        rate_factors: Mapping[str, float] | None = None,
        levels: list[Level] | None = None,
    ) -> None:
        super().__init__(modem, task, schedule, rate_factors)
        self.aim = aim
        self.starts = [] if task.start is None else [_as_rival(task.start, modem)]
        self.set_levels(levels or self.levels)
        self._measured: tuple[Modem, list[Standing]] | None = None

    def set_levels(self, levels: list[Level]) -> None:
        """Train on these, from the first step. A level counts as often as it is listed."""
        self.levels, self.level_loss = levels, self.level_loss.new_ones(len(levels))

    @property
    def is_guarded(self) -> bool:
        """Whether the textbook schemes may change the result."""
        return self.may_choose and self.aim.in_full

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        measured = super().validate(modem, generator)
        if not self.aim.by_words or modem is not self.modem or self.task.channel.link.coherence:
            return measured
        count = len(self.levels)
        rows = torch.arange(count, device=generator.device).repeat(max(4096 // count, 8))
        bits = random_bits((len(rows), modem.k), generator)
        reception = self.transmit(modem.encode(bits), rows, ImportanceSampledFades(), generator)
        losses = (self.block_losses(bits, reception) * reception.weight).reshape(-1, count).mean(0)
        return replace(measured, loss=float(losses.clamp_min(LOSS_FLOOR).log().mean().exp()))

    def standings(self, modem: Modem, *, changed: bool = False) -> list[Standing]:
        """`modem` against each textbook scheme. It is measured again only if it has `changed`."""
        if changed or self._measured is None or self._measured[0] is not modem:
            self._measured = modem, [self._against(modem, rival) for rival in self.rivals]
        return self._measured[1]

    def or_its_start(self, modem: Modem, margin: float = 1.0) -> Modem:
        """`modem`, or a start or textbook scheme that is clearly better by more than `margin`."""
        if not self.may_choose:
            return modem
        starts = [at for at in self.starts if keeps_to(at, self.aim.limits)]
        found = [self._against(modem, start) for start in starts]
        found += self.standings(modem) if self.is_guarded else []
        ahead = [each for each in found if each.low > margin and is_stored(each.rival)]
        return max(ahead, key=lambda each: each.ratio).rival if ahead else modem

    def compare(self, modem: Modem) -> Comparison | None:
        if not (standings := self.standings(modem)):
            return None
        best = max(standings, key=lambda each: each.ratio)
        metric: Literal["BER", "BLER"] = "BLER" if self.aim.by_words else "BER"
        return Comparison(best.rival.name, metric, best.ratio, best.low, best.high)

    @property
    def may_choose(self) -> bool:
        """Whether error rates may pick the result, which a frozen code or a user's loss forbids."""
        task = self.task
        return not (task.receiver_only or task.loss or task.channel_weights())

    @cached_property
    def rivals(self) -> list[Modem]:
        """The textbook schemes of this size, on this link."""
        link = self.task.channel.link
        schemes = textbook_schemes(self.modem.k, self.modem.n, link, self.aim.limits)
        # Under one fade, codes make twice the bit errors of the uncoded scheme, which is first.
        costly = bool(schemes) and decodes_a_list(schemes[-1], link)
        return schemes[:1] if costly and not self.aim.by_words else schemes

    def _against(self, modem: Modem, rival: Modem) -> Standing:
        return standing(self, modem, rival, by_words=self.aim.by_words)


def _as_rival(start: Modem, modem: Modem) -> Modem:
    """A start of another kind than `modem` counts by its codewords, under the link's receiver."""
    alike = type(start) is type(modem) and start.coherent == modem.coherent
    if alike or start.k > MAX_TABLE_BITS or start.n > MAX_USES:
        return copy.deepcopy(start)
    return CodebookModem.from_modem(start, None)
