"""What all pictures share: a look that suits a paper and greyscale, and saving to a file."""

from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shortblock.errors import one_of
from shortblock.files.atomic import check_writable, replacing

# Okabe and Ito's colours, which colour-blind readers can tell apart. The three lengths share no
# factor, so no combination returns soon.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9")
_MARKERS = ("o", "s", "^", "D", "P", "X", "<", ">", "p")
_DASHES = ("-", "--", "-.", (0, (1, 1)))


def curve_style(index: int) -> dict[str, Any]:
    """Colour, marker and dashes of curve `index`. Each alone tells neighbours apart."""
    colour = _COLOURS[index % len(_COLOURS)]
    return {
        "color": colour,
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "markerfacecolor": "white" if index % 2 else colour,
        "markersize": 5,
        "linewidth": 1.3,
    }


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def new_axes(*, for_file: bool) -> Axes:
    """Axes of a paper's size. Those not meant for a file belong to pyplot, which can show them."""
    options: dict[str, Any] = {"figsize": (6.0, 4.2), "layout": "constrained"}
    if for_file:
        return Figure(**options).add_subplot()
    from matplotlib import pyplot

    return pyplot.figure(**options).add_subplot()


def check_picture_path(path: str | PathLike[str]) -> Path:
    path = check_writable(path)
    one_of(f"picture format of {path}", path.suffix or "no suffix", (".png", ".svg", ".pdf"))
    return path


def save_figure(figure: Figure, path: str | PathLike[str]) -> None:
    """Write a PNG, SVG or PDF, whole or not at all."""
    # Journals refuse the Type 3 fonts that Matplotlib embeds by default.
    with replacing(check_picture_path(path)) as draft, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, dpi=200, bbox_inches="tight")
