"""Drawing one measured curve with its interval, and the lines of theory beside it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from shortblock.report.figures import literal, theory_style
from shortblock.report.theory_lines import TheoryLine
from shortblock.simulation.results import Result


def draw_curve(
    ax: Axes, curve: list[Result], xs: list[Any], y: str, style: dict[str, Any], label: str
) -> Line2D:
    def band(point: Result) -> tuple[float, float]:
        return getattr(point, f"{y}_low", point.mi), getattr(point, f"{y}_high", point.mi)

    shade: dict[str, Any] = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
    if xs[0] is None:  # the level does not apply, as RSI in half duplex
        if not curve[0].upper_bound:
            ax.axhspan(*band(curve[0]), **shade)
        marker = "v" if curve[0].upper_bound and y != "mi" else style["marker"]
        return ax.axhline(getattr(curve[0], y), label=label, **{**style, "marker": marker})

    ordered = sorted(zip(xs, curve, strict=True), key=lambda pair: pair[0])
    bounds = [(x, getattr(p, y)) for x, p in ordered if p.upper_bound and y != "mi"]
    measured = [(x, p) for x, p in ordered if not p.upper_bound or y == "mi"]
    places, bands = [x for x, _ in measured], [band(point) for _, point in measured]
    # On a dense sweep, a marker at every point would hide the dashes.
    style = {**style, "markevery": -(-len(places) // 25) or None}
    (line,) = ax.plot(places, [getattr(point, y) for _, point in measured], label=label, **style)
    lows, highs = [low for low, _ in bands], [high for _, high in bands]
    if len(measured) == 1:
        ax.vlines(places, lows, highs, color=style["color"])
    else:
        ax.fill_between(places, lows, highs, **shade)
    if bounds:
        ax.plot(*zip(*bounds, strict=True), "v", color=style["color"], fillstyle="none")
    return line


def draw_theory(ax: Axes, lines: list[TheoryLine], colours: list[str], y: str) -> list[Line2D]:
    """A line for only some of the curves takes the colour of their first.

    Theory falls without end, so the measurements keep setting the scale, with some room to spare.
    """
    low, high = ax.get_ylim()
    handles = []
    for index, line in enumerate(lines):
        colour = colours[line.curves[0]] if len(line.curves) < len(colours) else None
        style = {"label": literal(line.label), **theory_style(index, colour)}
        if line.x is None:
            handles.append(ax.axhline(float(line.y[0]), **style))
        else:
            handles += ax.plot(line.x, line.y, **style)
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
