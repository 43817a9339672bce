"""`plot`: error rates against a swept level."""

from collections.abc import Iterable
from os import PathLike
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from shortblock.errors import InputError, one_of
from shortblock.report.figures import (
    check_picture_path,
    curve_style,
    literal,
    new_axes,
    save_figure,
)
from shortblock.report.naming import LINK_FIELDS, describe, differing, modem_name
from shortblock.simulation.results import Result, Results
from shortblock.simulation.store import read_results

_X_AXES = {
    "ebn0": ("ebn0_db", "$E_b/N_0$ (dB)"),
    "esn0": ("esn0_db", "$E_s/N_0$ (dB)"),
    "rsi": ("rsi_db", r"Residual self-interference $\sigma_{rr}^2$ (dB)"),
    "sinr": ("sinr_db", "Mean SINR (dB)"),
    "csi_quality": ("csi_quality", r"CSI quality $\varsigma$"),
}
_Y_AXES = {
    "ber": "Bit error rate",
    "bler": "Block error rate",
    "mi": "Estimated mutual information (bits per block)",
}


def plot(
    results: Any,
    *,
    x: str | None = None,
    y: str = "ber",
    ax: Axes | None = None,
    title: str | None = None,
    output: str | PathLike[str] | None = None,
) -> Axes:
    """Draw `results` with their 95% intervals, and return the Axes.

    `results` is what `simulate` returned, a result file, or a list of those. `x` is `ebn0`,
    `esn0`, `rsi`, `sinr` or `csi_quality`; by default, whichever is swept. `y` is `ber`, `bler`
    or `mi`. A point with no errors is drawn as an upper bound. `output` names a PNG, SVG or PDF.
    """
    if output is not None:
        check_picture_path(output)
    y = one_of("y axis", y, _Y_AXES)
    points = Results().merged(list(gather(results)))
    if not points:
        raise InputError("there are no points to plot")
    x = (
        _swept(points)
        if x is None
        else one_of("x axis", x.removesuffix("_db").replace("-", "_"), _X_AXES)
    )
    field, label = _X_AXES[x]
    if all(getattr(point, field) is None for point in points):
        raise InputError(f"these results have no {x} values: choose another x axis")

    ax = ax or new_axes(for_file=output is not None)
    along = _swept(points) if x == "sinr" else x
    curves, shared = _curves(points, along)
    place = _placement(ax, points, field)
    handles = [
        _draw(ax, curve, [place(point) for point in curve], y, curve_style(index), literal(name))
        for index, (name, curve) in enumerate(curves)
    ]
    labels = [literal(name) for name, _ in curves]
    if y != "mi":
        ax.set_yscale("log")
        if any(point.upper_bound for point in points):
            handles.append(Line2D([], [], color="grey", marker="v", linestyle="", fillstyle="none"))
            labels.append("no errors: 95% upper bound")
    ax.set(xlabel=label, ylabel=_Y_AXES[y])
    heading = shared.replace("Eb/N0", "$E_b/N_0$").replace("Es/N0", "$E_s/N_0$")
    ax.set_title(heading if title is None else literal(title), fontsize="small")
    ax.grid(True, which="major", linewidth=0.6, alpha=0.6)
    ax.grid(True, which="minor", linewidth=0.3, alpha=0.3)
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.15)}
    crowded = len(labels) > 6 or max(map(len, labels)) > 45
    ax.legend(handles, labels, fontsize="small", handlelength=3, **(below if crowded else {}))
    if output is not None:
        figure = ax.get_figure()
        assert isinstance(figure, Figure)
        save_figure(figure, output)
    return ax


def gather(source: Any) -> Iterable[Result]:
    """The points in results, result files, or lists of those."""
    if isinstance(source, Result):
        return [source]
    if isinstance(source, str | PathLike):
        return read_results(source)
    if not isinstance(source, list | tuple):
        raise InputError(f"cannot plot a {type(source).__name__}: pass results or result files")
    return [point for part in source for point in gather(part)]


def _swept(points: Results) -> str:
    """The level that takes the most values within one modem's points."""

    def values(axis: str) -> int:
        seen: dict[tuple[object, ...], set[object]] = {}
        for point in points:
            key = (point.modem, point.receiver, point.k, point.n)
            seen.setdefault(key, set()).add(getattr(point, _X_AXES[axis][0]))
        return max(map(len, seen.values()))

    return max(("ebn0", "rsi", "csi_quality"), key=values)


def _curves(points: Results, along: str) -> tuple[list[tuple[str, list[Result]]], str]:
    """The points as named curves, and a description of what they all share."""
    snr = min(("ebn0_db", "esn0_db"), key=lambda name: len({getattr(p, name) for p in points}))
    levels = {"rsi": [snr, "csi_quality"], "csi_quality": [snr, "rsi_db"]}
    fields = ["k", "n", *LINK_FIELDS, *levels.get(along, ["rsi_db", "csi_quality"])]
    varied = differing(points, fields)
    groups: dict[tuple[str, str], list[Result]] = {}
    for point in points:
        name = modem_name(point) + (f" ({about})" if (about := describe(point, varied)) else "")
        groups.setdefault((name, point.curve), []).append(point)
    # A retrained model keeps its file's name, but is another curve.
    names = [name for name, _ in groups]
    curves = [
        (name if names.count(name) == 1 else f"{name} #{names[: index + 1].count(name)}", curve)
        for index, (name, curve) in enumerate(zip(names, groups.values(), strict=True))
    ]
    shared = [name for name in fields if name not in varied]
    if points[0].decision == "bit" and "decision" in shared:
        shared.remove("decision")
    return curves, literal(describe(points[0], shared))


def _placement(ax: Axes, points: Results, field: str) -> Any:
    """Each point's x. Perfect CSI is put at a tick of its own, beyond the finite qualities."""
    if field != "csi_quality":
        return lambda point: getattr(point, field)
    finite = sorted({point.csi_quality for point in points if point.csi_quality})
    perfect = 4 * finite[-1]
    ax.set_xscale("log")
    ax.minorticks_off()
    ax.set_xticks([*finite, perfect], [*(f"{value:g}" for value in finite), r"$\infty$"])
    return lambda point: None if point.csi == "none" else point.csi_quality or perfect


def _draw(
    ax: Axes, curve: list[Result], xs: list[Any], y: str, style: dict[str, Any], label: str
) -> Line2D:
    def band(point: Result) -> tuple[float, float]:
        return getattr(point, f"{y}_low", point.mi), getattr(point, f"{y}_high", point.mi)

    shade: dict[str, Any] = {"color": style["color"], "alpha": 0.18, "linewidth": 0}
    if xs[0] is None:  # the level does not apply, as RSI in half duplex
        if not curve[0].upper_bound:
            ax.axhspan(*band(curve[0]), **shade)
        marker = "v" if curve[0].upper_bound and y != "mi" else ""
        return ax.axhline(getattr(curve[0], y), label=label, **{**style, "marker": marker})

    ordered = sorted(zip(xs, curve, strict=True), key=lambda pair: pair[0])
    bounds = [(x, getattr(p, y)) for x, p in ordered if p.upper_bound and y != "mi"]
    measured = [(x, p) for x, p in ordered if not p.upper_bound or y == "mi"]
    places, bands = [x for x, _ in measured], [band(point) for _, point in measured]
    (line,) = ax.plot(places, [getattr(point, y) for _, point in measured], label=label, **style)
    lows, highs = [low for low, _ in bands], [high for _, high in bands]
    if len(measured) == 1:
        ax.vlines(places, lows, highs, color=style["color"])
    else:
        ax.fill_between(places, lows, highs, **shade)
    if bounds:
        ax.plot(*zip(*bounds, strict=True), "v", color=style["color"], fillstyle="none")
    return line
