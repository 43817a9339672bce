"""The last stage of `matched` on the relay: fitting the size of its LLRs over every level."""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.random_streams import keyed_generator, private_global_seed, random_bits
from shortblock.designs.matched.calibration import LlrCalibration
from shortblock.designs.matched.decoding import LearnedDecoding
from shortblock.links.fades import ImportanceSampledFades
from shortblock.modems.checks import evaluating
from shortblock.training.trainer import Task, Trainer
from shortblock.training.validation import LOSS_FLOOR, cross_entropy

_MAX_BATCHES, _BATCH, _PASSES = 48, 2048, 10
# At 1, a percent of a clean level's loss would count as much as a percent of a hopeless level's.
# At 0, the clean levels would not count at all.
_BALANCE = 0.5
# In noise alone any LLR but 0 makes the MI negative, and without CSI many weak blocks look like
# noise. So the levels of noise alone count this many times as much as all the others together.
_NOISE_WEIGHT = 12.0
_NOISE_EBN0 = (-30.0, -10.0)
_REPEATS = 4  # of each other level, so that a third of the blocks are noise


class CalibrationTrainer(Trainer[Tensor]):
    """Gives a trained modem an `LlrCalibration`, fitted on up to a quarter as many blocks."""

    modem: LearnedDecoding
    epochs = 1

    def __init__(self, modem: LearnedDecoding, task: Task, trained_blocks: int) -> None:
        self.modem, self.task = modem, task
        blocks = _BATCH * min(math.ceil(trained_blocks // 4 / _BATCH) or 1, _MAX_BATCHES)
        levels = task.levels([*range(0, 41, 5)], [-30.0, 0.0, 20.0])
        noise = [replace(level, ebn0_db=ebn0) for level in levels for ebn0 in _NOISE_EBN0]
        self.levels = _REPEATS * levels + noise
        generator = keyed_generator("calibration", task.seed, device=task.device)
        rows = torch.arange(blocks, device=task.device) % len(self.levels)
        bits = random_bits((blocks, modem.k), generator)
        with private_global_seed("calibration", task.seed):
            self.calibration = LlrCalibration(modem.coherent).to(task.device)
        with evaluating(modem):
            x = modem.encode(bits)
            y, csi, weight = self.transmit(x, rows, ImportanceSampledFades(), generator)
            llr, y, csi, reached = modem.uncalibrated(y, csi)
            self.summary = self.calibration.summary(llr.T, y, csi)[:, reached]
        modem.tempering = self.calibration
        # With these signs, a positive LLR is a right one.
        self.llr = (llr * (2 * bits - 1))[reached].T.contiguous()
        level = torch.where(rows < _REPEATS * len(levels), rows % len(levels), len(levels))
        losses = cross_entropy(llr, bits).mean(1) * reached
        self.weight = _balanced(weight, losses, level, len(levels) + 1)[reached]
        self.steps_per_epoch = _PASSES * math.ceil(len(self.weight) / _BATCH)

    def batches(self, generator: torch.Generator) -> Iterator[Tensor]:
        for _ in range(_PASSES):
            order = torch.randperm(len(self.weight), generator=generator, device=generator.device)
            yield from order.split(_BATCH)

    def loss(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        llr = self.calibration.shrunk(self.llr[:, batch], self.summary[:, batch])
        return torch.nn.functional.softplus(-llr).mean(0) @ self.weight[batch]

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.calibration.parameters(), 0.04, (0.9, 0.99), fused=True)

    def rate_factor(self, progress: float) -> float:
        return 1 - progress


def _balanced(weight: Tensor, losses: Tensor, level: Tensor, count: int) -> Tensor:
    """Each block's `weight`, times the share of its `level`, of which the last is noise alone."""
    totals = torch.bincount(level, weight, count).clamp_min(1e-9)
    means = torch.bincount(level, losses * weight, count) / totals
    means = means.clamp(100 * LOSS_FLOOR, math.log(2))
    shares = means**-_BALANCE
    shares[-1] = _NOISE_WEIGHT * (shares * means)[:-1].sum() / math.log(2)
    return weight * (shares / shares.sum() / totals)[level]
