"""Links with no relay: y = x + w, and y = h·x + w."""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades, Reception
from shortblock.core.identity import Identity
from shortblock.links.base import BuiltInChannel
from shortblock.links.fades import estimate
from shortblock.links.pilots import estimate_gain, pilot_block


class Awgn(BuiltInChannel):
    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        y = self.arrive(self.source(x, generator), conditions, generator)
        return Reception(y, self.reveal(y, conditions), torch.ones_like(conditions.noise_power))

    def declared_identity(self) -> Identity:
        return Identity("Awgn", pilots=self.pilots)


class Rayleigh(BuiltInChannel):
    def fade_count(self, n: int) -> int:
        return self._fades_in_block(n) if self.is_rayleigh else 0

    def _fades_in_block(self, n: int) -> int:
        return n if self.link.fading == "use" else 1

    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        conditions = self.charged(conditions, x.shape[2])
        shape = (*x.shape[:2], self._fades_in_block(x.shape[2]), 1)
        gains, weight = self.gains(("sd",), shape, conditions.noise_power, fades, generator)
        h = gains[..., 0]

        def carry(sent: Tensor) -> Tensor:
            return self.arrive(h * self.source(sent, generator), conditions, generator)

        y = carry(x)
        if not self.pilots:
            known = estimate(h, conditions.estimation_error, generator)
            return Reception(y, self.reveal(y, conditions, h=known), weight)
        one = torch.ones_like(weight)
        heard = carry(pilot_block(self.pilots, x))
        known, error = estimate_gain(heard, conditions.noise_power, one, 0 * one)
        csi = self.reveal(y, conditions, h=known[..., None])
        return Reception(y, replace(csi, estimation_error=error), weight)

    def declared_identity(self) -> Identity:
        return Identity("Rayleigh", pilots=self.pilots)
