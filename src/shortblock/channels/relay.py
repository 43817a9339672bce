"""The amplify-and-forward relay, whose residual self-interference is a one-pole filter.

z[t] = α·(h_sr·x[t] + h_rr·z[t−1] + w_r[t]),    z[−1] = 0
y[t] = h_rd·z[t] + w_d[t]
"""

from dataclasses import replace
from typing import Protocol

import torch
from torch import Tensor

from shortblock.channels.base import BuiltInChannel, add_noise
from shortblock.channels.fades import estimate, fade_depth
from shortblock.codebooks.power import energy
from shortblock.errors import InputError
from shortblock.protocols import Conditions, Fades, Reception
from shortblock.runtime import complex_normal

# An unstable loop grows as |α·h_rr|^n, and past this length float32 loses the signal under it.
MAX_UNSTABLE_USES = 16


class GainRule(Protocol):
    """How the relay sets α."""

    adapts: bool
    """Whether α follows the fades of each block."""

    def __call__(self, hop: Tensor, loop: Tensor, noise: Tensor, rsi: Tensor) -> Tensor:
        """α, from |h_sr|², |h_rr|², N0 and σ_rr². It broadcasts against all four."""


class VariableGain:
    adapts = True

    def __call__(self, hop: Tensor, loop: Tensor, noise: Tensor, rsi: Tensor) -> Tensor:
        return (hop + loop + noise).rsqrt()


class FixedGain:
    adapts = False

    def __call__(self, hop: Tensor, loop: Tensor, noise: Tensor, rsi: Tensor) -> Tensor:
        return (1 + rsi + noise).rsqrt()


GAIN_RULES: dict[str | None, GainRule] = {"variable": VariableGain(), "fixed": FixedGain()}


class Relay(BuiltInChannel):
    def fade_count(self, n: int) -> int:
        return 2

    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        rule = GAIN_RULES[self.link.relay_gain]
        if self.link.has_loop and not rule.adapts and x.shape[2] > MAX_UNSTABLE_USES:
            raise InputError(
                f"n={x.shape[2]} is too long for a fixed-gain loop, which can be unstable: "
                f"use n ≤ {MAX_UNSTABLE_USES}, variable gain or half duplex"
            )
        rsi = conditions.rsi_power
        if rsi is None or not self.link.has_loop:
            rsi = torch.zeros_like(conditions.noise_power)
        conditions = replace(conditions, rsi_power=rsi)

        depth = fade_depth(conditions.noise_power, rsi)
        hops, weight = fades.draw((*x.shape[:2], 2), depth, generator)
        h_sr, h_rd = hops.unbind(-1)
        h_rr = rsi[:, None].sqrt() * complex_normal(x.shape[:2], generator)

        def gain(hop: Tensor) -> Tensor:
            noise = conditions.noise_power[:, None]
            return rule(energy(hop), energy(h_rr), noise, rsi[:, None]).expand(hop.shape)

        alpha = gain(h_sr)
        sent = self.impairments.source(x, generator)
        heard = add_noise(h_sr[..., None] * sent, conditions, generator) * alpha[..., None]
        pole = alpha * h_rr
        forwarded = [torch.zeros_like(pole)]
        for use in heard.unbind(-1):
            forwarded.append(self.impairments.relay(use.addcmul(pole, forwarded[-1]), generator))
        y = self.arrive(h_rd[..., None] * torch.stack(forwarded[1:], -1), conditions, generator)

        if conditions.estimation_error is not None:
            h_sr, h_rd = estimate(hops, conditions.estimation_error, generator).unbind(-1)
            alpha = gain(h_sr)
        csi = self.reveal(y, conditions, h_sr=h_sr, h_rd=h_rd, relay_gain=alpha, h_rr=h_rr)
        return Reception(y, csi, weight)
