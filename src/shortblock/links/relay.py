"""The amplify-and-forward relay, whose residual self-interference is a one-pole filter.

z[t] = α·(h_sr·x[t] + h_rr·z[t−1] + w_r[t]),    z[−1] = 0
y[t] = h_rd·z[t] + w_d[t]
"""

from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades, Level
from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import complex_normal
from shortblock.core.units import from_db, noise_power
from shortblock.links.base import add_noise, neighbours
from shortblock.links.fades import estimate, rician
from shortblock.links.feedback import looped
from shortblock.links.gain_rules import gain_rule
from shortblock.links.pilots import estimate_gain, pilot_block
from shortblock.links.relay_power import mean_sinr_db, relay_power
from shortblock.links.relayed import RelayedChannel
from shortblock.modulation.power import energy

# An unstable loop grows as |α·h_rr|^n, and past this length float32 loses the signal under it.
MAX_UNSTABLE_USES = 16


class RelayGains(NamedTuple):
    """The gains of each block, `[trials, blocks]`."""

    h_sr: Tensor
    h_rd: Tensor
    h_rr: Tensor
    h_sd: Tensor | None


class Relay(RelayedChannel[RelayGains]):
    kind = "Relay"
    effect_names = RelayedChannel.effect_names | {"carry_over", "relay_power"}
    modem: Modem | None = None

    @classmethod
    def defaults(cls, coherent: bool) -> Link:
        """The relay paper's pairing."""
        csi, gain = ("gain", "variable") if coherent else ("none", "fixed")
        return Link(csi=csi, relay_gain=gain, duplex="full")

    @classmethod
    def check(cls, link: Link) -> None:
        super().check(link)
        if "relay_power" in link.effect_values and link.relay_gain != "fixed":
            raise InputError("relay_power needs fixed relay gain")

    def attach(self, modem: Modem) -> None:
        self.modem = modem

    def fade_count(self, n: int) -> int:
        return 2 if self.is_rayleigh else 0

    def completed(self, conditions: Conditions, n: int) -> Conditions:
        uses = n * (1 + int(self.effects.get("carry_over", 0)))
        if self.can_run_away and uses > MAX_UNSTABLE_USES:
            raise InputError(
                f"{uses} uses in a row are too many for a fixed-gain loop, which can be unstable: "
                f"keep to {MAX_UNSTABLE_USES}, or use another gain rule or half duplex"
            )
        return super().completed(conditions, n)

    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[RelayGains, Tensor]:
        assert conditions.rsi_power is not None
        effects, shape, depth = self.effects, shape[:2], self.depth(conditions)
        hops, weight = self.unit_gains(("sr", "rd"), (*shape, 2), depth, fades, generator)
        loop = rician(complex_normal(shape, generator), effects.get("rician_rr"), generator)
        direct = None
        if "direct_path" in effects:
            direct = from_db(effects["direct_path"] / 2) * complex_normal(shape, generator)
        h_sr, h_rd = (size * hop for size, hop in zip(self.hop_sizes, hops.unbind(-1), strict=True))
        return RelayGains(h_sr, h_rd, conditions.rsi_power[:, None].sqrt() * loop, direct), weight

    def apply(
        self, x: Tensor, gains: RelayGains, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, CSI]:
        n = x.shape[2]
        alpha = self._gain(gains.h_sr, gains, conditions, n)

        def carry(sent: Tensor, uses: int) -> Tensor:
            sent = self.source(sent, generator)
            signal = gains.h_rd[..., None] * self.forward(sent, gains, alpha, conditions, generator)
            if gains.h_sd is not None:
                # The relay is one use behind the source, which has already begun its next block.
                following = neighbours(sent, -1)[..., -uses, None] * ("carry_over" in self.effects)
                signal = signal + gains.h_sd[..., None] * torch.cat([sent[..., 1:], following], -1)
            return self.arrive(signal[..., -uses:], conditions, generator)

        y = carry(self._with_history(x), n)
        if self.pilots:
            pilots = carry(pilot_block(self.pilots, x), self.pilots)
            return y, self._from_pilots(y, pilots, conditions)
        return y, self.known(y, conditions, gains, alpha, generator)

    def relayed(
        self, x: Tensor, gains: RelayGains, conditions: Conditions, generator: torch.Generator
    ) -> Tensor:
        alpha = self._gain(gains.h_sr, gains, conditions, n := x.shape[2])
        sent = self.source(self._with_history(x), generator)
        return self.forward(sent, gains, alpha, conditions, generator)[..., -n:]

    def relay_columns(self, modem: Modem, level: Level) -> tuple[str, float | None, float | None]:
        loop = "carried over" if "carry_over" in self.effects else "emptied"
        if not (self.is_ideal or self.can_run_away):
            return loop, self.sampled_power(modem, level), None
        beside = ("relay_power", "pilots", "gain_rd", "direct_path", "destination_")
        if type(self) is not Relay or not all(name.startswith(beside) for name in self.effects):
            return loop, None, None
        inner = self.modem or modem
        profile = inner.energy_profile().reshape(inner.blocks, -1).mean(0).tolist()
        rule = gain_rule(self.link, len(profile))
        noise = noise_power(level.ebn0_db, modem.k / self.charged_uses(modem.n, modem.blocks))
        rsi = 0.0 if level.rsi_db is None else from_db(level.rsi_db)
        sinr = mean_sinr_db(rule, noise, rsi) if self.is_ideal else None
        return loop, relay_power(rule, noise, rsi, profile), sinr

    def forward(
        self,
        x: Tensor,
        gains: RelayGains,
        alpha: Tensor,
        conditions: Conditions,
        generator: torch.Generator,
    ) -> Tensor:
        """z, for `x` as it leaves the source."""
        heard = add_noise(gains.h_sr[..., None] * x, self.relay_noise(conditions), generator)
        distort, gain = self.hardware.prepare(x.shape, generator), alpha.to(x.dtype)
        return looped(gain[..., None] * heard, {1: (gain * gains.h_rr)[..., None]}, distort)

    def known(
        self,
        y: Tensor,
        conditions: Conditions,
        gains: RelayGains,
        alpha: Tensor,
        generator: torch.Generator,
    ) -> CSI:
        """What the destination learns of the gains."""
        h_sr, h_rd = gains.h_sr, gains.h_rd
        if conditions.estimation_error is not None:
            # The estimator's variances are those of a hop of unit power.
            sizes = self.hop_sizes
            hops = torch.stack([h_sr / sizes[0], h_rd / sizes[1]], -1)
            hops = estimate(hops, conditions.estimation_error, generator)
            h_sr, h_rd = sizes[0] * hops[..., 0], sizes[1] * hops[..., 1]
            alpha = self._gain(h_sr, gains, conditions, y.shape[2])
        state = {"h_sr": h_sr, "h_rd": h_rd, "relay_gain": alpha, "h_rr": gains.h_rr}
        if gains.h_sd is not None:
            state["h_sd"] = gains.h_sd
        return self.reveal(y, conditions, **state)

    def _gain(self, h_sr: Tensor, gains: RelayGains, conditions: Conditions, n: int) -> Tensor:
        assert conditions.rsi_power is not None
        powers = self.relay_noise(conditions)[:, None], conditions.rsi_power[:, None]
        if self.link.relay_gain == "agc":
            # It hears the blocks that fill its loop too.
            blocks = 1 + int(self.effects.get("carry_over", 0))
            profile = self.modem.energy_profile().repeat(blocks) if self.modem else None
            rule = gain_rule(self.link, n * blocks, profile)
        else:
            rule = gain_rule(self.link, n)
        return rule(energy(h_sr), energy(gains.h_rr), *powers).expand(h_sr.shape)

    def _with_history(self, x: Tensor) -> Tensor:
        """`x` after the blocks that went before it under the same fades, and filled the loop."""
        earlier = range(int(self.effects.get("carry_over", 0)), 0, -1)
        return torch.cat([*(neighbours(x, back) for back in earlier), x], -1) if earlier else x

    def _from_pilots(self, y: Tensor, pilots: Tensor, conditions: Conditions) -> CSI:
        """Pilots show only g = α·h_sr·h_rd. It is handed over as h_sr, beside an h_rd of 1."""
        assert conditions.rsi_power is not None
        noise, rsi = conditions.noise_power, conditions.rsi_power
        first, second = (size**2 for size in self.hop_sizes)
        typical = 1 / (first + rsi + noise)
        colour = 1 + typical * (second + rsi)
        gain, error = estimate_gain(pilots, noise * colour, typical * first * second, typical * rsi)
        return self.reveal(y, conditions, h_sr=gain, h_rd=torch.ones_like(gain), gain_error=error)
