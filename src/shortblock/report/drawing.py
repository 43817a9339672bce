"""Drawing one measured curve with its interval, and the lines of theory beside it."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from shortblock.report.figures import literal
from shortblock.report.theory_lines import TheoryLine

_MOST_MARKERS = 20


class Mark(NamedTuple):
    """A point of a curve."""

    x: float | None
    """None where the level does not apply, as RSI in half duplex."""
    y: float
    interval: tuple[float, float] | None
    is_bound: bool


def draw_curve(ax: Axes, marks: list[Mark], style: dict[str, Any]) -> Line2D:
    shade: dict[str, Any] = {"color": style["color"], "alpha": 0.2, "linewidth": 0}
    if (first := marks[0]).x is None:
        if first.interval and not first.is_bound:
            ax.axhspan(*first.interval, **shade)
        style = {**style, "marker": "v" if first.is_bound else style["marker"]}
        return ax.axhline(first.y, **style)

    ordered = sorted((mark for mark in marks if mark.x is not None), key=attrgetter("x"))
    measured = [mark for mark in ordered if not mark.is_bound]
    xs: list[Any] = [mark.x for mark in measured]
    # On a dense sweep, a marker at every point would hide the dashes.
    every = -(-len(xs) // _MOST_MARKERS) or None
    (line,) = ax.plot(xs, [mark.y for mark in measured], markevery=every, **style)
    if intervals := [mark.interval for mark in measured if mark.interval]:
        lows, highs = zip(*intervals, strict=True)
        if len(intervals) == 1:
            ax.vlines(xs, lows, highs, color=style["color"], alpha=0.2, linewidth=8)
        else:
            ax.fill_between(xs, lows, highs, **shade)
    if bounds := [(mark.x, mark.y) for mark in ordered if mark.is_bound]:
        ax.plot(*zip(*bounds, strict=True), "v", color=style["color"], fillstyle="none")
    return line


def draw_theory(
    ax: Axes, lines: list[TheoryLine], styles: list[dict[str, Any]], y: str
) -> list[Line2D]:
    """Theory falls without end, so the measurements keep setting the scale, with room to spare."""
    low, high = ax.get_ylim()
    handles = []
    for line, look in zip(lines, styles, strict=True):
        style = {"label": literal(line.label), **look}
        if line.x is None:
            handles.append(ax.axhline(float(line.y[0]), **style))
        else:
            handles += ax.plot(line.x, line.y, **style)
    if y == "ebn0_db":
        ax.autoscale_view()
        return handles
    if y == "mi":
        if lines:
            ax.set_ylim(low, high + 0.1 * (high - low))
        return handles
    shown = [values for line in lines if len(values := line.y[line.y > 0])]
    if shown:
        lowest, highest = min(map(np.min, shown)), max(map(np.max, shown))
        # Every line shows at least its start.
        low = min(low, max(lowest / 1.5, low / 10), min(map(np.max, shown)) / 1.5)
        high = max(high, min(1.5 * highest, 3 * high), 1.5 * max(map(np.min, shown)))
    if shown or high > 1:
        ax.set_ylim(low, min(high, 1.0))
    return handles
