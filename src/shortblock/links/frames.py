"""What links in frames share: the data before a frame, delayed paths, and gains that drift."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.random_streams import complex_normal
from shortblock.core.units import from_db
from shortblock.links.base import BuiltInChannel, add_noise, neighbours
from shortblock.links.fades import PlainFades, estimate, line_of_sight

Gains = TypeVar("Gains")

LEAD_IN_BLOCKS = 12
# Drifting gains are drawn this many times in a cycle of the Doppler shift, and joined by lines,
# which stray by 0.2% of their size.
_KNOTS_A_CYCLE = 50
_MOST_RAYS = 256
_MOST_KNOTS_A_USE = 16


class Hop(NamedTuple):
    """The way from one antenna to another, whose paths share its power."""

    name: str
    """Hops of one name differ only in the antenna at which they end."""
    size: float = 1.0
    """Its RMS gain."""
    rician_db: float | None = None


class FramedChannel(BuiltInChannel[Gains]):
    """Each row of `x` is a frame. It follows other data, and both meet the same gains.

    A gain is `[trials, frames, ..., knots]`: its values at even steps in time, or just one.
    """

    options = BuiltInChannel.options | {"coherence", "paths", "antennas", "doppler"}

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.pilots = 0  # the frame's modem sends them, so its rate charges them
        self.antennas = link.antennas or 1

    @classmethod
    def defaults_with_pilots(cls) -> Link:
        return Link(csi="none")

    @classmethod
    def check(cls, link: Link) -> None:
        super().check(link)
        most = _MOST_KNOTS_A_USE * cls(link).step
        if link.doppler and (link.antennas or 1) * len(link.path_shares) > most:
            raise InputError(
                f"at doppler {link.doppler:g}, antennas times paths may be at most {most}, or the "
                "drifting gains would not fit in memory: use fewer, or a lower doppler"
            )

    @property
    @abstractmethod
    def hops(self) -> list[Hop]:
        """The gains that fade, and whose deep fades cause the errors."""

    def fade_count(self, n: int) -> int:
        return len({hop.name for hop in self.hops}) * self.is_rayleigh

    def lead_in(self, uses: int) -> int:
        """How many uses go before a frame of `uses`: twelve blocks, in whole steps of the drift."""
        block = max(uses // (self.link.coherence or 1), 1)
        reach = self.link.taps + 2 * (len(self.link.path_shares) - 1)
        lead = max(LEAD_IN_BLOCKS * block, reach)
        return lead + -lead % self.step if self.link.doppler else lead

    @property
    def step(self) -> int:
        """The uses between the knots of a drifting gain."""
        return min(max(int(1 / (_KNOTS_A_CYCLE * (self.link.doppler or 1))), 1), 64)

    def sent(self, x: Tensor, generator: torch.Generator) -> Tensor:
        """What the source sends: earlier frames of the batch, `x`, and one symbol of the next."""
        lead, other = self.lead_in(uses := x.shape[2]), x.detach()
        earlier = [neighbours(other, back) for back in range(-(-lead // uses), 0, -1)]
        parts = [torch.cat(earlier, -1)[..., -lead:], x, neighbours(other[..., :1], -1)]
        return self.source(torch.cat(parts, -1), generator, origin=lead)

    def scatter(
        self, shape: torch.Size, depth: Tensor, fades: Fades, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """CN(0, 1) gains `[trials, frames, hops, paths]` at a frame's first use, and weights."""
        hops, paths = self.hops, len(self.link.path_shares)
        groups = [antennas * paths for antennas in Counter(hop.name for hop in hops).values()]
        fades = fades if self.is_rayleigh else PlainFades()
        return fades.draw((*shape[:2], len(hops), paths), depth, generator, groups)

    def hop_gains(self, scatter: Tensor, uses: int, generator: torch.Generator) -> Tensor:
        """The hops at every knot, with their powers, for the `scatter` at the first use."""
        each = zip(self.drifting(scatter, uses, generator).unbind(2), self.hops, strict=True)
        shares = self.link.path_shares
        return torch.stack([with_profile(gains, hop, shares, generator) for gains, hop in each], 2)

    def at_first_use(self, gain: Tensor, uses: int) -> Tensor:
        return gain[..., self.lead_in(uses) // self.step if self.link.doppler else 0]

    def drifting(self, first: Tensor, uses: int, generator: torch.Generator) -> Tensor:
        """Unit gains with an axis of knots, which pass through `first` at the frame's first use.

        Rays from every angle give Clarke's correlation ρ = J0(2π·doppler·t). For any such process
        g, g(t) + ρ(t)·(first − g(0)) is one too, so importance sampling of `first` stays unbiased.
        """
        if not (doppler := self.link.doppler):
            return first[..., None]
        lead, device = self.lead_in(uses), first.device
        times = torch.arange(-lead, uses + self.step, self.step, dtype=torch.float64, device=device)
        rays = min(math.ceil(math.pi * doppler * (lead + uses)) + 6, _MOST_RAYS)
        angles = (torch.arange(rays, dtype=torch.float64, device=device) + 0.5) * math.pi / rays
        turns = torch.exp(2j * math.pi * doppler * angles.cos()[:, None] * times).to(first.dtype)
        sizes = complex_normal((*first.shape, rays), generator) / math.sqrt(rays)
        return sizes @ turns + (first - sizes.sum(-1))[..., None] * turns.mean(0)

    def each_use(self, gain: Tensor, uses: int) -> Tensor:
        """A gain at its knots → at each of the first `uses`, or as it is if it does not drift."""
        if gain.shape[-1] == 1:
            return gain
        way = torch.arange(self.step, dtype=torch.float32, device=gain.device) / self.step
        return (gain[..., :-1, None] + gain.diff()[..., None] * way).flatten(-2)[..., :uses]

    def through(self, gains: Tensor, signal: Tensor, last: int | None = None) -> Tensor:
        """`signal` `[..., uses]` through the paths `gains` `[..., paths, knots]`.

        Only the `last` uses are worked out, where the others would not be read.
        """
        uses, shares = signal.shape[-1], self.link.path_shares
        last = last or uses
        if len(shares) > 1:
            signal = torch.nn.functional.pad(signal, (len(shares) - 1, 0))
        end = signal.shape[-1]
        terms = (
            self.each_use(gains[..., delay, :], uses)[..., -last:]
            * signal[..., end - delay - last : end - delay]
            for delay, share in enumerate(shares)
            if share
        )
        return reduce(torch.add, terms)

    def received(
        self, signal: Tensor, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """From `[trials, frames, antennas, taps + uses]`: the frame, and what came before it."""
        taps = self.link.taps
        noisy = add_noise(signal, conditions.noise_power, generator)
        y = self.destination(noisy, generator, origin=taps)
        y = y if self.link.antennas else y[:, :, 0]
        return y[..., taps:], y[..., :taps]

    def known(
        self, gains: Tensor, uses: int, conditions: Conditions, generator: torch.Generator
    ) -> Tensor:
        """The estimates of the hops at the first use, `[trials, frames, hops, paths]`."""
        first, error = self.at_first_use(gains, uses), conditions.estimation_error
        if error is None:
            return first
        sizes = [hop.size * share**0.5 for hop in self.hops for share in self.link.path_shares]
        each = zip(first.flatten(2).unbind(2), sizes, strict=True)
        return torch.stack([estimate(h, error, generator, size) for h, size in each], 2).view_as(
            first
        )


def with_profile(
    scatter: Tensor, hop: Hop, shares: Sequence[float], generator: torch.Generator
) -> Tensor:
    """Unit gains `[trials, frames, paths, knots]` with the `shares` of the power of `hop`.

    A line of sight arrives with the first path, and does not drift.
    """
    size = hop.size
    paths = [share**0.5 * gain for gain, share in zip(scatter.unbind(2), shares, strict=True)]
    if hop.rician_db is not None:
        first = next(path for path, share in enumerate(shares) if share)
        paths[first] = paths[first] + line_of_sight(
            (*scatter.shape[:2], 1), hop.rician_db, generator
        )
        size /= math.sqrt(1 + from_db(hop.rician_db))
    return size * torch.stack(paths, 2)
