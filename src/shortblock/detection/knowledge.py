"""What each CSI level, with the long-term powers, tells a destination about the relay."""

from dataclasses import dataclass

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.core.units import from_db
from shortblock.detection.posterior import MIN_NOISE
from shortblock.links.gain_rules import GainRule, gain_rule

MODELLED_EFFECTS = ("relay_noise", "gain_sr", "gain_rd")
"""The departures from the papers' link that only change its long-term powers."""


@dataclass(frozen=True, eq=False)
class RelayKnowledge:
    """Moments of the link of each block, given its CSI. Fields are `[blocks]`."""

    noise: Tensor
    relay_noise: float
    """The relay's N0, in units of the destination's."""
    phase: SplitComplex
    """The phase of the gain g = α·h_sr·h_rd, as far as it is known."""
    hops: Tensor
    """|E h_sr·h_rd|."""
    hops_variance: Tensor | None
    """The variance of h_sr·h_rd; None when both hops are known."""
    first_hop: Tensor
    """E|h_sr|²."""
    second_hop: Tensor
    """E|h_rd|²."""
    rsi: Tensor
    """E|h_rr|²."""
    rsi_known: bool
    """Whether that is |h_rr|² itself."""
    h_rr: SplitComplex | None
    given_gain: Tensor | None
    link: Link
    rule: GainRule
    blind: bool
    """Whether nothing is known of the hops."""

    @classmethod
    def of(cls, csi: CSI, link: Link, n: int) -> "RelayKnowledge":
        noise = csi.need("noise_power").clamp_min(MIN_NOISE)
        zero, rule = torch.zeros_like(noise), gain_rule(link, n)
        effects = link.effect_values
        relay_noise, *means = (from_db(effects.get(name, 0.0)) for name in MODELLED_EFFECTS)
        heard_noise = relay_noise * noise
        error: Tensor | None
        if link.csi == "none" and csi.h_sr is None:
            h_sr = h_rd = SplitComplex(zero, zero)
            error = torch.ones_like(noise)
        else:
            h_sr, h_rd = SplitComplex.of(csi.need("h_sr")), SplitComplex.of(csi.need("h_rd"))
            error = csi.estimation_error
        first, second = h_sr.energy(), h_rd.energy()
        hops, phase = h_sr.times(h_rd).polar()

        h_rr = None if csi.h_rr is None else SplitComplex.of(csi.h_rr)
        rsi_known = True
        if h_rr is not None:
            rsi = h_rr.energy()
        elif not link.has_loop:
            rsi = zero
        elif csi.relay_gain is not None and link.relay_gain == "variable":
            # Variable gain reveals |h_rr|², which rounding can take below zero.
            rsi = (csi.relay_gain.clamp_min(1e-15) ** -2 - first - heard_noise).clamp_min(0)
        else:
            rsi, rsi_known = csi.need("rsi_power"), False

        given_gain = csi.relay_gain
        if link.relay_gain == "fixed":
            if given_gain is None:
                level = csi.need("rsi_power") if link.has_loop else zero
                given_gain = rule(first, rsi, heard_noise, level)
        elif error is not None:
            given_gain = None  # it was computed from the estimate of h_sr, not from h_sr
        variance = None
        if error is not None:
            first_error, second_error = (error * mean for mean in means)
            variance = first_error * (second + second_error) + second_error * first
            first, second = first + first_error, second + second_error
        if csi.gain_error is not None:
            # Only the product is known, so the hops and α are taken to be typical.
            first, second = (zero + mean for mean in means)
            given_gain = rule(first, rsi, heard_noise, rsi)
            hops, variance = hops / given_gain, csi.gain_error / given_gain.square()
        return cls(
            noise,
            relay_noise,
            phase,
            hops,
            variance,
            first,
            second,
            rsi,
            rsi_known,
            h_rr,
            given_gain,
            link,
            rule,
            csi.h_sr is None,
        )

    def relay_gain(self, loop_power: Tensor) -> Tensor:
        """α, were |h_rr|² equal to `loop_power` `[..., blocks]`."""
        if self.given_gain is not None:
            return self.given_gain.expand_as(loop_power)
        return self.rule(self.first_hop, loop_power, self.relay_noise * self.noise, self.rsi)

    def loop_powers(self, count: int = 8) -> Tensor:
        """`[count or 1, blocks]`: equally likely values of |h_rr|², with the right mean."""
        if self.rsi_known:
            return self.rsi[None]
        middles = torch.arange(count, dtype=self.rsi.dtype, device=self.rsi.device) + 0.5
        quantiles = -(middles / count).log()
        return (quantiles / quantiles.mean())[:, None] * self.rsi
