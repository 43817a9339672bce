"""Measured fading gains from a file: a row a block, and a column a hop."""

import re
from os import PathLike

import numpy as np

from shortblock.core.errors import InputError
from shortblock.io.arrays import read_arrays
from shortblock.io.columns import by_name, not_understood, symbols_of
from shortblock.io.names import role_of, stem_of
from shortblock.io.readings import about, announce
from shortblock.io.text_table import Array, Table

_HOPS = ("h_sr", "h_rd", "h_rr")
_FIX = "give complex gains or I, Q pairs, named h, or h_sr, h_rd and perhaps h_rr"


def read_gains(path: str | PathLike[str]) -> Array:
    """Complex `[blocks, hops]`, unscaled: h alone, or h_sr, h_rd and perhaps h_rr."""
    tables = read_arrays(path)
    with about(path):
        gains, source = _from_variables(tables) if len(tables) > 1 else _gains(*tables.values())
        if not (np.isfinite(gains).all() and gains.any(0).all()):
            raise InputError("it has gains that are NaN, infinite or all zero: remove those")
    hops = ", ".join(_HOPS[: gains.shape[1]]) if gains.shape[1] > 1 else "h"
    announce(path, f"{len(gains):,} rows of {hops}, from {source}")
    return gains


def _from_variables(tables: dict[str, Table]) -> tuple[Array, str]:
    def named(pattern: str) -> list[str]:
        return [name for name in tables if re.fullmatch(rf"(.*\.)?{pattern}", name, re.IGNORECASE)]

    hops = named("h_?(sr|rd|rr|sd)")
    names = [hops[j] for j in _hop_order(hops)] if len(hops) > 1 else named("h")
    if not names or (len(hops) < 2 and len(names) > 1):
        raise InputError(f"it holds {', '.join(tables)}: name the gains h, or h_sr and h_rd")
    columns = [_gains(tables[name])[0] for name in names]
    if len(names) > 1 and {column.shape for column in columns} != {(len(columns[0]), 1)}:
        raise InputError(f"{', '.join(names)} must be vectors of one length")
    return np.hstack(columns), ", ".join(names)


def _gains(table: Table) -> tuple[Array, str]:
    values, skipped = table.values, ""
    if table.names:
        data, others = by_name(table)
        for name, column in zip(others.names, others.values.T, strict=True):
            if role_of(name) != "index" and not _counts(column) and (name or not _rises(column)):
                raise not_understood(name, _FIX)
            skipped += f", leaving out {name or 'an index'}"
        if np.iscomplexobj(data.values) and data.names:
            order = _hop_order(data.names)
            return data.values[:, order], f"named columns{skipped}"
        values = data.values
    else:
        values = values if values.ndim == 2 else np.atleast_1d(values.squeeze())
        values = values[:, None] if values.ndim == 1 else values
        values = values.T if len(values) <= 6 < values.shape[1] else values
        # Gains do not count, and a column that rises is a time if the others are whole without it.
        while values.ndim == 2 and values.shape[1] > 1 and not values[:, 0].imag.any():
            spare = np.iscomplexobj(values) or values.shape[1] % 2
            if not (_counts(values[:, 0].real) or (spare and _rises(values[:, 0].real))):
                break
            values, skipped = values[:, 1:], ", leaving out an index or time"
    if values.ndim != 2 or not 0 < values.shape[1] <= (3 if np.iscomplexobj(values) else 6):
        raise InputError(f"its gains have the shape {list(values.shape)}: {_FIX}")
    if np.iscomplexobj(values):
        unclear = values.imag.any() and not values.imag.any(0).all()
    else:
        one_sign = (values[:, ::2] >= 0).all(0) | (values[:, ::2] <= 0).all(0)
        unclear = values.shape[1] % 2 or one_sign.any()
    if unclear:
        raise InputError(f"it may hold magnitudes, decibels or an index: {_FIX}")
    gains, form = symbols_of(values, None)
    return gains, form + skipped


def _hop_order(names: list[str] | tuple[str, ...]) -> list[int]:
    """The places of h_sr, h_rd and h_rr. Names that are only numbered stay in their order."""
    stems = [stem_of(name) for name in names]
    hops = [f"h_{at[1]}" if (at := re.search(r"\bh?(sr|rd|rr|sd)\b", s)) else s for s in stems]
    plain = r"(\b(h|g|gain|hop|i|r|re|real|inphase)\b ?)*"
    if len(names) == 1 or (len(names) <= 3 and all(re.fullmatch(plain, stem) for stem in stems)):
        return list(range(len(names)))
    if "h_sd" in hops:
        raise InputError("h_sd, the direct path, cannot be taken from a file: remove it")
    if sorted(hops) != sorted(_HOPS[: len(hops)]):
        raise InputError(f"the names {', '.join(names)} are not those of a link: {_FIX}")
    return [hops.index(hop) for hop in _HOPS[: len(hops)]]


def _counts(column: Array) -> bool:
    return len(column) > 2 and column[0] % 1 == 0 and bool((np.diff(column) == 1).all())


def _rises(column: Array) -> bool:
    return len(column) > 2 and bool((np.diff(column) >= 0).all()) and column[-1] > column[0]
