"""Channels whose fading gains are drawn from a user's measurements."""

import hashlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades
from shortblock.core.errors import InputError
from shortblock.core.identity import Identity
from shortblock.core.link import Link, TrainedOn
from shortblock.io.gains_file import read_gains
from shortblock.links.base import BuiltInChannel
from shortblock.links.direct import Rayleigh
from shortblock.links.multipath import Multipath
from shortblock.links.relay import Relay, RelayGains
from shortblock.links.running_relay import RunningRelay


class _Measured(BuiltInChannel[Any]):
    """Each block or frame takes a row of `table` at random, so what the columns share is kept."""

    is_ideal = False
    is_rayleigh = False

    def __init__(self, link: Link, table: Tensor, label: str) -> None:
        super().__init__(link)
        unused = {"rician", "rician_sr", "rician_rd", "decode_and_forward"} & self.effects.keys()
        unused |= {"antennas", "paths", "doppler"} & link.given().keys()
        if unused:
            raise InputError(f"{min(unused)} cannot be combined with measured gains: leave it out")
        self.table, self._label, self._tables = table, label, dict[torch.device, Tensor]()
        self.digest = hashlib.sha256(table.numpy().tobytes()).hexdigest()

    @property
    def name(self) -> str:
        return self._label

    def for_link(self, link: Link) -> "_Measured":
        if link.coherence:
            kind = MeasuredMultipath if self.table.shape[1] == 1 else MeasuredRunningRelay
            return kind(link, self.table, self._label)
        return type(self)(link, self.table, self._label)

    def remembered(self) -> Link:
        return replace(self.link, trained_on=TrainedOn(self.name))

    def declared_identity(self) -> Identity:
        return Identity(self.kind, pilots=self.pilots, digest=self.digest)

    def rows(self, shape: tuple[int, ...], generator: torch.Generator, count: int = 1) -> Tensor:
        """`[*shape, count, columns]`: rows that follow one another, from anywhere in the table."""
        device, rows = generator.device, len(self.table)
        if device not in self._tables:
            self._tables[device] = self.table.to(device)
        first = torch.randint(rows, (*shape, 1), generator=generator, device=device)
        return self._tables[device][(first + torch.arange(count, device=device)) % rows]


class MeasuredDirect(_Measured, Rayleigh):
    kind = "MeasuredDirect"

    def unit_gains(
        self,
        hops: tuple[str, ...],
        shape: tuple[int, ...],
        depth: Tensor,
        fades: Fades,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """With a fade for each use, a block takes rows that follow one another."""
        return self.rows(shape[:2], generator, shape[2]), torch.ones_like(depth)


class MeasuredMultipath(_Measured, Multipath):
    kind = "MeasuredMultipath"

    def scatter(
        self, shape: torch.Size, depth: Tensor, fades: Fades, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        return self.rows(shape[:2], generator), torch.ones_like(depth)


class MeasuredRelay(_Measured, Relay):
    kind = "MeasuredRelay"

    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[RelayGains, Tensor]:
        assert conditions.rsi_power is not None
        drawn, weight = super().draw(shape, conditions, fades, generator)
        first, second, *loop = self.rows(shape[:2], generator)[:, :, 0].unbind(-1)
        h_rr = conditions.rsi_power[:, None].sqrt() * loop[0] if loop else drawn.h_rr
        sizes = self.hop_sizes
        return drawn._replace(h_sr=sizes[0] * first, h_rd=sizes[1] * second, h_rr=h_rr), weight


class MeasuredRunningRelay(_Measured, RunningRelay):
    kind = "MeasuredRunningRelay"

    def first_gains(
        self, shape: torch.Size, depth: Tensor, fades: Fades, generator: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """A third column is the loop's first echo. Later ones, and a direct path, are Rayleigh."""
        scatter, loop, weight = super().first_gains(shape, depth, fades, generator)
        rows = self.rows(shape[:2], generator)[:, :, 0]
        scatter[:, :, :2, 0], loop[:, :, : rows.shape[2] - 2] = rows[..., :2], rows[..., 2:]
        return scatter, loop, weight


def measured_channel(path: str | PathLike[str]) -> BuiltInChannel[Any]:
    """A direct link for one column of gains, a relay for two or three. Each gets unit power."""
    gains = read_gains(path)
    power = np.mean(abs(gains) ** 2, 0)
    table = torch.from_numpy((gains / np.sqrt(power)).astype(np.complex64, order="C"))
    if table.shape[1] == 1:
        return MeasuredDirect(Link("rayleigh", fading="block"), table, Path(path).stem)
    return MeasuredRelay(Link("relay"), table, Path(path).stem)
