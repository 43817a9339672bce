"""A table of real or complex numbers, from text as people type it and programs save it.

The table runs from the first line of numbers to the last. Each of its columns holds either numbers
or words, and any other cell is an error.
"""

import csv
import re
from statistics import mode

import numpy as np

from shortblock.core.errors import InputError
from shortblock.io.columns import Array, Table, numbers_in, role_of

_UNSIGNED = r"[\d.]+(?:,\d+)??(?:[eE][+-]?\d+)?"
_MISSING = r"nan|inf|infinity|n/?a|null|none"
_DATE = r"(\d+[-:/]\d+[-:/]\d|\d+\.\d+\.\d{4}\b|\d+[ -][a-z]{3,9}[ -]\d).*"
_WORDS = re.compile(rf"(?!\W*({_MISSING})$)[^\w#]*[^\W\d].*|{_DATE}|", re.I)
_DAMAGED = re.compile(rf"(?=.*\d)[\W\deij]++(?<!\*)|(\W*+({_MISSING}))+", re.I)
_COMMENT = r'("[^"\n]*")|(?:#(?![A-Z/0]+[!?]|N/A)|(?<!\d)%|//).*'  # #N/A is a failed cell
_PRINTED = re.compile(r"^(.*= *)? *([\w.]+\()?((?:[\[{]\s*)+)(?=[-+.(\d])([^\0]*[\]}])\)?", re.M)
_TITLE = re.compile(r"^ *[#%/]|\b(constellation|code(book)?|\d*(qam|a?psk)|table|my)\b", re.I)
_SAY_MARK = "pass --layout decimal-point or decimal-comma"


def parse_table(text: str, decimal: str | None = None) -> Table:
    """The numbers in `text`. `decimal` is "." or ","; by default, the mark that fits."""
    text = text.replace("−", "-").replace("–", "-").replace("\xa0", " ")
    plain = re.sub(_COMMENT, r"\1", text) if any(mark in text for mark in "#%/") else text
    plain, unit = _a_row_a_line(_complex_as_words(plain))
    numbered = enumerate((line.rstrip(" ,;|\t") for line in plain.split("\n")), 1)
    lines, raw = {at: line for at, line in numbered if line}, text.split("\n")
    delimiter = _delimiter(lines, raw, decimal)
    rows = _split(list(lines.values()), delimiter)
    body = _body(dict(zip(lines, rows, strict=True)), decimal)
    width, places = max(map(len, body.values())), list(body)
    cells = np.array([row + [""] * (width - len(row)) for row in body.values()], object)
    values = np.array([_number(cell, decimal) for cell in cells.flat]).reshape(cells.shape)
    good = np.isfinite(values)
    kept = [j for j, some in enumerate(good.any(0)) if some or not _is_words(cells[:, j].tolist())]
    names = _header(raw[: places[0] - 1], delimiter, cells, kept)
    cells, good = cells[:, kept], good[:, kept]
    if not good.all():
        # A cell that is no number, or else one that most rows differ from in being empty or not.
        wrong = ~good & (cells != "")
        row, column = np.argwhere(wrong if wrong.any() else good != (good.mean(0) >= 0.5))[0]
        cell, where = cells[row, column][:40], places[row] if unit == "line" else row + 1
        fault = "one number too many" if good[row, column] else f"{cell!r} in place of a number"
        fix = "correct it, or start the line with # if it is not data"
        raise InputError(f"{unit} {where} has {fault if cell else 'a number missing'}: {fix}")
    if decimal is None:
        _check_marks(cells)
    if len(kept) == 1 and all(re.fullmatch(f"[01]{{{len(cells[0, 0])}}}", c) for c in cells.flat):
        return Table(np.array([list(cell) for cell in cells.flat], float))  # strings of bits
    return Table(values.take(kept, 1), names)


def _complex_as_words(text: str) -> str:
    """1+2j for (1,2) and for 1 + 2j. Among decimal commas, (1,2) is a spreadsheet's -1.2."""
    if "(" in text and not re.search(r"\d,\d+ *[;\t]|[;\t] *-?\d+,\d", text):
        text = re.sub(rf"\( *([+-]?{_UNSIGNED}) *, *([+-]?{_UNSIGNED}) *\)", r"\1+\2j", text)
    text = text.replace("+-", "-")
    return (
        re.sub(rf"(?<=[\d.]) *([+-]) *(?={_UNSIGNED}\*?[ijIJ])", r"\1", text)
        if " " in text
        else text
    )


def _a_row_a_line(text: str) -> tuple[str, str]:
    """An array as Python, MATLAB or C spells it, with a line a row; and what messages count."""
    found = _PRINTED.search(text) if "[" in text or "{" in text else None
    depth = len("".join(found[3].split())) if found else 0
    if not found or (depth == 1 and re.search(r"[\]}]", found[4][:-1])):
        return text, "line"
    assigned, call, _, inside = found.groups()
    wrapped = not assigned and ";" not in inside and re.match(r".{50,}[\d.j],?\n", inside)
    if depth > 1:
        inside = re.sub(rf"(?:[\]}}] *){{{depth - 1}}},?", "\n", inside.replace("\n", " "))
    elif call or "j,\n" in inside or (wrapped and "j" in inside):
        inside = re.sub(r"[,\s]+", "\n", inside)
    elif wrapped:
        raise InputError("its brackets may hold rows or one list: end each row with a semicolon")
    inside = re.sub(r"[\[\]{}]", " ", inside.replace(";", "\n"))
    return f"{text[: found.start()]}{inside}\n{text[found.end() :]}", "row"


def _split(lines: list[str], delimiter: str) -> list[list[str]]:
    """The cells of each line. Spaces and tabs may be repeated to align columns."""
    lines = [line.replace("\t", " ") for line in lines] if delimiter == " " else lines
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [[cell.strip(" \t,[]{}'") for cell in row] for row in reader]
    if len(rows) < len(lines):
        raise InputError("it has a quotation mark that its line does not close: remove it")
    return [list(filter(None, row)) for row in rows] if delimiter.isspace() else rows


def _number(cell: str, decimal: str | None) -> complex:
    """The number in `cell`, or NaN."""
    try:
        return float(cell) if decimal != "," or "." not in cell else np.nan
    except ValueError:
        cell = (cell if decimal == "." else cell.replace(",", ".")).lower()
    try:
        if cell.endswith(("i", "j", "j)")):
            return complex(cell.replace("i", "j").replace("*j", "j"))
        if "x" in cell or "b" in cell:
            return float(int(re.sub(r"^b(?=..)", "0b", cell), 0))
        # 1D-3 is Fortran's 1e-3. (1) stays an error, since a spreadsheet may mean -1.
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


def _delimiter(lines: dict[int, str], raw: list[str], decimal: str | None) -> str:
    """The one under which a sample of the lines falls into numbers and words."""
    places = [at for at, line in lines.items() if re.match(r"\W*\d", line)] or list(lines)
    sample = [lines[at][:4096] for at in places[:: 1 + len(places) // 256]]
    numbers, scores = {}, {}
    for mark in ";\t|, " if decimal != "," else ";\t| ,":
        cells = [cell for line in sample for cell in _split([line], mark)[0]]
        numbers[mark] = [cell for cell in cells if _is_number(cell, decimal)]
        understood = "".join([*numbers[mark], *filter(_WORDS.fullmatch, cells)])
        scores[mark] = sum(map(str.isdigit, understood)) if numbers[mark] else 0
    best = [mark for mark, score in scores.items() if score == max(scores.values())]
    if "," not in best or len(best) == 1 or decimal == ",":
        return best[0]
    best.remove(",")
    unclear = next((cell for cell in numbers[best[0]] if re.search(r",0*[1-9]", cell)), None)
    names = _names(raw[places[0] - 2]) if unclear and places[0] > 1 else []
    if unclear and not _understood(names):
        raise InputError(f"the comma in {unclear!r} may be a decimal mark or not: {_SAY_MARK}")
    return best[0] if len(names) == len(_split(sample[:1] or [""], best[0])[0]) else ","


def _body(rows: dict[int, list[str]], decimal: str | None) -> dict[int, list[str]]:
    """The rows from the first of numbers to the last, less any header among them."""
    usual = mode([*map(len, reversed(rows.values())), 0])

    def is_data(at: int) -> bool:
        row = list(filter(None, rows[at]))
        if count := sum(_is_number(cell, decimal) for cell in row):
            is_scale = row[-1].endswith("*")  # MATLAB shows 1.0e+03 * above a table
            return not is_scale and (2 * count >= len(row) or len(rows[at]) == usual)
        return bool(_DAMAGED.fullmatch(" ".join(row))) and not any(map(_WORDS.fullmatch, row))

    first, last = (next(filter(is_data, order), 0) for order in (rows, reversed(rows)))
    if not first:
        raise InputError("it has no rows of numbers: add them")
    if re.match(r"(?i)(total|sum|mean|average)\b", rows[last][0]):
        raise InputError(f"line {last} has {rows[last][0]!r}, which sums up the others: remove it")
    titles = {tuple(row) for at, row in rows.items() if at < first}
    body = {at: row for at, row in rows.items() if first <= at <= last and (*row,) not in titles}
    # pandas heads columns that have no names 0, 1, 2 …, which makes one row too many.
    top, end = (list(filter(None, rows[at])) for at in (first, last))
    spare = len(top) > 1 or "j" in "".join(end) or (len(body) - 1).bit_count() == 1
    spare = len(top) == len(end) - 1 or (spare and len(body).bit_count() > 1)
    if spare and top == list(map(str, range(len(top)))):
        del body[first]
    return body


def _names(line: str) -> list[str]:
    line = re.sub(r" (#|%|//) .*", "", line.lstrip("#%/ ")).rstrip(" ,;|\t")
    names = re.split(r"[,;|\t]", line) if re.search(r"[,;|\t]", line) else line.split()
    return [name.strip(" \"'") for name in names]


def _understood(names: list[str]) -> bool:
    return 2 * sum(role_of(name) is not None for name in names) > sum(map(bool, names))


def _header(above: list[str], delimiter: str, cells: Array, kept: list[int]) -> tuple[str, ...]:
    """Names for the `kept` columns: the nearest that are understood, or else those just above."""
    width, known = cells.shape[1], [line for line in above[:-51:-1] if _understood(_names(line))]
    last = [line for line in above[-1:] if delimiter in line and not _TITLE.search(line)]
    for line in known + last:
        names, sure = _names(line), line in known and not re.match(r" *[#%/]", line)
        if sure and len(names) == width - 1 == len(kept) - 1 > 1:
            names = ["", *names]  # R and pandas leave the index without a name
        if len(names) != width and len(filled := tuple(filter(None, names))) == len(kept):
            return filled
        if len(names) == width or (sure and len(names) > width):
            for j, name in enumerate(names):
                if role_of(name) not in (None, "note") and not any(cells[:, j : j + 1].flat):
                    raise InputError(f"the column {name!r} has no values: add them, or remove it")
            return tuple(names[j] for j in kept)
    return ()


def _check_marks(cells: Array) -> None:
    """Refuse 1.5 beside 1,5, and 1.200 above 950 where no other number has a fraction."""
    if all(mark in "".join(cells.flat) for mark in ".,"):
        point, comma = (next(cell for cell in cells.flat if mark in cell) for mark in ".,")
        raise InputError(f"{point!r} and {comma!r} have different decimal marks: use one")
    if all(re.fullmatch(r"[+-]?(\d{1,3}|[1-9]\d{0,2}[.,]\d{3})", cell) for cell in cells.flat):
        for column in map(" ".join, cells.T):
            if (at := re.search(r"\d+[.,]\d+", column)) and re.search(
                r"(^|[ +-])\d\d+( |$)", column
            ):
                raise InputError(f"the mark in {at[0]!r} may group thousands: {_SAY_MARK}")
