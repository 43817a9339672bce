"""The picture of a training run: its losses and estimated mutual information, by epoch."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.io.model_file import read_model
from shortblock.report.figures import (
    AXIS_TITLES,
    check_picture_path,
    curve_style,
    literal,
    new_axes,
    save_figure,
)
from shortblock.report.legend import figure_of

_MOST_MARKERS = 15


def plot_history(
    modems: Any,
    *,
    ax: Axes | None = None,
    title: str | None = None,
    output: str | PathLike[str] | None = None,
) -> Axes:
    """Draw the training of a modem or a model file, or of a list of them, and return the Axes.

    Losses are on the left axis, and estimated mutual information is on the right.
    """
    if output is not None:
        check_picture_path(output)
    runs = [_run(source) for source in (modems if isinstance(modems, list | tuple) else [modems])]
    if not runs:
        raise InputError("there is no history to plot: name a trained model")
    ax = ax or new_axes(for_file=output is not None)
    right = ax.twinx()
    handles, names = [], []
    for index, (name, history) in enumerate(runs):
        epochs = [row["epoch"] for row in history]
        style: dict[str, Any] = curve_style(index) | {
            "markevery": -(-len(history) // _MOST_MARKERS)
        }
        for axes, key, changes in (
            (ax, "validation_loss", {"linestyle": "-"}),
            (ax, "loss", {"linestyle": "--", "marker": "", "linewidth": 1.0}),
            (right, "mi", {"linestyle": ":", "markersize": 3}),
        ):
            axes.plot(epochs, [row.get(key, math.nan) for row in history], **(style | changes))
        style["linestyle"] = ""
        handles.append(Line2D([], [], **style))
        names.append(literal(name))
    kinds: dict[str, Any] = {"validation loss": "-", "training loss": "--", "MI": ":"}
    for label, dashes in kinds.items():
        handles.append(Line2D([], [], color="grey", linestyle=dashes))
        names.append(label)

    # A design that maximises a distance can have a loss below 0.
    if all(row["loss"] > 0 for _, history in runs for row in history):
        ax.set_yscale("log")
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.set_ylabel(AXIS_TITLES["mi"])
    ax.set_title("Training history" if title is None else literal(title), fontsize="small")
    ax.grid(True, which="major", linewidth=0.6, alpha=0.6)
    ax.grid(True, which="minor", linewidth=0.3, alpha=0.3)
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.15), "ncols": 2}
    ax.legend(handles, names, fontsize="small", handlelength=3, frameon=False, **below)
    if output is not None:
        save_figure(figure_of(ax), output)
    return ax


def _run(source: Any) -> tuple[str, list[dict[str, float]]]:
    """A name with the verdict, and a history. A file's network is never built, so any will do."""
    if isinstance(source, Modem):
        name, recipe, history = source.name, source.recipe, source.history
    elif isinstance(source, str | PathLike):
        if not Path(source).is_file():
            raise InputError(f"no such model file: {source}")
        header = read_model(source)[0]
        name, recipe, history = Path(source).stem, header.get("recipe", {}), header["history"]
    else:
        raise InputError(f"cannot plot a {type(source).__name__}: pass a modem or a model file")
    if not history:
        raise InputError(f"{name} has no training history: name a trained model")
    status = recipe.get("verdict", {}).get("status")
    return f"{name} ({status})" if status else name, history
