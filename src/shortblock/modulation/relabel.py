"""Choosing labels so that codewords which are often confused differ in few bits."""

import numpy as np
import torch
from torch import Tensor

from shortblock.core.random_streams import uniform

_SWEEPS, _MOST_SWAPS = 48, 8192
_HOT, _COLD = 0.5, 0.02


def relabel(confusion: Tensor, signs: Tensor, generator: torch.Generator) -> Tensor:
    """Labels of no higher cost Σ confusion[i, j]·Hamming(i, j), by annealing over swaps.

    `confusion` `[codebooks, words, words]` is symmetric with a zero diagonal. `signs`
    `[codebooks, words, k]` holds each word's label as ±1, and so does the result.
    """
    count, words, _ = signs.shape
    near = (confusion * (words / confusion.sum((1, 2), keepdim=True))).numpy(force=True)
    labels = signs.mT.numpy(force=True).copy()
    # The cost falls as Σ_i labels[i]·field[i] grows.
    field = labels @ near
    before, each = (labels * field).sum((1, 2)), np.arange(count)
    swaps = min(_SWEEPS * words, _MOST_SWAPS)
    # With too few sweeps to cool down again, heat only undoes the labels that were given.
    hot = _HOT * min(swaps / (16 * words), 1)
    for swap, heat in enumerate(np.geomspace(hot, _COLD, swaps)):
        i = swap % words
        if i == 0:
            draws = uniform((words, count), generator).numpy(force=True)
        change = labels - labels[:, :, i, None]
        gain = -(change * (field - field[:, :, i, None] + near[:, None, i] * change)).sum(1)
        # Heat bath: swap with j, or with itself, with a chance that grows as exp(gain/heat).
        odds = np.exp(np.maximum((gain - gain.max(1, keepdims=True)) / float(heat), -60)).cumsum(1)
        j = (odds < draws[i, :, None] * odds[:, -1:]).sum(1)
        moved = change[each, :, j]
        field += moved[:, :, None] * (near[:, i] - near[each, j])[:, None]
        labels[:, :, i] += moved
        labels[each, :, j] -= moved
    better = torch.from_numpy((labels * field).sum((1, 2)) > before).to(signs.device)
    return torch.where(better[:, None, None], torch.from_numpy(labels).mT.to(signs.device), signs)
