"""What a study asks for: models to train, and things to measure on them or on given modems."""

from dataclasses import dataclass
from pathlib import Path

from shortblock.studies.calls import Call
from shortblock.studies.schema import Claim, Figure, Target
from shortblock.studies.selection import Row


@dataclass(frozen=True, eq=False)
class Training:
    title: str
    labels: Row
    call: Call
    """The arguments of `train`. A model of the study to start from appears as its call's key."""
    start: "Training | None"


@dataclass(frozen=True, eq=False)
class Measurement:
    """A call of `simulate` or of `inspect` on one modem."""

    title: str
    labels: Row
    call: Call
    """With `modem`, unless it is a `model` of the study."""
    model: Training | None
    uncharged_db: float = 0.0
    together: int = 1
    """How many blocks count as one, for the BLER."""


@dataclass(frozen=True, eq=False)
class Study:
    path: Path
    text: str
    scale: str
    title: str
    source: str
    about: str
    cuts: list[str]
    models: list[Training]
    curves: list[Measurement]
    geometries: list[Measurement]
    figures: list[Figure]
    claims: list[Claim]
    data_files: dict[Path, bytes]
    target: Target | None

    @property
    def name(self) -> str:
        return self.path.stem
