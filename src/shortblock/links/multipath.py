"""`rayleigh` in frames: y[t] = Σ h_p·x[t−p] + w[t] at each antenna."""

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.links.direct import Rayleigh
from shortblock.links.frames import FramedChannel


class Multipath(FramedChannel[tuple[Tensor, Tensor]]):
    """Its gains are those at a frame's first use, of unit power, and those at each knot."""

    kind, default_ebn0, effect_names = "Multipath", Rayleigh.default_ebn0, Rayleigh.effect_names

    @classmethod
    def defaults(cls, coherent: bool) -> Link:
        return Link(csi="fading" if coherent else "none")

    def fade_count(self, n: int) -> int:
        return self.antennas * len(self.link.path_shares) * self.is_rayleigh

    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[tuple[Tensor, Tensor], Tensor]:
        names = ["sd"] * self.antennas
        first, weight = self.hops(names, shape, conditions.noise_power, fades, generator)
        return (first, self.spread(self.drifting(first, shape[2], generator), -2)), weight

    def apply(
        self,
        x: Tensor,
        gains: tuple[Tensor, Tensor],
        conditions: Conditions,
        generator: torch.Generator,
    ) -> tuple[Tensor, CSI]:
        first, knots = gains
        signal = self.through(knots, self.sent(x, generator)[:, :, None, :-1])
        y, before = self.received(signal, x.shape[2], conditions, generator)
        h = self.as_csi(self.known(first, conditions, generator))
        return y, self.reveal(y, conditions, h=h, before=before)
