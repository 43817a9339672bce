"""The receivers that any codebook can use, by name."""

from collections.abc import Callable
from typing import Any

from shortblock.core.errors import InputError, one_of
from shortblock.core.link import Link
from shortblock.core.receiver import Receiver
from shortblock.detection.direct import DirectReceiver
from shortblock.detection.exact import ExactReceiver
from shortblock.detection.hard import HardReceiver
from shortblock.detection.knowledge import MODELLED_EFFECTS
from shortblock.detection.relay import GenieReceiver, LoopReceiver, NearestReceiver
from shortblock.detection.shortlist import MAX_FULL_BITS
from shortblock.modulation.textbook import Scheme

# The receivers of each kind of link, by name. The first is the strongest, and the default.
_BY_LINK: dict[str, dict[str, Callable[[Link], Receiver[Any]]]] = {
    "direct": {"exact": DirectReceiver},
    "relay": {
        "exact": ExactReceiver,
        "loop": LoopReceiver,
        "nearest": NearestReceiver,
        "genie": GenieReceiver,
    },
}
RECEIVERS = (*_BY_LINK["direct"] | _BY_LINK["relay"], "hard", "frame")
RELAY_ONLY = _BY_LINK["relay"].keys() - _BY_LINK["direct"].keys()


def revision_of(name: str | None, link: Link | None, k: int) -> int | None:
    """What a result's identity holds of a receiver: it is raised when that one's LLRs change."""
    if link is None or link.channel != "relay":
        return None
    listed = k > MAX_FULL_BITS and name in (None, "exact")
    return 1 if listed or link.effect_values.keys() & MODELLED_EFFECTS else None


def receiver_for(name: str | None, link: Link, scheme: Scheme | None = None) -> Receiver[Any]:
    """The receiver `name` on a resolved link, or by default the strongest."""
    if name == "hard":
        if scheme is None:
            raise InputError("the hard receiver is for the built-in baselines only: leave it out")
        return HardReceiver(scheme, link)
    if name == "frame":
        # `modems.framed` builds it round the table, which keeps the default for single blocks.
        if not link.coherence:
            raise InputError("the frame receiver needs frames: add --coherence 16, or leave it out")
        name = None
    listed = _BY_LINK["relay" if link.channel == "relay" else "direct"]
    name = one_of("receiver", name or next(iter(listed)), RECEIVERS)
    if name not in listed:
        home = "the relay" if name in RELAY_ONLY else "direct links"
        raise InputError(f"the {name} receiver is for {home}: on {link.channel} use exact")
    return listed[name](link)
