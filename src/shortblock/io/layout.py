"""`--layout`: what a user says about a codebook file, where the file does not say it."""

import re
from dataclasses import dataclass

from shortblock.core.errors import InputError, one_of, whole_number
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.io.text_table import Array

_CHOICES = {
    "parts": ("pairs", "halves", "real", "binary"),
    "axis": ("rows", "columns"),
    "label_side": ("labels-first", "labels-last", "no-labels"),
    "mark": ("decimal-point", "decimal-comma"),
}
_FIELD_OF = {word: field for field, words in _CHOICES.items() for word in words}
_KEYS = {"points": "NAME", "labels": "NAME", "slice": "[:,:,0]", "k": "K", "n": "N"}


@dataclass(frozen=True)
class Layout:
    """The words of docs/codebooks.md. None leaves a question to the file."""

    parts: str | None = None
    axis: str | None = None
    label_side: str | None = None
    mark: str | None = None
    points: str | None = None
    labels: str | None = None
    slice: str | None = None
    k: int | None = None
    n: int | None = None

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
        k, n = (
            whole_number(key, int(size) if size.isdecimal() else size, 1, most)
            if (size := chosen.pop(key, None)) is not None
            else None
            for key, most in (("k", MAX_TABLE_BITS), ("n", 2**16))
        )
        return cls(**chosen, k=k, n=n)

    @property
    def decimal(self) -> str | None:
        return {"decimal-point": ".", "decimal-comma": ",", None: None}[self.mark]

    def sliced(self, values: Array) -> Array:
        """Indices count from 0 in NumPy's square brackets, and from 1 in MATLAB's round ones."""
        if self.slice is None:
            return values
        found = re.fullmatch(r"([\[(])((?::|\d+)(?:,(?::|\d+))*)[\])]", self.slice.replace(" ", ""))
        places, first = (found[2].split(","), found[1] == "(") if found else ([], False)
        if len(places) != values.ndim or any(
            at != ":" and not 0 <= int(at) - first < size
            for at, size in zip(places, values.shape, strict=True)
        ):
            raise InputError(
                f"slice={self.slice} is not part of an array of {list(values.shape)}: give : or an "
                "index for each axis, as in [:,:,0] from 0 or (:,:,1) from 1"
            )
        return values[tuple(slice(None) if at == ":" else int(at) - first for at in places)]
