"""Two modems' error rates at a trainer's levels, on the same bits, fades and noise."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.designs.matched.tail_biting import TailBitingModem
from shortblock.links.fades import ImportanceSampledFades
from shortblock.modems.checks import evaluating
from shortblock.modems.equalised import EqualisedModem
from shortblock.training.trainer import Trainer

MARGIN = 1.1
"""The ratio of errors that counts as being behind. Not knowing N0 alone costs about half of it."""
# No level counts for more than one that is known to this relative error.
_EVEN_WEIGHT = 0.1

Kind = TypeVar("Kind", bound=Modem)


@dataclass(frozen=True, eq=False)
class Standing:
    """Our errors over those of `rival`. Tensors have an entry for each of the trainer's levels."""

    rival: Modem
    logs: Tensor
    """The logarithm of the ratio."""
    deviations: Tensor
    """Its standard error."""
    ratio: float
    low: float
    high: float
    """The geometric mean over the levels, and its 95% interval."""

    def lags(self) -> Tensor:
        """The ratio at each level where we are clearly behind, and 1 elsewhere."""
        behind = (self.logs > math.log(MARGIN)) & (self.logs > 2 * self.deviations)
        return self.logs.exp().where(behind, 1)


def standing(
    trainer: Trainer[Any], ours: Modem, rival: Modem, *, by_words: bool, rounds: int = 4
) -> Standing:
    """Measure in rounds, each on the levels at which it is still open whether we are behind."""
    counts, device = Counter(trainer.levels), trainer.task.device
    rows = torch.tensor([trainer.levels.index(level) for level in counts], device=device)
    pair = [_on_link(trainer, modem) for modem in (ours, rival)]
    link = trainer.task.channel.link
    slow = any(decodes_a_list(modem, link) for modem in pair)
    trials, rounds = (128, 1) if slow else (_trials(ours, link), rounds)
    sums = torch.zeros(len(trainer.levels), 5, dtype=torch.float64, device=device)
    unsettled = rows
    for turn in range(rounds):
        drawn = unsettled.repeat(max(trials // len(unsettled), 8))
        a, b = (_errors(trainer, modem, drawn, turn, by_words) for modem in pair)
        sums.index_add_(0, drawn, torch.stack([a, b, a * a, a * b, b * b], 1).double())
        logs, variances = _log_ratios(sums)
        excess = ((logs - math.log(MARGIN)) / variances.sqrt())[rows]
        unsettled = rows[(excess > -1) & (excess < 2)]
        if not len(unsettled):
            break
    trainer.task.channel.attach(trainer.modem)
    weights = sums.new_tensor([*counts.values()]) / (variances[rows] + _EVEN_WEIGHT**2)
    weights /= weights.sum()
    mean, spread = float(weights @ logs[rows]), float(weights.square() @ variances[rows]) ** 0.5
    ratio, low, high = (math.exp(mean + side * 1.96 * spread) for side in (0, -1, 1))
    return Standing(rival, logs, variances.sqrt(), ratio, low, high)


def best_of(trainer: Trainer[Any], modems: Sequence[Kind], *, by_words: bool) -> Kind:
    """The one that makes the fewest errors. Each is measured against the best before it."""
    best, *others = modems
    for other in others:
        if standing(trainer, best, other, by_words=by_words, rounds=1).ratio > 1:
            best = other
    return best


def decodes_a_list(modem: Modem, link: Link) -> bool:
    """Whether each block in doubt costs some hundred runs of a code's decoder."""
    uncoded = isinstance(modem, TailBitingModem) and not modem.layout.memory
    if uncoded or not isinstance(modem, EqualisedModem) or link.coherence:
        return False
    return link.has_loop and modem.n <= 32


def _on_link(trainer: Trainer[Any], modem: Modem) -> Modem:
    task = trainer.task
    return trainer.framed(modem.for_link(task.channel.link).to(task.device))


def _trials(modem: Modem, link: Link) -> int:
    """How many make a round: fewer where each is a frame, or takes a search for the channel."""
    searched = link.has_loop or (link.csi == "none" and link.channel != "awgn")
    blocks = 2**14 if modem.k <= 10 else 2**13 if modem.k <= 12 or not searched else 2**11
    return max(int(blocks / (link.coherence or 1) ** 0.75), 64)


def _errors(trainer: Trainer[Any], modem: Modem, rows: Tensor, turn: int, by_words: bool) -> Tensor:
    """Each trial's wrong bits, or wrong blocks, times its weight."""
    generator = keyed_generator("rivals", trainer.task.seed, turn, device=rows.device)
    with evaluating(modem):
        trainer.task.channel.attach(modem)
        bits = random_bits((len(rows), modem.k), generator)
        x = modem.encode(bits)
        y, csi, weight = trainer.transmit(x, rows, ImportanceSampledFades(), generator)
        wrong = (modem.decide(y, csi) if by_words else modem.decode(y, csi) > 0) != (bits > 0)
    if by_words:
        wrong = wrong.unflatten(1, (modem.blocks_in_frame, -1)).any(2)
    return torch.mul(weight, wrong.sum(1))


def _log_ratios(sums: Tensor) -> tuple[Tensor, Tensor]:
    """From the sums of a, b, a², ab and b²: ln(Σa/Σb), and its variance by the delta method."""
    a, b, aa, ab, bb = sums.unbind(1)
    # One typical error more on each side keeps a level with few or none from settling anything.
    one = (aa + bb + 1e-30) / (a + b + 1e-30)
    a, b, aa, bb = a + one, b + one, aa + one**2, bb + one**2
    return (a / b).log(), aa / a**2 - 2 * ab / (a * b) + bb / b**2
