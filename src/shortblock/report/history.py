"""The picture of a training run: its losses and estimated mutual information, by epoch."""

import math
from collections.abc import Mapping, Sequence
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
    curve_style,
    literal,
    new_axes,
    save_figure,
)
from shortblock.report.legend import figure_of
from shortblock.simulation.series import distinct, labels_for

Trained = Modem | str | PathLike[str]
_MOST_MARKERS = 15


def plot_history(
    modems: Sequence[Trained],
    *,
    names: Mapping[str, str] | None = None,
    ax: Axes | None = None,
    title: str | None = None,
    output: str | PathLike[str] | None = None,
) -> Axes:
    """Draw the training of modems or model files, with the arguments of `plot`.

    Losses are on the left axis, and estimated mutual information is on the right.
    """
    runs = [_run(source) for source in modems]
    titles = distinct(f"{name} ({status})" if status else name for name, status, _ in runs)
    labels = labels_for([(run[0], title) for run, title in zip(runs, titles, strict=True)], names)
    titles = distinct(label or title for label, title in zip(labels, titles, strict=True))
    ax = ax or new_axes(for_file=output is not None)
    right = ax.twinx()
    handles, texts = [], [*map(literal, titles)]
    for index, (_, _, history) in enumerate(runs):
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
    kinds: dict[str, Any] = {"validation loss": "-", "training loss": "--", "MI": ":"}
    for label, dashes in kinds.items():
        handles.append(Line2D([], [], color="grey", linestyle=dashes))
        texts.append(label)

    # A design that maximises a distance can have a loss below 0.
    if all(row["loss"] > 0 for _, _, history in runs for row in history):
        ax.set_yscale("log")
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    right.set_ylabel(AXIS_TITLES["mi"])
    ax.set_title("Training history" if title is None else literal(title), fontsize="small")
    ax.grid(True, which="major", linewidth=0.6, alpha=0.6)
    ax.grid(True, which="minor", linewidth=0.3, alpha=0.3)
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.15), "ncols": 2}
    ax.legend(handles, texts, fontsize="small", handlelength=3, frameon=False, **below)
    if output is not None:
        save_figure(figure_of(ax), output)
    return ax


def _run(source: Trained) -> tuple[str, str | None, list[dict[str, float]]]:
    """A name, a verdict and a history. A file's network is never built, so any will do."""
    if isinstance(source, Modem):
        name, recipe, history = source.name, source.recipe, source.history
    else:
        if not Path(source).is_file():
            raise InputError(f"no such model file: {source}")
        header = read_model(source)[0]
        name, recipe, history = Path(source).stem, header.get("recipe", {}), header["history"]
    if not history:
        raise InputError(f"{name} has no training history: name a trained model")

    return name, recipe.get("verdict", {}).get("status"), history
