"""Departures from the ideal link, by name, as in `relay_saturation=3 rician=10`."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from shortblock.core.errors import InputError, one_of

Effects: TypeAlias = str | Mapping[str, float] | Iterable[str]


class Effect(NamedTuple):
    low: float
    high: float
    channels: tuple[str, ...]
    whole: bool = False


_RELAY, _FADING = ("relay",), ("relay", "rayleigh")
_ANY = (*_FADING, "awgn")
_HARDWARE = {
    "saturation": (-20, 60),
    "smoothness": (0.5, 10),
    "iq_gain": (-10, 10),
    "iq_phase": (-60, 60),
    "phase_noise": (0, 90),
    "frequency_offset": (-0.5, 0.5),
    "bits": (1, 16),
    "distortion": (-100, 10),
}
# docs/effects.md gives the unit and the equation of each.
EFFECTS = {
    **{
        f"{place}_{name}": Effect(*limits, _RELAY if place == "relay" else _ANY, name == "bits")
        for place in ("source", "relay", "destination")
        for name, limits in _HARDWARE.items()
    },
    "rician": Effect(-30, 60, _FADING),
    **{f"rician_{hop}": Effect(-30, 60, _RELAY) for hop in ("sr", "rd", "rr")},
    **{name: Effect(-60, 60, _RELAY) for name in ("gain_sr", "gain_rd", "relay_noise")},
    "direct_path": Effect(-100, 30, _RELAY),
    "carry_over": Effect(1, 8, _RELAY, whole=True),
    "relay_power": Effect(-30, 30, _RELAY),
    "decode_and_forward": Effect(1, 1, _RELAY, whole=True),
    "pilots": Effect(1, 16, _FADING, whole=True),
}


def parse_effects(effects: Effects) -> dict[str, float]:
    """Checked values by name, in order of name. A bare name means 1; `none` means no effect.

    >>> parse_effects("Rician = 10, relay-saturation=3")
    {'relay_saturation': 3.0, 'rician': 10.0}
    """
    if isinstance(effects, Mapping):
        effects = [
            f"{name}={float(v) if isinstance(v, bool) else v}" for name, v in effects.items()
        ]
    text = effects if isinstance(effects, str) else " ".join(map(str, effects))
    parsed: dict[str, float] = {}
    for part in re.sub(r"\s*=\s*", "=", text).replace(",", " ").split():
        if part.lower() == "none":
            continue
        given, equals, number = part.partition("=")
        name = one_of("effect", given.replace("-", "_"), EFFECTS)
        low, high, _, whole = EFFECTS[name]
        try:
            value = float(number if equals or low != high else 1)
        except ValueError:
            raise InputError(f"effect {part!r} needs a number, as in {name}={high / 2:g}") from None
        if not low <= value <= high or (whole and value % 1):
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{name} must be {kind} from {low:g} to {high:g}, not {number}")
        if parsed.setdefault(name, value) != value:
            raise InputError(f"{name} is given as both {parsed[name]:g} and {number}: keep one")
    return dict(sorted(parsed.items()))


def format_effects(effects: Mapping[str, float]) -> str:
    return " ".join(
        name if EFFECTS[name].low == EFFECTS[name].high else f"{name}={value:.10g}"
        for name, value in effects.items()
    )
