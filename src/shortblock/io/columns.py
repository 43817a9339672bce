"""Which columns of a table are labels, and how the others make complex symbols."""

import re
from dataclasses import dataclass

import numpy as np

from shortblock.core.errors import InputError
from shortblock.core.labels import bits_of_table
from shortblock.io.labelling import Array, leading_labels, resembles_labels, trailing_labels
from shortblock.io.layout import Layout

_ROLES = {
    "I": r"i|re|real|inphase|in phase",
    "Q": r"q|im|imag|imaginary|quad|quadrature",
    "polar": r"mag|magnitude|amp|amplitude|abs|radius|phase|angle|arg",
    "label": r"labels?|l|lbin|bits?|b|binary",
}
_PARTS = {"pairs": "I/Q pairs", "halves": "all I then all Q", "real": "real values"}


@dataclass(frozen=True, eq=False)
class Columns:
    symbols: Array
    """Complex `[rows, n]`."""
    form: str
    """How they were written, in words."""
    labels: dict[str, Array]
    """Each group of label columns, by its name in messages."""


def role_of(name: str) -> str | None:
    """What the name of a column or variable says that it holds.

    >>> [role_of(name) for name in ("Re(x1)", "q_0", "In-phase", "Phase", "bit3", "x")]
    ['I', 'Q', 'I', 'polar', 'label', None]
    """
    words = " ".join(re.findall(r"[a-z]+", name.lower()))
    return next((role for role, word in _ROLES.items() if re.search(rf"\b({word})\b", words)), None)


def split_columns(values: Array, names: tuple[str, ...], layout: Layout) -> Columns:
    """Interpret `values` `[2**k, columns]`, by the header's `names` where they tell."""
    roles = [role_of(name) for name in names]
    if layout.parts is None and roles.count("I") == roles.count("Q") > 0:
        return _by_name(values, names, layout)
    if layout.parts is None and "polar" in roles and values.shape[1] > 1:
        raise InputError(
            f"the column {names[roles.index('polar')]!r} is polar: convert it to I and Q"
        )
    stems = {re.sub(r"\d+$", "", name) for index, name in enumerate(names) if not roles[index]}
    if len(stems) == 1 and not any(set(roles) - {"label"}):  # x1, x2 … in any order
        order = sorted(range(len(names)), key=lambda i: [] if roles[i] else _numbers_in(names[i]))
        values, names = values[:, order], tuple(names[index] for index in order)
        roles = [role_of(name) for name in names]
    named = [index for index, role in enumerate(roles) if role == "label"]
    groups: dict[str, Array] = {}
    if 0 < len(named) < len(names) and layout.label_side is None:
        groups, values = _named_labels(values, names, named), np.delete(values, named, 1)
    first, last = _edge_labels(values, layout)
    start, stop = sum(group.shape[1] for group in first), sum(group.shape[1] for group in last)
    for side, found in (("leading", first), ("trailing", last)):
        for index, group in enumerate(found):
            kind = "column" if group.shape[1] == 1 else "bit columns"
            groups[f"the {'next ' * index}{side} {kind}"] = group
    return Columns(*_symbols(values[:, start : values.shape[1] - stop], layout.parts), groups)


def _numbers_in(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _by_name(values: Array, names: tuple[str, ...], layout: Layout) -> Columns:
    def having(role: str) -> list[int]:
        chosen = [index for index, name in enumerate(names) if role_of(name) == role]
        return sorted(chosen, key=lambda index: _numbers_in(names[index]))

    real, imaginary = having("I"), having("Q")
    others = [index for index in range(len(names)) if index not in real + imaginary]
    if values.imag.any():
        raise InputError("the columns named I and Q hold complex values: remove the header")
    groups = {} if layout.label_side == "no-labels" else _named_labels(values, names, others)
    return Columns(values[:, real] + 1j * values[:, imaginary], "named I and Q columns", groups)


def _named_labels(values: Array, names: tuple[str, ...], chosen: list[int]) -> dict[str, Array]:
    k = bits_of_table(len(values))
    bits = [index for index in chosen if np.isin(values[:, index], (0, 1)).all()]
    groups = {}
    if len(bits) == k > 1:
        numbers = [_numbers_in(names[index]) for index in bits]
        # b2, b1, b0 are named for their weights. Any other numbers give the bits' order.
        if all(numbers) and numbers != [[weight] for weight in reversed(range(k))]:
            bits.sort(key=lambda index: _numbers_in(names[index]))
        groups[f"the columns {names[bits[0]]!r} to {names[bits[-1]]!r}"] = values[:, bits]
        chosen = [index for index in chosen if index not in bits]
    for index in chosen:
        if role_of(names[index]) != "label" and not resembles_labels(values[:, [index]]):
            raise InputError(
                f"the column {names[index]!r} is not I, Q or labels: remove it, or pass "
                "--layout no-labels to read only I and Q"
            )
        groups[f"the column {names[index]!r}"] = values[:, [index]]
    return groups


def _edge_labels(values: Array, layout: Layout) -> tuple[list[Array], list[Array]]:
    """The label columns at the start and at the end of a table that does not name them."""
    if layout.label_side == "no-labels":
        return [], []
    if len(values) > 2 and layout.label_side is None and resembles_labels(values):
        raise InputError(
            "it looks like labels alone: give the codewords' file and pass this one as --labels, "
            "or pass --layout no-labels if these are coordinates"
        )
    first = [] if layout.label_side == "labels-last" else leading_labels(values)
    rest = values[:, sum(group.shape[1] for group in first) :]
    last = [] if layout.label_side == "labels-first" else trailing_labels(rest)
    rest = rest[:, : rest.shape[1] - sum(group.shape[1] for group in last)]
    if layout.label_side is not None:
        if not first + last:
            raise InputError(f"no columns of labels are where {layout.label_side} says: drop it")
        # With two rows, any coordinate that is 0 in one and 1 in the other looks like a label.
        return (first[:1], last[:1]) if len(values) == 2 else (first, last)
    if first + last and (len(values) == 2 or np.isin(rest, (0, 1)).all()):
        lone = len(first + last) == 1 and values.shape[1] % 2 and not values.imag.any()
        if not (lone and len(values) == 2):
            raise InputError(
                "the zeros and ones at its edge may be labels or coordinates: pass --layout "
                "labels-first, labels-last or no-labels"
            )
    return first, last


def _symbols(values: Array, parts: str | None) -> tuple[Array, str]:
    if np.iscomplexobj(values):
        if parts is not None:
            raise InputError(f"its values are complex already: drop --layout {parts}")
        return values, "complex values"
    width = values.shape[1]
    parts = parts or ("real" if width == 1 else "pairs")
    if parts == "real":
        return values.astype(np.complex128), _PARTS[parts]
    if width % 2:
        raise InputError(
            f"{width} real numbers a codeword do not make I/Q pairs: remove the extra column, or "
            "pass --layout real if each is a symbol"
        )
    real, imaginary = (
        (values[:, ::2], values[:, 1::2]) if parts == "pairs" else np.hsplit(values, 2)
    )
    return real + 1j * imaginary, _PARTS[parts]
