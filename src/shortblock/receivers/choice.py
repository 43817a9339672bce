"""The receivers that any codebook can use, by name."""

from collections.abc import Callable

from shortblock.codebooks.textbook import Scheme
from shortblock.errors import InputError, one_of
from shortblock.link import Link
from shortblock.protocols import Receiver
from shortblock.receivers.direct import DirectReceiver
from shortblock.receivers.exact import ExactReceiver
from shortblock.receivers.hard import HardReceiver
from shortblock.receivers.relay import GenieReceiver, LoopReceiver, NearestReceiver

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
