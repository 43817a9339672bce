"""What a study measured, as the tables that its figures and claims read."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from statistics import fmean, stdev
from typing import Any, NamedTuple

from shortblock.core.errors import InputError, one_of
from shortblock.io.model_file import read_model
from shortblock.report.theory_lines import theory_names
from shortblock.simulation.comparison import needed_ebn0
from shortblock.simulation.naming import LINK_FIELDS
from shortblock.simulation.results import Result, Results, Setting
from shortblock.studies.plans import Plans
from shortblock.studies.reading import located
from shortblock.studies.schema import Claim, Figure, Selector, Target
from shortblock.studies.selection import Row, columns_of, grouped, may_match
from shortblock.studies.tasks import Measurement, Study

_HIDDEN = ("modem", "max_weight", "curve", "point", "samples")
_SETTING = [column.name for column in fields(Setting) if column.name not in _HIDDEN]
_RESULT = [column.name for column in fields(Result) if column.name not in _HIDDEN]
_EPOCH = ["step", "loss", "validation_loss", "mi", "ber", "seconds"]
_CODEWORDS = {
    "codewords": "all",
    "training_codewords": "training",
    "validation_codewords": "validation",
}
_GEOMETRY = [
    *("distinct", "d_min", "second_moment", "kurtosis", "papr_db", "correlation", "mi", "gmi"),
    *("nearest_mean", "nearest_deviation", "nearest_skewness"),
]
_SEED_AVERAGED = ("sinr_db", "relay_power", "papr_db")

# For each table: the columns beside the labels that tell its rows apart, and those it measures.
PLACES = {
    "points": [*(name for name in _SETTING if name not in _SEED_AVERAGED), "quoted_ebn0_db"],
    "needed": ["receiver", "k", "n", "rate", *LINK_FIELDS, "rsi_db", "csi_quality"],
    "models": ["k", "n"],
    "history": ["k", "n", "epoch"],
    "geometry": ["k", "n", "rate"],
    "neighbourhoods": ["k", "n", "margin"],
    "distances": ["k", "n", "seed", "distance"],
}
MEASURES = {
    "points": [*_SEED_AVERAGED, *(name for name in _RESULT if name not in _SETTING), "mi_share"],
    "needed": ["ebn0_db", "ebn0_db_low", "ebn0_db_high"],
    "models": ["status", "epoch", *_EPOCH, *_CODEWORDS],
    "history": _EPOCH,
    "geometry": [*_GEOMETRY, "distinct_share"],
    "neighbourhoods": ["radius", "hamming", "neighbours"],
    "distances": ["share"],
}


class Origin(NamedTuple):
    """Where a row of `points` or `needed` comes from, for the theory that belongs beside it."""

    row: Row
    result: Result
    curve: Measurement


@dataclass
class Tables:
    by_seed: dict[str, list[Row]] = field(default_factory=lambda: {name: [] for name in PLACES})
    missing: dict[str, list[Row]] = field(default_factory=lambda: {name: [] for name in PLACES})
    """The labels of what is not there yet."""
    results: Results = field(default_factory=Results)
    origins: dict[str, list[Origin]] = field(default_factory=lambda: {"points": [], "needed": []})
    averaged: dict[str, list[Row]] = field(default_factory=dict)

    def rows(self, table: str) -> list[Row]:
        """A row for all training seeds together."""
        if table not in self.averaged:
            rows = self.by_seed[table]
            apart = [name for name in columns_of(rows) if name not in (*MEASURES[table], "seed")]
            groups = grouped(rows, [*apart, *PLACES[table]])
            self.averaged[table] = [over_seeds(group, MEASURES[table]) for group in groups]
        return self.averaged[table]


def gather(plans: Plans) -> Tables:
    tables, study, stored = Tables(), plans.study, plans.folder.points()
    for model in study.models:
        if plans.is_stored(model):
            _add_model(tables, model.labels, read_model(plans.folder.model(plans.key(model)))[0])
        else:
            _add_missing(tables, model.labels, "models", "history")
    for curve in study.curves:
        lacking, known = len(tables.missing["points"]), len(tables.origins["points"])
        _add_points(tables, plans, curve, stored)
        if len(tables.missing["points"]) > lacking:
            _add_missing(tables, tables.missing["points"][-1], "needed")
        elif study.target:
            _add_needed(tables, tables.origins["points"][known:], study.target)
    for task in study.geometries:
        if found := plans.geometry(task):
            _add_geometry(tables, task.labels, found)
        else:
            _add_missing(tables, task.labels, "geometry", "neighbourhoods", "distances")
    return tables


def over_seeds(rows: list[Row], measures: list[str]) -> Row:
    """The mean of each measure, with its deviation between the seeds.

    An interval stays that of the Monte Carlo error alone, which is independent between models.
    """
    rows = [group[0] for group in grouped(rows, ["seed"])]
    mean = rows[0] | {"seeds": len(rows)}
    if len(rows) == 1:
        return mean
    del mean["seed"]
    columns = {name: [row.get(name) for row in rows] for name in measures}
    for name, values in columns.items():
        numbers = [value for value in values if isinstance(value, int | float)]
        if name == "upper_bound":
            mean[name] = all(values)
        elif len(numbers) < len(rows):
            texts = [value for value in values if isinstance(value, str)]
            mean[name] = ", ".join(dict.fromkeys(texts)) or None
        elif name.endswith(("_low", "_high")):
            centres = [row[name.rpartition("_")[0]] for row in rows]
            reach = math.dist(numbers, centres) / len(rows)
            mean[name] = fmean(centres) + (reach if name.endswith("_high") else -reach)
        else:
            mean[name] = fmean(numbers)
            if math.isfinite(mean[name]):
                mean[f"{name}_deviation"] = stdev(numbers)
    return mean


def is_bound(row: Row, y: str) -> bool:
    """Whether `y` is an error rate of a point without errors, and so only an upper bound."""
    return bool(row.get("upper_bound")) and f"{y}_high" in row


def check_views(study: Study) -> None:
    """Refuse a figure or claim that names an unknown column, or that no row could satisfy."""
    for number, figure in enumerate(study.figures, 1):
        with located(f"figure {number}"):
            _check_view(study, figure)
    for number, claim in enumerate(study.claims, 1):
        with located(f"claim {number}"):
            _check_view(study, claim)


def _check_view(study: Study, view: Figure | Claim) -> None:
    sources: dict[str, Any] = {"points": study.curves, "models": study.models}
    sources |= {"needed": study.curves, "history": study.models}
    if view.table == "needed" and study.target is None:
        raise InputError("the table needed is for an error rate: add target = { bler = 1e-3 }")
    if isinstance(view, Figure):
        theory_names(view.theory)
    labels = [task.labels for task in sources.get(view.table, study.geometries)]
    measures = MEASURES[view.table]
    known = [*columns_of(labels), *PLACES[view.table], *measures, "seeds"]
    known += [f"{name}_deviation" for name in measures]
    for column in _columns(view):
        one_of(f"column of {view.table}", column, dict.fromkeys(known))
    for selector in selectors_of(view):
        if not any(may_match(row, selector) for row in labels):
            wanted = ", ".join(f"{key} = {value!r}" for key, value in selector.items())
            raise InputError(f"the table {view.table} has no row{wanted and ' with '}{wanted}")
    if isinstance(view, Figure) and view.x is None and view.table not in ("points", "history"):
        raise InputError(f"a figure of the table {view.table} needs x")


def selectors_of(view: Figure | Claim) -> list[Selector]:
    """What picks each set of rows that `view` reads."""
    if isinstance(view, Figure):
        return [view.where]
    return [view.where | side for side in (view.of, view.than) if side is not None]


def _columns(view: Figure | Claim) -> Iterator[str]:
    yield from (column for selector in selectors_of(view) for column in selector)
    yield from [view.x] if view.x else []
    if isinstance(view, Figure):
        yield from (*view.y, *view.by, *view.panels)
    else:
        yield from (view.y, *view.each, *(view.at if "at" in view.model_fields_set else []))


def _add_missing(tables: Tables, labels: Row, *names: str) -> None:
    for name in names:
        tables.missing[name].append(labels)


def _add_points(
    tables: Tables, plans: Plans, curve: Measurement, stored: dict[str, Result]
) -> None:
    if not plans.is_stored(curve.model):
        _add_missing(tables, curve.labels, "points")
        return
    for target in plans.targets(curve):
        result, setting = stored.get(target.point.identity), target.point.setting
        if result is None or not (stop := target.stored_stop(result)):
            _add_missing(tables, curve.labels | {"k": setting.k * curve.together}, "points")
            continue
        result = Result.of(setting, result.tally, stop, result.seconds)
        tables.results.append(replace(result, modem=curve.title))
        tables.by_seed["points"].append(row := _point_row(curve, result))
        tables.origins["points"].append(Origin(row, result, curve))


def _add_needed(tables: Tables, points: list[Origin], target: Target) -> None:
    """A row for each sweep of Eb/N0 among one curve's `points`, if it straddles the target."""
    sweeps: dict[object, list[Origin]] = {}
    for at in points:
        sweeps.setdefault((at.result.rsi_db, at.result.csi_quality), []).append(at)
    for sweep in (sweep for sweep in sweeps.values() if len(sweep) > 1):
        first, result, curve = sweep[0]
        # The rows' rates differ from the results' where blocks count together.
        rates = [target.y + end for end in ("", "_low", "_high")]
        results = [replace(at.result, **{name: at.row[name] for name in rates}) for at in sweep]
        level = needed_ebn0(results, target.y, target.rate)
        first = first | {"rate": result.k / result.n}
        row = curve.labels | {name: first[name] for name in PLACES["needed"]}
        if math.isnan(level.value):
            _add_missing(tables, row, "needed")
            continue
        tables.by_seed["needed"].append(
            row := row | dict(zip(MEASURES["needed"], level, strict=True))
        )
        tables.origins["needed"].append(Origin(row, replace(result, ebn0_db=level.value), curve))


def _point_row(curve: Measurement, result: Result) -> Row:
    row = curve.labels | {name: getattr(result, name) for name in _RESULT}
    row["csi_quality"] = result.csi_quality or (None if result.csi == "none" else math.inf)
    row["quoted_ebn0_db"] = round(result.ebn0_db - curve.uncharged_db, 6) + 0.0
    row["mi_share"] = result.mi and result.mi / result.k
    if (count := curve.together) > 1:
        row |= {name: row[name] and row[name] * count for name in ("k", "n", "mi")}
        row |= {name: 1 - (1 - row[name]) ** count for name in ("bler", "bler_low", "bler_high")}
    return row


def _add_model(tables: Tables, labels: Row, header: dict[str, Any]) -> None:
    labels = labels | {size: header["settings"].get(size) for size in ("k", "n")}
    verdict, history = header["recipe"]["verdict"], header["history"]
    counts = {name: verdict["codewords"].get(key, [None])[0] for name, key in _CODEWORDS.items()}
    tables.by_seed["models"].append(labels | history[-1] | counts | {"status": verdict["status"]})
    tables.by_seed["history"] += [labels | epoch for epoch in history]


def _add_geometry(tables: Tables, labels: Row, found: dict[str, Any]) -> None:
    k, n = found["k"], found["n"]
    labels, figures = labels | {"k": k, "n": n}, {name: found.get(name) for name in _GEOMETRY}
    figures["second_moment"] = figures["second_moment"] or math.inf
    shares = {"rate": k / n, "distinct_share": found["distinct"] / 2**k}
    tables.by_seed["geometry"].append(labels | figures | shares)
    tables.by_seed["neighbourhoods"] += [labels | within for within in found["neighbourhoods"]]
    counts, edges = (found["nearest_histogram"][part] for part in ("counts", "edges"))
    tables.by_seed["distances"] += [
        labels | {"distance": (low + high) / 2, "share": count / 2**k}
        for count, low, high in zip(counts, edges, edges[1:], strict=False)
    ]
