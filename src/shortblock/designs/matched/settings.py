"""What a user can set for `matched`, on the relay and on direct links."""

from dataclasses import dataclass

from shortblock.core.errors import InputError, one_of, positive_number, whole_number
from shortblock.modulation.power import Constraint

OBJECTIVES = ("ber", "bler", "distance")


@dataclass(frozen=True)
class MatchedSettings:
    """A setting that is None follows from k, n and the link."""

    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    objective: str = "ber"
    power: str | None = None
    """By default what the start keeps to, or else `block`, and `average` at high rates."""
    peak: float | None = None
    """The most |x|², in dB above its mean."""
    correction: bool | None = None
    """Whether to learn a correction to the metric. By default, on any link but the paper's."""
    memory: int | None = None
    """The bits that a trellis code remembers. Setting it picks a trellis at any k."""
    informed: bool | None = None
    """Whether the receiver reads N0 and σ_rr². By default, where that decides the race."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "objective", one_of("objective", self.objective, ("ber", "bler")))
        for name in ("correction", "informed"):
            if not isinstance(value := getattr(self, name), bool | None):
                raise InputError(f"{name} must be True or False, not {value!r}")


@dataclass(frozen=True)
class DirectSettings:
    """A setting that is None follows from k and the objective."""

    power: str = "average"
    peak: float | None = None
    """The most |x|², in dB above its mean."""
    objective: str = "ber"
    restarts: int | None = None
    """How many random starts compete with the constructed ones."""
    memory: int | None = None
    """That of a tail-biting trellis. Setting it picks one at any k."""
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", Constraint(self.power, self.peak).power)
        object.__setattr__(self, "objective", one_of("objective", self.objective, OBJECTIVES))
        limits = {"restarts": (0, 1024), "steps": (1, 10**8), "batch_size": (2, 2**16)}
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value, low, high))
        if self.learning_rate is not None:
            positive_number("learning_rate", self.learning_rate, 1e3)
        if self.objective == "distance" and self.batch_size is not None:
            raise InputError("the distance objective draws no batches: leave batch_size out")
