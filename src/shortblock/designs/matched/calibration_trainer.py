"""The last stage of `matched` on the relay: fitting the size of its LLRs over every level."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from shortblock.core.random_streams import keyed_generator, private_global_seed, random_bits
from shortblock.designs.matched.calibration import LlrCalibration
from shortblock.designs.matched.model import LearnedForRelay
from shortblock.links.fades import ImportanceSampledFades
from shortblock.modems.checks import evaluating
from shortblock.training.design import Design, Task
from shortblock.training.validation import LOSS_FLOOR, cross_entropy

_MAX_BATCHES, _BATCH, _PASSES = 64, 2048, 5
# At 1, a percent of a clean level's loss would count as much as a percent of a hopeless level's,
# whose MI would then go negative. At 0, the clean levels would not count at all.
_BALANCE = 0.7


class CalibrationDesign(Design[Tensor]):
    """Gives a trained modem a `LlrCalibration`, fitted on up to a quarter as many blocks."""

    modem: LearnedForRelay
    epochs = 1

    def __init__(self, modem: LearnedForRelay, task: Task, trained_blocks: int) -> None:
        self.modem, self.task = modem, task
        batches = min(math.ceil(trained_blocks // 4 / _BATCH) or 1, _MAX_BATCHES)
        self.steps_per_epoch, blocks = _PASSES * batches, batches * _BATCH
        self.levels = task.levels([*range(-10, 41, 5)], [-30.0, 0.0, 20.0])
        generator = keyed_generator("tempering", task.seed, device=task.device)
        rows = torch.arange(blocks, device=task.device) % len(self.levels)
        bits = random_bits((blocks, modem.k), generator)
        with private_global_seed("tempering", task.seed):
            self.tempering = LlrCalibration(modem.coherent).to(task.device, torch.float32)
        with evaluating(modem):
            y, csi, weight = self.transmit(
                modem.encode(bits), rows, ImportanceSampledFades(), generator
            )
            llr = modem.decode(y, csi)
            self.summary = self.tempering.summary(llr.T, y, csi)
        modem.tempering = self.tempering
        # With these signs, a positive LLR is a right one.
        self.llr = (llr * (2 * bits - 1)).T.contiguous()
        losses = cross_entropy(llr, bits).mean(1) * weight
        means = torch.bincount(rows, losses) / torch.bincount(rows, weight)
        weight = weight / means.clamp(100 * LOSS_FLOOR, math.log(2))[rows] ** _BALANCE
        self.weight = weight / weight.mean()

    def batches(self, generator: torch.Generator) -> Iterator[Tensor]:
        for _ in range(_PASSES):
            order = torch.randperm(len(self.weight), generator=generator, device=generator.device)
            yield from order.split(_BATCH)

    def loss(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        llr = self.tempering.shrunk(self.llr[:, batch], self.summary[:, batch])
        return torch.nn.functional.softplus(-llr).mean(0) @ self.weight[batch] / len(batch)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.tempering.parameters(), 0.04, (0.9, 0.99), fused=True)

    def rate_factor(self, progress: float) -> float:
        return 1 - progress
