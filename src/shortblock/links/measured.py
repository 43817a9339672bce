"""Channels whose fading gains are drawn from a user's measurements."""

import hashlib
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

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
from shortblock.links.relay import Relay, RelayGains


class _Measured(BuiltInChannel[Any]):
    """Each block takes a row of `table` at random, so what the columns share is kept."""

    is_ideal = False
    is_rayleigh = False

    def __init__(self, link: Link, table: Tensor, label: str) -> None:
        super().__init__(link)
        unused = {"rician", "rician_sr", "rician_rd", "decode_and_forward"} & self.effects.keys()
        unused |= {"coherence", "antennas"} & link.given().keys()
        if unused:
            raise InputError(f"{min(unused)} cannot be combined with measured gains: leave it out")
        self.table, self._label = table, label
        self.digest = hashlib.sha256(table.numpy().tobytes()).hexdigest()

    @property
    def name(self) -> str:
        return self._label

    def for_link(self, link: Link) -> Self:
        return type(self)(link, self.table, self._label)

    def remembered(self) -> Link:
        return replace(self.link, trained_on=TrainedOn(self.name))

    def declared_identity(self) -> Identity:
        return Identity(self.kind, pilots=self.pilots, digest=self.digest)

    def rows(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        return torch.randint(len(self.table), shape, generator=generator, device=generator.device)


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
        rows = self.rows((*shape[:2], 1), generator) + torch.arange(shape[2], device=depth.device)
        return self.table.to(depth.device)[rows % len(self.table)], torch.ones_like(depth)


class MeasuredRelay(_Measured, Relay):
    kind = "MeasuredRelay"

    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[RelayGains, Tensor]:
        assert conditions.rsi_power is not None
        drawn, weight = super().draw(shape, conditions, fades, generator)
        rows = self.table.to(generator.device)[self.rows(shape[:2], generator)]
        first, second, *loop = rows.unbind(-1)
        h_rr = conditions.rsi_power[:, None].sqrt() * loop[0] if loop else drawn.h_rr
        sizes = self.hop_sizes
        return drawn._replace(h_sr=sizes[0] * first, h_rd=sizes[1] * second, h_rr=h_rr), weight


def measured_channel(path: str | PathLike[str]) -> BuiltInChannel[Any]:
    """A direct link for one column of gains, a relay for two or three. Each gets unit power."""
    gains = read_gains(path)
    power = np.mean(abs(gains) ** 2, 0)
    table = torch.from_numpy((gains / np.sqrt(power)).astype(np.complex64, order="C"))
    if table.shape[1] == 1:
        return MeasuredDirect(Link("rayleigh", fading="block"), table, Path(path).stem)
    return MeasuredRelay(Link("relay"), table, Path(path).stem)
