"""The description of a link, and how its unspecified parts are filled in."""

from dataclasses import dataclass

from shortblock.errors import InputError, one_of

CHOICES = {
    "channel": ("awgn", "rayleigh", "relay"),
    "csi": ("none", "fading", "gain", "genie"),
    "relay_gain": ("variable", "fixed"),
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

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, one_of(name.replace("_", " "), value, choices))

    @property
    def has_loop(self) -> bool:
        """Whether the relay hears itself, so that an RSI level applies."""
        return self.channel == "relay" and self.duplex == "full"

    def resolve(self, memory: "Link | None" = None, *, coherent: bool = True) -> "Link":
        """A complete link: these choices, then a model's `memory`, then the paper's pairing.

        >>> Link("relay", csi="none").resolve()  # the CSI level does not change the link
        Link(channel='relay', csi='none', relay_gain='variable', duplex='full', fading=None)
        """
        memory = memory or Link()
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
        return self.channel or next(owners, None)
