"""A codebook from a file: which array holds it, which way round it lies, and its labels."""

from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS, bits_of_table
from shortblock.io import labelling
from shortblock.io.arrays import read_arrays
from shortblock.io.columns import Array, Table, by_name, role_of, symbols_of
from shortblock.io.labelling import Groups, is_count
from shortblock.io.layout import Layout
from shortblock.io.readings import about, announce

_MAX_ROWS = 2**MAX_TABLE_BITS
_MAX_COLUMNS = 64  # real numbers in a codeword, beyond which a row is taken for one only if stated


class Imported(NamedTuple):
    codewords: Array
    """Complex `[2**k, n]` in the order of their labels, with a peak of about 1."""
    reading: str
    """How the file was understood, in words."""


def read_codebook(
    path: str | PathLike[str], labels: str | PathLike[str] | None = None, layout: str | None = None
) -> Imported:
    """The codebook in `path`. `labels` is a second file, whose labels replace any in the first."""
    stated, given = Layout.parse(layout), Groups()
    trusted = stated.k or stated.n or stated.axis or stated.parts or stated.label_side
    decimal = {"decimal-point": ".", "decimal-comma": ","}.get(stated.mark or "")
    tables = read_arrays(path, decimal=decimal, max_rows=_MAX_ROWS)
    if labels is not None:
        others = read_arrays(labels, decimal=".", max_rows=_MAX_ROWS)
        with about(labels):
            given[Path(labels).name] = labelling.labels_of_file(_only(others, stated.labels))
    with about(path):
        name, table = _points(_only(tables, stated.points))
        table = Table(stated.sliced(table.values)) if stated.slice else table
        if labels is None and stated.label_side != "no-labels":
            others = _only({key: tables[key] for key in tables if key != name}, stated.labels)
            given = labelling.label_variables(others, declared=bool(stated.labels))
        counts = {len(group) for group in given.values()} & {*table.values.shape[:2]}
        symbols, form, groups = _symbols(table, stated, counts, bare=bool(counts) and not labels)
        k, n = bits_of_table(len(symbols)), symbols.shape[1]
        if (stated.k or k, stated.n or n) != (k, n):
            raise InputError(f"it has k={k}, n={n} when read as {form}: correct --layout")
        if not trusted and (twins := _twins(symbols)):
            fix = "correct one, or state the layout, as in --layout rows, columns or n=2"
            raise InputError(f"codewords {twins} coincide when read as {form}: {fix}")
        if not (labels or stated.labels):
            given = {v: g for v, g in given.items() if len(g) == 2**k or role_of(v) == "label"}
        source, order = labelling.agreed_labels(given if labels else given | groups, 2**k)
    name += stated.slice or ""
    reading = f"{name and name + ': '}{form}, labels from {source}"
    announce(path, f"k={k}, n={n}: {reading}")
    peak = max(np.abs(symbols.real).max(), np.abs(symbols.imag).max())
    return Imported(symbols[np.argsort(order)] / peak, reading)


def _only(tables: dict[str, Table], name: str | None) -> dict[str, Table]:
    if name is not None and name not in tables:
        known = f"it has {', '.join(tables)}" if any(tables) else "drop it from --layout"
        raise InputError(f"it has no variable {name!r}: {known}")
    return tables if name is None else {name: tables[name]}


def _points(tables: dict[str, Table]) -> tuple[str, Table]:
    """The one array that can be the codewords, and its name."""
    labels = labelling.label_variables(tables) if len(tables) > 1 else {}
    shapes = {name: [*tables[name].values.shape] for name in tables if name not in labels}
    able = [name for name in shapes if len(tables) == 1 or any(map(is_count, shapes[name][:2]))]
    i, q = (next((name for name in able if role_of(name) == part), None) for part in "IQ")
    if len(able) == 2 and i and q and shapes[i] == shapes[q]:
        return f"{i} and {q}", Table(tables[i].values + 1j * tables[q].values)
    if len(able) != 1:
        listed = ", ".join(f"{name} {[*tables[name].values.shape]}" for name in able or tables)
        raise InputError(f"the codewords may be any of {listed}: pass --layout points=NAME")
    return able[0], tables[able[0]]


def _symbols(
    table: Table, stated: Layout, label_counts: set[int], *, bare: bool
) -> tuple[Array, str, Groups]:
    """Complex `[2**k, n]`, how they lay, and any labels among them, of which `bare` has none."""
    (values, names), side, parts, groups = table, stated.label_side, stated.parts, Groups()
    if values.ndim == 3 and values.shape[2] == 2 and not np.iscomplexobj(values):
        values, bare = values[..., 0] + 1j * values[..., 1], True
    if values.ndim > 2:
        raise InputError(f"it is {[*values.shape]}: pick a matrix with --layout 'slice=[:,:,0]'")
    if not np.isfinite(values).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0] + 1
        raise InputError(f"row {row} holds NaN or infinity: correct it")
    if not values.any():
        raise InputError("every codeword is zero: save other values")
    if values.ndim < 2 or (len(values) == 1 and not names):
        values, stated = values.reshape(-1, 1), stated._replace(axis=None)
    axis = stated.axis or ("rows" if names else _axis(values, stated, label_counts))
    values, joined = values if axis == "rows" else values.T, False
    if names and axis == "rows" and side in (None, "no-labels"):
        data, others = by_name(table, by_place=parts is not None)
        groups = {} if side and data.names else labelling.named_labels(others)
        joined = data.values.dtype != values.dtype
        values, groups = (data.values, groups) if data.names else (values, {})
    if axis == "rows" and _is_list(values, stated):
        return *_flat_list(values, stated), groups
    symbols, form, edges = _codewords(values, stated, axis, bare=bare or joined)
    return (
        symbols,
        f"a codeword a {axis[:-1]}, {'named I and Q' if joined else form}",
        groups | edges,
    )


def _codewords(
    values: Array, stated: Layout, axis: str, *, bare: bool
) -> tuple[Array, str, Groups]:
    """As `_symbols`, for a matrix with a row for each codeword."""
    side, parts, is_real, groups = stated.label_side, stated.parts, np.isrealobj(values), Groups()
    binary = is_real and np.isin(values, (0, 1)).all()
    if not (side or parts) and is_count(len(values)) and labelling.resembles_labels(values):
        fix = "give it as --labels, or pass --layout binary for codewords or no-labels for points"
        raise InputError(f"it looks like labels alone: {fix}")
    if binary and not (side or parts or (is_count(len(values)) and _is_linear(values))):
        raise InputError(
            "its zeros and ones are not the words of a linear code: give a generator or parity-"
            "check matrix as bpsk+FILE, or pass --layout binary for codewords or pairs for points"
        )
    if not is_count(len(values)):
        raise InputError(
            f"it has {len(values):,} {axis} of numbers, but a codebook has 2^k, up to {_MAX_ROWS:,}"
            ": look for one that is missing or extra, or pass --layout columns, or n=N for a list"
        )
    if side or not (bare or binary):
        groups, values = labelling.edge_labels(values, side)
    if parts == "binary" or (binary and not (side or parts)):
        if not np.isin(values, (0, 1)).all():
            raise InputError("it holds more than zeros and ones: drop --layout binary")
        return 1 - 2 * values + 0j, "bits sent as BPSK", groups
    one_each = is_real and stated.n == values.shape[1]
    return *symbols_of(values, parts or ("real" if one_each else None)), groups


def _axis(values: Array, stated: Layout, label_counts: set[int]) -> str:
    """Whether "rows" or "columns" are the codewords."""
    rows, columns = values.shape
    ways = {"rows": values, "columns": values.T}
    # A long list with a row lost or repeated must not pass for a few long codewords.
    near_square = 2 < columns <= rows < 2 * columns and (rows == columns or values.imag.any())
    if _is_list(values, stated) or not (rows < columns or near_square or stated.k or stated.n):
        return "rows"
    able = [axis for axis in ways if is_count(len(ways[axis]))] or ["rows"]
    for fitting in (
        [axis for axis in ways if len(ways[axis]) == 2**stated.k],
        [axis for axis in ways if ways[axis].shape[1] in (stated.n, 2 * stated.n)],
        [axis for axis in ways if len(ways[axis]) in label_counts],
        [axis for axis in ways if ways[axis].shape[1] <= _MAX_COLUMNS],
        [axis for axis in ways if len(able) > 1 and rows > 2 and not _twins(ways[axis])],
    ):
        able = [axis for axis in able if axis in fitting] or able
    if len(able) > 1 and rows < columns and (stated.parts or not np.isin(values, (0, 1)).all()):
        fix = "pass --layout rows or --layout columns"
        raise InputError(f"{rows} rows of {columns} may be {rows} codewords or {columns}: {fix}")
    return able[0]


def _is_list(values: Array, stated: Layout) -> bool:
    """Whether the stated size is to cut a column of numbers, or one of I and one of Q."""
    if values.shape[1] == 2 and np.isrealobj(values) and stated.parts in (None, "pairs"):
        return stated.n > 1 and not stated.axis and len(values) != 2**stated.k
    return values.shape[1] == 1 and bool(stated.k or stated.n)


def _flat_list(values: Array, stated: Layout) -> tuple[Array, str]:
    """Codewords that follow one another. Packing tables give all real parts first."""
    if values.shape[1] == stated.n == 2 and not (stated.parts or stated.k):
        raise InputError("a row may be one symbol or two: add pairs or real to --layout")
    parts = "pairs" if values.shape[1] == 2 else stated.parts
    if parts is None and np.isrealobj(values):
        parts = "real" if stated.k and len(values) == 2**stated.k * (stated.n or 1) else "halves"
        if parts == "halves" and (stated.n == 1 or (not stated.n and len(values) == 2 << stated.k)):
            raise InputError("its list may be in any order: add pairs, halves or real to --layout")
    symbols, form = symbols_of(values.reshape(1, -1), parts)
    n = stated.n or symbols.size >> stated.k
    if not n or symbols.size % n or not is_count(symbols.size // n):
        raise InputError(f"its {symbols.size:,} symbols ({form}) do not fit the size in --layout")
    return symbols.reshape(-1, n), f"a flat list, {form}"


def _twins(rows: Array) -> str:
    """The places of two equal rows, in words, if there are any."""
    seen: dict[bytes, int] = {}
    for place, row in enumerate(np.round(rows / (abs(rows).max() or 1), 12) + 0, 1):  # -0 + 0 is 0
        if (earlier := seen.setdefault(row.tobytes(), place)) != place:
            return f"{earlier} and {place}"
    return ""


def _is_linear(bits: Array) -> bool:
    """Whether the rows are distinct, and closed under XOR."""
    words, span = {int.from_bytes(row.tobytes()) for row in np.packbits(bits > 0, 1)}, {0}
    for word in words:
        if word not in span and len(span) <= len(words):
            span |= {word ^ other for other in span}
    return span == words and len(words) == len(bits)
