"""What links in frames share: the data before a frame, delayed paths, and gains that drift."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades
from shortblock.core.link import Link
from shortblock.core.random_streams import complex_normal
from shortblock.links.base import BuiltInChannel, add_noise, neighbours
from shortblock.links.fades import estimate

Gains = TypeVar("Gains")

LEAD_IN_BLOCKS = 12
# Drifting gains are drawn this many times in a cycle of the Doppler shift, and joined by lines,
# which stray by 0.2% of their size.
_KNOTS_A_CYCLE = 50
_MOST_RAYS = 256


class FramedChannel(BuiltInChannel[Gains]):
    """Each row of `x` is a frame. It follows other data, and both meet the same gains.

    A gain is `[trials, frames, ..., knots]`: its values at even steps in time, or just one.
    """

    options = BuiltInChannel.options | {"coherence", "paths", "antennas", "doppler"}
    lead_in_uses: int | None = None
    """The uses before a frame, where its length does not tell that of a block."""

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.pilots = 0  # the frame's modem sends them, so its rate charges them
        self.antennas = link.antennas or 1

    @classmethod
    def defaults_with_pilots(cls) -> Link:
        return Link(csi="none")

    def lead_in(self, uses: int) -> int:
        """How many uses go before a frame of `uses`: twelve blocks, in whole steps of the drift."""
        block = max(uses // (self.link.coherence or 1), 1)
        lead = max(self.lead_in_uses or LEAD_IN_BLOCKS * block, self.link.taps)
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

    def hops(
        self,
        names: Sequence[str],
        shape: torch.Size,
        depth: Tensor,
        fades: Fades,
        generator: torch.Generator,
    ) -> tuple[Tensor, Tensor]:
        """Unit gains `[trials, frames, names, paths]` at a frame's first use, and the weights.

        A line of sight is on the first path.
        """
        paths = len(self.link.path_shares)
        each = tuple(name * (path == 0) for name in names for path in range(paths))
        gains, weight = self.unit_gains(each, (*shape[:2], len(each)), depth, fades, generator)
        return gains.unflatten(-1, (len(names), paths)), weight

    def drifting(self, first: Tensor, uses: int, generator: torch.Generator) -> Tensor:
        """Unit gains with an axis of knots, which pass through `first` at the frame's first use.

        Rays from every angle give Clarke's correlation ρ = J0(2π·doppler·t). For any such process
        g, g(t) + ρ(t)·(first − g(0)) is one too, so importance sampling of `first` stays unbiased.
        """
        if not (doppler := self.link.doppler):
            return first[..., None]
        lead, like = self.lead_in(uses), {"dtype": torch.float64, "device": first.device}
        times = torch.arange(-lead, uses + self.step, self.step, **like)  # type: ignore[call-overload]
        rays = min(math.ceil(math.pi * doppler * (lead + uses)) + 6, _MOST_RAYS)
        angles = (torch.arange(rays, **like) + 0.5) * math.pi / rays  # type: ignore[call-overload]
        turns = torch.exp(2j * math.pi * doppler * angles.cos()[:, None] * times).to(first.dtype)
        sizes = complex_normal((*first.shape, rays), generator) / math.sqrt(rays)
        return sizes @ turns + (first - sizes.sum(-1))[..., None] * turns.mean(0)

    def each_use(self, gain: Tensor, uses: int) -> Tensor:
        """A gain at its knots → at each of the first `uses`, or as it is if it does not drift."""
        if gain.shape[-1] == 1:
            return gain
        way = torch.arange(self.step, dtype=torch.float32, device=gain.device) / self.step
        return (gain[..., :-1, None] + gain.diff()[..., None] * way).flatten(-2)[..., :uses]

    def spread(self, gains: Tensor, axis: int) -> Tensor:
        """Unit gains with the power of each path, which run along `axis`."""
        paths = zip(gains.unbind(axis), self.link.path_shares, strict=True)
        return torch.stack([math.sqrt(share) * gain for gain, share in paths], axis)

    def through(self, gains: Tensor, signal: Tensor) -> Tensor:
        """`signal` `[..., uses]` through the paths `gains` `[..., paths, knots]`."""
        uses = signal.shape[-1]
        total = self.each_use(gains[..., 0, :], uses) * signal
        for delay, share in enumerate(self.link.path_shares):
            if delay and share:
                late = torch.nn.functional.pad(signal[..., :-delay], (delay, 0))
                total = total.addcmul(self.each_use(gains[..., delay, :], uses), late)
        return total

    def received(
        self, signal: Tensor, uses: int, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """From `[trials, frames, antennas, all uses]`: the frame, and the samples just before."""
        taps = self.link.taps
        noisy = add_noise(signal[..., -uses - taps :], conditions.noise_power, generator)
        y = self.destination(noisy, generator, origin=taps)
        y = y if self.link.antennas else y[:, :, 0]
        return y[..., taps:], y[..., :taps]

    def known(
        self, first: Tensor, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, ...]:
        """For each of the `hops`, the destination's estimate `[trials, frames, paths]`."""
        return self.spread(estimate(first, conditions.estimation_error, generator), -1).unbind(2)

    def as_csi(self, hops: Sequence[Tensor]) -> Tensor:
        """One hop to each antenna, with no axis for a lone antenna or a lone path."""
        gains = torch.stack([*hops], 2) if len(hops) > 1 else hops[0]
        return gains if self.link.paths else gains[..., 0]
