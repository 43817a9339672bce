"""From a caller's arguments, and what a model remembers, to the channel that it meets."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from shortblock.core.channel import Channel
from shortblock.core.errors import InputError
from shortblock.core.link import OPTIONS, Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import private_global_seed
from shortblock.io.user_code import CLASS_REFERENCE, load_class
from shortblock.links.base import BuiltInChannel
from shortblock.links.transmission import ChannelSource, channel_for


def open_channel(channel: ChannelSource | None) -> str | Link | Channel | None:
    """`mine.py:MyChannel` or a file of gains as a channel, and anything else as it is."""
    if isinstance(channel, str) and CLASS_REFERENCE.fullmatch(channel):
        try:
            with private_global_seed("channel"):  # so that its own weights start alike
                return load_class(channel, Channel)()  # type: ignore[type-abstract]
        except TypeError as error:
            raise InputError(f"cannot build {channel}: {error}") from error
    if isinstance(channel, PathLike) or (isinstance(channel, str) and Path(channel).suffix):
        from shortblock.links.measured import measured_channel

        return measured_channel(channel)
    return channel


def asked_link(options: Link, channel: ChannelSource | None) -> tuple[Link, Channel | None]:
    """The link that a caller asks for, and their own channel, which is a whole link already."""
    opened = open_channel(channel)
    if not isinstance(opened, Channel):
        if isinstance(opened, Link):
            return options.over(opened), None
        return replace(options, channel=opened), None
    if isinstance(opened, BuiltInChannel):
        return options.over(opened.link), opened
    for name, value in options.given().items():
        if value != getattr(opened.link, name):
            raise InputError(f"{name} cannot be set for {opened.name}: set it in its link")
    return opened.link.over(Link(effects="", coherence=0, antennas=1)), opened


def shared_link(links: Iterable[Link]) -> Link:
    """The options on which all `links` agree."""
    links = list(links)
    alike = [
        name for name in (*OPTIONS, "trained_on") if len({getattr(x, name) for x in links}) == 1
    ]
    return (
        Link(**{name: getattr(links[0], name) for name in alike}) if "channel" in alike else Link()
    )


def simulation_channel(
    asked: Link, own: Channel | None, modem: Modem, beside: Link, default: str | None = None
) -> Channel:
    """A modem with no link of its own takes `beside`, that of the trained ones beside it."""
    memory = modem.link or beside
    if modem.link is None and modem.coherent == (beside.csi == "none"):
        memory = replace(memory, csi=None)
    link = _resolved(asked, memory, modem.name, modem.coherent, default)
    return _as_trained(channel_for(link, own), memory)


def training_channel(
    options: Link, channel: ChannelSource | None, model: Modem | None, default: str
) -> Channel:
    """The paper's pairing: variable gain when the destination has CSI, fixed gain when not.

    `model` is the one that training starts from, and `default` the design's channel.
    """
    asked, own = asked_link(options, channel)
    memory = (model and model.link) or Link()
    name = asked.implied_channel() or memory.channel or default
    recalled = memory if memory.channel == name else Link()
    csi = asked.csi or recalled.csi
    coherent = csi != "none" if csi else model is None or model.coherent
    if not recalled.csi or coherent != (recalled.csi != "none"):
        level = "fading" if coherent else "none"
        recalled = replace(recalled, channel=name, csi=level, relay_gain=None, fading=None)
    link = _resolved(asked, recalled, model.name if model else "", coherent, name)
    return _as_trained(channel_for(link, own), memory)


def _resolved(asked: Link, memory: Link, name: str, coherent: bool, default: str | None) -> Link:
    if memory.trained_on and not asked.channel:
        raise InputError(
            f"{name} belongs with {memory.trained_on.name}, which is not built in: give that as "
            f"--channel, or --channel {memory.channel} to leave it"
        )
    return asked.resolve(memory, coherent=coherent, default=default)


def _as_trained(channel: Channel, memory: Link) -> Channel:
    """A copy with the weights that training gave it, if it is the channel that `memory` names."""
    trained = memory.trained_on
    if trained is None or trained.weights is None or trained.name != channel.name:
        return channel
    channel = copy.deepcopy(channel)
    try:
        channel.trainable().load_state_dict(trained.tensors())
    except RuntimeError as error:
        raise InputError(f"{channel.name} has other parameters than when it was trained") from error
    return channel
