"""Labels as files hold them: whole numbers from 0 or 1, bit strings, or a column for each bit."""

import numpy as np

from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS, bits_of_table
from shortblock.io.columns import Array, Table, not_understood, numbers_in, role_of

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


def _leading(values: Array, keep: int = 1) -> list[Array]:
    """The groups of label columns that `values` starts with, leaving `keep` columns or more."""
    for width in (1, bits_of_table(len(values))):
        if values.shape[1] - width >= keep and resembles_labels(values[:, :width]):
            more = _leading(values[:, width:], keep) if len(values) > 2 else []
            return [values[:, :width], *more]
    return []


def edge_labels(values: Array, side: str | None) -> tuple[Groups, Array]:
    """The label columns at the edges of a table that does not name them, and what lies between."""
    groups, rest = {}, values
    for edge, step in (("first", 1), ("last", -1)):
        found = _leading(rest[:, ::step]) if side in (None, f"labels-{edge}") else []
        for place, group in enumerate(found):
            kind = "column" if group.shape[1] == 1 else "bit columns"
            groups[f"the {'next to ' * place}{edge} {kind}"] = group[:, ::step]
            rest = rest[:, ::step][:, group.shape[1] :][:, ::step]
    if side in ("labels-first", "labels-last") and not groups:
        raise InputError(f"no columns of labels are where {side} says: drop it")
    # With two rows, any 0 above a 1 looks like labels: they are if the rest needs them gone.
    spare = len(groups) == 1 and values.shape[1] % 2 and not values.imag.any()
    if groups and not side and (not spare if len(values) == 2 else np.isin(rest, (0, 1)).all()):
        fix = "pass --layout labels-first, labels-last or no-labels"
        raise InputError(f"the zeros and ones at its edge may be labels or coordinates: {fix}")
    return groups, rest


def named_labels(table: Table) -> Groups:
    """The labels among the columns that are not symbols. Any other must be an index or a time."""
    (values, names), k = table, bits_of_table(len(table.values))
    bits = [j for j in range(len(names)) if np.isin(values[:, j], (0, 1)).all()]
    bits = bits if len(bits) == k > 1 else []
    # b2, b1, b0 are named for their weights. Any other numbers give the bits' order.
    numbers = [numbers_in(names[j]) for j in bits]
    if all(numbers) and numbers != [[weight] for weight in reversed(range(k))]:
        bits.sort(key=lambda j: numbers_in(names[j]))
    groups = {f"the columns {names[bits[0]]} to {names[bits[-1]]}": values[:, bits]} if bits else {}
    for j, name in ((j, name) for j, name in enumerate(names) if j not in bits):
        if role_of(name) == "label" or resembles_labels(values[:, [j]]):
            groups[f"the column {name!r}" if name else "the index"] = values[:, [j]]
        elif role_of(name) != "index":
            fix = "pass --layout pairs to read it by its place, or no-labels to skip it"
            raise not_understood(name, fix)
    return groups


def label_variables(tables: dict[str, Table], *, declared: bool = False) -> Groups:
    """The arrays that are labels, by their name or their content."""
    groups = {}
    for name, (values, _) in tables.items():
        values = values.reshape(len(values) if values.ndim else 1, -1)
        values = values if len(values) >= values.shape[1] else values.T  # labels outnumber bits
        named = role_of(name) == "label" and len(values) > 1 and not (values.real % 1).any()
        if declared or named or (is_count(len(values)) and resembles_labels(values)):
            groups[name] = values
    return groups


def labels_of_file(tables: dict[str, Table]) -> Array:
    """The number of each codeword, `[2**k, 1]`, from a file that holds nothing but labels."""
    groups = label_variables(tables, declared=len(tables) == 1)
    if not groups or not all(is_count(len(group)) for group in groups.values()):
        raise InputError("it does not hold 2^k labels: give one for each codeword")
    if len(tables) == 1:
        [values] = groups.values()
        parts = _leading(values, keep=0)
        parts = parts if sum(part.shape[1] for part in parts) == values.shape[1] else [values]
        groups = {f"column group {place}": part for place, part in enumerate(parts, 1)}
    return agreed_labels(groups, len(next(iter(groups.values()))))[1][:, None]


def agreed_labels(groups: Groups, count: int) -> tuple[str, Array]:
    """The name and numbers of the one labelling in `groups`. A mere count of the rows gives way."""
    found = {name: _checked(name, group, count) for name, group in groups.items()}
    telling = {name: numbers for name, numbers in found.items() if (np.diff(numbers) != 1).any()}
    if len({numbers.tobytes() for numbers in telling.values()}) > 1:
        fix = "remove one, or name a variable with --layout labels=NAME"
        raise InputError(f"{' and '.join(telling)} give different labels: {fix}")
    return next(iter((telling or found).items()), ("their order", np.arange(count)))


def _checked(name: str, columns: Array, count: int) -> Array:
    if len(columns) != count:
        fix = "give one for each, or pass --layout rows or columns"
        raise InputError(f"it has {count} codewords, but {name} has {len(columns)} labels: {fix}")
    k, numbers = bits_of_table(count), _numbers(columns)
    if numbers is None or numbers.max() >= count:
        forms = f"whole numbers from 0 to {count - 1} or from 1 to {count}, or {k} bits each"
        raise InputError(f"the labels in {name} must be {forms}")
    counts = np.bincount(numbers, minlength=count)
    if counts.max() > 1:
        first, second = np.flatnonzero(numbers == counts.argmax())[:2] + 1
        raise InputError(
            f"in {name}, codewords {first} and {second} both have the label {counts.argmax():0{k}b}"
            f" and none has {counts.argmin():0{k}b}: correct one, or pass --layout no-labels"
        )
    return numbers
