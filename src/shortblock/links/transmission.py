"""Sending a modem's codewords over a link."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch import Tensor

from shortblock.core.channel import Channel, Conditions, Fades, Reception
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.units import estimation_error, from_db, noise_power
from shortblock.io.user_code import CLASS_REFERENCE, load_class
from shortblock.links.base import BuiltInChannel
from shortblock.links.decode_forward import DecodeAndForward
from shortblock.links.direct import Awgn, Rayleigh
from shortblock.links.estimated_gradient import with_estimated_gradient
from shortblock.links.relay import Relay

ChannelSource: TypeAlias = str | PathLike[str] | Channel

_CHANNELS: dict[str, Callable[[Link], Channel]] = {
    "awgn": Awgn,
    "rayleigh": Rayleigh,
    "relay": Relay,
}


def open_channel(channel: ChannelSource | None) -> str | Channel | None:
    """A built-in channel's name as it is; `mine.py:MyChannel` or a file of gains as a channel."""
    if isinstance(channel, str) and CLASS_REFERENCE.fullmatch(channel):
        try:
            return load_class(channel, Channel)()  # type: ignore[type-abstract]
        except TypeError as error:
            raise InputError(f"cannot build {channel}: {error}") from error
    if isinstance(channel, PathLike) or (isinstance(channel, str) and Path(channel).suffix):
        from shortblock.links.measured import measured_channel

        return measured_channel(channel)
    return channel


def channel_for(link: Link, own: str | Channel | None = None) -> Channel:
    """The channel of a resolved link: the user's `own` object, if there is one, or a built-in."""
    if isinstance(own, Channel):
        return own.for_link(link)
    if "decode_and_forward" in link.effect_values:
        return DecodeAndForward(link)
    return _CHANNELS[str(link.channel)](link)


def asked_link(channel: str | Channel | None, **options: Any) -> Link:
    """The link that a caller's arguments ask for. A user's class is a whole link already."""
    if not isinstance(channel, Channel):
        return Link(channel, **options)
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(channel, BuiltInChannel):
        return replace(channel.link, **given)
    for name, value in given.items():
        if getattr(Link(**{name: value}), name) != getattr(channel.link, name):
            raise InputError(f"{name} cannot be set for {channel.name}: set it in its link")
    return replace(channel.link, effects=channel.link.effects or "")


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

    def transmit(sent: Tensor) -> Reception:
        return channel.transmit(sent, conditions, fades, generator)

    sent = x.reshape(len(x), blocks, -1)
    if x.requires_grad and not channel.differentiable:
        y, csi, weight = with_estimated_gradient(transmit, sent, generator)
    else:
        y, csi, weight = transmit(sent)
    if x.requires_grad and not y.requires_grad:
        raise InputError(f"{channel.name} passes no gradient: set differentiable = False in it")
    return Reception(y.reshape(x.shape), csi if blocks > 1 else csi[:, 0], weight)
