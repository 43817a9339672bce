"""What all pictures share: a look that suits a paper and greyscale, and saving to a file."""

from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shortblock.core.errors import one_of
from shortblock.io.atomic import check_writable, replacing

AXIS_TITLES = {
    "ebn0_db": "$E_b/N_0$ (dB)",
    "esn0_db": "$E_s/N_0$ (dB)",
    "rsi_db": r"Residual self-interference $\sigma_{rr}^2$ (dB)",
    "sinr_db": "Mean SINR (dB)",
    "csi_quality": r"CSI quality $\varsigma$",
    "ber": "Bit error rate",
    "bler": "Block error rate",
    "mi": "Estimated MI (bits per block)",
}
# Okabe and Ito's colours, which colour-blind readers can tell apart. The three lengths share no
# factor, so no combination returns soon.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9")
_MARKERS = ("o", "s", "^", "D", "P", "X", "<", ">", "p")
_DASHES = ("-", "--", "-.", (0, (1, 1)))
_GREYS = ("#000000", "#555555", "#888888", "#333333", "#707070")
_THEORY_DASHES = (
    "-",
    (0, (7, 2)),
    (0, (1, 1.6)),
    (0, (7, 2, 1, 2)),
    (0, (3, 3)),
    (0, (7, 2, 1, 2, 1, 2)),
    (0, (14, 3)),
    (0, (1, 4)),
    (0, (9, 2, 3, 2)),
    (0, (3, 1.5, 3, 6)),
    (0, (1, 1.5, 1, 6)),
)


def curve_style(index: int, *, grey: bool = False) -> dict[str, Any]:
    """Colour, marker and dashes of curve `index`. Each alone tells neighbours apart."""
    colours = _GREYS if grey else _COLOURS
    colour = colours[index % len(colours)]
    return {
        "color": colour,
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "markerfacecolor": "white" if index % 2 else colour,
        "markersize": 5,
        "linewidth": 1.3,
    }


def theory_style(index: int, colour: str | None = None) -> dict[str, Any]:
    """Thin and without markers, so that theory is never taken for a measurement."""
    return {
        "color": colour or "#444444",
        "linestyle": _THEORY_DASHES[index % len(_THEORY_DASHES)],
        "linewidth": 0.9,
        "zorder": 1.9,
    }


def literal(text: str) -> str:
    """A user's text, kept from being read as mathematics."""
    return text.replace("$", r"\$")


def new_axes(*, for_file: bool, size: tuple[float, float] | None = None) -> Axes:
    """Axes of a paper's size. Those not meant for a file belong to pyplot, which can show them."""
    options: dict[str, Any] = {"figsize": size or (6.0, 4.2), "layout": "constrained"}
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
