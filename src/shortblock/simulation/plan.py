"""From a user's modems, link options and sweeps to the points to simulate, all checked."""

import copy
import math
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import Any

import torch

from shortblock.core.channel import Channel
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.sweeps import Sweep, parse_sweep
from shortblock.core.units import to_db
from shortblock.links.transmission import Level, channel_for
from shortblock.modems.checks import check_modem
from shortblock.modems.loading import load_each
from shortblock.modems.outer import inner_of
from shortblock.simulation.point import Curve, Point

MAX_POINTS = 10_000
_DEFAULT_EBN0 = {"awgn": "0:2:10", "rayleigh": "0:5:30", "relay": "30"}
_PAPER_RSI = "-60:10:20"


def load_all(
    modems: Any, labels: str | PathLike[str] | None = None, layout: str | None = None
) -> list[Modem]:
    """One source of a modem, or several, as modems."""
    single = isinstance(modems, str | PathLike | Modem) or hasattr(modems, "ndim")
    if not single and not isinstance(modems, Iterable):
        raise InputError(f"cannot simulate a {type(modems).__name__}: subclass shortblock.Modem")
    loaded = load_each([modems] if single else list(modems), labels=labels, layout=layout)
    if not loaded:
        raise InputError("there is nothing to simulate: name at least one modem")
    return loaded


def bind(
    modems: list[Modem], asked: Link, channel: Channel | None, device: torch.device, rsi_given: bool
) -> list[tuple[Modem, Channel]]:
    """Each modem with its channel. Those with no link of their own join the others' channel."""
    remembered = {modem.link.channel for modem in modems if modem.link}
    shared = "relay" if rsi_given else next(iter(remembered)) if len(remembered) == 1 else None
    pairs = []
    for modem in modems:
        name = asked.implied_channel() or (modem.link and modem.link.channel) or shared
        if name is None and remembered:
            raise InputError(f"the models differ in channel: give --channel for {modem.name}")
        link = replace(asked, channel=name).resolve(modem.link, coherent=modem.coherent)
        bound = modem.for_link(link)
        if bound.device != device and bound.state_dict():
            bound = copy.deepcopy(bound).to(device)
        pairs.append((bound, channel_for(link, channel)))
        pairs[-1][1].attach(inner_of(bound))
        check_modem(inner_of(bound), pairs[-1][1])
    return pairs


def plan_points(
    curves: list[Curve],
    ebn0: Sweep | None,
    esn0: Sweep | None,
    rsi: Sweep | None,
    csi_quality: Sweep | None,
) -> list[Point]:
    """Each curve at every combination of the sweeps that apply to its link."""
    links = [curve.channel.link for curve in curves]
    if ebn0 is not None and esn0 is not None:
        raise InputError("give ebn0 or esn0, not both")
    if rsi is not None and all(link.channel != "relay" for link in links):
        raise InputError(f"rsi applies to the relay, not to {links[0].channel}: leave it out")
    # A quality need suit only one of the curves: the others ignore it.
    max(links, key=lambda link: link.csi != "none").check_levels(None, csi_quality)
    # With no sweep given, the relay gets the paper's RSI sweep; with an SNR, its SNR sweep.
    default_rsi = _PAPER_RSI if ebn0 is None and esn0 is None else 0
    loops = parse_sweep("rsi", default_rsi if rsi is None else rsi)
    qualities = parse_sweep("csi_quality", math.inf if csi_quality is None else csi_quality)

    points: list[Point] = []
    for curve, link in zip(curves, links, strict=True):
        if esn0 is None:
            snrs = parse_sweep("ebn0", _DEFAULT_EBN0[str(link.channel)] if ebn0 is None else ebn0)
        else:
            modem = curve.modem
            rate_db = to_db(modem.k / (modem.n + modem.blocks * curve.channel.pilots))
            snrs = [round(snr - rate_db, 10) + 0.0 for snr in parse_sweep("esn0", esn0)]
        own_loops = loops if link.has_loop else [None]
        own_qualities = qualities if link.csi != "none" else [math.inf]
        if len(points) + len(snrs) * len(own_loops) * len(own_qualities) > MAX_POINTS:
            raise InputError(f"the sweeps make over {MAX_POINTS:,} points: take larger steps")
        points += [
            Point(curve, Level(snr, loop, quality))
            for snr in snrs
            for loop in own_loops
            for quality in own_qualities
        ]
    return points
