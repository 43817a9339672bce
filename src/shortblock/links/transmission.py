"""Sending a modem's codewords over a link."""

from collections.abc import Sequence
from os import PathLike
from typing import TypeAlias

import torch
from torch import Tensor

from shortblock.core.channel import Channel, Conditions, Fades, Level, Reception
from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.identity import is_ours
from shortblock.core.link import Link
from shortblock.core.random_streams import keyed_generator
from shortblock.core.units import estimation_error, from_db, noise_power
from shortblock.links.estimated_gradient import with_estimated_gradient

ChannelSource: TypeAlias = str | PathLike[str] | Link | Channel


def channel_for(link: Link, own: Channel | None = None) -> Channel:
    """The channel of a resolved link: the user's `own` object, if there is one, or a built-in."""
    return link.kind(link) if own is None else own.for_link(link)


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
    if not (x.is_cpu or channel.runs_on_gpu):
        seed = int(torch.randint(2**62, (), generator=generator, device=x.device))
        on_cpu = x.cpu(), channel, conditions.map(Tensor.cpu), fades, keyed_generator(seed)
        y, csi, weight = send(*on_cpu, blocks)
        return Reception(y.to(x.device), csi.map(lambda v: v.to(x.device)), weight.to(x.device))

    def transmit(sent: Tensor) -> Reception:
        reception = channel.transmit(sent, conditions, fades, generator)
        if not is_ours(channel):
            _check_shapes(channel, sent, reception)
        return reception

    sent, learning = x.reshape(len(x), blocks, -1), x.requires_grad and torch.is_grad_enabled()
    if learning and not channel.differentiable:
        y, csi, weight = with_estimated_gradient(transmit, sent, generator)
    else:
        y, csi, weight = transmit(sent)
    if learning and not y.requires_grad:
        raise InputError(f"{channel.name} passes no gradient: set differentiable = False in it")
    # The blocks of a codeword follow one another along the last axis.
    return Reception(y.movedim(1, -2).flatten(-2), csi if blocks > 1 else csi[:, 0], weight)


def _check_shapes(channel: Channel, x: Tensor, reception: object) -> None:
    """A wrong shape could broadcast, and pair each block with the gain or weight of another."""
    must = f"{channel.name}.transmit must return"
    if not (isinstance(reception, tuple) and len(reception) == 3 and isinstance(reception[1], CSI)):
        raise InputError(f"{must} shortblock.Reception(y, csi, weight), with a shortblock.CSI")
    y, csi, weight = reception
    for name, value in {"y": y, **csi.known(), "weight": weight}.items():
        found = list(value.shape) if isinstance(value, Tensor) else type(value).__name__
        if name == "weight" and found != [len(x)]:
            raise InputError(f"{must} weights as a tensor [trials], here [{len(x)}], not {found}")
        if name != "weight" and (found[:2] != [*x.shape[:2]] or (name == "y" and len(found) < 3)):
            raise InputError(
                f"{must} {name} as a tensor [trials, blocks, ...], here {[*x.shape[:2]]} first, "
                f"not {found}"
            )
