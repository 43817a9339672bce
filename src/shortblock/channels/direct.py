"""Links with no relay: y = x + w, and y = h·x + w."""

import torch
from torch import Tensor

from shortblock.channels.base import BuiltInChannel
from shortblock.channels.fades import estimate
from shortblock.protocols import Conditions, Fades, Reception


class Awgn(BuiltInChannel):
    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        y = self.arrive(self.impairments.source(x, generator), conditions, generator)
        return Reception(y, self.reveal(y, conditions), torch.ones_like(conditions.noise_power))


class Rayleigh(BuiltInChannel):
    def fade_count(self, n: int) -> int:
        return n if self.link.fading == "use" else 1

    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        shape = (*x.shape[:2], self.fade_count(x.shape[2]))
        h, weight = fades.draw(shape, conditions.noise_power, generator)
        y = self.arrive(h * self.impairments.source(x, generator), conditions, generator)
        known = estimate(h, conditions.estimation_error, generator)
        return Reception(y, self.reveal(y, conditions, h=known), weight)
