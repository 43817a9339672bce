"""Ordered-statistics decoding (Fossorier and Lin) of any linear code.

The k most reliable independent bits are decided as received, then with every pattern of up to
`order` of them flipped. The other bits follow, and the likeliest of those words wins.
"""

import math
from functools import cache

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import bdtrc, ndtr, ndtri
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.fec import gf2
from shortblock.fec.code import Decoder, accepted

DEFAULT_PATTERNS, MAX_PATTERNS = 3_000_000, 10**9
# Trying this many costs less than sorting the bits and reducing the matrix.
_FREE_PATTERNS = 300
_TARGET_BLER = 1e-3
# 0.1 dB is about 40% of a short code's BLER.
_MISSED_SHARE = 0.3


class OrderedStatistics(Decoder):
    """Gives decisions alone. With no `order`, it takes the near-ML one, if that is affordable."""

    has_soft_output, gpu_pays = False, False
    recovery: Tensor

    def __init__(self, generator: gf2.Matrix, order: int | None = None) -> None:
        super().__init__()
        k, n = generator.shape
        if order is None:
            order = min(near_ml_order(k, n), highest_order(k, DEFAULT_PATTERNS))
            order = max(order, highest_order(k, _FREE_PATTERNS))
        elif order > (most := highest_order(k, MAX_PATTERNS)):
            raise InputError(f"osd{order} has too many patterns to try at k={k}: use osd{most}")
        self.order, self.name = order, f"osd{order}"
        checks = np.zeros((max(-(-(n - k) // 64), 1) * 64, n), np.uint8)
        checks[: n - k] = gf2.null_space(generator)[0]
        packed = np.ascontiguousarray(np.packbits(checks.T, axis=1, bitorder="little"))
        self.columns = packed.view("<u8")
        # Reducing [G | I] leaves on the right what maps a word's pivot bits back to its message.
        reduced, pivots = gf2.row_reduce(np.hstack([generator, np.eye(k, dtype=np.uint8)]))
        recovery = np.zeros((n, k), np.float32)
        recovery[pivots] = reduced[:, n:]
        self.register_buffer("recovery", torch.from_numpy(recovery), persistent=False)

    def check(self, llr: Tensor) -> tuple[Tensor, Tensor]:
        from shortblock.fec.kernels.ordered_statistics import decode

        values = np.ascontiguousarray(llr.numpy(force=True))
        words = decode(values, np.abs(values).argsort(1), self.columns, self.order)
        return accepted(gf2.product(torch.from_numpy(words).to(llr.device), self.recovery).bool())


def is_affordable(k: int, n: int) -> bool:
    """Whether the default order is near ML."""
    return near_ml_order(k, n) <= highest_order(k, DEFAULT_PATTERNS)


def highest_order(k: int, patterns: int) -> int:
    """The highest order that tries at most `patterns` words."""
    order, tried = 0, 1
    while order < k and (tried := tried + math.comb(k, order + 1)) <= patterns:
        order += 1
    return order


@cache
def near_ml_order(k: int, n: int) -> int:
    """The lowest order that comes within about 0.1 dB of ML, for BPSK on AWGN.

    It is taken at the noise where the normal approximation puts the best code's BLER at 1e-3. An
    order fails there when more than that many of the k most reliable bits are wrong.

    >>> near_ml_order(36, 63), near_ml_order(64, 128)
    (2, 4)
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(64)
    weights /= weights.sum()

    def spare_bits(sigma: float) -> float:
        density = 1 - np.logaddexp(0, -2 * (1 + sigma * nodes) / sigma**2) / math.log(2)
        capacity = weights @ density
        spread = math.sqrt(n * weights @ (density - capacity) ** 2)
        return float(n * capacity + ndtri(_TARGET_BLER) * spread + math.log2(n) / 2 - k)

    sigma = brentq(spare_bits, 0.05, 100)
    # Dependent columns push the basis about two places further down the ranking.
    share = min(k + 2, n) / n
    edge = brentq(lambda t: ndtr((1 - t) / sigma) + ndtr((-1 - t) / sigma) - share, -1, 1000)
    wrong = ndtr((-1 - edge) / sigma) / share
    return next(o for o in range(k + 1) if bdtrc(o, k, wrong) <= _MISSED_SHARE * _TARGET_BLER)
