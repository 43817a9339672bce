"""`--layout`: what a user says about a codebook file, where the file does not say it."""

import re
from typing import NamedTuple

from shortblock.core.errors import InputError, one_of
from shortblock.io.columns import Array

_CHOICES = {
    "parts": ("pairs", "halves", "real", "binary"),
    "axis": ("rows", "columns"),
    "label_side": ("labels-first", "labels-last", "no-labels"),
    "mark": ("decimal-point", "decimal-comma"),
}
_FIELD_OF = {word: field for field, words in _CHOICES.items() for word in words}
_KEYS = {"points": "NAME", "labels": "NAME", "slice": "[:,:,0]", "k": "K", "n": "N"}


class Layout(NamedTuple):
    """The words of docs/codebooks.md. None or 0 leaves a question to the file."""

    parts: str | None = None
    axis: str | None = None
    label_side: str | None = None
    mark: str | None = None
    points: str | None = None
    labels: str | None = None
    slice: str | None = None
    k: int = 0
    n: int = 0

    @classmethod
    def parse(cls, text: str | None) -> "Layout":
        """From words such as "columns,halves,points=X"."""
        chosen: dict[str, str] = {}
        for word in re.findall(r"(?:[\[(].*?[\])]|[^,\s])+", text or ""):
            field, equals, value = word.partition("=")
            if equals:
                field = one_of("layout key", field, _KEYS)
            else:
                value = one_of("layout", word, [*_FIELD_OF, *map("=".join, _KEYS.items())])
                field = _FIELD_OF[value]
            if chosen.setdefault(field, value) != value:
                raise InputError(f"--layout cannot be both {chosen[field]} and {value}: keep one")
        sizes = [chosen.pop(key, None) for key in "kn"]
        if not all(size is None or re.fullmatch(r"[1-9]\d{0,2}", size) for size in sizes):
            raise InputError(f"k and n in --layout {text} must be whole numbers from 1 to 999")
        return cls(**chosen, k=int(sizes[0] or 0), n=int(sizes[1] or 0))

    def sliced(self, values: Array) -> Array:
        """Indices count from 0 in NumPy's square brackets, and from 1 in MATLAB's round ones."""
        if self.slice is None:
            return values
        first, places = int(self.slice.startswith("(")), re.findall(r"[^\s,\[\]()]+", self.slice)
        if len(places) != values.ndim or not all(
            at == ":" or (at.isdecimal() and 0 <= int(at) - first < size)
            for at, size in zip(places, values.shape, strict=True)
        ):
            fix = "give : or an index for each axis, as in [:,:,0] from 0 or (:,:,1) from 1"
            raise InputError(f"slice={self.slice} does not fit its shape {[*values.shape]}: {fix}")
        return values[tuple(slice(None) if at == ":" else int(at) - first for at in places)]
