"""Fitting a codebook to a direct link, by descent through its exact receiver."""

from dataclasses import replace
from os import PathLike

import torch
from torch import Tensor, nn

from shortblock.core.channel import Fades, Reception
from shortblock.core.labels import to_index
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits, uniform
from shortblock.detection.direct import DirectReceiver
from shortblock.links.direct import Awgn
from shortblock.links.fades import ImportanceSampledFades
from shortblock.links.transmission import conditions_at
from shortblock.modems.table import CodebookModem
from shortblock.modulation.power import energy, normalise
from shortblock.training.design import Task
from shortblock.training.end_to_end import EndToEnd, Schedule
from shortblock.training.validation import LOSS_FLOOR, Validation

_FINAL_BATCHES = 16


class LearnedCodebook(CodebookModem):
    """A codebook under the exact receiver, whose codewords are weights."""

    def __init__(self, codebook: Tensor, power: str, link: Link) -> None:
        super().__init__(len(codebook).bit_length() - 1, codebook.shape[1])
        self.power, self.link = power, link
        del self.pairs
        self.pairs = nn.Parameter(torch.view_as_real(normalise(codebook.detach(), power)).clone())

    @property
    def codebook(self) -> Tensor:
        return normalise(torch.view_as_complex(self.pairs), self.power)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        CodebookModem.from_modem(self, None).save(path, overwrite=overwrite)


class ThroughReceiver(EndToEnd):
    """Descent on the cross-entropy of the bits, or of the message, under the exact posterior."""

    def __init__(self, modem: Modem, task: Task, schedule: Schedule, *, by_bits: bool) -> None:
        super().__init__(modem, task, schedule)
        self.by_bits = by_bits
        self.start = torch.view_as_real(modem.codebook).detach().clone()

    def block_losses(self, bits: Tensor, reception: Reception) -> Tensor:
        if self.by_bits:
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
        noise = conditions_at(self.levels, k / n, rows).noise_power
        # The noise that is likeliest to cause an error reaches half way to a neighbour, whose
        # squared distance is at most about 4n·2^(−k/n), and 2n between many codewords.
        reach = n * min(2 ** (-k / n), 0.5) / noise
        boost = (1 + reach / n).clamp_max(1 + 12 / n)
        louder = uniform((len(x),), generator) < 0.8
        w = (y - x).detach() * torch.where(louder, boost.sqrt(), 1.0)[:, None]
        log_ratio = energy(w).sum(1) / noise * (1 - 1 / boost) - n * boost.log()
        return Reception(x + w, csi, 1 / (0.2 + 0.8 * log_ratio.clamp_max(60).exp()))

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        measured = super().validate(modem, generator)
        if self.by_bits:
            return measured
        count = len(self.levels)
        rows = torch.arange(count, device=generator.device).repeat(max(4096 // count, 8))
        bits = random_bits((len(rows), modem.k), generator)
        reception = self.transmit(modem.encode(bits), rows, ImportanceSampledFades(), generator)
        losses = (self.block_losses(bits, reception) * reception.weight).reshape(-1, count).mean(0)
        return replace(measured, loss=float(losses.clamp_min(LOSS_FLOOR).log().mean().exp()))

    @torch.no_grad()
    def finish(self) -> Modem:
        """The better of the result and the start: noisy steps can spoil a near-perfect code."""
        weights = self.modem.get_parameter("pairs")
        reached, reached_loss = weights.clone(), self._final_loss()
        weights.copy_(self.start)
        if reached_loss <= self._final_loss():
            weights.copy_(reached)
        return CodebookModem.from_modem(self.modem, None)

    def _final_loss(self) -> float:
        """On the same blocks at each call, so that the noise cancels in a comparison."""
        generator = keyed_generator("final", self.task.seed, device=self.task.device)
        return sum(self.validate(self.modem, generator).loss for _ in range(_FINAL_BATCHES))
