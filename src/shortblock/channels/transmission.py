"""Sending a modem's codewords over a link."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from shortblock.channels.direct import Awgn, Rayleigh
from shortblock.channels.relay import Relay
from shortblock.errors import InputError
from shortblock.link import Link
from shortblock.protocols import Channel, Conditions, Fades, Reception
from shortblock.units import estimation_error, from_db, noise_power

_CHANNELS: dict[str, Callable[[Link], Channel]] = {
    "awgn": Awgn,
    "rayleigh": Rayleigh,
    "relay": Relay,
}


def channel_for(link: Link) -> Channel:
    """The built-in channel of a resolved link."""
    return _CHANNELS[str(link.channel)](link)


def asked_link(channel: str | Channel | None, **options: str | None) -> Link:
    """The link that a caller's arguments ask for. A channel object is a whole link already."""
    if not isinstance(channel, Channel):
        return Link(channel, **options)
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{name} cannot be combined with a channel object: set its link")
    return channel.link


@dataclass(frozen=True)
class Level:
    """One operating point, in the units that users give."""

    ebn0_db: float
    rsi_db: float | None = None
    csi_quality: float = math.inf


def conditions_at(levels: Sequence[Level], rate: float, rows: Tensor) -> Conditions:
    """Conditions for trials whose levels are `levels[rows]`, at `rate` bits a use."""

    def column(values: list[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=rows.device)[rows]

    noise = [noise_power(level.ebn0_db, rate) for level in levels]
    rsi = [0.0 if level.rsi_db is None else from_db(level.rsi_db) for level in levels]
    error = [estimation_error(at.csi_quality, n0) for at, n0 in zip(levels, noise, strict=True)]
    return Conditions(
        column(noise), column(rsi) if any(rsi) else None, column(error) if any(error) else None
    )


def send(
    x: Tensor,
    channel: Channel,
    conditions: Conditions,
    fades: Fades,
    generator: torch.Generator,
    blocks: int = 1,
) -> Reception:
    """Codewords `[trials, n]`, each spanning `blocks` fades → what `Modem.decode` takes."""
    y, csi, weight = channel.transmit(x.reshape(len(x), blocks, -1), conditions, fades, generator)
    return Reception(y.reshape(x.shape), csi if blocks > 1 else csi[:, 0], weight)
