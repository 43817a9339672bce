"""Labels as files hold them: whole numbers from 0 or 1, bit strings, or a column for each bit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortblock.core.errors import InputError
from shortblock.core.labels import bits_of_table

Array = NDArray[Any]


def label_numbers(columns: Array) -> Array | None:
    """`[2**k, 1 or k]` → the number that each row spells, or None if these cannot be labels."""
    rows, width = columns.shape
    k, values = bits_of_table(rows), columns.real
    if not ((columns == values.round()) & (values >= 0) & (values < 2 * 10.0**15)).all():
        return None
    digits = values.astype(np.int64)
    if width == 1:
        if digits.max() <= rows:
            return np.array(digits[:, 0] - (digits.min() > 0 and digits.max() == rows))
        # 0110 was read as the number 110, which also forgives a spreadsheet its lost zeros.
        digits = digits // 10 ** np.arange(k - 1, -1, -1)
        digits[:, 1:] %= 10
    if digits.shape[1] != k or digits.max() > 1:
        return None
    numbers: Array = digits @ 2 ** np.arange(k - 1, -1, -1)
    return numbers


def resembles_labels(columns: Array) -> bool:
    """Whether these are labels, perhaps with a slip, which must not pass for coordinates."""
    numbers = label_numbers(columns)
    return numbers is not None and len(np.unique(numbers)) > len(numbers) / 2


def leading_labels(values: Array, keep: int = 1) -> list[Array]:
    """The groups of label columns that `values` starts with, leaving `keep` columns or more."""
    for width in (1, bits_of_table(len(values))):
        if values.shape[1] - width >= keep and resembles_labels(values[:, :width]):
            return [values[:, :width], *leading_labels(values[:, width:], keep)]
    return []


def trailing_labels(values: Array) -> list[Array]:
    """The groups of label columns that `values` ends with, leaving a column or more."""
    return [group[:, ::-1] for group in leading_labels(values[:, ::-1])]


def agreed_labels(groups: dict[str, Array], fix: str) -> tuple[str, Array] | None:
    """The name and numbers of the one labelling that named `groups` of columns give.

    A group that only counts the rows gives way to any other.
    """
    found = {name: _checked(name, group) for name, group in groups.items()}
    counted = {name: numbers for name, numbers in found.items() if (np.diff(numbers) == 1).all()}
    telling = {name: found[name] for name in found if name not in counted} or counted
    if len({numbers.tobytes() for numbers in telling.values()}) > 1:
        raise InputError(f"{' and '.join(telling)} give different labels: {fix}")
    return next(iter(telling.items()), None)


def _checked(name: str, columns: Array) -> Array:
    rows, k = len(columns), bits_of_table(len(columns))
    numbers = label_numbers(columns)
    if numbers is None or numbers.max() >= rows:
        raise InputError(
            f"the labels in {name} must be whole numbers from 0 to {rows - 1} or from 1 to "
            f"{rows}, or {k} bits each"
        )
    counts = np.bincount(numbers, minlength=rows)
    if counts.max() > 1:
        first, second = np.flatnonzero(numbers == counts.argmax())[:2] + 1
        raise InputError(
            f"in {name}, codewords {first} and {second} both have the label "
            f"{counts.argmax():0{k}b} and none has {counts.argmin():0{k}b}: correct one, or pass "
            "--layout no-labels if these are not labels"
        )
    return numbers
