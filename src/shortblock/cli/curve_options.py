"""Flags that name and pool curves, which `plot` and `compare` share."""

from typing import Annotated

import typer

from shortblock.cli.options import option
from shortblock.core.errors import InputError

Names = Annotated[
    list[str] | None,
    option("CURVE=LABEL", "A label for a curve; * matches any text. Repeatable.", "--name"),
]
Pool = Annotated[
    bool,
    typer.Option(
        "--pool", help="Join training seeds: m-seed1 and m-seed2, or curves of one label."
    ),
]


def labels_of(names: list[str] | None) -> dict[str, str]:
    """A curve's own name may hold a `=` inside its brackets, as in `m (k=4)=short`."""
    labels = {}
    for name in names or []:
        cut = next(
            (j for j, mark in enumerate(name) if mark == "=" and _is_closed(name[:j])), len(name)
        )
        if not name[cut + 1 :].strip():
            raise InputError(f"--name {name!r} gives no label: write it as CURVE=LABEL")
        labels[name[:cut].strip()] = name[cut + 1 :].strip()
    return labels


def _is_closed(text: str) -> bool:
    return text.count("(") <= text.count(")")
