"""A study's figure: rows sorted into panels and series, and drawn."""

import io
import math
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from shortblock.report.drawing import Mark, draw_curve, draw_theory
from shortblock.report.figures import curve_style, literal, theory_style
from shortblock.report.theory_lines import TheoryLine
from shortblock.studies.schema import Figure
from shortblock.studies.selection import Row, columns_of, grouped, select, unfair_columns, varying
from shortblock.studies.tables import MEASURES, Tables, is_bound
from shortblock.studies.wording import axis_title, described, value_text

_LEVELS = ("ebn0_db", "rsi_db", "csi_quality")
_LOGARITHMIC = ("ber", "bler", "ber_deviation", "loss", "validation_loss", "csi_quality")
_PANEL_WIDTH, _PANEL_HEIGHT = 3.7, 3.0


@dataclass(frozen=True)
class Series:
    panel: str
    name: str
    y: str
    rows: list[Row]


@dataclass(frozen=True)
class Chart:
    figure: Figure
    x: str
    series: list[Series]
    theory: dict[str, list[TheoryLine]] = field(default_factory=dict)
    """By the panel's title."""


def chart_of(figure: Figure, tables: Tables) -> Chart:
    rows = select(tables.rows(figure.table), figure.where)
    swept = max(_LEVELS, key=lambda level: len({row.get(level) for row in rows}))
    x = figure.x or ("epoch" if figure.table == "history" else swept)
    measured = {*MEASURES[figure.table], x, "seeds"}
    others = [
        name
        for name in dict.fromkeys(["k", "n", *_LEVELS, *columns_of(rows)])
        if name not in measured and not name.endswith("_deviation")
    ]
    series = []
    # Panels run in the order of their numbers, and otherwise in the file's.
    panels = grouped(rows, figure.panels)
    if all(isinstance(row.get(name), int | float) for row in rows for name in figure.panels):
        panels.sort(key=lambda panel: [panel[0][name] for name in figure.panels])
    for panel in panels:
        unfair = [name for name in unfair_columns(panel, figure.y[0]) if name != x]
        for named in grouped(panel, ["name"]):
            apart = list(dict.fromkeys(["name", *figure.by]))
            # Rows that would share a place on one line belong to different lines.
            while clash := next(
                (at for group in grouped(named, [*apart, x]) if (at := varying(group, others))), []
            ):
                apart.append(clash[0])
            for line in grouped(named, apart):
                title = described(line[0], apart)
                for column in unfair:
                    words = described(line[0], [column])
                    if not varying(line, [column]) and words not in title:
                        title += f", {words}"
                for y in figure.y:
                    name = title + f", {y}".replace("_", " ") * bool(figure.y[1:])
                    if drawn := [row for row in line if isinstance(row.get(y), int | float)]:
                        series.append(Series(described(line[0], figure.panels), name, y, drawn))
    return Chart(figure, x, series)


def render(chart: Chart) -> dict[str, bytes]:
    """The picture, by suffix."""
    panels = list(dict.fromkeys(series.panel for series in chart.series))
    names = list(dict.fromkeys(series.name for series in chart.series))
    across = 2 if len(panels) == 4 else min(len(panels), 3)
    down, width = -(-len(panels) // across), max(_PANEL_WIDTH * across, 6.0)
    labels = dict.fromkeys(line.label for lines in chart.theory.values() for line in lines)
    # A bound that is known at a few sizes only is marked at those.
    marker: dict[str, Any] = {"marker": "_"} if chart.figure.table == "needed" else {}
    looks = {label: theory_style(index) | marker for index, label in enumerate(labels)}
    keys = _keys(chart, names) + [Line2D([], [], label=literal(at), **looks[at]) for at in looks]
    longest = max(len(str(key.get_label())) for key in keys)
    columns = max(min(int(width / (0.65 + 0.068 * longest)), len(keys)), 1)
    height = (_PANEL_HEIGHT + 0.6 * (len(panels) == 1)) * down + 0.2 * -(-len(keys) // columns)
    picture = matplotlib.figure.Figure((width, height), layout="constrained")
    for index, panel in enumerate(panels):
        ax = picture.add_subplot(down, across, index + 1)
        drawn = [series for series in chart.series if series.panel == panel]
        places = _x_axis(ax, chart, drawn)
        for series in drawn:
            _draw(ax, series, chart.x, places, _style(chart, names.index(series.name)))
        _y_axis(ax, chart.figure, drawn, labelled=index % across == 0)
        if lines := chart.theory.get(panel):
            draw_theory(ax, lines, [looks[line.label] for line in lines], chart.figure.y[0])
        ax.set_title(literal(panel), fontsize="medium")
        ax.grid(True, linewidth=0.6, alpha=0.5)
    look: dict[str, Any] = {"fontsize": "small", "frameon": False, "handlelength": 3}
    picture.legend(handles=keys, loc="outside lower center", ncols=columns, **look)
    files = {}
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        for suffix in ("png", "pdf"):
            picture.savefig(buffer := io.BytesIO(), format=suffix, dpi=130)
            picture.set_layout_engine("none")
            files[suffix] = buffer.getvalue()
    return files


def _style(chart: Chart, index: int) -> dict[str, Any]:
    histogram = {"drawstyle": "steps-mid", "marker": ""} if chart.x == "distance" else {}
    return curve_style(index) | {"markersize": 4.5} | histogram


def _keys(chart: Chart, names: list[str]) -> list[Any]:
    # A legend leaves out a label that starts with an underscore.
    keys: list[Any] = [
        Line2D([], [], label=" " * name.startswith("_") + literal(name), **_style(chart, index))
        for index, name in enumerate(names)
    ]
    cells = [(series.y, row) for series in chart.series for row in series.rows]
    if any(f"{y}_low" in row for y, row in cells):
        keys.append(Patch(color="grey", alpha=0.25, linewidth=0, label="95% Monte Carlo interval"))
    grey: dict[str, Any] = {"color": "grey", "linestyle": "", "fillstyle": "none"}
    if any(f"{y}_deviation" in row for y, row in cells):
        keys.append(Line2D([], [], marker="|", ms=11, label="±1 deviation between seeds", **grey))
    for framed in dict.fromkeys(_is_clean_frames(row, y) for y, row in cells if is_bound(row, y)):
        label = "no errors, drawn at one wrong bit" if framed else "no errors: 95% upper bound"
        keys.append(Line2D([], [], marker="v", label=label, **grey))
    return keys


def _x_axis(ax: Axes, chart: Chart, drawn: list[Series]) -> dict[Any, float]:
    """Sets the axis up, and returns where each value of x lies on it."""
    x = chart.x
    values = [row[x] for series in drawn for row in series.rows if row.get(x) is not None]
    ax.set_xlabel(axis_title(x))
    if any(isinstance(value, str | bool) for value in values):
        places = {value: float(index) for index, value in enumerate(dict.fromkeys(values))}
    else:
        places = {value: float(value) for value in sorted(set(values))}
        if (chart.figure.x_scale or ("log" if x in _LOGARITHMIC else "linear")) == "log":
            ax.set_xscale("log", base=2 if x == "samples" else 10)
        elif all(isinstance(value, int) for value in values):
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        if math.inf not in places:
            return places
        places[math.inf] = 4 * max((at for at in places.values() if at < math.inf), default=1)
    ax.minorticks_off()
    ax.set_xticks(list(places.values()), [literal(value_text(value)) for value in places])
    return places


def _y_axis(ax: Axes, figure: Figure, drawn: list[Series], *, labelled: bool) -> None:
    scale = figure.y_scale or ("log" if figure.y[0] in _LOGARITHMIC else "linear")
    if scale == "log" and any(0 < row[one.y] < math.inf for one in drawn for row in one.rows):
        ax.set_yscale("log", nonpositive="mask")
        if figure.y[0] in ("ber", "bler"):
            ax.set_ylim(top=min(ax.get_ylim()[1], 1))
    if labelled:
        # Columns such as loss and validation_loss share their last word.
        words = dict.fromkeys(y.rpartition("_")[2] for y in figure.y) if figure.y[1:] else figure.y
        ax.set_ylabel(", ".join(map(axis_title, words)))


def _draw(
    ax: Axes, series: Series, x: str, places: dict[Any, float], style: dict[str, Any]
) -> None:
    y, rows = series.y, series.rows
    if rows[0].get(x) is not None:
        rows = sorted((row for row in rows if row.get(x) in places), key=lambda r: places[r[x]])
    # The bound on the BER of a few frames is as high as a failed frame's, and hides a waterfall.
    marks = [
        Mark(
            places.get(row.get(x)),
            1 / (row["k"] * row["blocks"]) if _is_clean_frames(row, y) else row[y],
            (row[f"{y}_low"], row[f"{y}_high"]) if f"{y}_low" in row else None,
            is_bound(row, y),
        )
        for row in rows
    ]
    draw_curve(ax, marks, style)
    if marks[0].x is None:
        return
    xs, ys = np.array([mark[:2] for mark in marks]).T
    if any(_is_clean_frames(row, y) for row in rows):
        ax.plot(xs, ys, color=style["color"], linestyle=style["linestyle"], linewidth=0.8)
    spread = [0 if is_bound(row, y) else row.get(f"{y}_deviation", 0) for row in rows]
    if any(spread):
        ax.errorbar(xs, ys, spread, fmt="none", ecolor=style["color"], capsize=3, elinewidth=1)


def _is_clean_frames(row: Row, y: str) -> bool:
    return y == "ber" and is_bound(row, y) and bool(row.get("outer"))
