"""A table of real or complex numbers, from text as people type it and programs save it.

The table runs from the first line of numbers to the last. In it, a column holds either numbers or
words, and any other cell is an error.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shortblock.core.errors import InputError
from shortblock.io.names import numbers_in, role_of
from shortblock.io.readings import about
from shortblock.io.sizes import TEXT_BYTES, TEXT_NUMBERS, check_bytes, check_numbers

Array = NDArray[Any]

_UNSIGNED = r"[\d.]+(?:,\d+)??(?:[eE][+-]?\d+)?"
_MISSING = r"nan|inf|infinity|n/?a|null|none"
_WORDS = re.compile(rf"(?!({_MISSING})$)[^\W\d].*|\d+([-:/])\d+\2\d.*|", re.I)  # or a date or time
_PRINTED = re.compile(r"^(.*= *)? *([\w.]+\()?((?:[\[{]\s*)+)(?=[-+.(\d])([^\0]*[\]}])(.*)", re.M)
_IN_NUMBER = bytes(chr(byte) in "0123456789.eE+-" for byte in range(256))
_AS_ARRAY = "save it as .npy, .npz or .mat"


@dataclass(frozen=True, eq=False)
class Table:
    values: Array
    """Numbers of any shape; `[rows, columns]` from text."""
    names: tuple[str, ...] = ()
    """The header's name for each column, if there is a header."""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.names


def read_text_table(path: Path, *, decimal: str | None = None, max_rows: int) -> Table:
    """The numbers in `path`. `decimal` is "." or ","; by default, the mark that fits the file."""
    check_bytes(path, TEXT_BYTES, _AS_ARRAY)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    if len(text) > 2 * TEXT_NUMBERS:
        inside = np.frombuffer(text.encode().translate(_IN_NUMBER), np.uint8)
        check_numbers(path, int((inside[1:] > inside[:-1]).sum()), TEXT_NUMBERS, _AS_ARRAY)
    if text.count("\n") > 3 * max_rows:  # comments and empty lines have their share
        raise InputError(f"{path} has over {3 * max_rows:,} lines: the limit is {max_rows:,} rows")
    with about(path):
        return _table(text.replace("−", "-").replace("–", "-").replace("\xa0", " "), decimal)


def _table(text: str, decimal: str | None) -> Table:
    plain, printed = _a_row_a_line(_plain(text))
    numbered = enumerate((line.rstrip(" ,;|\t") for line in plain.split("\n")), 1)
    lines = {at: line for at, line in numbered if line}
    rows = _split(list(lines.values()), _delimiter(text, lines, decimal))
    body = _body(dict(zip(lines, rows, strict=True)), decimal)
    width, places = max(map(len, body.values())), list(body)
    cells = np.array([row + [""] * (width - len(row)) for row in body.values()], object)
    values = np.array([_number(cell, decimal) for cell in cells.flat]).reshape(cells.shape)
    good = np.isfinite(values)
    kept = [j for j, some in enumerate(good.any(0)) if some or not _is_words(cells[:, j].tolist())]
    names = _header(text.split("\n", places[0])[: places[0] - 1], cells, kept)
    cells, good = cells[:, kept], good[:, kept]
    if not good.all():
        counts, wrong = good.sum(1), ~good & (cells != "")
        usual = np.bincount(counts).argmax()
        row = (wrong.any(1) if wrong.any() else (counts != usual) * 2 + ~good.all(1)).argmax()
        fault = f"{counts[row]} numbers, where most rows have {usual}"
        raise InputError(
            f"{f'row {row + 1}' if printed else f'line {places[row]}'} has "
            + (f"{cells[wrong][0][:40]!r}, which is not a finite number" if wrong.any() else fault)
            + ": correct it, or start the line with # if it is not data"
        )
    if decimal is None:
        _check_marks(cells)
    if len(kept) == 1 and all(re.fullmatch(f"[01]{{{len(cells[0, 0])}}}", c) for c in cells.flat):
        return Table(np.array([list(cell) for cell in cells.flat], float))  # strings of bits
    return Table(values.take(kept, 1), names)


def _plain(text: str) -> str:
    """Without comments, and with each complex number as one word."""
    if any(mark in text for mark in "#%/"):  # #N/A and #DIV/0! are a spreadsheet's failed cells
        text = re.sub(r'("[^"\n]*")|(?:#(?![A-Z/0]+[!?]|N/A)|(?<!\d)%|//).*', r"\1", text)
    if "(" in text and not re.search(r"\d,\d+ *[;\t]|[;\t] *-?\d+,\d", text):
        text = re.sub(rf"\( *([+-]?{_UNSIGNED}) *, *([+-]?{_UNSIGNED}) *\)", r"\1+\2j", text)
    text = text.replace("+-", "-")
    if re.search(r" [+-]|[+-] ", text) and re.search(r"[\d.*][ijIJ]", text):
        text = re.sub(rf"(?<=[\d.]) *([+-]) *(?={_UNSIGNED}\*?[ijIJ])", r"\1", text)
    return text


def _a_row_a_line(text: str) -> tuple[str, bool]:
    """An array as Python, MATLAB or C spells it, with a line a row; and whether it is one."""
    found = _PRINTED.search(text) if "[" in text or "{" in text else None
    if not found:
        return text, False
    assigned, call, opening, inside, rest = found.groups()
    depth = len("".join(opening.split()))
    wrapped = not assigned and ";" not in inside and re.match(r".{50,}[\d.j],?\n", inside)
    if depth > 1:
        inside = re.sub(rf"(?:[\]}}] *){{{depth - 1}}},?", "\n", inside.replace("\n", " "))
    elif re.search(r"[\]}]", inside[:-1]):
        return text, False  # each line has brackets of its own
    elif call or "j,\n" in inside or (wrapped and "j" in inside):
        inside = re.sub(r"[,\s]+", "\n", inside)
    elif wrapped:
        raise InputError(
            "its brackets may hold one long list or a row a line: end each row with ;, or give "
            "each number a line"
        )
    inside = re.sub(r"[\[\]{}]", " ", inside.replace(";", "\n"))
    return text[: found.start()] + inside + ("" if call else rest) + text[found.end() :], True


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    """The cells of each line. Spaces and tabs may be repeated to align columns."""
    lines = [line.replace("\t", " ") for line in lines] if delimiter == " " else lines
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"it is not a table ({error})") from None
    if len(rows) < len(lines):
        raise InputError("it has a quotation mark that its line does not close: remove it")
    rows = [[cell.strip(" \t,[]{}'") for cell in row] for row in rows]
    return [list(filter(None, row)) for row in rows] if delimiter.isspace() else rows


def _number(cell: str, decimal: str | None) -> complex:
    """The number in `cell`, or NaN."""
    try:
        return float(cell) if decimal != "," or "." not in cell else np.nan
    except ValueError:
        cell = (cell if decimal == "." else cell.replace(",", ".")).lower()
    try:
        if "x" in cell or "b" in cell:
            return float(int(re.sub(r"^b(?=..)", "0b", cell), 0))
        if cell.endswith(("i", "j", "j)")):
            return complex(cell.replace("i", "j").replace("*j", "j"))
        # (1) may be a spreadsheet's -1, and 1D-3 is Fortran's 1e-3.
        return float(cell.replace("d", "e").strip("()" if cell[:1] + cell[-1:] != "()" else ""))
    except (ValueError, OverflowError):
        return np.nan


def _is_number(cell: str, decimal: str | None) -> bool:
    return not cell[:1].isalpha() and abs(_number(cell, decimal)) >= 0  # i and b10 may be names


def _is_words(column: list[str]) -> bool:
    """Whether a column can be left out. One of s2, s0, s1 cannot, since these may be labels."""
    if all(re.fullmatch(r"[^\W\d]\S*\d", cell) for cell in column):
        numbers = [tuple(numbers_in(cell)) for cell in column]
        return len(set(numbers)) < len(numbers) or numbers == sorted(numbers) != numbers[:1]
    return all(map(_WORDS.fullmatch, column))


def _delimiter(text: str, lines: dict[int, str], decimal: str | None) -> str:
    """The one under which a sample of the lines falls into numbers and words."""
    places = [at for at, line in lines.items() if re.match(r"\W*\d", line)] or list(lines)
    sample = [lines[at][:4096] for at in places[:: 1 + len(places) // 256]]
    numbers, scores = {}, {}
    for mark in ";\t|, ":
        cells = [cell for line in sample for cell in _split([line], mark)[0]]
        numbers[mark] = [cell for cell in cells if _is_number(cell, decimal)]
        understood = "".join([*numbers[mark], *filter(_WORDS.fullmatch, cells)])
        scores[mark] = sum(map(str.isdigit, understood)) if numbers[mark] else 0
    best = [mark for mark, score in scores.items() if score == max(scores.values())]
    other = next((mark for mark in best if mark != ","), ",")
    unclear = next((cell for cell in numbers[other] if re.search(r",0*[1-9]", cell)), None)
    if "," not in best or other == "," or decimal == ",":
        return other if "," not in best or decimal == "," else ","
    if unclear is None:
        return ","
    above = [line for line in text.split("\n", places[0])[: places[0] - 1] if line.strip()]
    names = _names(above[-1]) if above else []
    if _understood(names) and len(names) in (1, len(_split(sample[:1], ",")[0])):
        return "," if len(names) > 1 else other
    raise InputError(
        f"the comma in {unclear!r} may part two numbers or be a decimal mark: add a header, or "
        "pass --layout decimal-point or decimal-comma"
    )


def _body(rows: dict[int, list[str]], decimal: str | None) -> dict[int, list[str]]:
    """The rows from the first of numbers to the last, less any header among them."""
    usual = Counter(map(len, reversed(rows.values()))).most_common(1)

    def is_data(at: int) -> bool:
        row = list(filter(None, rows[at]))
        count = sum(_is_number(cell, decimal) for cell in row)
        if count:
            return 2 * count >= len(row) or len(rows[at]) == usual[0][0]
        damaged = re.fullmatch(rf"(?=.*\d)[\W\deij]++|(\W*+({_MISSING}))+", " ".join(row), re.I)
        return bool(damaged) and not any(map(_WORDS.fullmatch, row))

    first, last = (next(filter(is_data, order), 0) for order in (rows, reversed(rows)))
    if not first:
        raise InputError("it has no rows of numbers: add them")
    titles = [row for at, row in rows.items() if at < first]
    body = {at: row for at, row in rows.items() if first <= at <= last and row not in titles}
    # pandas heads columns that have no names 0, 1, 2 …, which makes one row too many.
    top, end = list(filter(None, rows[first])), rows[last]
    spare = (len(body) - 1).bit_count() == 1 or len(top) > 1 or "j" in "".join(end)
    if top == list(map(str, range(len(top)))) and (
        len(top) == len(list(filter(None, end))) - 1 or (len(body).bit_count() > 1 and spare)
    ):
        del body[first]
    return body


def _names(line: str) -> list[str]:
    line = re.sub(r" (#|%|//) .*", "", line.lstrip("#%/ ")).rstrip(" ,;|\t")
    names = re.split(r"[,;|\t]", line) if re.search(r"[,;|\t]", line) else line.split()
    return [name.strip(" \"'") for name in names]


def _understood(names: list[str]) -> bool:
    return 2 * sum(role_of(name) is not None for name in names) > sum(map(bool, names))


def _header(above: list[str], cells: Array, kept: list[int]) -> tuple[str, ...]:
    """Names for the `kept` columns: the nearest that are understood, or else those just above."""
    width = cells.shape[1]
    lines = [line for line in reversed(above) if _understood(_names(line))]
    for line in lines + [line for line in above[-1:] if re.match(r"[^#%/].*[^\W\d]", line)]:
        names, comment = _names(line), line.lstrip().startswith(("#", "%", "//"))
        if len(names) == width - 1 > 1 and len(kept) == width and line in lines and not comment:
            names = ["", *names]  # R and pandas leave the index without a name
        if len(names) != width and len(filled := tuple(filter(None, names))) == len(kept):
            return filled
        if len(names) == width or (len(names) > width and line in lines and not comment):
            for j, name in enumerate(names):
                if name and role_of(name) != "note" and not any(cells[:, j : j + 1].flat):
                    raise InputError(f"the column {name!r} has no values: add them, or remove it")
            return tuple(names[j] for j in kept)
    return ()


def _check_marks(cells: Array) -> None:
    """Refuse 1.5 beside 1,5, and a column that has 1.200 beside 950 and no other fractions."""
    if all(mark in "".join(cells.flat) for mark in ".,"):
        point, comma = (next(cell for cell in cells.flat if mark in cell) for mark in ".,")
        raise InputError(f"{point!r} and {comma!r} have different decimal marks: use one")
    if all(re.fullmatch(r"[+-]?(\d{1,3}|[1-9]\d{0,2}[.,]\d{3})", cell) for cell in cells.flat):
        for column in cells.T:
            marked = next((cell for cell in column if "." in cell or "," in cell), None)
            if marked and any(re.fullmatch(r"[+-]?\d{2,}", cell) for cell in column):
                raise InputError(
                    f"the mark in {marked!r} may group thousands: save without grouping, or pass "
                    "--layout decimal-point or decimal-comma"
                )
