"""What defines a part of a link, as data. Stored results are found by the hash of it."""


class Identity:
    """A kind of part, and the JSON values that set it apart from others of its kind.

    The kind and the keys are stored in users' result files, so they stay as they are when a class
    or an attribute is renamed. A value of None is left out, so a new option moves no id while it
    is unset. When a part's counts or LLRs change, give it a `revision`, or raise that.

    >>> Identity("Relay", pilots=0, antennas=None).data
    ['Relay', {'pilots': 0}]
    """

    def __init__(self, kind: str, /, **facts: object) -> None:
        self.data = [kind, {key: value for key, value in facts.items() if value is not None}]


def is_ours(part: object) -> bool:
    return type(part).__module__.startswith("shortblock.")


def identities(parts: list[object]) -> list[object]:
    """The data of each part. One of ours that declares none has no effect of its own on a result.

    A user's class or a torch layer declares nothing, so its name and plain attributes stand in.
    """
    found = (_declared(part) if is_ours(part) else _observed(part) for part in parts)
    return [identity.data for identity in found if identity is not None]


def _declared(part: object) -> Identity | None:
    return part.declared_identity() if hasattr(part, "declared_identity") else None


def _observed(part: object) -> Identity:
    plain = {
        key: value
        for key, value in vars(part).items()
        if isinstance(value, int | float | str) and key not in ("name", "training")
    }
    return Identity(type(part).__name__, **plain)
