"""The description of a link: its options, and how those that are not given are filled in.

Flags, study keys, result columns and legends all derive from the fields of `Link`. What a link
does with them is in its class under `links/`.
"""

import math
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from shortblock.core.effects import EFFECTS, Effect, Effects, effect_text, effect_values
from shortblock.core.errors import InputError, one_of, whole_number

if TYPE_CHECKING:
    from torch import Tensor

    from shortblock.links.base import BuiltInChannel

    Kind = type[BuiltInChannel[Any]]


class Listed(NamedTuple):
    """A link's class. It is named and not imported, so that `--help` does not wait for torch."""

    channel: str
    """The family whose receivers, designs and CSI suit it."""
    path: str
    when: str | None = None
    """The option that selects it in place of the family's plain class, or else a name of its own,
    which serves as a channel or as an effect."""

    @property
    def kind(self) -> "Kind":
        found: Kind = resolve_name(f"shortblock.links.{self.path}")
        return found


LINKS = (
    Listed("awgn", "direct:Awgn"),
    Listed("rayleigh", "direct:Rayleigh"),
    Listed("rayleigh", "multipath:Multipath", when="coherence"),
    Listed("relay", "relay:Relay"),
    Listed("relay", "decode_forward:DecodeAndForward", when="decode_and_forward"),
    Listed("relay", "running_relay:RunningRelay", when="coherence"),
)
CHOICES = {
    "channel": tuple(dict.fromkeys(listed.channel for listed in LINKS)),
    "csi": ("none", "fading", "gain", "genie"),
    "relay_gain": ("variable", "fixed", "agc"),
    "duplex": ("full", "half"),
    "fading": ("use", "block"),
}
MAX_TAPS = 16
_LEAST_TAPS = 4


def _choice(name: str, value: object) -> str:
    return one_of(name.replace("_", " "), value, CHOICES[name])


def _shares(name: str, value: str | float | Iterable[float]) -> tuple[float, ...]:
    """Powers in any unit, as shares that sum to 1.

    >>> _shares("loop", "3, 0, 1")
    (0.75, 0.0, 0.25)
    """
    parts = re.findall(r"[^\s,\[\]()]+", value) if isinstance(value, str) else value
    try:
        powers = [float(part) for part in (parts if isinstance(parts, Iterable) else [parts])]
    except (TypeError, ValueError):
        powers = []
    total = sum(powers)
    if not (0 < total < math.inf and min(powers) >= 0 and len(powers) <= MAX_TAPS):
        raise InputError(
            f"{name} must be 1 to {MAX_TAPS} shares of power, such as 0.7,0.3, not in dB and not "
            f"all zero; not {value!r:.60}"
        )
    # Shares that sum to 1 already stay as they are, so that reading them again changes no id.
    scale = 1 if math.isclose(total, 1, rel_tol=1e-8) else total
    return tuple(float(f"{power / scale:.10g}") + 0.0 for power in powers)


def _doppler(name: str, value: object) -> float:
    if isinstance(value, int | float) and 0 <= value <= 0.1:
        return float(value)
    raise InputError(f"{name} must be a number of cycles a use from 0 to 0.1, not {value!r}")


def _option(
    metavar: str, help: str, phrase: str, parse: Callable[[str, Any], object] = _choice, **more: Any
) -> Any:
    """A field of `Link`. `phrase` puts a value in words, and `parse` checks it.

    `more` may hold the `flag` and its `type`, where they are not the field's; the `neutral` value,
    which suits any link and is the same as none; and the channel that the option `suggests`.
    """
    about = {"metavar": metavar, "help": help, "phrase": phrase, "parse": parse}
    return field(default=None, metadata=about | more)


@dataclass(frozen=True)
class TrainedOn:
    """The user's channel or gains file that a model was trained on."""

    name: str
    weights: str | None = field(default=None, repr=False)
    """The channel's own trained tensors, as safetensors in base64."""

    @classmethod
    def of(cls, name: str, tensors: "dict[str, Tensor]") -> "TrainedOn":
        from safetensors.torch import save

        plain = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        return cls(name, b64encode(save(plain)).decode() if plain else None)

    def tensors(self) -> "dict[str, Tensor]":
        from safetensors.torch import load

        return load(b64decode(self.weights)) if self.weights else {}


@dataclass(frozen=True, repr=False)
class Link:
    """A channel and what its destination knows. None means not chosen, or does not apply.

    Args:
        channel: `awgn`, `rayleigh` or `relay`.
        csi: What the destination knows: `none`, `fading`, `gain` or `genie`.
        relay_gain: The relay's gain rule: `variable`, `fixed` or `agc`.
        duplex: `full`, or `half` for a relay with no loop.
        fading: On `rayleigh`, a new fade each `use` or each `block`.
        effects: Departures from the ideal link, as text or a mapping. Empty text asks for none.
        coherence: The blocks in a frame, which share one draw of the gains, with the relay's loop
            running. 0 is the papers' link, which is drawn anew and emptied for each block.
        loop: The shares of the self-interference at delays of 1, 2, … uses.
        paths: The shares of each hop's power at delays of 0, 1, … uses.
        antennas: The destination's antennas.
        doppler: The largest Doppler shift, in cycles a use.
        trained_on: Set by training on a channel that is not built in.

    >>> print(Link("relay", coherence=16, loop="0,0,1").resolve())
    relay, CSI fading, variable gain, full duplex, 16 blocks a frame, echo 0,0,1
    """

    channel: str | None = _option("NAME", "awgn, rayleigh or relay.", "{}")
    csi: str | None = _option(
        "LEVEL", "What the destination knows: none, fading, gain or genie.", "CSI {}"
    )
    relay_gain: str | None = _option("RULE", "variable, fixed or agc.", "{} gain")
    duplex: str | None = _option("MODE", "full or half.", "{} duplex")
    fading: str | None = _option(
        "SPAN", "On rayleigh, a new fade each use or each block.", "fading per {}"
    )
    effects: str | None = _option(
        "NAME=VALUE",
        "A departure from the ideal link, such as rician=10; or none.",
        "{}",
        lambda _, value: effect_text(value),
        flag="--effect",
        type=list[str] | None,
        neutral="",
    )
    coherence: int | None = _option(
        "BLOCKS",
        "Blocks in a frame: one draw of the gains, with the relay's loop running. 0 for no frames.",
        "{} blocks a frame",
        partial(whole_number, low=0, high=2**17),
        neutral=0,
        suggests="relay",
    )
    loop: tuple[float, ...] | None = _option(
        "SHARES",
        "In frames, the echo's power at delays of 1, 2, ... uses, as in 0.7,0.3.",
        "echo {}",
        _shares,
        type=str | None,
        neutral=(1.0,),
    )
    paths: tuple[float, ...] | None = _option(
        "SHARES",
        "In frames, each hop's power at delays of 0, 1, ... uses.",
        "paths {}",
        _shares,
        type=str | None,
        neutral=(1.0,),
        suggests="relay",
    )
    antennas: int | None = _option(
        "N",
        "Antennas at the destination, on rayleigh or in frames.",
        "{} antennas",
        partial(whole_number, low=1, high=64),
        neutral=1,
        suggests="rayleigh",
    )
    doppler: float | None = _option(
        "CYCLES",
        "In frames, the largest Doppler shift, in cycles a use.",
        "Doppler {}",
        _doppler,
        neutral=0.0,
        suggests="relay",
    )
    trained_on: TrainedOn | None = field(default=None, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        if named := _NAMED.get(str(self.channel).strip().lower()):
            object.__setattr__(self, "channel", named.channel)
            object.__setattr__(self, "effects", f"{effect_text(self.effects or '')} {named.when}")
        for name, value in self.given().items():
            object.__setattr__(self, name, OPTIONS[name]["parse"](name, value))
        if isinstance(self.trained_on, dict):
            object.__setattr__(self, "trained_on", TrainedOn(**self.trained_on))

    def __repr__(self) -> str:
        return f"Link({', '.join(f'{name}={value!r}' for name, value in self.given().items())})"

    def __str__(self) -> str:
        values = self.columns() | ({"channel": self.trained_on.name} if self.trained_on else {})
        return ", ".join(OPTIONS[name]["phrase"].format(v) for name, v in values.items() if v)

    def given(self) -> dict[str, Any]:
        """The options that are set."""
        return {name: value for name in OPTIONS if (value := getattr(self, name)) is not None}

    def as_data(self) -> dict[str, Any]:
        """What files and ids hold of it. `Link(**data)` reads that back.

        Options that came after release 0.1.0 are there only when set, so that they move no id.
        """
        always = dict.fromkeys(("channel", "csi", "relay_gain", "duplex", "fading", "effects"))
        return always | {name: value for name, value in asdict(self).items() if value is not None}

    def columns(self) -> dict[str, Any]:
        """Every option as a cell of a table. `Link(**columns)` reads that back."""
        values = {name: getattr(self, name) for name in OPTIONS}
        return {
            name: ",".join(f"{share:.10g}" for share in v) if isinstance(v, tuple) else v
            for name, v in values.items()
        }

    @property
    def effect_values(self) -> Mapping[str, float]:
        return effect_values(self.effects or "")

    @property
    def has_loop(self) -> bool:
        """Whether the relay hears itself, so that an RSI level applies."""
        return self.duplex == "full"

    @property
    def loop_shares(self) -> tuple[float, ...]:
        return self.loop or (1.0,)

    @property
    def path_shares(self) -> tuple[float, ...]:
        return self.paths or (1.0,)

    @property
    def taps(self) -> int:
        """How late an echo the frame receiver allows for, and how far it reads before a frame."""
        return max(len(self.loop_shares), _LEAST_TAPS)

    @property
    def kind(self) -> "Kind":
        """The class that simulates this link, and holds its defaults."""
        chosen = {None, *self._departures()}
        suiting = [at for at in LINKS if at.channel == self.channel and at.when in chosen]
        return suiting[-1].kind

    def check_levels(self, rsi: object, csi_quality: object) -> None:
        """Refuse `rsi` or `csi_quality`, unless it is None, where it would have no effect."""
        if rsi is not None and not self.has_loop:
            raise InputError("rsi applies to the full-duplex relay only: leave it out")
        if csi_quality is not None and self.csi == "none":
            raise InputError("csi_quality needs a fading channel and a csi level above none")

    def over(self, other: "Link") -> "Link":
        """These options, and those of `other` where these are not set."""
        return replace(other, **self.given())

    def implied_channel(self) -> str | None:
        """The channel, if one is named or an option that only one channel has is set."""
        takers = ({listed.channel for listed in _takers(name)} for name in self._departures())
        return self.channel or next((names.pop() for names in takers if len(names) == 1), None)

    def resolve(
        self, memory: "Link | None" = None, *, coherent: bool = True, default: str | None = None
    ) -> "Link":
        """A complete link: these choices, then a model's memory, then the link's defaults.

        Args:
            memory: The link that a model was trained for.
            coherent: Whether the defaults are those for a modem that uses CSI.
            default: The channel, if neither the options nor the memory decide it.

        >>> Link("relay", csi="none").resolve().relay_gain  # the CSI level does not change the link
        'variable'
        """
        memory = memory or Link()
        hints = (OPTIONS[name].get("suggests") for name in self._departures() if name in OPTIONS)
        channel = self.implied_channel() or memory.channel or default
        channel = channel or next(filter(None, hints), "awgn")
        if memory.channel not in (None, channel):
            memory = Link()
        asked = replace(self, channel=channel)
        kind = asked.over(memory).kind
        asked._check_suits(kind)
        recalled = {name: value for name, value in memory.given().items() if name in kind.options}
        link = kind.complete(asked, Link(effects=memory.effects, **recalled), coherent)
        link = Link(
            **{name: v for name, v in link.given().items() if v != OPTIONS[name].get("neutral")},
            trained_on=None if self.channel else memory.trained_on,
        )
        link._check_suits(kind)
        kind.check(link)
        return link

    def _departures(self) -> list[str]:
        """The options and effects that not every link takes."""
        options = self.given().items()
        chosen = [name for name, value in options if value != OPTIONS[name].get("neutral")]
        common = ("channel", "csi", "effects")
        return [*(name for name in chosen if name not in common), *self.effect_values]

    def _check_suits(self, kind: "Kind") -> None:
        for name in self._departures():
            takers = _takers(name)
            if any(listed.kind is kind for listed in takers):
                continue
            fix = "give the effects anew, or --effect none" if name in EFFECTS else "leave it out"
            if all(listed.channel != self.channel for listed in takers):
                channels = " and ".join(dict.fromkeys(listed.channel for listed in takers))
                raise InputError(f"{name} applies to {channels}, not {self.channel}: {fix}")
            if selector := next(listed.when for listed in LINKS if listed.kind is kind):
                raise InputError(f"{name} cannot be combined with {selector}: {fix}")
            needed = next(listed.when for listed in takers if listed.channel == self.channel)
            raise InputError(f"{name} on {self.channel} needs {needed}: give that too")


OPTIONS = {option.name: option.metadata for option in fields(Link) if option.metadata}
"""What `_option` was told of each option."""
LINK_KEYWORDS = [name for name in OPTIONS if name != "channel"]
"""The options beside the channel, which a request takes apart, as it may be a user's own."""
_NAMED = {listed.when: listed for listed in LINKS if listed.when and listed.when not in OPTIONS}
EFFECTS.update(dict.fromkeys(_NAMED, Effect(1, 1, whole=True)))


class LinkOptions(TypedDict, total=False):
    """The options of `Link` beside its channel, in the forms that a keyword may take."""

    csi: str | None
    relay_gain: str | None
    duplex: str | None
    fading: str | None
    effects: Effects | None
    coherence: int | None
    loop: str | Iterable[float] | None
    paths: str | Iterable[float] | None
    antennas: int | None
    doppler: float | None


def _takers(name: str) -> list[Listed]:
    """The links that take the option or effect `name`."""
    return [at for at in LINKS if name in (at.when, *at.kind.options, *at.kind.effect_names)]
