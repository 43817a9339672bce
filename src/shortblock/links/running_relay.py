"""The relay as it is built: its loop is never emptied, and its echo has any delay.

z[t] = α·(Σ h_sr,p·x[t−p] + Σ h_rr,l·z[t−l] + w_r[t])
y[t] = Σ h_rd,p·z[t−p] + Σ h_sd,p·x[t+1−p] + w_d[t]        at each antenna
"""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Fades, Level
from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import complex_normal
from shortblock.core.units import from_db
from shortblock.links.base import add_noise
from shortblock.links.feedback import looped, unit_power_gain
from shortblock.links.frames import FramedChannel, Hop, with_profile
from shortblock.links.gain_rules import gain_rule
from shortblock.links.relayed import RelayedChannel
from shortblock.modulation.power import energy


class RunningGains(NamedTuple):
    hops: Tensor
    """`[trials, frames, hops, paths, knots]`: that to the relay, those from it to each antenna,
    and any direct ones."""
    h_rr: dict[int, Tensor]
    """`[trials, frames, knots]` for each delay that has an echo."""
    alpha: Tensor


class RunningRelay(FramedChannel[RunningGains], RelayedChannel[RunningGains]):
    kind = "RunningRelay"
    options = FramedChannel.options | RelayedChannel.options | {"loop"}

    @classmethod
    def defaults(cls, coherent: bool) -> Link:
        return Link(csi="fading" if coherent else "none", relay_gain="variable", duplex="full")

    @classmethod
    def complete(cls, asked: Link, memory: Link, coherent: bool) -> Link:
        if memory.relay_gain == "fixed" and not memory.coherence:
            memory = replace(memory, relay_gain=None)  # it would run away in a frame
        return super().complete(asked, memory, coherent)

    @classmethod
    def check(cls, link: Link) -> None:
        super().check(link)
        if link.loop and not link.has_loop:
            raise InputError("loop needs full duplex")
        if cls(link).can_run_away:
            raise InputError(
                "a fixed gain can run away in a frame: add --effect relay_saturation=DB, or use "
                "--relay-gain variable"
            )

    @property
    def hops(self) -> list[Hop]:
        names = ("sr", "rd")
        first, second = map(Hop, names, self.hop_sizes, map(self.rician_factor, names))
        direct_db = self.effects.get("direct_path")
        direct = [] if direct_db is None else [Hop("sd", from_db(direct_db / 2))]
        return [first, *[second] * self.antennas, *direct * self.antennas]

    @property
    def echoes(self) -> dict[int, float]:
        """The share of each delay that has one."""
        return {delay: share for delay, share in enumerate(self.link.loop_shares, 1) if share}

    def first_gains(
        self, shape: torch.Size, depth: Tensor, fades: Fades, generator: torch.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The hops' `scatter`, the same for the loop, `[trials, frames, echoes]`, and weights."""
        scatter, weight = self.scatter(shape, depth, fades, generator)
        return scatter, complex_normal((*shape[:2], len(self.echoes)), generator), weight

    def draw(
        self, shape: torch.Size, conditions: Conditions, fades: Fades, generator: torch.Generator
    ) -> tuple[RunningGains, Tensor]:
        assert conditions.rsi_power is not None
        scatter, loop, weight = self.first_gains(shape, self.depth(conditions), fades, generator)
        hops, echoes = self.hop_gains(scatter, shape[2], generator), self.echoes
        echo = Hop("rr", rician_db=self.effects.get("rician_rr"))
        loop = with_profile(
            self.drifting(loop, shape[2], generator), echo, [*echoes.values()], generator
        )
        taps = conditions.rsi_power.sqrt()[:, None, None, None] * loop
        h_rr = dict(zip(echoes, taps.unbind(2), strict=True))
        return RunningGains(hops, h_rr, self._gain(hops[:, :, 0], h_rr, conditions)), weight

    def apply(
        self, x: Tensor, gains: RunningGains, conditions: Conditions, generator: torch.Generator
    ) -> tuple[Tensor, CSI]:
        uses, relayed = x.shape[2], slice(1, 1 + self.antennas)
        sent, read = self.sent(x, generator), self.link.taps + uses
        z = self._forward(sent[..., :-1], uses, gains, conditions, generator)
        signal = self.through(gains.hops[:, :, relayed], z[:, :, None], read)
        if "direct_path" in self.effects:
            # The relay is one use behind the source.
            direct = gains.hops[:, :, relayed.stop :]
            signal = signal + self.through(direct, sent[:, :, None, 1:], read)
        y, before = self.received(signal, conditions, generator)

        known = self.known(gains.hops, uses, conditions, generator)
        h_rr = {lag: self.at_first_use(tap, uses)[..., None] for lag, tap in gains.h_rr.items()}
        alpha = self.at_first_use(gains.alpha, uses)[..., None]
        if conditions.estimation_error is not None:
            alpha = self._gain(known[:, :, 0, :, None], h_rr, conditions)
        taps = [h_rr.get(delay + 1, 0j * alpha) for delay in range(len(self.link.loop_shares))]
        state = {
            "h_sr": known[:, :, 0].squeeze(2),
            "h_rd": known[:, :, relayed].squeeze((2, 3)),
            "h_rr": torch.cat(taps, -1).squeeze(2),
            "relay_gain": alpha[..., 0],
            "before": before,
        }
        if "direct_path" in self.effects:
            state["h_sd"] = known[:, :, relayed.stop :].squeeze((2, 3))
        return y, self.reveal(y, conditions, **state)

    def relay_columns(self, modem: Modem, level: Level) -> tuple[str, float | None, float | None]:
        # Even a solved gain sends less than 1 while a loop that is close to unstable fills.
        return "running", self.sampled_power(modem, level), None

    def relayed(
        self, x: Tensor, gains: RunningGains, conditions: Conditions, generator: torch.Generator
    ) -> Tensor:
        sent = self.sent(x, generator)[..., :-1]
        return self._forward(sent, x.shape[2], gains, conditions, generator)[..., -x.shape[2] :]

    def _forward(
        self,
        sent: Tensor,
        uses: int,
        gains: RunningGains,
        conditions: Conditions,
        generator: torch.Generator,
    ) -> Tensor:
        """z, for all that is `sent` up to the end of a frame of `uses`."""
        noise, total = self.relay_noise(conditions), sent.shape[2]
        heard = add_noise(self.through(gains.hops[:, :, 0], sent), noise, generator)
        poles = {lag: self.each_use(gains.alpha * tap, total) for lag, tap in gains.h_rr.items()}
        distort = self.hardware.prepare(sent.shape, generator, origin=total - uses)
        return looped(self.each_use(gains.alpha, total) * heard, poles, distort)

    def _gain(self, h_sr: Tensor, h_rr: dict[int, Tensor], conditions: Conditions) -> Tensor:
        """α `[trials, frames, knots]`, for `h_sr` `[trials, frames, paths, knots]`."""
        assert conditions.rsi_power is not None
        noise, rsi = (
            self.relay_noise(conditions)[:, None, None],
            conditions.rsi_power[:, None, None],
        )
        if self.link.relay_gain == "fixed":
            hop = energy(h_sr[:, :, 0])
            return gain_rule(self.link, 1)(hop, hop, noise, rsi).expand(hop.shape)
        return unit_power_gain(h_sr.mT, h_rr, noise)
