"""How the columns of a table make complex numbers: by their names, or else by their places."""

from collections import Counter

import numpy as np

from shortblock.core.errors import InputError
from shortblock.io.names import numbers_in, role_of, stem_of, words_of
from shortblock.io.text_table import Array, Table

_I_AND_Q = (
    ({"re", "real"}, {"im", "imag", "imaginary"}),
    ({"i", "inphase"}, {"q", "quad", "quadrature"}),
    ({"r"}, {"i"}),
    ({"i"}, {"j"}),
    ({"x"}, {"y"}),
)
_FORMS = {"pairs": "I/Q pairs", "halves": "all I then all Q", "real": "real values"}


def by_name(table: Table, *, by_place: bool = False) -> tuple[Table, Table]:
    """The columns that hold the data, in order and with I joined to Q, and the other columns.

    With `by_place`, the data are all columns not named as labels or an index, as they stand.
    """
    values, names = table.values, table.names
    roles = [role_of(name) for name in names]
    if by_place:
        data = [j for j, name in enumerate(names) if name and roles[j] not in ("label", "index")]
    elif pairs := _named_pairs(names):
        real, imaginary = map(list, zip(*pairs, strict=True))
        if values[:, real + imaginary].imag.any():
            raise InputError("the columns named I and Q hold complex values: remove the header")
        joined = values.real[:, real] + 1j * values.real[:, imaginary]
        return Table(joined, tuple(names[j] for j in real)), _rest(table, real + imaginary)
    else:
        able = [j for j, name in enumerate(names) if name and roles[j] in (None, "value")]
        able = able or [j for j, name in enumerate(names) if stem_of(name) == "amplitude"]
        # Complex columns can only be data. Real ones must be of one family, such as x1, x2 …
        data = np.flatnonzero(values.imag.any(0)).tolist()
        stems = [stem_of(names[j]) for j in data or reversed(able)]
        family = stems if data else [stem for stem, _ in Counter(stems).most_common(1)]
        data += [j for j in able if stem_of(names[j]) in family or (data and roles[j])]
        data = sorted(set(data), key=lambda j: (numbers_in(names[j]), j))
    return Table(values[:, data], tuple(names[j] for j in data)), _rest(table, data)


def _rest(table: Table, taken: list[int]) -> Table:
    names = tuple(name for j, name in enumerate(table.names) if j not in taken)
    return Table(np.delete(table.values, taken, 1).real, names)


def _named_pairs(names: tuple[str, ...]) -> list[tuple[int, int]]:
    """The places of each I and of its Q, which has the same name but for that word."""
    words = {j: words_of(name) for j, name in enumerate(names) if role_of(name) != "decibels"}
    alone, pairs = [j for j in words if role_of(names[j]) in ("I", "Q")], []
    for parts in _I_AND_Q:
        real, imaginary = ([j for j in words if part & {*words[j]}] for part in parts)
        if real and imaginary:
            key = {
                j: [word for word in words[j] if word not in {*parts[0], *parts[1]}] for j in words
            }
            alone = []
            for j in sorted(real, key=lambda j: numbers_in(names[j])):
                if partners := [
                    other for other in imaginary if other != j and key[other] == key[j]
                ]:
                    pairs.append((j, partners[0]))
                    imaginary.remove(partners[0])
                else:
                    alone.append(j)
            alone += imaginary
            break
    if alone:
        name = names[min(alone)]
        missing = "I" if role_of(name) == "Q" or "y" in words_of(name) else "Q"
        number = "".join(map(str, numbers_in(name)))
        raise InputError(f"the column {name!r} has no {missing}{number} to go with it: add that")
    return pairs


def not_understood(name: str, fix: str) -> InputError:
    if role_of(name) in ("polar", "decibels"):
        return InputError(f"the column {name!r} is polar or in decibels: convert it to I and Q")
    return InputError(f"the column {name!r} is not understood: {fix}")


def symbols_of(values: Array, parts: str | None) -> tuple[Array, str]:
    """Complex `[rows, n]`, and how they were written. Real columns make pairs by default."""
    if np.iscomplexobj(values):
        if parts is not None:
            raise InputError(f"its values are complex already: drop --layout {parts}")
        return values, "complex values"
    width = values.shape[1]
    parts = parts or ("real" if width == 1 else "pairs")
    if parts == "real":
        return values.astype(np.complex128), _FORMS[parts]
    if width % 2:
        raise InputError(
            f"{width} real numbers a codeword do not make I/Q pairs: remove the extra column, or "
            "pass --layout real if each is a symbol, or n=N if they are one flat list"
        )
    real, imaginary = (
        (values[:, ::2], values[:, 1::2]) if parts == "pairs" else np.hsplit(values, 2)
    )
    return real + 1j * imaginary, _FORMS[parts]
