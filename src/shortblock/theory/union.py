"""The union bound: the sum of a codebook's pairwise error probabilities, with the fades known."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import erfc
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.core.labels import bits_of_table, label_table
from shortblock.modulation.distances import squared_distances, upper_tiles
from shortblock.modulation.power import energy
from shortblock.theory.tails import Array, nodes_between

MAX_UNION_BITS = 12
# Squared distances are rounded down to a ladder with this many rungs an octave, from 2^−40 to
# 2^24. That keeps the bound a bound, and raises it by under 0.3% above 1e-9.
_RUNGS, _LOWEST, _HIGHEST = 8192, -40, 24


def union_bound(codebook: Tensor, snr: ArrayLike, fading: str | None = None) -> tuple[Array, Array]:
    """Upper bounds on the BER and BLER of the most likely codeword, at each linear Es/N0.

    `codebook` is `[2**k, n]` at unit mean energy per use. `fading` is None on awgn, else `use`
    or `block`. At low SNR the bounds pass 1.

    >>> f"{union_bound(torch.tensor([[1 + 0j], [-1]]), [10**0.4])[1][0]:.3e}"  # exact for BPSK
    '1.250e-02'
    """
    k = bits_of_table(len(codebook))
    if k > MAX_UNION_BITS:
        raise InputError(f"the union bound sums every pair, so k={k} is above {MAX_UNION_BITS}")
    depth = np.atleast_1d(np.asarray(snr, dtype=float)) / 4
    codebook = codebook.detach().cpu().to(torch.complex128)
    sums = _faded_uses(codebook, depth) if fading == "use" else _spectrum(codebook, depth, fading)
    wrong_bits, wrong_blocks = 2 * sums / len(codebook)
    return wrong_bits / k, wrong_blocks


def _pairs(codebook: Tensor, size: int) -> Iterator[tuple[slice, slice, Tensor, Tensor]]:
    """Each tile's spans, which entries are pairs i < j, and their costs in bits and in blocks."""
    labels, rows = label_table(bits_of_table(len(codebook))).double(), torch.arange(len(codebook))
    for down, across in upper_tiles(len(codebook), size):
        upper = rows[down, None] < rows[across]
        bits = torch.cdist(labels[down], labels[across], 1)[upper]
        yield down, across, upper, torch.stack([bits, torch.ones_like(bits)])


def _spectrum(codebook: Tensor, depth: Array, fading: str | None) -> Array:
    """Where a pair's error depends on its distance alone."""
    counts = torch.zeros(2, (_HIGHEST - _LOWEST) * _RUNGS + 1, dtype=torch.float64)
    tiles = zip(_pairs(codebook, 512), squared_distances(codebook, 512), strict=True)
    for (_, _, upper, costs), (_, _, squares) in tiles:
        rungs = (squares[upper].log2().clamp(_LOWEST, _HIGHEST) - _LOWEST) * _RUNGS
        counts.index_add_(1, rungs.long(), costs)
    used = counts[1].nonzero()[:, 0]
    x = np.exp2(used.numpy() / _RUNGS + _LOWEST)[:, None] * depth
    # Under a fade, ½·(1 − √(x/(1+x))), in a form that does not cancel.
    pairwise = erfc(np.sqrt(x)) / 2 if fading is None else 0.5 / (1 + x + np.sqrt(x * (1 + x)))
    sums: Array = counts[:, used].numpy() @ pairwise
    return sums


def _faded_uses(codebook: Tensor, depth: Array) -> Array:
    """Craig's integral of Π_t 1/(1 + |Δ_t|²·s), s = depth/sin²θ.

    The product's denominator is a polynomial in s, so all nodes and SNRs cost one matrix product.
    """
    n = codebook.shape[1]
    angles, weights = nodes_between(0, math.pi / 2, 12)
    points = torch.from_numpy(depth[:, None] / np.sin(angles) ** 2).flatten()
    powers = (points ** torch.arange(n + 1)[:, None]).clamp_max(1e200)
    sums = torch.zeros(2, len(points), dtype=torch.float64)
    for down, across, upper, costs in _pairs(codebook, 32):
        gaps = energy(codebook[down, None] - codebook[across])[upper].T
        terms = torch.zeros(n + 1, gaps.shape[1], dtype=torch.float64)
        terms[0] = 1
        for gap in gaps:
            terms[1:] += terms[:-1] * gap
        sums += costs @ (terms.T @ powers).reciprocal_()
    return np.asarray(sums.numpy().reshape(2, len(depth), -1) @ weights / math.pi)
