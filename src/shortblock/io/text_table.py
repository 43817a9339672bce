"""A table of real or complex numbers, from text as people type it and programs save it."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortblock.core.errors import InputError
from shortblock.io.sizes import TEXT_BYTES, TEXT_NUMBERS, check_bytes, check_numbers

_UNSIGNED = r"[\d.][\d.,]*(?:[eE][+-]?\d+)?"
_REAL = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|%|//")  # but #N/A is a spreadsheet's failed cell
_BRACKETED_PAIR = re.compile(rf"\( *({_REAL}) *, *({_REAL}) *\)")
_SPACED_IMAGINARY = re.compile(rf"(?<=[\d.]) *([+-]) *(?={_UNSIGNED}\*?[ijIJ])")
_ACCOUNTED = re.compile(rf"\({_UNSIGNED}\)")  # a spreadsheet may mean minus by these brackets
_NOTE = re.compile(r"[,;\t] *(?!(?:nan|inf|infinity|n/?a|[ij])\b)[^\W\d].*", re.IGNORECASE)
_PLAIN = str.maketrans({"−": "-", "–": "-", "\xa0": " ", "|": ";"} | dict.fromkeys("[]{}'", " "))
_BARE = re.compile(r"(?:[\d.,;\t +-]++|(?<=[\d.])[eE])*+")
_SOME_NUMBER = re.compile(r"\d|nan|inf", re.IGNORECASE)
_NUMBER_FIRST = re.compile(r"[\s,;(]*[+-]?\.?\d")
_IN_NUMBER = bytes(chr(byte) in "0123456789.eE+-" for byte in range(256))
_AS_ARRAY = "save it as .npy, .npz or .mat"
_MARKS = {".": "point", ",": "comma"}
_SAMPLE = 4096  # lines that decide what a comma means


@dataclass(frozen=True, eq=False)
class Table:
    values: NDArray[Any]
    """Numbers of any shape; `[rows, columns]` from text."""
    columns: tuple[str, ...] = ()
    """The header's name for each column, if there is a header."""


class _Line(NamedTuple):
    number: int
    text: str
    comment: str
    noted: bool
    """Whether a last column of words was cut from the text."""


def read_text_table(path: Path, *, decimal: str | None = None, max_rows: int) -> Table:
    """The numbers in `path`, less titles, comments and empty rows.

    `decimal` is the decimal mark, "." or ","; by default, the one that fits the file.
    """
    lines = [_clean(number, line) for number, line in _filled_lines(path, max_rows)]
    guessed, decimal = decimal is None, decimal or _decimal_mark(path, lines)
    rows = [_numbers(line.text, decimal) for line in lines]
    found = [index for index, row in enumerate(rows) if row]
    if not found:
        for line in lines:
            if _looks_numeric(line.text):
                raise _bad_cell(path, line, decimal)
        advice = "remove the column of words that starts each row" if len(lines) > 2 else "add them"
        raise InputError(f"{path} has no rows of numbers: {advice}")

    width = Counter(len(rows[index]) for index in found).most_common(1)[0][0]
    if rows[found[0]] == list(range(width - 1)) and lines[found[0]].text[0] in ",;\t":
        rows[found.pop(0)] = []  # the header of a DataFrame with an index and no column names
    first, last = found[0], found[-1]
    titles = {line.text for line in lines[:first]}
    for index, (line, row) in enumerate(zip(lines, rows, strict=True)):
        if row and len(row) != width:
            raise InputError(
                f"{path}, line {line.number}: {len(row)} numbers, where most rows have {width}; "
                "complete the row, or start it with # if it is not data"
            )
        cells = [] if row else _cells(line.text, decimal)
        inside = first < index < last and line.text not in titles
        if cells and (inside or (len(cells) == width and _mistyped(cells))):
            raise _bad_cell(path, line, decimal)
    if guessed:
        _refuse_thousands(path, [lines[index] for index in found], decimal)
    names = _header(lines[:first], width, noted=any(lines[index].noted for index in found))
    return Table(np.array([rows[index] for index in found]), names)


def _filled_lines(path: Path, max_rows: int) -> list[tuple[int, str]]:
    """The lines that are not empty, with their numbers, if the file is within the limits."""
    check_bytes(path, TEXT_BYTES, _AS_ARRAY)
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    if len(text) > 2 * TEXT_NUMBERS:
        inside = np.frombuffer(text.encode().translate(_IN_NUMBER), np.uint8)
        check_numbers(path, int((inside[1:] > inside[:-1]).sum()), TEXT_NUMBERS, _AS_ARRAY)
    filled = (at for at in enumerate(io.StringIO(text), 1) if at[1].strip(" ,;\t\n"))
    # Titles and comments may take as many lines again.
    lines = [(number, line.rstrip("\n")) for number, line in islice(filled, 2 * max_rows + 1)]
    if len(lines) > 2 * max_rows:
        raise InputError(f"{path} has over {2 * max_rows:,} lines: the limit is {max_rows:,} rows")
    return lines


def _clean(number: int, line: str) -> _Line:
    if _BARE.fullmatch(line) and "+-" not in line:
        return _Line(number, line.rstrip(), "", False)
    if '"' in line:
        delimiter = next((mark for mark in ";\t," if mark in re.sub('".*?"', "", line)), " ")
        line = ";".join(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
    text, *comment = _COMMENT.split(line, maxsplit=1)
    if "(" in text and not re.search(r"\d,\d+ *[;\t]|[;\t] *\d+,\d", text):
        text = _BRACKETED_PAIR.sub(r"\1+\2j", text)  # as C++ and Octave write a complex number
    if "(" in text and not _ACCOUNTED.search(text):
        text = text.replace("(", " ").replace(")", " ")
    text = text.translate(_PLAIN).replace("+-", "-")
    if "i" in text.lower() or "j" in text.lower():
        text = _SPACED_IMAGINARY.sub(r"\1", text)
    text, notes = _NOTE.subn("", text) if _looks_numeric(text) else (text, 0)
    return _Line(number, text.rstrip(), "".join(comment).strip("#% "), notes > 0)


def _cells(text: str, decimal: str) -> list[str]:
    if decimal == "." and "," in text:
        cells = [cell.strip(" \t;") for cell in text.split(",")]
    else:
        cells = [cell.rstrip(",") for cell in text.replace(";", " ").split()]
    return [cell for cell in cells if cell]


def _number(cell: str, decimal: str) -> complex:
    if decimal == ",":
        cell = cell.replace(".", "?").replace(",", ".")
    try:
        return float(cell)
    except ValueError:
        cell = cell.lower()
    if cell.startswith(("0b", "0x")):
        return float(int(cell, 0))
    cell = cell.replace("d", "e").replace("(", "?")  # 1D-3 is Fortran's 1e-3
    return complex(re.sub(r"\*?[ij]$", "j", cell)) if cell.endswith(("i", "j")) else float(cell)


def _numbers(text: str, decimal: str) -> list[complex]:
    """The numbers on a line; none if it holds anything else."""
    if not _SOME_NUMBER.search(text):
        return []  # a header "i, j" is not two imaginary units
    try:
        return [_number(cell, decimal) for cell in _cells(text, decimal)]
    except (ValueError, OverflowError):
        return []


def _decimal_mark(path: Path, lines: list[_Line]) -> str:
    """Whether commas separate numbers or are inside them, by which reading makes a table."""
    sample = [line for line in lines if _looks_numeric(line.text)]
    sample = sample[:: 1 + len(sample) // _SAMPLE]
    if not any("," in line.text for line in sample):
        return "."
    point, comma = ([_numbers(line.text, mark) for line in sample] for mark in ".,")
    fits = [
        max(Counter(len(row) for row in rows if row).values(), default=0) for rows in (point, comma)
    ]
    if fits[0] != fits[1] or not fits[0]:
        return "," if fits[1] > fits[0] else "."
    for line, parted, joined in zip(sample, point, comma, strict=True):
        if parted not in (joined, [*joined, 0]):
            above = lines[: lines.index(sample[0])]
            headed = [bool(_header(above, len(row))) for row in (parted, joined)]
            if headed[0] != headed[1]:
                return "." if headed[0] else ","
            raise InputError(
                f"{path}, line {line.number}: the comma in {line.text.strip()[:40]!r} may part two "
                "numbers or be a decimal mark: pass --layout decimal-point or decimal-comma"
            )
    return "."


def _refuse_thousands(path: Path, lines: list[_Line], decimal: str) -> None:
    """In a column with 950 and 1,200, and no number that only a decimal mark explains, ask."""
    grouped = re.compile(rf"[+-]?[1-9]\d{{0,2}}[{decimal}]\d{{3}}")
    bare = re.compile(r"[+-]?\d{1,3}")
    columns: dict[int, list[str]] = {}
    for line in lines:
        for index, cell in enumerate(_cells(line.text, decimal)):
            if not (grouped.fullmatch(cell) or bare.fullmatch(cell)):
                return
            columns.setdefault(index, []).append(cell)
    for cells in columns.values():
        marked = [cell for cell in cells if decimal in cell]
        if marked and any(decimal not in cell and abs(int(cell)) >= 10 for cell in cells):
            raise InputError(
                f"{path}: the mark in {marked[0]!r} may group thousands: save without grouping, or "
                f"pass --layout decimal-{_MARKS[decimal]} if it is a decimal mark"
            )


def _looks_numeric(text: str) -> bool:
    return _NUMBER_FIRST.match(text) is not None


def _mistyped(cells: list[str]) -> bool:
    """Whether a line at the table's edge is a damaged row, and not a title or a footer."""
    return any(re.fullmatch(rf"[+-]?{_UNSIGNED}", cell) for cell in cells) and all(
        re.search(r"\d|^(#.*|n/?a|null|none|-)$", cell.lower()) for cell in cells
    )


def _bad_cell(path: Path, line: _Line, decimal: str) -> InputError:
    cells = _cells(line.text, decimal)
    cell = next((cell for cell in cells if not _numbers(cell, decimal)), line.text)
    return InputError(
        f"{path}, line {line.number}: {cell[:40]!r} is not a number with a decimal "
        f"{_MARKS[decimal]}; correct it, or start the line with # if it is not data"
    )


def _header(above: list[_Line], width: int, *, noted: bool = False) -> tuple[str, ...]:
    """The nearest line above the data, a comment or not, that has a name for each column."""
    for line in reversed(above):
        text = line.text or line.comment
        names = [name.strip() for name in re.split("[,;\t]", text)]
        names = names if len(names) > 1 else text.split()
        for choice in (names, [name for name in names if name], names[:width] if noted else []):
            if len(choice) == width and re.search(r"[^\W\d]", text):
                return tuple(choice)
    return ()
