"""Measuring a modem on blocks that it is not trained on."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

# A level with no errors in sight must not drag a geometric mean to zero.
LOSS_FLOOR = 1e-5


class Decoded(NamedTuple):
    """LLRs and bits `[blocks, k]`, and the row of each block's level and its weight."""

    llr: Tensor
    bits: Tensor
    rows: Tensor
    weight: Tensor


@dataclass(frozen=True)
class Validation:
    loss: float
    """On the scale of the design's training loss, where it can be."""
    mi: float
    """k minus the summed cross-entropy, in bits a block, over all levels."""
    bit_error_rates: list[float]


def cross_entropy(llr: Tensor, bits: Tensor) -> Tensor:
    """The binary cross-entropy of each bit, in nats."""
    return nn.functional.softplus(llr * (1 - 2 * bits))


def bitwise_loss(llr: Tensor, bits: Tensor) -> Tensor:
    """The mean cross-entropy of the bits of each block, `[blocks]`."""
    return cross_entropy(llr, bits).mean(1)


def score(
    batches: Iterable[Decoded],
    loss: Callable[[Tensor, Tensor], Tensor] = bitwise_loss,
    *,
    balanced: bool,
) -> Validation:
    """Its loss is the mean `loss` of a block: if `balanced`, a geometric mean over the levels."""
    parts = []
    for llr, bits, rows, weight in batches:
        wrong = weight @ ((llr > 0) != (bits > 0)).float()
        entropy = weight @ bitwise_loss(llr, bits)
        parts.append((loss(llr, bits) * weight, weight, rows, wrong[None], entropy[None]))
    losses, weights, rows, errors, entropies = map(torch.cat, zip(*parts, strict=True))
    mean = losses.sum() / weights.sum()
    if balanced:
        sums, counts = (values.new_zeros(int(rows.max()) + 1) for values in (losses, weights))
        levels = sums.index_add_(0, rows, losses) / counts.index_add_(0, rows, weights)
        mean = levels[counts > 0].clamp_min(LOSS_FLOOR).log().mean().exp()
    mi = errors.shape[1] * (1 - float(entropies.sum() / weights.sum()) / math.log(2))
    return Validation(float(mean), mi, (errors.sum(0) / weights.sum()).tolist())
