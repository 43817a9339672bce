"""A codebook from a file: which array holds it, which way round it lies, and its labels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np

from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.io.arrays import read_arrays
from shortblock.io.columns import role_of, split_columns
from shortblock.io.labelling import Array, agreed_labels, leading_labels, resembles_labels
from shortblock.io.layout import Layout
from shortblock.io.text_table import Table

_MAX_ROWS = 2**MAX_TABLE_BITS
_MAX_COLUMNS = 64  # real numbers in the longest codeword


@dataclass(frozen=True, eq=False)
class Imported:
    codewords: Array
    """Complex `[2**k, n]` in the order of their labels, with a peak of about 1."""
    reading: str
    """How the file was understood, in words."""


def read_codebook(
    path: str | PathLike[str], labels: str | PathLike[str] | None = None, layout: str | None = None
) -> Imported:
    """The codebook in `path`. `labels` is a second file, whose labels replace any in the first."""
    hints = Layout.parse(layout)
    tables = read_arrays(path, decimal=hints.decimal, max_rows=_MAX_ROWS)
    given = None
    if labels is not None:
        label_tables = read_arrays(labels, decimal=".", max_rows=_MAX_ROWS)
        with _about(labels):
            given = _file_labels(label_tables, hints.labels)
    with _about(path):
        name, table = _points(tables, hints.points)
        beside = {}
        if given is None and hints.label_side != "no-labels":
            others = {key: other for key, other in tables.items() if key != name}
            beside = _label_variables(others, hints.labels, table.values.shape)
        counts = {len(group) for group in beside.values()} if given is None else {len(given)}
        values, axis = _a_row_each(table, hints.axis, counts)
        if not np.isfinite(values).all():
            row = np.flatnonzero(~np.isfinite(values).all(1))[0]
            raise InputError(f"codeword {row + 1} holds NaN or infinity: correct it")
        if (beside or table.values.ndim == 3) and hints.label_side is None:
            hints = replace(hints, label_side="no-labels")
        columns = split_columns(values, table.columns if axis == "row" else (), hints)
        if given is None:
            groups = {key: group for key, group in beside.items() if len(group) == len(values)}
            fix = "pass --layout labels=NAME" if beside else "remove one, or pass --labels FILE"
            found = agreed_labels(groups | columns.labels, fix)
            source, order = found or ("their order", np.arange(len(values)))
        elif len(given) == len(values):
            source, order = Path(labels or "").name, given
        else:
            raise InputError(f"it has {len(values)} codewords, but {labels} {len(given)} labels")
        peak = max(np.abs(columns.symbols.real).max(), np.abs(columns.symbols.imag).max())
        if peak == 0:
            raise InputError("every codeword is zero")
    reading = f"{name and name + ': '}a codeword a {axis}, {columns.form}, labels from {source}"
    return Imported(columns.symbols[np.argsort(order)] / peak, reading)


@contextmanager
def _about(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _is_count(size: int) -> bool:
    return 2 <= size <= _MAX_ROWS and size.bit_count() == 1


def _variable(tables: dict[str, Table], name: str) -> Table:
    if name not in tables:
        known = f"it has {', '.join(tables)}" if any(tables) else "drop it from --layout"
        raise InputError(f"it has no variable {name!r}: {known}")
    return tables[name]


def _points(tables: dict[str, Table], wanted: str | None) -> tuple[str, Table]:
    """The one array that can be the codewords, and its name."""
    if wanted is not None:
        return wanted, _variable(tables, wanted)
    if len(tables) == 1:
        return next(iter(tables.items()))
    labelled = _label_variables(tables, None, None)
    able = {
        name: table
        for name, table in tables.items()
        if name not in labelled and any(map(_is_count, table.values.shape[:2]))
    }
    parts = {role_of(name): name for name in able}
    if len(able) == 2 and set(parts) == {"I", "Q"}:
        real, imaginary = able[parts["I"]].values, able[parts["Q"]].values
        if real.shape == imaginary.shape:
            return f"{parts['I']} and {parts['Q']}", Table(real + 1j * imaginary)
    if len(able) != 1:
        listed = ", ".join(f"{name} {list(tables[name].values.shape)}" for name in able or tables)
        raise InputError(
            f"it is unclear which holds the codewords, of {listed}: pass --layout points=NAME"
        )
    return next(iter(able.items()))


def _tall(values: Array) -> Array:
    """Labels as `[2**k, 1 or k]`. They always outnumber their bits, so this is never in doubt."""
    matrix = values.reshape(len(values), -1) if values.ndim else values.reshape(1, 1)
    return matrix if len(matrix) >= matrix.shape[1] else matrix.T


def _label_variables(
    tables: dict[str, Table], wanted: str | None, shape: tuple[int, ...] | None
) -> dict[str, Array]:
    """The arrays that are labels, by their name or content, for codewords of `shape`."""
    chosen = tables if wanted is None else {wanted: _variable(tables, wanted)}
    found = {}
    for name, table in chosen.items():
        values = _tall(table.values)
        declared = wanted or (role_of(name) == "label" and (values == values.real.round()).all())
        fits = _is_count(len(values)) and (shape is None or len(values) in shape[:2])
        if declared and shape is not None and len(values) > 1 and not fits:
            raise InputError(f"{name} has {len(values)} labels for an array of {list(shape)}")
        if fits and (declared or resembles_labels(values)):
            found[name] = values
    return found


def _file_labels(tables: dict[str, Table], wanted: str | None) -> Array:
    """The number of each codeword, from a file of labels."""
    if len(tables) > 1 or wanted is not None:
        groups = _label_variables(tables, wanted, None)
    else:
        values = _tall(_without_numbered_header(next(iter(tables.values())).values))
        if not _is_count(len(values)):
            raise InputError(f"it has {len(values)} labels, which is not 2^k: give one a codeword")
        leading = leading_labels(values, keep=0)
        groups = {f"column group {index + 1}": group for index, group in enumerate(leading)}
        if len(leading) < 2 or sum(group.shape[1] for group in leading) < values.shape[1]:
            groups = {"this file": values}
    found = agreed_labels(groups, "pass --layout labels=NAME" if len(tables) > 1 else "remove one")
    if found is None:
        raise InputError(f"none of {', '.join(tables)} is 2^k labels")
    return found[1]


def _without_numbered_header(values: Array) -> Array:
    """Drop the row 0, 1, 2 … with which pandas heads columns that have no names."""
    extra_row = values.ndim == 2 and _is_count(len(values) - 1)
    return values[1:] if extra_row and (values[0] == np.arange(values.shape[1])).all() else values


def _a_row_each(table: Table, axis: str | None, label_counts: set[int]) -> tuple[Array, str]:
    """`[2**k, columns]`, and whether the file gave a codeword a "row" or a "column"."""
    values = table.values
    if values.ndim == 3 and values.shape[2] == 2 and not np.iscomplexobj(values):
        values = values[..., 0] + 1j * values[..., 1]
    if values.ndim > 2:
        raise InputError(f"its shape is {list(values.shape)}: save [2**k, n] or [2**k, n, 2]")
    values = _without_numbered_header(values if values.ndim == 2 else values.reshape(-1, 1))
    rows, columns = values.shape
    if axis is None:
        axis = "rows"
        if rows < columns and _is_count(columns) and not table.columns:
            if not _is_count(rows) or columns > _MAX_COLUMNS or label_counts == {columns}:
                axis = "columns"
            elif label_counts != {rows}:
                raise InputError(
                    f"{rows} rows of {columns} may be {rows} codewords or {columns}: pass "
                    "--layout rows or --layout columns"
                )
    values = values if axis == "rows" else values.T
    if not _is_count(len(values)):
        raise InputError(
            f"it has {len(values):,} {axis} of numbers, but a codebook has 2^k codewords, from 2 "
            f"to {_MAX_ROWS:,}: look for one that is missing or extra"
        )
    return values, axis[:-1]
