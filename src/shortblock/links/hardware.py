"""What real radios do to a signal, at the source, in the relay's loop, or at the destination."""

import cmath
import math
from collections.abc import Callable

import torch
from torch import Tensor

from shortblock.core.effects import hardware_at
from shortblock.core.link import Link
from shortblock.core.random_streams import complex_normal
from shortblock.core.units import from_db
from shortblock.modulation.power import energy

Stage = Callable[[Tensor, slice], Tensor]
"""Distorts some uses `[trials, blocks, uses]` of each block. The slice says which."""

# A converter's full scale, in standard deviations of a real part.
_LOADING = 3.0


class Hardware:
    """The effects named `{place}_…`, in the order in which a signal meets them."""

    def __init__(self, link: Link, place: str) -> None:
        self.receives = place == "destination"
        self.values = {
            name.removeprefix(f"{place}_"): value
            for name, value in link.effect_values.items()
            if name in hardware_at(place)
        }

    @property
    def acts(self) -> bool:
        return bool(self.values)

    def __call__(self, signal: Tensor, generator: torch.Generator, origin: int = 0) -> Tensor:
        distort = self.prepare(signal.shape, generator, origin)
        return signal if distort is None else distort(signal, slice(None))

    def prepare(
        self, shape: tuple[int, ...], generator: torch.Generator, origin: int = 0
    ) -> Stage | None:
        """Draw the randomness of whole blocks, so that a loop can then go a use at a time.

        The CSI holds at the use `origin`, where the oscillator's phase is 0.
        """
        values = self.values
        stages: list[Stage] = []
        if "bits" in values:
            stages.append(lambda z, _: quantise(z, int(values["bits"]), agc=self.receives))
        if {"iq_gain", "iq_phase"} & values.keys():
            skew = values.get("iq_gain", 0.0), values.get("iq_phase", 0.0)
            stages.append(lambda z, _: unbalance(z, *skew))
        if {"phase_noise", "frequency_offset"} & values.keys():
            turn = self._oscillator(shape, generator, origin)
            stages.append(lambda z, uses: z * turn[..., uses])
        if "distortion" in values:
            error = math.sqrt(from_db(values["distortion"])) * complex_normal(shape, generator)
            stages.append(lambda z, uses: z * (1 + error[..., uses]))
        if "saturation" in values:
            curve = from_db(values["saturation"]), values.get("smoothness", 2.0)
            stages.append(lambda z, _: saturate(z, *curve))

        def distort(signal: Tensor, uses: slice) -> Tensor:
            for stage in reversed(stages) if self.receives else stages:
                signal = stage(signal, uses)
            return signal

        return distort if stages else None

    def _oscillator(
        self, shape: tuple[int, ...], generator: torch.Generator, origin: int
    ) -> Tensor:
        """A phase that walks and drifts."""
        jitter = math.radians(self.values.get("phase_noise", 0.0)) * math.sqrt(2)
        drift = 2 * math.pi * self.values.get("frequency_offset", 0.0)
        steps = drift + jitter * complex_normal(shape, generator).real
        phase = (walk := steps.cumsum(-1)) - walk[..., origin, None]
        return torch.polar(torch.ones_like(phase), phase)


def saturate(z: Tensor, ceiling: float, smoothness: float) -> Tensor:
    """Rapp's amplifier, z/(1 + (|z|²/ceiling)^p)^(1/2p), whose power stays below `ceiling`."""
    drive = smoothness * (energy(z) / ceiling + 1e-30).log()
    return z * torch.exp(torch.nn.functional.softplus(drive) / (-2 * smoothness))


def unbalance(z: Tensor, gain_db: float, phase_degrees: float) -> Tensor:
    """I + j·g·exp(jφ)·Q, scaled to keep the power of a circular signal."""
    skew = cmath.rect(math.sqrt(from_db(gain_db)), math.radians(phase_degrees))
    return (z.real + 1j * skew * z.imag) * math.sqrt(2 / (1 + abs(skew) ** 2))


def quantise(z: Tensor, bits: int, *, agc: bool) -> Tensor:
    """A uniform converter on I and on Q, loaded for unit power or, with `agc`, for each block's.

    Rounding has no gradient, so it passes that of the clipping alone.
    """
    pairs = torch.view_as_real(z)
    power = energy(z).mean(-1)[..., None, None].detach() + 1e-30 if agc else pairs.new_ones(())
    step = 2 * _LOADING * (power / 2).sqrt() / 2**bits
    top = 2 ** (bits - 1) - 0.5
    levels = (pairs / step).clamp(-top, top)
    rounding = (levels.floor() + 0.5 - levels).detach()
    return torch.view_as_complex((levels + rounding) * step)
