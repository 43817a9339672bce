"""How tables and legends name curves, so that curves which differ never look alike."""

from collections.abc import Sequence
from typing import Any

from shortblock.core.link import OPTIONS
from shortblock.simulation.results import Result

PHRASES = {
    "k": "k={}",
    "n": "n={}",
    "outer": "outer code {}",
    **{name: about["phrase"] for name, about in OPTIONS.items()},
    "relay_loop": "loop {}",
    "decision": "{} decisions",
    "ebn0_db": "Eb/N0 {} dB",
    "esn0_db": "Es/N0 {} dB",
    "rsi_db": "RSI {} dB",
    "csi_quality": "CSI quality {}",
}
LINK_FIELDS = ("outer", *OPTIONS, "relay_loop", "decision")


def modem_name(result: Result) -> str:
    """The modem, with its receiver unless that is its own."""
    own = result.receiver in ("own", "matched", "autoencoder", "vae", "onehot")
    return result.modem if own else f"{result.modem}:{result.receiver}"


def trial_name(results: Sequence[Result]) -> str:
    """What `blocks` and `bler` count in these results: under an outer code, its frames."""
    kinds = {"frame" if result.outer else "block" for result in results}
    return "/".join(sorted(kinds))


def phrase(field: str, value: Any) -> str:
    """A field's value in words; empty where it does not apply."""
    text = f"{value:.4g}" if isinstance(value, float) else value
    return "" if value is None else PHRASES[field].format(text)


def describe(result: Result, fields: Sequence[str]) -> str:
    return ", ".join(filter(None, (phrase(name, getattr(result, name)) for name in fields)))


def differing(results: Sequence[Result], fields: Sequence[str]) -> list[str]:
    """Those of `fields` that do not have one value in all `results`."""
    return [name for name in fields if len({getattr(result, name) for result in results}) > 1]
