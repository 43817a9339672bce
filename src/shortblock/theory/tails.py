"""Gaussian tails, alone or under a Rayleigh fade, by Craig's finite integral."""

import math
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


@cache
def _legendre(count: int) -> tuple[Array, Array]:
    return np.polynomial.legendre.leggauss(count)


def nodes_between(low: float, high: float, count: int) -> tuple[Array, Array]:
    """Gauss–Legendre nodes and weights for an integral from `low` to `high`."""
    nodes, weights = _legendre(count)
    return low + (high - low) * (nodes + 1) / 2, weights * (high - low) / 2


def craig(depth: ArrayLike, *, faded: bool, angle: float = math.pi / 2) -> Array:
    """(1/π)·∫ exp(−depth·|h|²/sin²θ) dθ from 0 to `angle`, averaged over h if `faded`.

    Up to π/2 this is Q(√(2·depth)), and up to π/4 its square.

    >>> round(float(craig(0.5, faded=False)), 5)  # Q(1)
    0.15866
    """
    angles, weights = nodes_between(0, angle, 128)
    exponent = np.asarray(depth, dtype=float)[..., None] / np.sin(angles) ** 2
    return np.asarray((1 / (1 + exponent) if faded else np.exp(-exponent)) @ weights / math.pi)
