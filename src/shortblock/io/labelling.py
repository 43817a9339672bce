"""Labels as files hold them: whole numbers from 0 or 1, bit strings, or a column for each bit."""

import numpy as np

from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS, bits_of_table
from shortblock.io.columns import not_understood
from shortblock.io.names import numbers_in, role_of
from shortblock.io.text_table import Array, Table

Groups = dict[str, Array]
"""Labels `[2**k, 1 or k]`, by what messages call them."""


def is_count(size: int) -> bool:
    """Whether a codebook can have this many codewords."""
    return 2 <= size <= 2**MAX_TABLE_BITS and size.bit_count() == 1


def _numbers(columns: Array) -> Array | None:
    """The number that each row spells, or None if these cannot be labels."""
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
    return np.array(digits @ 2 ** np.arange(k - 1, -1, -1))


def resembles_labels(columns: Array) -> bool:
    """Whether these are labels, perhaps with a slip, which must not pass for coordinates."""
    numbers = _numbers(columns)
    return numbers is not None and len(np.unique(numbers)) > len(numbers) / 2


def leading_labels(values: Array, keep: int = 1) -> list[Array]:
    """The groups of label columns that `values` starts with, leaving `keep` columns or more."""
    for width in (1, bits_of_table(len(values))):
        if values.shape[1] - width >= keep and resembles_labels(values[:, :width]):
            return [values[:, :width], *leading_labels(values[:, width:], keep)]
    return []


def edge_labels(values: Array, side: str | None) -> tuple[Groups, Array]:
    """The label columns at the edges of a table that does not name them, and what lies between."""
    first = leading_labels(values) if side in (None, "labels-first") else []
    first = first[:1] if side and len(values) == 2 else first  # any 0 above a 1 looks like labels
    rest = values[:, sum(group.shape[1] for group in first) :]
    last = leading_labels(rest[:, ::-1]) if side in (None, "labels-last") else []
    last = [group[:, ::-1] for group in (last[:1] if side and len(values) == 2 else last)]
    rest = rest[:, : rest.shape[1] - sum(group.shape[1] for group in last)]
    if side in ("labels-first", "labels-last") and not first + last:
        raise InputError(f"no columns of labels are where {side} says: drop it")
    if side is None and first + last:
        spare = len(first + last) == 1 and values.shape[1] % 2 and not values.imag.any()
        if not spare if len(values) == 2 else np.isin(rest, (0, 1)).all():
            raise InputError(
                "the zeros and ones at its edge may be labels or coordinates: pass --layout "
                "labels-first, labels-last or no-labels"
            )
    return {
        f"the {'next ' * index}{edge} {'column' if group.shape[1] == 1 else 'bit columns'}": group
        for edge, groups in (("leading", first), ("trailing", last))
        for index, group in enumerate(groups)
    }, rest


def named_labels(table: Table) -> Groups:
    """The labels among the columns that are not symbols. Any other must be an index or a time."""
    values, names = table.values, table.names
    k, groups = bits_of_table(len(values)), {}
    bits = [j for j in range(len(names)) if np.isin(values[:, j], (0, 1)).all()]
    if len(bits) == k > 1:
        numbers = [numbers_in(names[j]) for j in bits]
        # b2, b1, b0 are named for their weights. Any other numbers give the bits' order.
        if all(numbers) and numbers != [[weight] for weight in reversed(range(k))]:
            bits.sort(key=lambda j: numbers_in(names[j]))
        groups[f"the columns {names[bits[0]]!r} to {names[bits[-1]]!r}"] = values[:, bits]
    for j, name in enumerate(names):
        if len(bits) == k > 1 and j in bits:
            continue
        if role_of(name) == "label" or resembles_labels(values[:, [j]]):
            groups[f"the column {name!r}" if name else "the index"] = values[:, [j]]
        elif role_of(name) != "index":
            fix = (
                "name it as I, Q or labels, or pass --layout pairs or real to read it by its place"
            )
            raise not_understood(name, f"{fix}, or no-labels to leave it out")
    return groups


def label_variables(tables: dict[str, Table], *, declared: bool = False) -> Groups:
    """The arrays that are labels, by their name or their content."""
    tall = {name: _tall(table.values) for name, table in tables.items()}
    return {
        name: values
        for name, values in tall.items()
        if declared
        or (role_of(name) == "label" and len(values) > 1 and (values == values.real.round()).all())
        or (is_count(len(values)) and resembles_labels(values))
    }


def _tall(values: Array) -> Array:
    """Labels always outnumber their bits, so which way round they lie is never in doubt."""
    matrix = values.reshape(len(values), -1) if values.ndim else values.reshape(1, 1)
    return matrix if len(matrix) >= matrix.shape[1] else matrix.T


def labels_of_file(tables: dict[str, Table]) -> Array:
    """The number of each codeword, from a file that holds nothing but labels."""
    groups = label_variables(tables, declared=len(tables) == 1)
    if len(tables) == 1:
        [values] = groups.values()
        if not is_count(len(values)):
            raise InputError(f"it has {len(values)} labels, which is not 2^k: give one a codeword")
        parts = leading_labels(values, keep=0)
        whole = len(parts) < 2 or sum(part.shape[1] for part in parts) < values.shape[1]
        groups = (
            {"this file": values} if whole else {f"group {j + 1}": p for j, p in enumerate(parts)}
        )
    groups = {name: group for name, group in groups.items() if is_count(len(group))}
    found = agreed_labels(groups, "pass --layout labels=NAME" if len(tables) > 1 else "remove one")
    if found is None:
        raise InputError(f"none of {', '.join(tables)} is 2^k labels")
    return found[1]


def agreed_labels(groups: Groups, fix: str) -> tuple[str, Array] | None:
    """The name and numbers of the one labelling in `groups`. A mere count of the rows gives way."""
    found = {name: _checked(name, group) for name, group in groups.items()}
    counted = {name: numbers for name, numbers in found.items() if (np.diff(numbers) == 1).all()}
    telling = {name: found[name] for name in found if name not in counted} or counted
    if len({numbers.tobytes() for numbers in telling.values()}) > 1:
        raise InputError(f"{' and '.join(telling)} give different labels: {fix}")
    return next(iter(telling.items()), None)


def _checked(name: str, columns: Array) -> Array:
    rows, k = len(columns), bits_of_table(len(columns))
    numbers = _numbers(columns)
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
