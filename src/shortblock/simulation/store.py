"""Result files, CSV or JSON. Writing one adds to it: no stored sample is lost or counted twice."""

import csv
import io
import json
import math
import re
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, fields
from operator import attrgetter
from os import PathLike
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from shortblock.core.errors import InputError, RunError, one_of
from shortblock.io.atomic import check_writable, replacing
from shortblock.io.locks import check_lockable, locked
from shortblock.io.sizes import RESULT_BYTES, check_bytes
from shortblock.simulation.results import Result, Results, Setting, parse_samples

COLUMNS = [field.name for field in fields(Result)]
_NUMERIC = {field.name for field in fields(Result) if re.search("int|float", str(field.type))}
# A spreadsheet runs a cell that starts so as a formula, unless an apostrophe comes first.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class _Stored(Setting):
    """The columns that are read. The others follow from them."""

    stop: str
    seconds: float
    samples: str


def read_results(path: str | PathLike[str]) -> Results:
    """The points in a result file.

    Args:
        path: A .csv or .json file that `simulate` or `merge` wrote, or a spreadsheet's copy of it.
    """
    return _parse(Path(path), _read_rows(Path(path)))


def check_output(path: str | PathLike[str]) -> Results:
    """What `path` holds already, if anything. Refuses a file that adding to would damage."""
    path = check_writable(path)
    if path.exists():  # the other half is room for the largest run
        check_bytes(path, RESULT_BYTES // 2, "add points to a new file")
    held = _held(path)
    check_lockable(path)
    return held


def _held(path: Path) -> Results:
    one_of(f"result format of {path}", path.suffix or "no suffix", (".csv", ".json"))
    if not path.exists() or path.stat().st_size == 0:
        return Results()
    rows = _read_rows(path)
    extra = {name for row in rows for name, value in row.items() if value} - set(COLUMNS)
    if extra:
        raise InputError(
            f"{path} has a column of your own ({min(map(str, extra))!r}), which adding points "
            "would drop: choose another output"
        )
    return _parse(path, rows)


def add_results(path: str | PathLike[str], results: list[Result]) -> None:
    """Join `results` with what `path` holds. Several processes may do so at once."""
    path = Path(path).resolve()
    with locked(path):
        joined = _held(path).merged(results)
        text = to_json(joined) if path.suffix.lower() == ".json" else to_csv(joined)
        check_bytes(path, RESULT_BYTES, "join fewer files", len(data := text.encode()))
        with replacing(path) as draft:
            draft.write_bytes(data)


def merge(files: Iterable[str | PathLike[str]], output: str | PathLike[str]) -> Results:
    """Add the points of `files` to `output`, and return all that it then holds.

    Samples of one point and one seed overlap, and count once. Those of different seeds add up.

    Args:
        files: Result files.
        output: A .csv or .json file, which may hold points already.
    """
    check_output(output)
    add_results(output, [result for file in files for result in read_results(file)])
    return read_results(output)


class Recorder:
    """Adds results to a file as they come, and the last of them on leaving its `with` block.

    A finished point is saved at once, unless saving would take over a tenth of the time. A point
    under way is saved every ten seconds.
    """

    def __init__(self, path: str | PathLike[str] | None) -> None:
        self.path = path
        self.unsaved: dict[str, Result] = {}
        self.next_save = 0.0

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.save()

    def add(self, result: Result) -> None:
        self.unsaved[result.point] = result
        finished = any(result.stop != "interrupted" for result in self.unsaved.values())
        if (started := time.monotonic()) >= self.next_save + (0 if finished else 10):
            self.save()
            self.next_save = started + 10 * (time.monotonic() - started)

    def save(self) -> None:
        try:
            if self.path and self.unsaved:
                add_results(self.path, list(self.unsaved.values()))
        except (OSError, InputError, RunError) as error:
            raise OSError(f"cannot add to {self.path} ({error}): {self._rescued()}") from error
        self.unsaved.clear()

    def _rescued(self) -> str:
        """Puts the unsaved points elsewhere, or failing that in the message, and says which."""
        text = to_csv(Results(self.unsaved.values()))
        self.unsaved.clear()
        try:
            with NamedTemporaryFile(
                "wb", prefix="shortblock-", suffix=".csv", delete=False
            ) as file:
                file.write(text.encode())
        except OSError:
            print(text, file=sys.stderr)
            return "the points that it lacks are printed above, as CSV"
        return f"the points that it lacks are in {file.name}, which merge can add"


def to_json(results: Results) -> str:
    return json.dumps(results.rows(), indent=1) + "\n"


def to_csv(results: Results) -> str:
    return csv_text([COLUMNS, *map(attrgetter(*COLUMNS), results)])


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Rows as CSV, in which a spreadsheet takes no text for a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row
        )
    return text.getvalue()


def _read_rows(path: Path) -> list[dict[str, Any]]:
    try:
        check_bytes(path, RESULT_BYTES, "is it a result file?")
        text = path.read_text(encoding="utf-8-sig")
        rows = json.loads(text) if path.suffix.lower() == ".json" else _csv_rows(text)
        return [dict(row) for row in rows]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from error
    except (ValueError, TypeError, csv.Error) as error:
        raise InputError(f"{path} is not a shortblock result file: {error}") from error


def _csv_rows(text: str) -> list[dict[str, Any]]:
    """Rows below the header, wherever a spreadsheet left it and whatever separator it chose."""
    header = re.search(r"(?im)^(?=.*\bsamples\b)(?=.*\bber_low\b).*?\w[\"' ]*([,;\t|])", text)
    if header is None:
        raise ValueError("it has no header with the columns ber_low and samples")
    lines = csv.reader(
        io.StringIO(text[header.start() :]), delimiter=header[1], skipinitialspace=True
    )
    names = [name.strip().lower() for name in next(lines)]
    rows = []
    for cells in lines:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise ValueError(f"line {lines.line_num} of its table has more cells than the header")
        if any(map(str.strip, cells)):
            rows.append({name: _cell(name, cell) for name, cell in zip(names, cells, strict=False)})
    return rows


def _cell(name: str, text: str) -> str | None:
    if text.startswith("'") and _FORMULA.match(text):
        return text[1:]
    # No number that is read reaches 1,000 with a fraction, so a comma is a decimal comma.
    return (text.replace(",", ".").replace("−", "-") if name in _NUMERIC else text).strip() or None


def _parse(path: Path, rows: list[dict[str, Any]]) -> Results:
    from pydantic import TypeAdapter, ValidationError

    adapter, results = TypeAdapter(_Stored), []
    for number, row in enumerate(rows, 1):
        try:
            stored = adapter.validate_python(row)
            tally = parse_samples(stored.samples)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"{path}, result {number}, column {first['loc'][0]}: {first['msg'].lower()}"
            ) from error
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}, result {number}: its samples are damaged") from error
        if not math.isfinite(stored.ebn0_db + stored.esn0_db + (stored.rsi_db or 0)):
            raise InputError(f"{path}, result {number}: a level in dB is not a finite number")
        results.append(Result.of(stored, tally, stored.stop, stored.seconds))
    return Results().merged(results)
