"""What a study file may hold. docs/studies.md describes each key."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Item = TypeVar("Item")

# The levels as the flags name them.
_ALIASES = {level: f"{level}_db" for level in ("ebn0", "esn0", "rsi", "sinr")}


def _column(name: object) -> object:
    plain = name.strip().lower().replace("-", "_") if isinstance(name, str) else name
    return _ALIASES.get(str(plain), plain)


Several = Annotated[list[Item], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
Word = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
Column = Annotated[str, BeforeValidator(_column)]
Value = bool | int | float | str
TableName = Annotated[
    Literal["points", "needed", "models", "history", "geometry", "neighbourhoods", "distances"],
    Word,
]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Range(Table):
    min: float = float("-inf")
    max: float = float("inf")


Selector = dict[Column, Value | list[Value] | Range]
"""The rows whose columns each have a value, one of several, or one in a range."""


class Entry(Table):
    """One model, curve or geometry, once `vary` and `cases` are spelt out.

    Its other keys go to `train`, `simulate` or `inspect`.
    """

    name: str
    tags: dict[Column, Value] = {}


class Geometry(Entry):
    model: str | None = None
    where: Selector = {}
    modem: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> "Geometry":
        if (self.model is None) == (self.modem is None):
            raise ValueError("give either model, one of this study, or modem, a name or a file")
        return self


class Curve(Geometry):
    receiver: str | None = None
    sweep: Several[str] = []
    at_trained_levels: bool = False
    uncharged_db: float = Field(0.0, ge=-60, le=60)
    together: int = Field(1, ge=1, le=2**16)


class View(Table):
    table: TableName = "points"
    where: Selector = {}


class Figure(View):
    title: str = ""
    x: Column | None = None
    y: Several[Column] = Field(default=["ber"], min_length=1)
    by: Several[Column] = []
    panels: Several[Column] = []
    x_scale: Annotated[Literal["linear", "log"], Word] | None = None
    y_scale: Annotated[Literal["linear", "log"], Word] | None = None
    theory: Several[str] = []

    @model_validator(mode="after")
    def _fits_its_table(self) -> "Figure":
        if self.table == "needed" and "y" not in self.model_fields_set:
            self.y = ["ebn0_db"]
        axes = {"points": ("ber", "bler", "mi"), "needed": ("ebn0_db",)}.get(self.table, ())
        on_level = self.table == "needed" or self.x in (None, *_ALIASES.values())
        if self.theory and not (len(self.y) == 1 and self.y[0] in axes and on_level):
            raise ValueError(
                "theory is for one of ber, bler and mi against a level, or for ebn0 in the table "
                "needed: change the figure, or leave theory out"
            )
        return self


Kind = Literal["below", "above", "equal", "within", "flat", "rises", "falls", "crosses", "gains"]
_NEEDS = {
    **dict.fromkeys(("below", "above", "equal"), ("than",)),
    **dict.fromkeys(("rises", "falls"), ("x",)),
    "flat": ("tolerance",),
    "crosses": ("x", "level"),
    "gains": ("x", "than"),
}


class Claim(View):
    says: str
    kind: Annotated[Kind, Word]
    y: Column = "ber"
    of: Selector = {}
    than: Selector | None = None
    at: Several[Column] = ["k", "ebn0_db", "rsi_db", "csi_quality"]
    each: Several[Column] = []
    x: Column | None = None
    level: float | None = Field(None, gt=0)
    min: float = float("-inf")
    max: float = float("inf")
    factor: float = Field(1.0, gt=0)
    tolerance: float | None = Field(None, ge=0)
    take: Annotated[Literal["all", "highest", "lowest"], Word] = "all"
    origin: str = ""
    by_construction: bool = False

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> "Claim":
        if self.table == "needed" and "y" not in self.model_fields_set:
            self.y = "ebn0_db"
        if self.table == "needed" and "at" not in self.model_fields_set:
            self.at = ["k", "n", "rsi_db", "csi_quality"]
        for key in _NEEDS.get(self.kind, ()):
            if getattr(self, key) is None:
                raise ValueError(f"a claim of the kind {self.kind} needs {key}")
        bounded = {"min", "max"} & self.model_fields_set
        if self.kind in ("within", "crosses", "gains") and not bounded:
            raise ValueError(f"a claim of the kind {self.kind} needs min or max")
        return self


class Target(Table):
    """The error rate for which the table `needed` has each curve's Eb/N0."""

    ber: float | None = Field(None, gt=0, lt=1)
    bler: float | None = Field(None, gt=0, lt=1)

    @model_validator(mode="after")
    def _has_one_rate(self) -> "Target":
        if (self.ber is None) == (self.bler is None):
            raise ValueError("give one error rate, as in { bler = 1e-3 }")
        return self

    @property
    def y(self) -> str:
        return "ber" if self.bler is None else "bler"

    @property
    def rate(self) -> float:
        return self.ber or self.bler or 0.0


class Document(Table):
    title: str = ""
    source: str = ""
    about: str = ""
    files: Several[str] = []
    target: dict[str, Any] = {}
    train: dict[str, Any] = {}
    simulate: dict[str, Any] = {}
    sweep: Several[dict[str, Any]] = []
    model: Several[dict[str, Any]] = []
    curve: Several[dict[str, Any]] = []
    geometry: Several[dict[str, Any]] = []
    figure: Several[dict[str, Any]] = []
    claim: Several[dict[str, Any]] = []
