"""Fitting a codebook to a link by descent through its untrained receiver."""

from os import PathLike

import torch
from torch import Tensor, nn

from shortblock.core.channel import Fades, Reception
from shortblock.core.labels import to_index
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, uniform
from shortblock.designs.matched.packing import Packing
from shortblock.designs.matched.starts import stand_in
from shortblock.designs.matched.trainer import Aim, MatchedTrainer
from shortblock.detection.direct import DirectReceiver
from shortblock.links.direct import Awgn
from shortblock.modems.table import CodebookModem
from shortblock.modulation.power import Constraint, energy
from shortblock.training.end_to_end import Schedule
from shortblock.training.trainer import Task

_FINAL_BATCHES = 16


class LearnedCodebook(CodebookModem):
    """A codebook under its link's default receiver, whose codewords are weights."""

    def __init__(self, k: int, n: int, constraint: Constraint) -> None:
        super().__init__(k, n)
        self.constraint = constraint
        del self.pairs
        self.pairs = nn.Parameter(torch.view_as_real(stand_in(k, n)))

    @property
    def codebook(self) -> Tensor:
        return self.constraint.applied(torch.view_as_complex(self.pairs))

    @torch.no_grad()
    def adopt(self, codebook: Tensor) -> None:
        """Take these codewords, `[2**k, n]`."""
        self.pairs.copy_(torch.view_as_real(self.constraint.applied(codebook)))

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        CodebookModem.from_modem(self, None).save(path, overwrite=overwrite)


class ThroughReceiver(MatchedTrainer):
    """Descent on the cross-entropy of the bits, or of the message, under the exact posterior.

    It starts from what `search` finds, or else from the task's start.
    """

    modem: LearnedCodebook
    revision = 2

    def __init__(
        self, k: int, n: int, task: Task, schedule: Schedule, aim: Aim, search: Packing | None
    ) -> None:
        modem = LearnedCodebook(k, n, aim.limits).to(task.device)
        modem.link = task.channel.link
        super().__init__(modem, task, schedule, aim)
        self._search = search

    def prepare(self) -> None:
        found = self.task.start if self._search is None else self._search.found()
        assert found is not None
        self.modem.adopt(found.codebook)
        self.start = self.modem.pairs.detach().clone()

    def block_losses(self, bits: Tensor, reception: Reception) -> Tensor:
        if not self.aim.by_words or self.framed(self.modem) is not self.modem:
            return super().block_losses(bits, reception)
        receiver = DirectReceiver(self.task.channel.link)
        mass = receiver.masses(reception.y, reception.csi, self.modem.codebook).T
        return mass.sum(0).log() - mass.gather(0, to_index(bits)[None])[0].log()

    def transmit(
        self, x: Tensor, rows: Tensor, fades: Fades, generator: torch.Generator
    ) -> Reception:
        """On awgn, most blocks get louder noise and a weight that undoes it: few err otherwise."""
        y, csi, weight = super().transmit(x, rows, fades, generator)
        channel = self.task.channel
        if type(channel) is not Awgn or not channel.is_ideal:
            return Reception(y, csi, weight)
        k, n = self.modem.k, self.modem.n
        noise = self.conditions(rows).noise_power
        # The noise that is likeliest to cause an error reaches half way to a neighbour, whose
        # squared distance is at most about 4n·2^(−k/n), and 2n between many codewords.
        reach = n * min(2 ** (-k / n), 0.5) / noise
        boost = (1 + reach / n).clamp_max(1 + 12 / n)
        louder = uniform((len(x),), generator) < 0.8
        w = (y - x).detach() * torch.where(louder, boost.sqrt(), 1.0)[:, None]
        log_ratio = energy(w).sum(1) / noise * (1 - 1 / boost) - n * boost.log()
        return Reception(x + w, csi, 1 / (0.2 + 0.8 * log_ratio.clamp_max(60).exp()))

    @torch.no_grad()
    def finish(self) -> Modem:
        """The better of the result and the start: noisy steps can spoil a near-perfect code."""
        weights = self.modem.pairs
        reached, reached_loss = weights.clone(), self._final_loss()
        weights.copy_(self.start)
        if reached_loss <= self._final_loss():
            weights.copy_(reached)
        return self.or_its_start(CodebookModem.from_modem(self.modem, None))

    def _final_loss(self) -> float:
        """On the same blocks at each call, so that the noise cancels in a comparison."""
        generator = keyed_generator("final", self.task.seed, device=self.task.device)
        return sum(self.validate(self.modem, generator).loss for _ in range(_FINAL_BATCHES))
