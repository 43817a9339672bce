"""How a study's figures, tables and claims name columns and values."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from shortblock.report.figures import AXIS_TITLES
from shortblock.simulation.naming import PHRASES

_PHRASES: dict[str, str] = {
    **PHRASES,
    "name": "{}",
    "sweep": "{} sweep",
    "quoted_ebn0_db": "quoted Eb/N0 {} dB",
    "sinr_db": "SINR {} dB",
    "trained_ebn0": "trained at {} dB",
    "trained_rsi": "trained at RSI {} dB",
    "margin": "ξ={}",
}
_AXES = {
    **AXIS_TITLES,
    "ber_deviation": "Deviation of the BER between seeds",
    "mi_share": "Estimated MI over k",
    "quoted_ebn0_db": "$E_b/N_0$ as quoted (dB)",
    "k": "Bits in a block, k",
    "n": "Uses in a block, n",
    "rate": "Rate k/n",
    "d_min": "Minimum distance",
    "second_moment": "Normalised second moment",
    "distance": "Distance to the nearest codeword",
    "share": "Share of the codewords",
    "hamming": "Mean Hamming distance",
    "margin": r"Margin $\xi$",
}


def value_text(value: Any) -> str:
    """A value, short.

    >>> [value_text(value) for value in (0.0012345, 12.5, 65536.0, True, None)]
    ['1.23e-03', '12.5', '65,536', 'yes', '']
    """
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return "" if value is None else str(value)
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if value % 1 == 0 or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.2e}" if abs(value) < 0.1 else f"{value:.4g}"


def described(row: Mapping[str, Any], columns: Iterable[str]) -> str:
    """What `row` has in `columns`, in words."""
    return ", ".join(_phrase(name, row[name]) for name in columns if row.get(name) is not None)


def _phrase(column: str, value: Any) -> str:
    # A tag of several words, such as "with CSI", speaks for itself.
    plain = "{}" if isinstance(value, str) and value[:1].isalpha() and " " in value else "{1}={0}"
    return _PHRASES.get(column, plain).format(value_text(value), column)


def axis_title(column: str) -> str:
    return _AXES.get(column, column.replace("_", " ").replace("$", r"\$").capitalize())


def duration(seconds: float) -> str:
    """A rough length of time.

    >>> duration(43), duration(200), duration(9000)
    ('40 s', '3 min', '2.5 h')
    """
    if seconds < 90:
        return f"{max(round(seconds, -1), 5):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
