"""Measured fading gains from a file: a row a block, and a column a hop."""

import re
from collections.abc import Sequence
from os import PathLike

import numpy as np

from shortblock.core.errors import InputError
from shortblock.io.arrays import read_arrays
from shortblock.io.columns import Array, Table, by_name, not_understood, role_of, stem_of
from shortblock.io.readings import about, announce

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
    hops = [name for name in tables if re.search(r"(?i)(^|\.)h_?(sr|rd|rr|sd)$", name)]
    plain = [name for name in tables if re.search(r"(?i)(^|\.)h$", name)]
    if len(hops) < 2 and len(plain) != 1:
        raise InputError(f"it holds {', '.join(tables)}: name the gains h, or h_sr and h_rd")
    names = [hops[j] for j in _hop_order(hops)] if len(hops) > 1 else plain
    columns = [_gains(tables[name])[0] for name in names]
    if len(names) > 1 and {column.shape for column in columns} != {(len(columns[0]), 1)}:
        raise InputError(f"{', '.join(names)} must be vectors of one length")
    return np.hstack(columns), ", ".join(names)


def _gains(table: Table) -> tuple[Array, str]:
    values, left_out = table.values, ""
    if table.names:
        (values, names), others = by_name(table)
        for name, column in zip(others.names, others.values.T, strict=True):
            if role_of(name) != "index" and not _is_index(column, or_time=not name):
                raise not_understood(name, _FIX)
            left_out += f", without {name or 'the index'}"
        if np.iscomplexobj(values) and names:
            return values[:, _hop_order(names)], f"named columns{left_out}"
    values = values if values.ndim == 2 else np.atleast_2d(values.squeeze().T).T
    values = values.T if len(values) <= 6 < values.shape[1] else values
    is_complex = np.iscomplexobj(values)
    # A first column that only rises is a time if the others are whole without it.
    while values.shape[1] > 1 and _is_index(values[:, 0], is_complex or values.shape[1] % 2 == 1):
        values, left_out = values[:, 1:], ", without the index or time"
    if values.ndim != 2 or not 0 < values.shape[1] <= (3 if is_complex else 6):
        raise InputError(f"its gains have the shape {list(values.shape)}: {_FIX}")
    if is_complex and values.imag.any() == values.imag.any(0).all():
        return values, f"complex values{left_out}"
    real, imaginary = values.real[:, ::2], values.real[:, 1::2]
    if is_complex or values.shape[1] % 2 or (real.min(0) * real.max(0) >= 0).any():
        raise InputError(f"it may hold magnitudes, decibels or an index: {_FIX}")
    return real + 1j * imaginary, f"I/Q pairs{left_out}"


def _hop_order(names: Sequence[str]) -> list[int]:
    """The places of h_sr, h_rd and h_rr. Names that are only numbered stay in their order."""
    hops = [re.sub(r".*\bh?(sr|rd|rr|sd)\b.*", r"h_\1", stem_of(name)) for name in names]
    plain = all(re.fullmatch(r"(\b(h|g|gain|hop|i|r|re|real|inphase)\b ?)*", hop) for hop in hops)
    if len(names) == 1 or (plain and len(names) <= len(_HOPS)):
        return list(range(len(names)))
    if sorted(hops) != sorted(_HOPS[: len(hops)]):
        extra = "; h_sd, the direct path, is not read from a file" if "h_sd" in hops else ""
        raise InputError(f"{', '.join(names)} are not the hops of a link: {_FIX}{extra}")
    return [hops.index(hop) for hop in _HOPS[: len(hops)]]


def _is_index(column: Array, or_time: bool) -> bool:
    steps = np.diff(column.real, axis=0)
    rises = or_time and steps.any() and (steps >= 0).all()
    return len(column) > 2 and not column.imag.any() and bool(rises or (steps == 1).all())
