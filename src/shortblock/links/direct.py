"""Links with no relay: y = x + w, and y = h·x + w."""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.links.base import BuiltInChannel
from shortblock.links.fades import estimate
from shortblock.links.pilots import estimate_gain, pilot_block


class Awgn(BuiltInChannel[None]):
    kind, default_ebn0 = "Awgn", "0:2:10"
    training_ebn0 = (3.0, 5.0, 7.0)

    @classmethod
    def defaults(cls, coherent: bool) -> Link:
        return Link(csi="none")

    @classmethod
    def complete(cls, asked: Link, memory: Link, coherent: bool) -> Link:
        # There is nothing to know, so every CSI level is the same one.
        return cls.defaults(coherent).over(asked).over(memory)

    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[None, Tensor]:
        return None, torch.ones_like(conditions.noise_power)

    def apply(
        self, x: Tensor, gains: None, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, CSI]:
        y = self.arrive(self.source(x, generator), conditions, generator)
        return y, self.reveal(y, conditions)


class Rayleigh(BuiltInChannel[Tensor]):
    """Its gains are `[trials, blocks, (antennas,) n or 1]`."""

    kind, default_ebn0 = "Rayleigh", "0:5:30"
    training_ebn0 = (10.0, 15.0, 20.0)
    options = BuiltInChannel.options | {"fading", "antennas"}
    effect_names = BuiltInChannel.effect_names | {"rician", "pilots"}

    @classmethod
    def defaults(cls, coherent: bool) -> Link:
        # A differential scheme's reference symbol is of use only under the same fade.
        return Link(csi="fading", fading="use") if coherent else Link(csi="none", fading="block")

    @classmethod
    def defaults_with_pilots(cls) -> Link:
        return Link(csi="fading", fading="block")

    def fade_count(self, n: int) -> int:
        return self._fades_in_block(n) if self.is_rayleigh else 0

    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        antennas = [self.link.antennas] if self.link.antennas else []
        drawn = (*shape[:2], self._fades_in_block(shape[2]), *antennas, 1)
        gains, weight = self.unit_gains(("sd",), drawn, conditions.noise_power, fades, generator)
        return gains[..., 0].movedim(2, -1), weight

    def apply(
        self, x: Tensor, gains: Tensor, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, CSI]:
        def carry(sent: Tensor) -> Tensor:
            sent = self.source(sent, generator)
            faded = gains * (sent[:, :, None] if self.link.antennas else sent)
            return self.arrive(faded, conditions, generator)

        y = carry(x)
        if not self.pilots:
            known = estimate(gains, conditions.estimation_error, generator)
            return y, self.reveal(y, conditions, h=known)
        one = torch.ones_like(conditions.noise_power)
        heard = carry(pilot_block(self.pilots, x)).flatten(1, -2)
        known, error = estimate_gain(heard, conditions.noise_power, one, 0 * one)
        csi = self.reveal(y, conditions, h=known.reshape(gains.shape))
        return y, replace(csi, estimation_error=error[:, :1].expand(y.shape[:2]))

    def _fades_in_block(self, n: int) -> int:
        return n if self.link.fading == "use" else 1
