"""The description of a link, and how its unspecified parts are filled in."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from shortblock.core.effects import EFFECTS, format_effects, parse_effects
from shortblock.core.errors import InputError, one_of

CHOICES = {
    "channel": ("awgn", "rayleigh", "relay"),
    "csi": ("none", "fading", "gain", "genie"),
    "relay_gain": ("variable", "fixed", "agc"),
    "duplex": ("full", "half"),
    "fading": ("use", "block"),
}
_OWNER = {"relay_gain": "relay", "duplex": "relay", "fading": "rayleigh"}


@dataclass(frozen=True)
class Link:
    """A channel and what its destination knows. None means not chosen, or does not apply."""

    channel: str | None = None
    csi: str | None = None
    relay_gain: str | None = None
    duplex: str | None = None
    fading: str | None = None
    effects: Any = None
    """Departures from the ideal link, kept as text. Empty text asks for none."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, one_of(name.replace("_", " "), value, choices))
        if self.effects is not None:
            object.__setattr__(self, "effects", format_effects(parse_effects(self.effects)))

    def as_data(self) -> dict[str, Any]:
        """What files and ids hold of it. `Link(**data)` reads that back."""
        return asdict(self)

    @property
    def effect_values(self) -> dict[str, float]:
        return parse_effects(self.effects or "")

    @property
    def has_loop(self) -> bool:
        """Whether the relay hears itself, so that an RSI level applies."""
        return self.channel == "relay" and self.duplex == "full"

    def check_levels(self, rsi: object, csi_quality: object) -> None:
        """Refuse an RSI or a CSI quality, unless it is None, where it would have no effect."""
        if rsi is not None and not self.has_loop:
            raise InputError("rsi applies to the full-duplex relay only: leave it out")
        if csi_quality is not None and self.csi == "none":
            raise InputError("csi_quality needs a fading channel and a csi level above none")

    def resolve(self, memory: "Link | None" = None, *, coherent: bool = True) -> "Link":
        """A complete link: these choices, then a model's `memory`, then the paper's pairing.

        >>> Link("relay", csi="none").resolve().relay_gain  # the CSI level does not change the link
        'variable'
        """
        memory = memory or Link()
        link = self._filled(memory, coherent)
        remembered = memory.effects if memory.channel in (None, link.channel) else None
        link = replace(link, effects=(remembered if self.effects is None else self.effects) or None)
        if "pilots" in link.effect_values:
            # Pilots show the end-to-end gain and no more, and only if it lasts the block.
            span = link.fading and (self.fading or "block")
            link = replace(link, csi=self.csi or "fading", fading=span)
        link._check_effects()
        return link

    def _check_effects(self) -> None:
        effects = self.effect_values
        for name in effects:
            if self.channel not in (channels := EFFECTS[name].channels):
                raise InputError(f"{name} applies to {' and '.join(channels)}, not {self.channel}")
            if (
                name.endswith("smoothness")
                and name.replace("smoothness", "saturation") not in effects
            ):
                raise InputError(f"{name} shapes a saturation: give that too")
        alone = not effects.keys() & {"carry_over", "direct_path", "pilots", "relay_power"}
        needs = {
            "pilots": (self.csi == "fading" and self.fading != "use", "CSI fading and block fades"),
            "relay_power": (self.relay_gain == "fixed", "fixed relay gain"),
            "decode_and_forward": (alone, "no carry_over, direct_path, pilots or relay_power"),
            **dict.fromkeys(("direct_path", "carry_over"), (self.has_loop, "full duplex")),
        }
        for name, (met, need) in needs.items():
            if name in effects and not met:
                raise InputError(f"{name} needs {need}")

    def _filled(self, memory: "Link", coherent: bool) -> "Link":
        channel = self.channel or memory.channel or self.implied_channel() or "awgn"
        for name, owner in _OWNER.items():
            if getattr(self, name) and channel != owner:
                raise InputError(f"{name} applies to the {owner} channel, not to {channel}")
        if memory.channel not in (None, channel):
            memory = Link()
        if channel == "relay":
            return Link(
                channel,
                self.csi or memory.csi or ("gain" if coherent else "none"),
                self.relay_gain or memory.relay_gain or ("variable" if coherent else "fixed"),
                self.duplex or memory.duplex or "full",
            )
        if channel == "rayleigh":
            # A differential scheme's reference symbol is of use only under the same fade.
            return Link(
                channel,
                self.csi or memory.csi or ("fading" if coherent else "none"),
                fading=self.fading or memory.fading or ("use" if coherent else "block"),
            )
        return Link(channel, "none")

    def implied_channel(self) -> str | None:
        """The channel, if one is named or an option that only one channel has is set."""
        owners = (owner for name, owner in _OWNER.items() if getattr(self, name))
        only = (EFFECTS[name].channels for name in self.effect_values)
        relayed = (channels[0] for channels in only if len(channels) == 1)
        return self.channel or next(owners, None) or next(relayed, None)
