"""`rayleigh` in frames: y[t] = Σ h_p·x[t−p] + w[t] at each antenna."""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades
from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.links.direct import Rayleigh
from shortblock.links.frames import FramedChannel, Hop


class Multipath(FramedChannel[Tensor]):
    """Its gains are `[trials, frames, antennas, paths, knots]`."""

    kind, default_ebn0, training_ebn0 = "Multipath", Rayleigh.default_ebn0, Rayleigh.training_ebn0
    options, effect_names = FramedChannel.options | {"fading"}, Rayleigh.effect_names

    @classmethod
    def defaults(cls, coherent: bool) -> Link:
        return Link(csi="fading" if coherent else "none")

    @classmethod
    def complete(cls, asked: Link, memory: Link, coherent: bool) -> Link:
        if asked.fading == "use":
            raise InputError("a frame has one fade, not one each use: give doppler for it to drift")
        return replace(super().complete(asked, memory, coherent), fading=None)

    @property
    def hops(self) -> list[Hop]:
        return [Hop("sd", rician_db=self.rician_factor("sd"))] * self.antennas

    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        scatter, weight = self.scatter(shape, conditions.noise_power, fades, generator)
        return self.hop_gains(scatter, shape[2], generator), weight

    def apply(
        self, x: Tensor, gains: Tensor, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, CSI]:
        sent = self.sent(x, generator)[:, :, None, :-1]
        signal = self.through(gains, sent, self.link.taps + x.shape[2])
        y, before = self.received(signal, conditions, generator)
        h = self.known(gains, x.shape[2], conditions, generator).squeeze((2, 3))
        return y, self.reveal(y, conditions, h=h, before=before)
