"""A request to simulate, as a value that the command, the function and studies share."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from itertools import product
from os import PathLike
from typing import Any, Self

from shortblock.compute.modes import plain_modes
from shortblock.core.channel import Channel, Level
from shortblock.core.errors import InputError, one_of, whole_number
from shortblock.core.link import LINK_KEYWORDS, Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import checked_seed
from shortblock.core.sweeps import Sweep, parse_sweep
from shortblock.core.units import to_db
from shortblock.fec.names import names_file
from shortblock.links.choice import asked_link, shared_link, simulation_channel
from shortblock.links.transmission import ChannelSource
from shortblock.modems.checks import WithheldCSIError, check_modem
from shortblock.modems.framed import on_link
from shortblock.modems.loading import ModemSource, load_each
from shortblock.modems.names import file_kind
from shortblock.modems.outer import OuterCoded, inner_of, outer_code
from shortblock.simulation.chunks import chunk_blocks
from shortblock.simulation.curve import Curve
from shortblock.simulation.engine import Target
from shortblock.simulation.limits import MAX_BLOCKS, Limits
from shortblock.simulation.point import Point

MAX_POINTS = 10_000
_PAPER_RSI = "-60:10:20"
# A CPU simulates this many channel uses in about the second that starting CUDA takes.
_USES_WORTH_A_GPU = 5_000_000


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulationRequest:
    """What to measure, with the fields that `simulate` describes.

    >>> targets = SimulationRequest.from_keywords(modems=["bpsk", "qpsk"], ebn0="0:2:4").plan()
    >>> len(targets), targets[-1].point.setting.ebn0_db
    (6, 4.0)
    """

    modems: ModemSource | Iterable[ModemSource]
    channel: ChannelSource | None = None
    link: Link = field(default_factory=Link)
    """The options of the link."""
    ebn0: Sweep | None = None
    esn0: Sweep | None = None
    rsi: Sweep | None = None
    csi_quality: Sweep | None = None
    outer: str | None = None
    outer_k: int | None = None
    outer_n: int | None = None
    labels: str | PathLike[str] | None = None
    layout: str | None = None
    matrix: str | None = None
    precision: float | None = None
    max_blocks: int | None = None
    max_seconds: float = math.inf
    decision: str = "bit"
    weighted: bool = True
    seed: int = 0

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """A request from the flat keywords of `simulate`, or of a study file."""
        for name in keywords:
            one_of("keyword", name, ["modems", *cls.keywords()])
        link = Link(**{name: keywords.pop(name) for name in LINK_KEYWORDS if name in keywords})
        return cls(**keywords, link=link)

    @classmethod
    def keywords(cls) -> list[str]:
        own = [each.name for each in fields(cls) if each.name not in ("modems", "link")]
        return own + LINK_KEYWORDS

    @plain_modes(gradients=False)
    def plan(self, beside: Iterable[Link] = ()) -> list[Target]:
        """Open its files, check it, and list its points in order. Nothing is measured.

        `beside` are the links of trained modems that it will be compared with, other than its own.
        """
        limits, seed = (
            Limits(self.precision, self.max_blocks, self.max_seconds),
            checked_seed(self.seed),
        )
        curves = self._curves(beside)
        if self.max_blocks is not None:
            least = max(chunk_blocks(curve, False, 0) for curve in curves)
            whole_number("max_blocks", self.max_blocks, least, 10**15)
        return [Target(point, limits, seed) for point in self._points(curves)]

    @property
    def _matrix_of_outer(self) -> str | None:
        return self.matrix if names_file(str(self.outer)) else None

    def _modems(self) -> list[Modem]:
        modems: Any = self.modems
        single = isinstance(modems, str | PathLike | Modem) or hasattr(modems, "ndim")
        if not single and not isinstance(modems, Iterable):
            raise InputError(
                f"cannot simulate a {type(modems).__name__}: subclass shortblock.Modem"
            )
        sources = [modems] if single else list(modems)
        shared = self._matrix_of_outer is None or "code" in map(file_kind, sources)
        matrix = self.matrix if shared else None
        loaded = load_each(sources, labels=self.labels, layout=self.layout, matrix=matrix)
        if not loaded:
            raise InputError("there is nothing to simulate: name at least one modem")
        return loaded

    def _curves(self, beside: Iterable[Link]) -> list[Curve]:
        decision = one_of("decision", self.decision, ("bit", "codeword"))
        asked, own = asked_link(self.link, self.channel)
        code = outer_code(self.outer, self.outer_k, self.outer_n, self._matrix_of_outer)
        modems = self._modems()
        trained = [modem.link for modem in modems if modem.link]
        shared = shared_link([*trained, *beside])
        default = "relay" if self.rsi is not None else None
        curves = []
        for modem in modems:
            if trained and not (modem.link or shared.channel or asked.implied_channel() or default):
                raise InputError(f"the models differ in channel: give --channel for {modem.name}")
            companion = shared if default in (None, shared.channel) else Link()
            try:
                bound, channel = _bound(modem, asked, own, companion, default)
            except WithheldCSIError:
                bound, channel = _bound(modem, asked, own, replace(companion, csi=None), default)
            if code is not None:
                bound = OuterCoded(bound, code=code)
            if (
                decision == "codeword"
                and isinstance(bound, OuterCoded)
                and not bound.decides_codewords
            ):
                raise InputError(
                    "an outer LDPC code decides bit by bit: leave out --decision codeword"
                )
            # A result says how its bits were really decided.
            rule = decision if bound.decides_codewords else "bit"
            rule = rule if bound.has_soft_output else "codeword"
            curves.append(Curve(bound, channel, rule, self.weighted))
        return curves

    def _points(self, curves: list[Curve]) -> list[Point]:
        """Each curve at every combination of the sweeps that apply to its link."""
        links = [curve.channel.link for curve in curves]
        if self.ebn0 is not None and self.esn0 is not None:
            raise InputError("give ebn0 or esn0, not both")
        if self.rsi is not None and not any(link.duplex for link in links):
            raise InputError(f"rsi applies to the relay, not to {links[0].channel}: leave it out")
        # A quality need suit only one of the curves: the others ignore it.
        max(links, key=lambda link: link.csi != "none").check_levels(None, self.csi_quality)
        # With no sweep given, the relay gets the paper's RSI sweep; with an SNR, its SNR sweep.
        default_rsi = _PAPER_RSI if self.ebn0 is None and self.esn0 is None else 0
        loops = parse_sweep("rsi", default_rsi if self.rsi is None else self.rsi)
        quality = math.inf if self.csi_quality is None else self.csi_quality
        qualities = parse_sweep("csi_quality", quality)

        if min(qualities) < math.inf and any("pilots" in link.effect_values for link in links):
            raise InputError("pilots set the quality of the CSI themselves: leave csi_quality out")

        points: list[Point] = []
        for curve, link in zip(curves, links, strict=True):
            snrs = self._ebn0_of(curve)
            own_loops = loops if link.has_loop else [None]
            own_qualities = qualities if link.csi != "none" else [math.inf]
            if len(points) + len(snrs) * len(own_loops) * len(own_qualities) > MAX_POINTS:
                raise InputError(f"the sweeps make over {MAX_POINTS:,} points: take larger steps")
            levels = product(snrs, own_loops, own_qualities)
            points += [Point(curve, Level(*level)) for level in levels]
        return points

    def _ebn0_of(self, curve: Curve) -> list[float]:
        if self.esn0 is None:
            default = curve.channel.link.kind.default_ebn0
            return parse_sweep("ebn0", default if self.ebn0 is None else self.ebn0)
        rate_db = to_db(curve.modem.k / curve.uses)
        return [round(snr - rate_db, 10) + 0.0 for snr in parse_sweep("esn0", self.esn0)]


def _bound(
    modem: Modem, asked: Link, own: Channel | None, beside: Link, default: str | None
) -> tuple[Modem, Channel]:
    """The modem with the receiver for its link, and its channel, once both are checked."""
    channel = copy.copy(simulation_channel(asked, own, modem, beside, default))
    bound = on_link(modem, channel.link)
    channel.attach(inner_of(bound))
    check_modem(inner_of(bound), channel)
    return bound, channel


def gpu_pays(targets: Iterable[Target]) -> bool:
    """Whether a GPU would be faster for these, if there is one."""
    uses, curves = 0, dict[Curve, None]()
    for target in targets:
        curve = target.point.curve
        curves[curve] = None
        uses += (
            (target.limits.max_blocks or MAX_BLOCKS) * curve.modem.n // curve.modem.blocks_in_frame
        )
    return uses >= _USES_WORTH_A_GPU and all(curve.gpu_pays for curve in curves)
