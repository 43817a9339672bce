"""The amplify-and-forward relay, whose residual self-interference is a one-pole filter.

z[t] = α·(h_sr·x[t] + h_rr·z[t−1] + w_r[t]),    z[−1] = 0
y[t] = h_rd·z[t] + w_d[t]
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades, Reception
from shortblock.core.errors import InputError
from shortblock.core.identity import Identity
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import complex_normal
from shortblock.core.units import from_db
from shortblock.links.base import BuiltInChannel, add_noise
from shortblock.links.fades import PlainFades, estimate, fade_depth, rician
from shortblock.links.gain_rules import gain_rule
from shortblock.links.hardware import Hardware
from shortblock.links.pilots import estimate_gain, pilot_block
from shortblock.modulation.power import energy

# An unstable loop grows as |α·h_rr|^n, and past this length float32 loses the signal under it.
MAX_UNSTABLE_USES = 16


class Paths(NamedTuple):
    """The gains of each block, `[trials, blocks]`."""

    h_sr: Tensor
    h_rd: Tensor
    h_rr: Tensor
    h_sd: Tensor | None
    weight: Tensor


class Relay(BuiltInChannel):
    modem: Modem | None = None

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.hardware = Hardware(link, "relay")

    def attach(self, modem: Modem) -> None:
        self.modem = modem

    def fade_count(self, n: int) -> int:
        return 2 if self.is_rayleigh else 0

    @property
    def hop_sizes(self) -> list[float]:
        """The RMS of h_sr and of h_rd."""
        return [from_db(self.effects.get(name, 0.0) / 2) for name in ("gain_sr", "gain_rd")]

    @property
    def can_run_away(self) -> bool:
        limited = {"relay_saturation", "relay_bits", "decode_and_forward"} & self.effects.keys()
        return self.link.has_loop and self.link.relay_gain == "fixed" and not limited

    def transmit(
        self, x: Tensor, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Reception:
        n = x.shape[2]
        conditions = self._completed(conditions, n)
        paths = self.paths(x.shape[:2], conditions, fades, generator)
        alpha = self._gain(paths.h_sr, paths, conditions, n)

        def carry(sent: Tensor, uses: int) -> Tensor:
            sent = self.source(sent, generator)
            signal = paths.h_rd[..., None] * self.forward(sent, paths, alpha, conditions, generator)
            if paths.h_sd is not None:
                # The relay is one use behind the source, which has already begun its next block.
                following = _neighbours(sent, -1)[..., -uses, None] * ("carry_over" in self.effects)
                signal = signal + paths.h_sd[..., None] * torch.cat([sent[..., 1:], following], -1)
            return self.arrive(signal[..., -uses:], conditions, generator)

        y = carry(self._with_history(x), n)
        if self.pilots:
            return self._from_pilots(
                y, carry(pilot_block(self.pilots, x), self.pilots), conditions, paths
            )
        return self.reception(y, conditions, paths, alpha, generator)

    def mean_power(self, x: Tensor, conditions: Conditions, generator: torch.Generator) -> float:
        """The mean of |z|² over these blocks. Sampling cannot find it if the loop can run away."""
        n = x.shape[2]
        conditions = self._completed(conditions, n)
        paths = self.paths(x.shape[:2], conditions, PlainFades(), generator)
        alpha = self._gain(paths.h_sr, paths, conditions, n)
        sent = self.source(self._with_history(x), generator)
        return float(
            energy(self.forward(sent, paths, alpha, conditions, generator)[..., -n:]).mean()
        )

    def paths(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> Paths:
        assert conditions.rsi_power is not None
        effects, rsi = self.effects, conditions.rsi_power
        sizes = self.hop_sizes
        depth = fade_depth(conditions.noise_power, rsi) / min(sizes) ** 2
        hops, weight = self.gains(("sr", "rd"), (*shape, 2), depth, fades, generator)
        loop = rician(complex_normal(shape, generator), effects.get("rician_rr"), generator)
        direct = None
        if "direct_path" in effects:
            direct = from_db(effects["direct_path"] / 2) * complex_normal(shape, generator)
        h_sr, h_rd = (size * hop for size, hop in zip(sizes, hops.unbind(-1), strict=True))
        return Paths(h_sr, h_rd, rsi[:, None].sqrt() * loop, direct, weight)

    def forward(
        self,
        x: Tensor,
        paths: Paths,
        alpha: Tensor,
        conditions: Conditions,
        generator: torch.Generator,
    ) -> Tensor:
        """z, what the relay sends."""
        heard = add_noise(paths.h_sr[..., None] * x, self.relay_noise(conditions), generator)
        distort = self.hardware.prepare(x.shape, generator)
        h_rr, gain = paths.h_rr[..., None], alpha[..., None].to(x.dtype)
        forwarded = [torch.zeros_like(h_rr)]
        for t, use in enumerate(heard.split(1, -1)):
            forwarded.append(distort(gain * use.addcmul(h_rr, forwarded[-1]), slice(t, t + 1)))
        return torch.cat(forwarded[1:], -1)

    def reception(
        self,
        y: Tensor,
        conditions: Conditions,
        paths: Paths,
        alpha: Tensor,
        generator: torch.Generator,
    ) -> Reception:
        """`y` with what the destination learns of the paths."""
        h_sr, h_rd = paths.h_sr, paths.h_rd
        if conditions.estimation_error is not None:
            # The estimator's variances are those of a hop of unit power.
            sizes = self.hop_sizes
            hops = torch.stack([h_sr / sizes[0], h_rd / sizes[1]], -1)
            hops = estimate(hops, conditions.estimation_error, generator)
            h_sr, h_rd = sizes[0] * hops[..., 0], sizes[1] * hops[..., 1]
            alpha = self._gain(h_sr, paths, conditions, y.shape[2])
        state = {"h_sr": h_sr, "h_rd": h_rd, "relay_gain": alpha, "h_rr": paths.h_rr}
        if paths.h_sd is not None:
            state["h_sd"] = paths.h_sd
        return Reception(y, self.reveal(y, conditions, **state), paths.weight)

    def relay_noise(self, conditions: Conditions) -> Tensor:
        return conditions.noise_power * from_db(self.effects.get("relay_noise", 0.0))

    def _completed(self, conditions: Conditions, n: int) -> Conditions:
        uses = n * (1 + int(self.effects.get("carry_over", 0)))
        if self.can_run_away and uses > MAX_UNSTABLE_USES:
            raise InputError(
                f"{uses} uses in a row are too many for a fixed-gain loop, which can be unstable: "
                f"keep to {MAX_UNSTABLE_USES}, or use another gain rule or half duplex"
            )
        if conditions.rsi_power is None or not self.link.has_loop:
            conditions = replace(conditions, rsi_power=torch.zeros_like(conditions.noise_power))
        return self.charged(conditions, n)

    def _gain(self, h_sr: Tensor, paths: Paths, conditions: Conditions, n: int) -> Tensor:
        assert conditions.rsi_power is not None
        powers = self.relay_noise(conditions)[:, None], conditions.rsi_power[:, None]
        if self.link.relay_gain == "agc":
            # It hears the blocks that fill its loop too.
            blocks = 1 + int(self.effects.get("carry_over", 0))
            profile = self.modem.energy_profile().repeat(blocks) if self.modem else None
            rule = gain_rule(self.link, n * blocks, profile)
        else:
            rule = gain_rule(self.link, n)
        return rule(energy(h_sr), energy(paths.h_rr), *powers).expand(h_sr.shape)

    def _with_history(self, x: Tensor) -> Tensor:
        """`x` after the blocks that went before it under the same fades, and filled the loop."""
        earlier = range(int(self.effects.get("carry_over", 0)), 0, -1)
        return torch.cat([*(_neighbours(x, back) for back in earlier), x], -1) if earlier else x

    def _from_pilots(
        self, y: Tensor, pilots: Tensor, conditions: Conditions, paths: Paths
    ) -> Reception:
        """Pilots show only g = α·h_sr·h_rd. It is handed over as h_sr, beside an h_rd of 1."""
        assert conditions.rsi_power is not None
        noise, rsi = conditions.noise_power, conditions.rsi_power
        first, second = (size**2 for size in self.hop_sizes)
        typical = 1 / (first + rsi + noise)
        colour = 1 + typical * (second + rsi)
        gain, error = estimate_gain(pilots, noise * colour, typical * first * second, typical * rsi)
        csi = self.reveal(y, conditions, h_sr=gain, h_rd=torch.ones_like(gain), gain_error=error)
        return Reception(y, csi, paths.weight)

    def declared_identity(self) -> Identity:
        return Identity("Relay", pilots=self.pilots)


def _neighbours(x: Tensor, back: int) -> Tensor:
    """For each block, the one `back` places before it in the batch."""
    return x.flatten(0, 1).roll(back, 0).reshape(x.shape)
