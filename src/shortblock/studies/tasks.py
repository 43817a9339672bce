"""What a study asks for: models to train, and things to measure on them or on given modems."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shortblock.io.user_code import CLASS_REFERENCE
from shortblock.studies.calls import Call
from shortblock.studies.schema import Claim, Figure
from shortblock.studies.selection import Row

ModelBytes = Callable[[str], bytes]
"""The file of the model with this key."""

_MODEL_FILE = "trained/model.safetensors"


@dataclass(frozen=True, eq=False)
class Training:
    title: str
    labels: Row
    recipe: Call
    """The arguments of `train`. A model of the study to start from appears as its key."""
    start: "Training | None"

    @property
    def key(self) -> str:
        return self.recipe.key

    @property
    def own_class(self) -> str | None:
        """`mynet.py:MyNet`, if the design is the user's."""
        reference = str(self.recipe.arguments.get("design")).partition("@")[0]
        return reference if CLASS_REFERENCE.fullmatch(reference) else None

    def source(self, model_bytes: ModelBytes) -> tuple[str, dict[str, bytes]]:
        """What `load` takes for the trained model, and the files that it names."""
        files = {_MODEL_FILE: model_bytes(self.key)}
        if self.own_class is None:
            return _MODEL_FILE, files
        return f"{self.own_class}@{_MODEL_FILE}", self.recipe.files | files

    def call(self, model_bytes: ModelBytes) -> Call:
        if self.start is None:
            return self.recipe
        source, files = self.start.source(model_bytes)
        arguments = self.recipe.arguments | {"start": source}
        if self.own_class is not None:
            # A user's class goes on from its own weights.
            del arguments["start"]
            arguments["design"] = f"{self.own_class}@{_MODEL_FILE}"
        return Call(arguments, files | self.recipe.files)


@dataclass(frozen=True, eq=False)
class Measurement:
    """A call of `simulate` or of `inspect` on one modem."""

    title: str
    labels: Row
    options: Call
    """With `modem`, unless it is a `model` of the study."""
    model: Training | None
    uncharged_db: float = 0.0
    together: int = 1
    """How many blocks count as one, for the BLER."""

    def call(self, model_bytes: ModelBytes) -> Call:
        if self.model is None:
            return self.options
        source, files = self.model.source(model_bytes)
        return Call(self.options.arguments | {"modem": source}, self.options.files | files)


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

    @property
    def name(self) -> str:
        return self.path.stem
