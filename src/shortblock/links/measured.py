"""Channels whose fading gains are drawn from a user's measurements."""

import hashlib
import re
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortblock.core.channel import Conditions, Fades
from shortblock.core.errors import InputError
from shortblock.core.identity import Identity
from shortblock.core.link import Link
from shortblock.io.arrays import read_arrays
from shortblock.io.text_table import Table
from shortblock.links.base import BuiltInChannel
from shortblock.links.direct import Rayleigh
from shortblock.links.relay import Paths, Relay

_NAMES = ("h_sr", "h_rd", "h_rr")
_HOPS = ("sr", "rd", "rr")
_PARTS = ({"i", "re", "real"}, {"q", "im", "imag"})
_POLAR = {"abs", "mag", "magnitude", "amplitude", "phase", "angle", "db"}
_FORMS = "give complex gains or I, Q pairs, a row a block: h, or h_sr, h_rd and perhaps h_rr"


class _Measured(BuiltInChannel):
    """Each block takes a row of `table` at random, so what the columns share is kept."""

    is_ideal = False
    is_rayleigh = False

    def __init__(self, link: Link, table: Tensor, label: str) -> None:
        super().__init__(link)
        unused = {"rician", "rician_sr", "rician_rd", "decode_and_forward"} & self.effects.keys()
        if unused:
            raise InputError(f"{min(unused)} cannot be combined with measured gains: leave it out")
        self.table, self._label = table, label
        self.digest = hashlib.sha256(table.numpy().tobytes()).hexdigest()

    @property
    def name(self) -> str:
        return self._label

    def for_link(self, link: Link) -> Self:
        return type(self)(link, self.table, self._label)

    def rows(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return torch.randint(len(self.table), shape, generator=generator, device=generator.device)


class MeasuredDirect(_Measured, Rayleigh):
    def gains(
        self,
        hops: tuple[str, ...],
        shape: tuple[int, ...],
        depth: Tensor,
        fades: Fades,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """With a fade for each use, a block takes rows that follow one another."""
        rows = self.rows((*shape[:2], 1), generator) + torch.arange(shape[2], device=depth.device)
        return self.table.to(depth.device)[rows % len(self.table)], torch.ones_like(depth)

    def declared_identity(self) -> Identity:
        return Identity("MeasuredDirect", pilots=self.pilots, digest=self.digest)


class MeasuredRelay(_Measured, Relay):
    def paths(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Paths:
        assert conditions.rsi_power is not None
        drawn = super().paths(shape, conditions, fades, generator)
        first, second, *loop = self.table.to(generator.device)[self.rows(shape, generator)].unbind(
            -1
        )
        h_rr = conditions.rsi_power[:, None].sqrt() * loop[0] if loop else drawn.h_rr
        sizes = self.hop_sizes
        return drawn._replace(h_sr=sizes[0] * first, h_rd=sizes[1] * second, h_rr=h_rr)

    def declared_identity(self) -> Identity:
        return Identity("MeasuredRelay", pilots=self.pilots, digest=self.digest)


def measured_channel(path: str | PathLike[str]) -> BuiltInChannel:
    """A direct link for one column of gains, a relay for two or three. Each gets unit power."""
    gains = _read_gains(Path(path))
    power = np.mean(abs(gains) ** 2, 0)
    if not np.isfinite(power).all() or not power.all():
        raise InputError(f"{path} has gains that are NaN, infinite or all zero: remove those")
    table = torch.from_numpy((gains / np.sqrt(power)).astype(np.complex64, order="C"))
    if table.shape[1] == 1:
        return MeasuredDirect(Link("rayleigh", fading="block"), table, Path(path).stem)
    return MeasuredRelay(Link("relay"), table, Path(path).stem)


def _read_gains(path: Path) -> NDArray[Any]:
    tables = {name.lower(): table for name, table in read_arrays(path).items()}
    named = [tables[name].values for name in _NAMES if name in tables]
    if {"h_sr", "h_rd"} <= tables.keys():
        columns = [_complex_columns(path, values) for values in named]
        if len({column.shape for column in columns}) > 1 or columns[0].shape[1] > 1:
            raise InputError(f"{path}: h_sr, h_rd and h_rr must be vectors of one length")
        return np.hstack(columns)
    if len(tables) > 1 and "h" not in tables:
        raise InputError(f"{path} holds {', '.join(tables)}: name the gains h, or h_sr and h_rd")
    table = tables.get("h") or next(iter(tables.values()))
    return _complex_columns(path, _in_header_order(path, table))


def _in_header_order(path: Path, table: Table) -> NDArray[Any]:
    """The columns that a header names as gains, by hop and then I before Q. Others are dropped."""
    places = {}
    for column, name in enumerate(table.columns):
        words = set(re.findall(r"[a-z]+", name.lower()))
        if words & _POLAR:
            raise InputError(f"{path} has the column {name!r}: {_FORMS}")
        hop = [rank for rank, hop in enumerate(_HOPS) if words & {hop, f"h{hop}"}]
        part = [rank for rank, names in enumerate(_PARTS) if words & names]
        if hop or part:
            places[column] = hop, part
    if len(places) < 2 or len(table.columns) != table.values.shape[1]:
        return table.values
    if len({str(place) for place in places.values()}) < len(places):
        return table.values[:, list(places)]
    return table.values[:, sorted(places, key=places.__getitem__)]


def _complex_columns(path: Path, values: NDArray[Any]) -> NDArray[Any]:
    values = np.atleast_1d(values.squeeze()) if values.ndim != 2 else values
    values = values[:, None] if values.ndim == 1 else values
    if values.ndim == 2 and values.shape[0] <= 6 < values.shape[1]:
        values = values.T
    if values.ndim == 2 and values.dtype.kind != "c":
        if values.shape[1] % 2 or (values >= 0).all() or (values[:, 0] <= 0).all():
            raise InputError(f"{path} seems to hold magnitudes, decibels or an index: {_FORMS}")
        if (values[:, 0] >= 0).all() and len(values) > 20:
            raise InputError(f"{path} starts with magnitudes or an index, not I: {_FORMS}")
        values = values[:, ::2] + 1j * values[:, 1::2]
    if values.ndim != 2 or values.shape[1] > 3:
        raise InputError(f"{path} has gains of shape {list(values.shape)}: {_FORMS}")
    return values
