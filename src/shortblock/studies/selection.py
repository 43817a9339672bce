"""Rows, and how a study picks and groups them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shortblock.simulation.naming import LINK_FIELDS
from shortblock.studies.schema import Range, Selector

Row = dict[str, Any]


def fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, Range):
        return isinstance(value, int | float) and wanted.min <= value <= wanted.max
    if isinstance(wanted, list):
        return any(fits(value, one) for one in wanted)
    if isinstance(value, str) and isinstance(wanted, str):
        return value.casefold() == wanted.casefold()
    if isinstance(value, float) and isinstance(wanted, int | float):
        return math.isclose(value, wanted, rel_tol=1e-9, abs_tol=1e-9)
    return bool(value == wanted)


def matches(row: Mapping[str, Any], selector: Selector) -> bool:
    return all(fits(row.get(column), wanted) for column, wanted in selector.items())


def may_match(labels: Mapping[str, Any], selector: Selector) -> bool:
    """Whether a row that starts with `labels` could match, whatever is measured for it."""
    return all(fits(labels[key], wanted) for key, wanted in selector.items() if key in labels)


def select(rows: Iterable[Row], *selectors: Selector) -> list[Row]:
    return [row for row in rows if all(matches(row, selector) for selector in selectors)]


def grouped(rows: Iterable[Row], columns: Sequence[str]) -> list[list[Row]]:
    """The rows that agree in `columns`, in the order of their first."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row.get(column) for column in columns), []).append(row)
    return list(groups.values())


def varying(rows: Sequence[Mapping[str, Any]], columns: Iterable[str] | None = None) -> list[str]:
    """Those of `columns`, or of all, that have more than one value."""
    names = columns_of(rows) if columns is None else columns
    return [name for name in names if len({row.get(name) for row in rows}) > 1]


def unfair_columns(rows: Sequence[Row], y: str) -> list[str]:
    """What differs among `rows` and bears on comparing their `y`: the link, and a BLER's block."""
    return varying(rows, [*(["k", "n"] if y.startswith("bler") else []), *LINK_FIELDS])


def columns_of(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    return list({column: None for row in rows for column in row})
