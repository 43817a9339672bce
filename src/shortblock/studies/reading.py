"""From a study file's text to checked tables: the scale applied, and every case spelt out."""

import math
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from shortblock.core.errors import InputError, one_of, whole_number
from shortblock.studies.schema import Document, Table

Parsed = TypeVar("Parsed", bound=Table)

MAX_CASES = 10_000
SPREADING_KEYS = ("vary", "cases", "seeds", "quick")
_SCALED = ("train", "simulate", "sweep", "model", "curve", "geometry")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in the study a mistake lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from error


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("it is not UTF-8 text: save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error


def read_document(text: str, scale: str) -> tuple[Document, list[str]]:
    """The document at `scale`, and a line for each table that the scale cuts."""
    try:
        document = parse(Document, _plain_keys(tomllib.loads(text)))[0]
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"it is not valid TOML: {error}") from error
    cuts = []
    for section in _SCALED:
        tables = getattr(document, section)
        for table in tables if isinstance(tables, list) else [tables]:
            quick = _table_at(table, "quick")
            if scale == "quick" and quick:
                name = table.get("name", table.get("model", table.get("modem", "")))
                changes = "; ".join(_changes(table, quick))
                cuts.append(f"{section} {name}".strip() + f": {changes}")
                table.update(overlaid(table, quick))
    return document, list(dict.fromkeys(cuts))


def parse(
    kind: type[Parsed], table: dict[str, Any], others: Iterable[str] = ()
) -> tuple[Parsed, dict[str, Any]]:
    """`table` as a `kind`, and those of its keys that are among the `others`."""
    check_keys(table, [*kind.model_fields, *others])
    own = {key: value for key, value in table.items() if key in kind.model_fields}
    try:
        return kind(**own), {key: table[key] for key in table if key not in own}
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if not first["loc"]:
            raise InputError(problem) from error
        if first["type"] == "missing":
            raise InputError(f"the key {first['loc'][0]!r} is missing: add it") from error
        key = ".".join(map(str, first["loc"][:2] if len(first["loc"]) > 2 else first["loc"][:1]))
        if len(first["loc"]) > 2:
            problem = "must be a value, a list of values or a range, { min = 0, max = 1 }"
        raise InputError(f"{key} {problem}, not {first['input']!r:.60}") from error


def check_keys(table: Iterable[str], known: Iterable[str]) -> None:
    choices = list(dict.fromkeys(known))
    for key in table:
        one_of("key", key, choices)


def cases_of(table: dict[str, Any]) -> list[dict[str, Any]]:
    """`table` once for each of its `cases`, `seeds` and combinations of `vary`."""
    table = dict(table)
    vary, cases = _table_at(table, "vary"), table.pop("cases", [{}])
    if "seeds" in table:
        vary = {**vary, "seed": [*range(whole_number("seeds", table.pop("seeds"), 1, MAX_CASES))]}
    if not (cases and isinstance(cases, list) and all(isinstance(case, dict) for case in cases)):
        raise InputError("cases must be a list of tables, such as [{ k = 4 }, { k = 8 }]")
    for key, values in vary.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"vary.{key} must be a list with a value or more, not {values!r:.60}")
    if len(cases) * math.prod(map(len, vary.values())) > MAX_CASES:
        raise InputError(f"it has over {MAX_CASES:,} cases: vary less")
    return [
        overlaid(table, case) | dict(zip(vary, values, strict=True))
        for case in cases
        for values in product(*vary.values())
    ]


def overlaid(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes`. Tables within them are overlaid too."""
    return base | {
        key: overlaid(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _table_at(table: dict[str, Any], key: str) -> dict[str, Any]:
    """Takes `key` out of `table`."""
    value = table.pop(key, {})
    if not isinstance(value, dict):
        raise InputError(f"{key} must be a table, as in {key} = {{ k = … }}, not {value!r:.60}")
    return value


def _plain_keys(value: Any) -> Any:
    """Keys in any letter case, and with a flag's hyphens, mean the same."""
    if isinstance(value, list):
        return [*map(_plain_keys, value)]
    if not isinstance(value, dict):
        return value
    plain: dict[str, Any] = {}
    for key, inner in value.items():
        if (name := key.strip().lower().replace("-", "_")) in plain:
            raise InputError(f"the key {name!r} is given twice, in two spellings: keep one")
        plain[name] = _plain_keys(inner)
    return plain


def _changes(table: dict[str, Any], quick: dict[str, Any]) -> Iterator[str]:
    for key, value in quick.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            yield from _changes(table[key], value)
        elif key == "cases" and isinstance(value, list) and isinstance(table.get(key), list):
            yield f"{len(value)} cases instead of {len(table[key])}"
        elif key in table:
            yield f"{key} {value} instead of {table[key]}"
    if added := [f"{key} {value}" for key, value in quick.items() if key not in table]:
        yield f"{', '.join(added)} instead of the default{'s' * bool(added[1:])}"
