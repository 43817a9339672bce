"""A legend that hides no data: inside the axes where it fits, else in columns below them."""

import textwrap
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

_MOST_INSIDE = 8
# Of a line of small text, in inches.
_LETTER_WIDTH, _LINE_HEIGHT = 0.062, 0.17


def add_legend(ax: Axes, handles: list[Line2D], *, may_grow: bool) -> None:
    """`may_grow` lets a legend below make the figure taller, so that the axes keep their size."""
    figure = figure_of(ax)
    labels = [wrapped(ax, str(handle.get_label()), margin=0.7) for handle in handles]
    look: dict[str, Any] = {"fontsize": "small", "handlelength": 3, "labelspacing": 0.35}
    if len(handles) <= _MOST_INSIDE:
        legend = ax.legend(handles, labels, loc="best", framealpha=0.9, **look)
        legend.set_in_layout(False)
        figure.draw_without_rendering()
        if _is_clear(ax, legend):
            return
    longest = max(len(line) for label in labels for line in label.splitlines() or [""])
    columns = max(min(int(_width(ax) / (0.55 + _LETTER_WIDTH * longest)), len(labels), 4), 1)
    rows = -(-sum(label.count("\n") + 1 for label in labels) // columns)
    if may_grow:
        figure.set_figheight(figure.get_figheight() + _LINE_HEIGHT * rows)
    # The pad is in font sizes, so it clears the axis label however tall the axes are.
    below: dict[str, Any] = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, 0),
        "borderaxespad": 4.6,
    }
    ax.legend(handles, labels, ncols=columns, frameon=False, columnspacing=1.2, **below, **look)


def wrapped(ax: Axes, text: str, margin: float = 0.0) -> str:
    """Small `text` in lines that fit across `ax`."""
    return textwrap.fill(text, max(int((_width(ax) - margin) / _LETTER_WIDTH), 24))


def figure_of(ax: Axes) -> Figure:
    figure = ax.figure.figure
    assert isinstance(figure, Figure)
    return figure


def _width(ax: Axes) -> float:
    """In inches, with the room for its labels."""
    return 1.2 * ax.get_position(original=True).width * figure_of(ax).get_figwidth()


def _is_clear(ax: Axes, legend: Legend) -> bool:
    box = legend.get_window_extent()
    paths = (line.get_transform().transform_path(line.get_path()) for line in ax.get_lines())
    return box.width < 0.95 * ax.bbox.width and not any(
        box.count_contains(path.vertices) or path.intersects_bbox(box, filled=False)
        for path in paths
    )
