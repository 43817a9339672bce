"""How the columns of a table make complex numbers: by their names, or else by their places."""

import re
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shortblock.core.errors import InputError

Array = NDArray[Any]

_ROLES = {
    "decibels": r"db[a-z]?|rssi",
    "I": r"i|re|real|inphase",
    "Q": r"q|im|imag|imaginary|quad|quadrature",
    "polar": r"magn?|magnitude|ampl?|amplitude|abs|radius|^r$|rho|power|phase|phi|theta|angle|arg",
    "label": r"labels?|l|lbin|bits?|b|binary",
    "index": r"index|idx|id|time|timestamp|date|freq|frequency|^(t|n|k|sample|block|t [mun]?s)$",
    "note": r"notes?|remarks?|comments?",
    "value": r"[xy]|[hg](sr|rd|rr|sd)?|sr|rd|rr|sd",
}
_I_AND_Q = [("re|real", "im|imag|imaginary"), ("i|inphase", _ROLES["Q"]), "ri", "ij", "xy"]
_FORMS = {"pairs": "I/Q pairs", "halves": "all I then all Q", "real": "real values"}


class Table(NamedTuple):
    values: Array
    names: tuple[str, ...] = ()
    """The header's name for each column, if there is a header."""

    def take(self, places: list[int]) -> "Table":
        return Table(self.values[:, places], tuple(self.names[j] for j in places))


def stem_of(name: str) -> str:
    """The words of a name, without its numbers: "re h sr" for "Re(hSR_1)"."""
    name = re.sub(r"(?i)in[\W_]?phase", "inphase", name)
    name = re.sub(r"(?<=[a-z])(?!B\b|Bm)(?=[A-Z])", " ", name).lower()
    return re.sub(r"\b([xyh])([iqr]|re|im)\b", r"\1 \2", " ".join(re.findall(r"[^\W\d_]+", name)))


def numbers_in(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def role_of(name: str) -> str | None:
    """What a column or a variable holds, going by its name: a key of `_ROLES`, or None."""
    stem = stem_of(name)
    return next((role for role, word in _ROLES.items() if re.search(rf"\b({word})\b", stem)), None)


def by_name(table: Table, *, by_place: bool = False) -> tuple[Table, Table]:
    """The columns of data, in order and with each I joined to its Q, and the other columns.

    With `by_place`, the data are all columns not named as labels or an index, as they stand.
    """
    values, names = table
    roles = {j: role_of(name) for j, name in enumerate(names) if name}
    by_place = by_place or "".join(names).lower().endswith("xyzw")
    real, imaginary = ([], []) if by_place else _i_and_q(names)
    if by_place:
        real = [j for j in roles if roles[j] not in ("label", "index")]
    elif not real:
        # Complex columns can only be data. Real ones must be of one family, such as x1, x2 …
        able = [j for j in roles if roles[j] in (None, "value") or stem_of(names[j]) == "amplitude"]
        sure = np.flatnonzero(values.imag.any(0)).tolist()
        stems = [stem_of(names[j]) for j in sure or reversed(able)]
        family = stems if sure or not stems else [mode(stems)]
        real = sure + [j for j in able if stem_of(names[j]) in family or (sure and roles[j])]
        real = sorted(set(real), key=lambda j: (numbers_in(names[j]), j))
    elif values[:, real + imaginary].imag.any():
        raise InputError("the columns named I and Q hold complex values: remove the header")
    data = table.take(real)
    data = Table(data.values + 1j * values[:, imaginary], data.names) if imaginary else data
    return data, table.take([j for j in range(len(names)) if j not in real + imaginary])


def _i_and_q(names: tuple[str, ...]) -> tuple[list[int], list[int]]:
    """The places of each I, and of its Q, which has the same name but for that word."""

    def having(word: str) -> list[tuple[list[int], list[str], int]]:
        found = {j: re.subn(rf"\b({word})\b", "", stem_of(name)) for j, name in enumerate(names)}
        places = [j for j in found if found[j][1] and role_of(names[j]) != "decibels"]
        return sorted((numbers_in(names[j]), found[j][0].split(), j) for j in places)

    sides = ([having(word) for word in words] for words in _I_AND_Q)
    real, imaginary = next(filter(all, sides), [having(_ROLES["I"]), having(_ROLES["Q"])])
    for missing, these, those in (("I", imaginary, real), ("Q", real, imaginary)):
        for numbers, stem, j in these:
            ours, theirs = ([key[:2] for key in s].count((numbers, stem)) for s in (these, those))
            if ours > theirs:
                missing += "".join(map(str, numbers))
                raise InputError(f"the column {names[j]!r} has no {missing} to go with it: add one")
    pairs = sorted(zip(real, imaginary, strict=True), key=lambda pair: pair[0][::2])
    return [i[2] for i, _ in pairs], [q[2] for _, q in pairs]


def not_understood(name: str, fix: str) -> InputError:
    if role_of(name) in ("polar", "decibels"):
        return InputError(f"the column {name!r} is polar or in decibels: convert it to I and Q")
    return InputError(f"the column {name!r} is not understood: {fix}; or start a title with #")


def symbols_of(values: Array, parts: str | None) -> tuple[Array, str]:
    """Complex `[rows, n]`, and how they were written. Real columns make pairs by default."""
    if np.iscomplexobj(values):
        if parts is not None:
            raise InputError(f"its values are complex already: drop --layout {parts}")
        return values, "complex values"
    parts = parts or ("real" if values.shape[1] == 1 else "pairs")
    if parts == "real":
        return values + 0j, _FORMS[parts]
    if values.shape[1] % 2:
        fix = "remove one, or pass --layout real if each is a symbol, or n=N for a flat list"
        raise InputError(f"{values.shape[1]} real numbers a codeword do not make I/Q pairs: {fix}")
    real, imaginary = (
        np.hsplit(values, 2) if parts == "halves" else (values[:, ::2], values[:, 1::2])
    )
    return real + 1j * imaginary, _FORMS[parts]
