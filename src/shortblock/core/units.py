"""Conversions between decibels, powers and rates. Mean energy per complex use is 1."""

import math


def from_db(level_db: float) -> float:
    """A power ratio from decibels."""
    return math.pow(10, level_db / 10)


def to_db(ratio: float) -> float:
    """A power ratio in decibels.

    >>> round(4.0 + to_db(4 / 7), 2)  # Es/N0 of a rate-4/7 code at Eb/N0 4 dB
    1.57
    """
    return 10 * math.log10(ratio)


def noise_power(ebn0_db: float, rate: float) -> float:
    """N0 per complex use, for a code that carries `rate` bits in each.

    >>> round(noise_power(4.0, rate=4 / 7) / 2, 4)  # the variance of each real part
    0.3483
    """
    return 1 / (rate * from_db(ebn0_db))


def estimation_error(csi_quality: float, noise: float) -> float:
    """σ_e² = 1/(1 + ς/N0), the error variance of a channel estimate of quality ς.

    >>> estimation_error(math.inf, 0.1)
    0.0
    """
    return 1 / (1 + csi_quality / noise)
