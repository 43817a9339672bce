"""`plot`: error rates against a swept level."""

import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from shortblock.core.errors import InputError, one_of
from shortblock.core.modem import Modem
from shortblock.report.drawing import Mark, draw_curve, draw_theory
from shortblock.report.figures import (
    AXIS_TITLES,
    check_picture_path,
    curve_style,
    literal,
    new_axes,
    save_figure,
    theory_style,
)
from shortblock.report.history import Trained, plot_history
from shortblock.report.legend import add_legend, figure_of, wrapped
from shortblock.report.theory_lines import TheoryWarning, theory_lines, theory_names
from shortblock.simulation.naming import trial_name
from shortblock.simulation.results import Result, Results
from shortblock.simulation.series import Sources, distinct, gather, series_of, swept

_X_AXES = {name: f"{name}_db" for name in ("ebn0", "esn0", "rsi", "sinr")}
_X_AXES["csi_quality"] = "csi_quality"
_Y_AXES = ("ber", "bler", "mi")


def plot(
    results: Sources | Trained | Sequence[Trained],
    *,
    x: str | None = None,
    y: str | None = None,
    theory: str | Iterable[str] | None = None,
    modems: Trained | Sequence[Trained] | None = None,
    names: Mapping[str, str] | None = None,
    pool: bool = False,
    ax: Axes | None = None,
    title: str | None = None,
    size: str | tuple[float, float] | None = None,
    grey: bool = False,
    output: str | PathLike[str] | None = None,
) -> Axes:
    """Draw `results` with their 95% intervals, and return the Axes.

    Args:
        results: What `simulate` returned, a result file, or a list of those. Trained modems or
            model files in their place draw the training history.
        x: `ebn0`, `esn0`, `rsi`, `sinr` or `csi_quality`; by default, whichever is swept.
        y: `ber` (the default), `bler` or `mi`. A point with no errors is drawn as an upper bound.
        theory: Any of `closed-form`, `union`, `shannon`, `converse`, `normal`, `outage`,
            `outage-sinr`, `capacity`, an uncoded scheme's name, or `all` that apply. One that fits
            no curve is refused, and one that misses some gives a `TheoryWarning`.
        modems: The measured modems that are not built in. Results do not hold codewords, which
            `union` and `shannon` need.
        names: A legend label for the curves that each pattern matches, such as `{"m8-*": "ours"}`.
        pool: Whether to draw the training seeds of a design as their mean, in a band that spans
            them: curves on one link named as `m-seed1` and `m-seed2` are, or with one label.
        ax: The Axes to draw on; by default, those of a new figure.
        title: By default, what the curves share.
        size: The width and height of a new figure, in inches.
        grey: Whether to draw without colour.
        output: A .png, .svg or .pdf file to write.

    >>> import shortblock as sb
    >>> from matplotlib.figure import Figure
    >>> results = sb.simulate("bpsk", ebn0=[0, 2], max_blocks=2000)
    >>> plot(results, names={"bpsk": "uncoded"}, ax=Figure().add_subplot()).lines[0].get_label()
    'uncoded'
    """
    if output is not None:
        check_picture_path(output)
    kinds, inches = theory_names(theory), _inches(size)
    if ax is not None and inches is not None:
        raise InputError("size is for a new figure: leave out size or ax")
    sources, given = list(_flattened(results)), [] if modems is None else list(_flattened(modems))
    if trained := [source for source in sources if _is_model(source)]:
        options = {"x": x, "y": y, "theory": kinds, "modems": given, "grey": grey, "pool": pool}
        _check_history(trained, sources, options)
        if inches is not None:
            ax = new_axes(for_file=output is not None, size=inches)
        return plot_history(trained, names=names, ax=ax, title=title, output=output)
    if given and not kinds:
        raise InputError("modems are for the theory that needs their codewords: add --theory")

    y = one_of("y axis", y or "ber", _Y_AXES)
    points = gather(sources)
    x = swept(points) if x is None else _x_axis(x)
    field = _X_AXES[x]
    placed = [getattr(point, field) is not None for point in points]
    if not any(placed):
        raise InputError(f"these results have no {x} values: choose another x axis")
    if x == "sinr" and not all(placed):
        raise InputError(f"{points[placed.index(False)].modem} has no SINR: choose another x axis")
    along = swept(points) if x == "sinr" else x
    curves, shared = series_of(points, along, names, pool)
    values = [curve.values(y) for curve in curves]
    lines, notes = theory_lines(kinds, curves, given, x, along, y) if kinds else ([], [])
    for note in notes:
        warnings.warn(note, TheoryWarning, stacklevel=2)

    is_new = ax is None
    ax = ax or new_axes(for_file=output is not None, size=inches)
    place = _placement(ax, points, field)
    # Drawing on the same axes again goes on with the next styles, and keeps the legend's entries.
    earlier = [
        line for line in ax.get_lines() if line.get_gid() or str(line.get_label())[:1] != "_"
    ]
    styles = [curve_style(len(earlier) + index, grey=grey) for index in range(len(curves))]
    handles = list(earlier)
    taken = [str(line.get_label()) for line in earlier]
    labels = distinct((literal(curve.name) for curve in curves), taken)
    for style, label, curve in zip(styles, labels, values, strict=True):
        marks = [Mark(place(at.point), at.y, at.interval, at.is_bound) for at in curve]
        handles.append(draw_curve(ax, marks, style | {"label": label}))
    if y != "mi":
        ax.set_yscale("log", nonpositive="mask")
    # A line for only some of the curves takes the colour of their first.
    owners = [styles[line.curves[0]] if len(line.curves) < len(curves) else {} for line in lines]
    looks = [theory_style(index, owner.get("color")) for index, owner in enumerate(owners)]
    handles += draw_theory(ax, lines, looks, y)
    for index, handle in enumerate(handles):
        handle.set_gid(handle.get_gid() or f"curve-{index}")
    if y != "mi" and any(at.is_bound for curve in values for at in curve):
        look: dict[str, Any] = {"color": "grey", "marker": "v", "ls": "", "fillstyle": "none"}
        handles.append(Line2D([], [], label="no errors: 95% upper bound", **look))
    frames = y == "bler" and trial_name(points).replace("/", " or ").capitalize()
    ax.set(xlabel=AXIS_TITLES[field], ylabel=f"{frames} error rate" if frames else AXIS_TITLES[y])
    heading = (
        wrapped(ax, literal(shared)).replace("Eb/N0", "$E_b/N_0$").replace("Es/N0", "$E_s/N_0$")
    )
    ax.set_title(heading if title is None else literal(title), fontsize="small")
    ax.grid(True, which="major", linewidth=0.6, alpha=0.6)
    ax.grid(True, which="minor", linewidth=0.3, alpha=0.3)
    add_legend(ax, handles, may_grow=is_new)
    if output is not None:
        save_figure(figure_of(ax), output)
    return ax


def _x_axis(name: str) -> str:
    plain = name.lower().removesuffix("_db").replace("-", "_").replace("/", "")
    return one_of("x axis", plain, _X_AXES)


def _inches(size: str | tuple[float, float] | None) -> tuple[float, float] | None:
    if size is None:
        return None
    try:
        width, height = map(float, re.split("[xX×,]", size) if isinstance(size, str) else size)
    except (TypeError, ValueError):
        width = height = 0.0
    if not (2 <= width <= 30 and 1.5 <= height <= 30):
        raise InputError(f"size must be inches from 2x1.5 to 30x30, such as 3.5x2.8, not {size!r}")
    return width, height


def _flattened(source: object) -> Iterable[Any]:
    if not isinstance(source, list | tuple):
        return [source]
    return [leaf for part in source for leaf in _flattened(part)]


def _is_model(source: object) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() == ".safetensors"
    return isinstance(source, Modem)


def _check_history(trained: list[Any], sources: list[Any], options: dict[str, Any]) -> None:
    if len(trained) < len(sources):
        raise InputError(
            "give results, or models for their training history, but not both: "
            "a model that theory needs goes after --modem"
        )
    for name, value in options.items():
        if value:
            raise InputError(f"{name} is for results, and a model draws its history: leave it out")


def _placement(ax: Axes, points: Results, field: str) -> Callable[[Result], float | None]:
    """Each point's x. Perfect CSI is put at a tick of its own, beyond the finite qualities."""
    if field != "csi_quality":
        return lambda point: getattr(point, field)
    finite = sorted({point.csi_quality for point in points if point.csi_quality})
    perfect = 4 * finite[-1]
    ax.set_xscale("log")
    ax.minorticks_off()
    ax.set_xticks([*finite, perfect], [*(f"{value:g}" for value in finite), r"$\infty$"])
    return lambda point: None if point.csi == "none" else point.csi_quality or perfect
