"""Pictures of a codebook: each use's constellation, neighbour distances and label distances."""

import math
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import MaxNLocator

from shortblock.report.figures import curve_style, literal, save_figure

if TYPE_CHECKING:
    from shortblock.report.inspection import Inspection

_WIDTH = 8.0
_MOST_LABELLED = 16
_MOST_USES = 32


def draw_codebook(found: "Inspection", output: str | PathLike[str] | None = None) -> Figure:
    """One figure of all three. Without `output` it belongs to pyplot, which can show it."""
    uses = min(found.n, _MOST_USES)
    columns = min(uses, 4 if uses <= 16 else 6)
    rows = math.ceil(uses / columns)
    height = rows * min(_WIDTH / columns, 3.8) + 0.3
    options: dict[str, Any] = {"figsize": (_WIDTH, height + 3.2), "layout": "constrained"}
    if output is None:
        from matplotlib import pyplot

        figure = pyplot.figure(**options)
    else:
        figure = Figure(**options)
    figure.suptitle(f"{literal(found.name)}: k={found.k}, n={found.n}")
    grid = figure.add_gridspec(2, 1, height_ratios=[height, 2.9])
    _draw_uses(figure.add_subfigure(grid[0]), found, uses, columns)
    left, right = figure.add_subfigure(grid[1]).subplots(1, 2)
    _draw_histogram(left, found)
    _draw_label_distances(right, found)
    if output is not None:
        save_figure(figure, output)
    return figure


def _draw_uses(panel: SubFigure, found: "Inspection", uses: int, columns: int) -> None:
    codebook = found.codebook.numpy()
    reach = 1.25 * max(np.abs(codebook.real).max(), np.abs(codebook.imag).max())
    clashing = [row for group in found.coinciding for row in group]
    size = float(np.clip(160 / math.sqrt(len(codebook)), 0.5, 24))
    dots: dict[str, Any] = {"linewidths": 0, "rasterized": len(codebook) > 1024}
    for use in range(uses):
        ax = panel.add_subplot(math.ceil(uses / columns), columns, use + 1)
        symbols = codebook[:, use]
        ax.scatter(symbols.real, symbols.imag, size, curve_style(0)["color"], **dots)
        if clashing:
            at, colour = symbols[clashing], curve_style(1)["color"]
            ax.scatter(at.real, at.imag, 2 * size, colour, marker="X", label="coinciding", **dots)
        if clashing and use == 0:
            ax.legend(loc="lower right", fontsize=7, markerscale=math.sqrt(15 / size))
        if len(codebook) <= _MOST_LABELLED and uses <= 2:
            _write_labels(ax, symbols, found.k)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        ax.set_title(f"use {use + 1}", fontsize=9)
        ax.tick_params(labelsize=8, labelleft=use % columns == 0)
        ax.set(xlabel="I" * (use + columns >= uses), ylabel="Q" * (use % columns == 0))
        ax.grid(alpha=0.25)


def _write_labels(ax: Axes, symbols: Any, k: int) -> None:
    """Codewords that share a symbol in this use share one note."""
    places: dict[complex, list[str]] = {}
    for row, symbol in enumerate(symbols):
        place = next((at for at in places if abs(at - symbol) < 0.08), complex(symbol))
        places.setdefault(place, []).append(f"{row:0{k}b}")
    for at, names in places.items():
        text = "\n".join(names) if len(names) <= 2 else f"×{len(names)}"
        style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "fontsize": 7}
        ax.annotate(text, (at.real, at.imag), (0, 4), **style)


def _draw_histogram(ax: Axes, found: "Inspection") -> None:
    ax.stairs(*found.histogram(), fill=True, color=curve_style(0)["color"])
    ax.axvline(found.d_min, color="black", linestyle="--", label=f"$d_{{min}}$ = {found.d_min:.4g}")
    ax.set(xlabel="distance to the nearest neighbour", ylabel="codewords")
    ax.margins(y=0.25)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.ticklabel_format(useOffset=False)
    ax.legend(fontsize=8, loc="upper right")


def _draw_label_distances(ax: Axes, found: "Inspection") -> None:
    radii = [1 + within.margin for within in found.neighbourhoods]
    means = [within.hamming for within in found.neighbourhoods]
    ax.plot(radii, means, label="these labels", **curve_style(0))
    chance = found.k / 2 / (1 - 2.0**-found.k)
    ax.axhline(chance, color="grey", linestyle=":", label="random labels")
    ax.set(xlabel="radius / $d_{min}$", ylabel="mean Hamming distance", xticks=radii)
    ax.set_ylim(0, 1.15 * max(chance, *means))
    ax.legend(fontsize=8, loc="lower right")
    ax.grid(alpha=0.25)
