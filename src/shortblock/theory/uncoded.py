"""Exact error rates of the uncoded baselines, when each symbol is decided as the nearest."""

import math

import numpy as np
from numpy.typing import ArrayLike

from shortblock.core.errors import one_of
from shortblock.modulation.textbook import SCHEMES
from shortblock.theory.tails import Array, craig

UNCODED = tuple(name for name, scheme in SCHEMES.items() if not scheme.coded)


def uncoded_rates(name: str, snr: ArrayLike, *, faded: bool = False) -> tuple[Array, Array]:
    """BER and symbol error rate at a linear Es/N0 `snr`, on awgn or under a known Rayleigh fade.

    >>> f"{uncoded_rates('16qam', 4 * 10.0)[0]:.3e}"  # Eb/N0 10 dB
    '1.754e-03'
    """
    scheme = SCHEMES[one_of("uncoded scheme", name, UNCODED)]
    rates = _qam if scheme.square else _psk
    return rates(scheme.bits_per_symbol, np.asarray(snr, dtype=float), faded)


def _psk(bits: int, snr: Array, faded: bool) -> tuple[Array, Array]:
    size = 2**bits
    # The chance that the phase errs, to one given side, past each decision boundary in turn.
    edges = [(2 * step + 1) * math.pi / size for step in range(size // 2)]
    past = [craig(snr * math.sin(at) ** 2, faded=faded, angle=math.pi - at) / 2 for at in edges]
    costs = [
        np.mean([_extra_wrong_bits(sent, step, size) for sent in range(size)])
        for step in range(size // 2)
    ]
    return 2 * np.tensordot(costs, past, 1) / bits, 2 * past[0]


def _qam(bits: int, snr: Array, faded: bool) -> tuple[Array, Array]:
    side = 2 ** (bits // 2)
    depth = 1.5 * snr / (side**2 - 1)
    past = [craig(depth * (2 * step + 1) ** 2, faded=faded) for step in range(side - 1)]
    costs = [
        sum(_extra_wrong_bits(sent, step, side) for sent in range(side - 1 - step)) / side
        for step in range(side - 1)
    ]
    edges = 2 * (1 - 1 / side)
    both_axes = craig(depth, faded=faded, angle=math.pi / 4)
    return 4 * np.tensordot(costs, past, 1) / bits, 2 * edges * past[0] - edges**2 * both_axes


def _extra_wrong_bits(sent: int, step: int, size: int) -> int:
    """How many more Gray bits are wrong `step` + 1 places from `sent` than `step` places."""

    def wrong(places: int) -> int:
        change = sent ^ ((sent + places) % size)
        return (change ^ (change >> 1)).bit_count()

    return wrong(step + 1) - wrong(step)
