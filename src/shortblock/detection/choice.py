"""The receivers that any codebook can use, by name."""

from collections.abc import Callable

from shortblock.core.errors import InputError, one_of
from shortblock.core.link import Link
from shortblock.core.receiver import Receiver
from shortblock.detection.direct import DirectReceiver
from shortblock.detection.exact import ExactReceiver
from shortblock.detection.hard import HardReceiver
from shortblock.detection.relay import GenieReceiver, LoopReceiver, NearestReceiver
from shortblock.modulation.textbook import Scheme

_ON_RELAY: dict[str, Callable[[Link], Receiver]] = {
    "exact": ExactReceiver,
    "loop": LoopReceiver,
    "nearest": NearestReceiver,
    "genie": GenieReceiver,
}
RECEIVERS = ("exact", "hard", "loop", "nearest", "genie")


def receiver_for(name: str | None, link: Link, scheme: Scheme | None = None) -> Receiver:
    """The receiver `name` on a resolved link; by default `loop` on the relay, else `exact`."""
    on_relay = link.channel == "relay"
    name = one_of("receiver", name or ("loop" if on_relay else "exact"), RECEIVERS)
    if name == "hard":
        if scheme is None:
            raise InputError("the hard receiver is for the built-in baselines only: leave it out")
        return HardReceiver(scheme, link)
    if on_relay:
        return _ON_RELAY[name](link)
    if name != "exact":
        raise InputError(f"the {name} receiver is for the relay: on {link.channel} use exact")
    return DirectReceiver(link)
