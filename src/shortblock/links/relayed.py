"""What the relays share: their hops, hardware and result columns."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from shortblock.core.channel import Conditions, Level
from shortblock.core.effects import hardware_at
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.core.units import from_db
from shortblock.links.base import BuiltInChannel
from shortblock.links.fades import PlainFades, fade_depth
from shortblock.links.hardware import Hardware
from shortblock.links.transmission import conditions_at
from shortblock.modulation.power import energy

Gains = TypeVar("Gains")

_POWER_USES = 140_000
_PAPER_RSI = [-60.0, -20.0, -10.0, 0.0, 10.0, 20.0]


class RelayedChannel(BuiltInChannel[Gains]):
    """What is true of a relay whether its loop is emptied or runs on."""

    default_ebn0, training_ebn0 = "30", (0.0, 10.0, 20.0, 30.0)
    options = BuiltInChannel.options | {"relay_gain", "duplex"}
    effect_names = BuiltInChannel.effect_names | {
        *hardware_at("relay"),
        *("rician", "rician_sr", "rician_rd", "rician_rr"),
        *("gain_sr", "gain_rd", "relay_noise", "direct_path", "pilots"),
    }

    def __init__(self, link: Link) -> None:
        super().__init__(link)
        self.hardware = Hardware(link, "relay")

    @classmethod
    def check(cls, link: Link) -> None:
        super().check(link)
        for name in link.effect_values.keys() & {"direct_path", "carry_over"}:
            if not link.has_loop:
                raise InputError(f"{name} needs full duplex")

    @classmethod
    def training_grids(
        cls, link: Link, ebn0_given: bool, rsi_given: bool
    ) -> list[tuple[list[float], list[float]]]:
        if ebn0_given or rsi_given:
            return [([30.0], [0.0] if ebn0_given else _PAPER_RSI)]
        if not link.has_loop:
            return super().training_grids(link, ebn0_given, rsi_given)
        # Both of the relay paper's sweeps, the first counted twice, and the corners between them.
        return [
            *2 * [([30.0], _PAPER_RSI)],
            ([0.0, 6.0, 12.0, 18.0, 24.0], [0.0]),
            ([10.0, 20.0], [-30.0]),
            ([20.0, 40.0], [15.0]),
        ]

    @abstractmethod
    def relayed(
        self, x: Tensor, gains: Gains, conditions: Conditions, generator: torch.Generator
    ) -> Tensor:
        """z, what the relay sends of `x`."""

    @abstractmethod
    def relay_columns(self, modem: Modem, level: Level) -> tuple[str, float | None, float | None]:
        """What becomes of the loop, the relay's mean power and the mean SINR, if they are known."""

    def result_columns(self, modem: Modem, level: Level) -> dict[str, Any]:
        loop, power, sinr = self.relay_columns(modem, level)
        own = {"relay_loop": loop if self.link.has_loop else None, "relay_power": power}
        return super().result_columns(modem, level) | own | {"sinr_db": sinr}

    @property
    def hop_sizes(self) -> list[float]:
        """The RMS of h_sr and of h_rd."""
        return [from_db(self.effects.get(name, 0.0) / 2) for name in ("gain_sr", "gain_rd")]

    @property
    def can_run_away(self) -> bool:
        limited = {"relay_saturation", "relay_bits", "decode_and_forward"} & self.effects.keys()
        return self.link.has_loop and self.link.relay_gain == "fixed" and not limited

    def completed(self, conditions: Conditions, n: int) -> Conditions:
        if conditions.rsi_power is None or not self.link.has_loop:
            conditions = replace(conditions, rsi_power=torch.zeros_like(conditions.noise_power))
        return super().completed(conditions, n)

    def depth(self, conditions: Conditions) -> Tensor:
        return fade_depth(conditions.noise_power, conditions.rsi_power) / min(self.hop_sizes) ** 2

    def relay_noise(self, conditions: Conditions) -> Tensor:
        return conditions.noise_power * from_db(self.effects.get("relay_noise", 0.0))

    def sampled_power(self, modem: Modem, level: Level) -> float:
        """The mean of |z|². Sampling cannot find it if the loop can run away."""
        generator = keyed_generator("relay power", device=modem.device)
        trials = max(_POWER_USES // modem.n, 8)
        x = modem.encode(random_bits((trials, modem.k), generator)).unflatten(1, (modem.blocks, -1))
        rows = torch.zeros(trials, dtype=torch.long, device=modem.device)
        conditions = self.completed(conditions_at([level], modem.k / modem.n, rows), x.shape[2])
        gains = self.draw(x.shape, conditions, PlainFades(), generator)[0]
        return float(energy(self.relayed(x, gains, conditions, generator)).mean())
