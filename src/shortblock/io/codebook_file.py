"""A codebook from a file: which array holds it, which way round it lies, and its labels."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS, bits_of_table
from shortblock.io import labelling
from shortblock.io.arrays import TEXT_SUFFIXES, read_arrays
from shortblock.io.columns import by_name, symbols_of
from shortblock.io.labelling import Groups, is_count
from shortblock.io.layout import Layout
from shortblock.io.names import role_of
from shortblock.io.readings import about, announce
from shortblock.io.text_table import Array, Table

_MAX_ROWS = 2**MAX_TABLE_BITS
_MAX_COLUMNS = 64  # real numbers in the longest codeword


@dataclass(frozen=True, eq=False)
class Imported:
    codewords: Array
    """Complex `[2**k, n]` in the order of their labels, with a peak of about 1."""
    reading: str
    """How the file was understood, in words."""


class _Reading(NamedTuple):
    symbols: Array
    form: str
    labels: Groups


def read_codebook(
    path: str | PathLike[str], labels: str | PathLike[str] | None = None, layout: str | None = None
) -> Imported:
    """The codebook in `path`. `labels` is a second file, whose labels replace any in the first."""
    stated = Layout.parse(layout)
    tables = read_arrays(path, decimal=stated.decimal, max_rows=_MAX_ROWS)
    given: Groups = {}
    if labels is not None:
        others = read_arrays(labels, decimal=".", max_rows=_MAX_ROWS)
        with about(labels):
            given[Path(labels).name] = labelling.labels_of_file(_only(others, stated.labels))[
                :, None
            ]
    with about(path):
        name, table = _points(tables, stated)
        table = Table(stated.sliced(table.values)) if stated.slice else table
        if labels is None and stated.label_side != "no-labels":
            others = _only({key: tables[key] for key in tables if key != name}, stated.labels)
            found = labelling.label_variables(others, declared=stated.labels is not None)
            given = {
                key: group
                for key, group in found.items()
                if len(group) in table.values.shape[:2] or stated.labels or role_of(key) == "label"
            }
        is_text = Path(path).suffix.lower() in TEXT_SUFFIXES
        bare = bool(given) and labels is None
        symbols, form, groups = _only_reading(table, stated, given, bare=bare, is_text=is_text)
        fitting = {key: group for key, group in given.items() if len(group) == len(symbols)}
        for key in given.keys() - fitting.keys():
            if labels or stated.labels or role_of(key) == "label":
                raise InputError(
                    f"it has {len(symbols)} codewords, but {key} {len(given[key])} labels"
                )
        fix = "pass --layout labels=NAME" if fitting else "remove one, or pass --labels FILE"
        agreed = labelling.agreed_labels(fitting if labels else fitting | groups, fix)
        source, order = agreed or ("their order", np.arange(len(symbols)))
    name += stated.slice or ""
    reading = f"{name and name + ': '}{form}, labels from {source}"
    announce(path, f"k={bits_of_table(len(symbols))}, n={symbols.shape[1]}: {reading}")
    return Imported(symbols[np.argsort(order)] / _peak(symbols), reading)


def _peak(symbols: Array) -> float:
    return float(max(np.abs(symbols.real).max(), np.abs(symbols.imag).max()))


def _only(tables: dict[str, Table], name: str | None) -> dict[str, Table]:
    if name is not None and name not in tables:
        known = f"it has {', '.join(tables)}" if any(tables) else "drop it from --layout"
        raise InputError(f"it has no variable {name!r}: {known}")
    return tables if name is None else {name: tables[name]}


def _points(tables: dict[str, Table], stated: Layout) -> tuple[str, Table]:
    """The one array that can be the codewords, and its name."""
    able = tables = _only(tables, stated.points)
    if len(tables) > 1:
        labels = labelling.label_variables(tables)
        able = {
            name: table
            for name, table in tables.items()
            if name not in labels and any(map(is_count, table.values.shape[:2]))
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


def _only_reading(
    table: Table, stated: Layout, given: Groups, *, bare: bool, is_text: bool
) -> _Reading:
    """The one reading that is a codebook. A `bare` table has its labels elsewhere."""
    values, sized = table.values, bool(stated.k or stated.n)
    trusted = sized or stated.axis or stated.parts or stated.label_side
    if values.ndim == 3 and values.shape[2] == 2 and not np.iscomplexobj(values):
        values, bare = values[..., 0] + 1j * values[..., 1], True
    if values.ndim > 2:
        raise InputError(
            f"its shape is {list(values.shape)}: pick a matrix with --layout 'slice=[:,:,0]'"
        )
    is_list = values.ndim < 2 or (len(values) == 1 and not table.names and stated.axis != "rows")
    values, stated = (
        (values.reshape(-1, 1), replace(stated, axis=None)) if is_list else (values, stated)
    )
    if not np.isfinite(values).all():
        row = np.isfinite(values).all(1).argmin()
        raise InputError(f"row {row + 1} holds NaN or infinity: correct it")
    if not values.any():
        raise InputError("every codeword is zero")

    rows, columns = values.shape
    pairs = columns == 2 and not np.iscomplexobj(values) and stated.parts in (None, "pairs")
    if sized and not stated.axis and (columns == 1 or (pairs and (stated.n or 1) > 1)):
        readings = [_flat_list(Table(values, table.names), stated)]
    else:
        axes = _axes(Table(values, table.names), stated, {*map(len, given.values())}, is_text)
        readings = []
        for axis in axes:
            try:
                turned = Table(values, table.names) if axis == "rows" else Table(values.T)
                readings.append(_read(turned, stated, axis, bare))
            except InputError:
                if not readings and (axis == axes[-1] or (rows == columns and not sized)):
                    raise
        if len(readings) < len(axes) and rows < columns and not sized:
            raise _rows_or_columns(rows, columns)
    fitting = [
        reading
        for reading in readings
        if 2 ** (stated.k or 0) in (1, len(reading.symbols))
        and stated.n in (None, reading.symbols.shape[1])
    ]
    if not fitting:
        count, n = readings[0].symbols.shape
        raise InputError(f"it has k={bits_of_table(count)}, n={n}: correct the size in --layout")
    valid = [reading for reading in fitting if not _coinciding(reading.symbols)]
    # One slip in a table of I and Q rows must not leave two long codewords as its only reading.
    if rows < columns and len(fitting) > 1 and valid and (valid[1:] or len(valid[0].symbols) == 2):
        raise _rows_or_columns(rows, columns)
    if not (valid or trusted):
        first, second = _coinciding(fitting[0].symbols)
        raise InputError(
            f"codewords {first} and {second} coincide when read as {fitting[0].form}: correct "
            "one, or state the layout, such as --layout rows, columns or n=N"
        )
    return (valid or fitting)[0]


def _rows_or_columns(rows: int, columns: int) -> InputError:
    return InputError(
        f"{rows} rows of {columns} may be {rows} codewords or {columns}: pass --layout rows or "
        "--layout columns"
    )


def _axes(table: Table, stated: Layout, label_counts: set[int], is_text: bool) -> list[str]:
    """Which of "rows" and "columns" may be the codewords."""
    rows, columns = table.values.shape
    if stated.axis or table.names or not is_count(columns):
        return [stated.axis or "rows"]
    if rows < columns and (
        not is_count(rows) or columns > _MAX_COLUMNS or label_counts == {columns}
    ):
        return ["columns"]
    if not is_count(rows):
        # A tall list that has lost a row must not pass for a few long codewords.
        whole = np.iscomplexobj(table.values) and (rows < 2 * columns - 1 or not is_text)
        return ["columns" if stated.k or stated.n or (whole and columns > 2) else "rows"]
    both = (
        stated.k or stated.n or (rows < columns and label_counts != {rows}) or rows == columns > 2
    )
    return ["rows", "columns"] if both else ["rows"]


def _read(table: Table, stated: Layout, axis: str, bare: bool) -> _Reading:
    """`table` has a row for each codeword."""
    values, side, groups = table.values, stated.label_side, {}
    if not is_count(len(values)):
        if np.isin(values, (0, 1)).all():
            raise _not_binary_codewords()
        raise InputError(
            f"it has {len(values):,} {axis} of numbers, but a codebook has 2^k codewords, from 2 "
            f"to {_MAX_ROWS:,}: look for one that is missing or extra, or pass --layout columns, "
            "or n=N for a flat list"
        )
    if table.names and side not in ("labels-first", "labels-last"):
        data, others = by_name(table, by_place=stated.parts is not None)
        groups = labelling.named_labels(others) if side is None or not data.names else {}
        if np.iscomplexobj(data.values) and not np.iscomplexobj(values):
            return _Reading(data.values, "a codeword a row, named I and Q columns", groups)
        values, groups = (data.values, groups) if data.names else (values, {})
    parts = stated.parts
    if side is None and parts is None and len(values) > 2 and labelling.resembles_labels(values):
        raise InputError(
            "it looks like labels alone: give the codewords' file and pass this one as --labels, "
            "or pass --layout binary if these are codewords, or no-labels if coordinates"
        )
    binary = np.isin(values, (0, 1)).all() and not np.iscomplexobj(values)
    if binary and side is None and parts is None:
        if not _is_linear(values):
            raise _not_binary_codewords()
        parts = "binary"
    if side or not (bare or binary):
        edges, values = labelling.edge_labels(values, side)
        groups |= edges
    if parts == "binary":
        if not np.isin(values, (0, 1)).all():
            raise InputError("it holds more than zeros and ones: drop --layout binary")
        return _Reading(1 - 2 * values + 0j, f"a codeword a {axis[:-1]}, bits sent as BPSK", groups)
    if parts is None and stated.n == values.shape[1] and not np.iscomplexobj(values):
        parts = "real"
    symbols, form = symbols_of(values, parts)
    return _Reading(symbols, f"a codeword a {axis[:-1]}, {form}", groups)


def _flat_list(table: Table, stated: Layout) -> _Reading:
    """Codewords that follow one another. Packing tables give all real parts first."""
    values, parts = table.values, stated.parts
    if table.names and parts is None:
        data, others = by_name(table)
        values = data.values if not others.names else _read(table, stated, "rows", True).symbols
    if values.shape[1] == 1 and not np.iscomplexobj(values):
        count = 2 ** (stated.k or 0)
        if parts is None and stated.k and len(values) == count * (stated.n or 1):
            parts = "real"
        if parts is None and (stated.n == 1 or (not stated.n and len(values) == 2 * count)):
            raise InputError("its list may be in any order: add pairs, halves or real to --layout")
        parts = parts or "halves"
    symbols, form = symbols_of(values.reshape(1, -1), parts)
    n = stated.n or symbols.size // 2 ** (stated.k or 0)
    if not n or symbols.size % n or not is_count(symbols.size // n):
        raise InputError(
            f"its {symbols.size:,} symbols ({form}) are not 2^k codewords of that size: correct "
            "the size in --layout"
        )
    return _Reading(symbols.reshape(-1, n), f"a flat list, {form}", {})


def _coinciding(symbols: Array) -> list[int]:
    """The places, from 1, of two equal codewords, if there are any."""
    rounded = np.round(symbols / (_peak(symbols) or 1), 7) + 0  # adding 0 turns -0 into 0
    seen: dict[bytes, int] = {}
    for place, row in enumerate(rounded, 1):
        if (earlier := seen.setdefault(row.tobytes(), place)) != place:
            return [earlier, place]
    return []


def _is_linear(bits: Array) -> bool:
    """Whether the rows are closed under XOR."""
    words = {int.from_bytes(row) for row in map(bytes, np.packbits(bits.astype(bool), 1))}
    span = {0}
    for word in words:
        if word not in span and len(span) <= len(words):
            span |= {word ^ other for other in span}
    return span == words and len(words) == len(bits)


def _not_binary_codewords() -> InputError:
    return InputError(
        "its zeros and ones are not the 2^k words of a linear code: name a generator or "
        "parity-check matrix as bpsk+FILE, or pass --layout binary for codewords, or pairs or real "
        "for coordinates"
    )
