"""Departures from the ideal link, by name, as in `relay_saturation=3 rician=10`."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

from shortblock.core.errors import InputError, one_of

Effects: TypeAlias = str | Mapping[str, float] | Iterable[str]


class Effect(NamedTuple):
    """The values that an effect may take. Each link's class says which effects it has."""

    low: float
    high: float
    whole: bool = False


_HARDWARE = {
    "saturation": Effect(-20, 60),
    "smoothness": Effect(0.5, 10),
    "iq_gain": Effect(-10, 10),
    "iq_phase": Effect(-60, 60),
    "phase_noise": Effect(0, 90),
    "frequency_offset": Effect(-0.5, 0.5),
    "bits": Effect(1, 16, whole=True),
    "distortion": Effect(-100, 10),
}


def hardware_at(*places: str) -> dict[str, Effect]:
    """The effects of the radios at `places`."""
    return {f"{place}_{name}": effect for place in places for name, effect in _HARDWARE.items()}


# docs/effects.md gives the unit and the equation of each. A link with a name of its own adds that.
EFFECTS = {
    **hardware_at("source", "relay", "destination"),
    **dict.fromkeys(("rician", "rician_sr", "rician_rd", "rician_rr"), Effect(-30, 60)),
    **dict.fromkeys(("gain_sr", "gain_rd", "relay_noise"), Effect(-60, 60)),
    "direct_path": Effect(-100, 30),
    "carry_over": Effect(1, 8, whole=True),
    "relay_power": Effect(-30, 30),
    "pilots": Effect(1, 16, whole=True),
}


def effect_text(effects: Effects) -> str:
    """Checked effects in their one written form, which results and model files hold.

    >>> effect_text({"rician": 10.0, "pilots": 2})
    'pilots=2 rician=10'
    """
    if isinstance(effects, Mapping):
        effects = [
            f"{name}={float(v) if isinstance(v, bool) else v}" for name, v in effects.items()
        ]
    text = " ".join(map(str, effects)) if not isinstance(effects, str) else effects
    return " ".join(
        name if EFFECTS[name].low == EFFECTS[name].high else f"{name}={value:.10g}"
        for name, value in effect_values(text).items()
    )


@lru_cache(maxsize=1024)
def effect_values(text: str) -> Mapping[str, float]:
    """Checked values by name, in order of name. A bare name means 1; `none` means no effect.

    >>> dict(effect_values("Rician = 10, relay-saturation=3"))
    {'relay_saturation': 3.0, 'rician': 10.0}
    """
    parsed: dict[str, float] = {}
    for part in re.sub(r"\s*=\s*", "=", text).replace(",", " ").split():
        if part.lower() == "none":
            continue
        given, equals, number = part.partition("=")
        name = one_of("effect", given.replace("-", "_"), EFFECTS)
        low, high, whole = EFFECTS[name]
        try:
            value = float(number if equals or low != high else 1)
        except ValueError:
            raise InputError(f"effect {part!r} needs a number, as in {name}={high / 2:g}") from None
        if not low <= value <= high or (whole and value % 1):
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{name} must be {kind} from {low:g} to {high:g}, not {number}")
        if parsed.setdefault(name, value) != value:
            raise InputError(f"{name} is given as both {parsed[name]:g} and {number}: keep one")
    return MappingProxyType(dict(sorted(parsed.items())))
