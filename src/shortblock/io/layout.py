"""`--layout`: what a user says about a codebook file, where the file does not say it."""

from dataclasses import dataclass

from shortblock.core.errors import InputError, one_of

_CHOICES = {
    "parts": ("pairs", "halves", "real"),
    "axis": ("rows", "columns"),
    "label_side": ("labels-first", "labels-last", "no-labels"),
    "mark": ("decimal-point", "decimal-comma"),
}
_FIELD_OF = {word: field for field, words in _CHOICES.items() for word in words}


@dataclass(frozen=True)
class Layout:
    """None leaves a question to the file."""

    parts: str | None = None
    """How real numbers make symbols: `pairs` I Q I Q, `halves` I I Q Q, or `real`, one each."""
    axis: str | None = None
    """Whether `rows` or `columns` are the codewords."""
    label_side: str | None = None
    mark: str | None = None
    points: str | None = None
    """The variable that holds the codewords."""
    labels: str | None = None
    """The variable or column that holds the labels."""

    @classmethod
    def parse(cls, text: str | None) -> "Layout":
        """From words such as "columns,halves,points=X"."""
        chosen: dict[str, str] = {}
        for word in (text or "").replace(",", " ").split():
            field, equals, value = word.partition("=")
            if equals:
                field = one_of("layout variable", field, ("points", "labels"))
            else:
                value = one_of("layout", word, [*_FIELD_OF, "points=NAME", "labels=NAME"])
                field = _FIELD_OF[value]
            if chosen.setdefault(field, value) != value:
                raise InputError(f"--layout cannot be both {chosen[field]} and {value}: keep one")
        return cls(**chosen)

    @property
    def decimal(self) -> str | None:
        return {"decimal-point": ".", "decimal-comma": ",", None: None}[self.mark]
