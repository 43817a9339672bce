"""A study's report: one self-contained HTML page, with its figures and tables as files too."""

import base64
import json
import platform
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shortblock import __version__
from shortblock.core.errors import InputError
from shortblock.simulation.results import Results
from shortblock.simulation.store import csv_text, to_csv
from shortblock.studies.charts import Chart, chart_of, render
from shortblock.studies.claims import Finding, finding_on
from shortblock.studies.figure_theory import overlay_of
from shortblock.studies.folder import write_whole
from shortblock.studies.plans import Plans
from shortblock.studies.schema import Figure
from shortblock.studies.selection import Row, columns_of, may_match
from shortblock.studies.tables import Tables, gather
from shortblock.studies.tasks import Study
from shortblock.studies.wording import described, value_text

_TYPES = {"png": "image/png", "pdf": "application/pdf", "csv": "text/csv", "toml": "text/plain"}
_LIBRARIES = ("torch", "numpy", "scipy", "matplotlib")


@dataclass(frozen=True)
class Report:
    path: Path
    """The HTML page."""
    findings: list[Finding]
    results: Results
    tables: dict[str, list[Row]]
    """With a row for each training seed."""
    cuts: list[str]
    complete: bool


def write_report(plans: Plans, command: str) -> Report:
    study, folder, tables = plans.study, plans.folder, gather(plans)
    filled = {name: rows for name, rows in tables.by_seed.items() if rows}
    if not filled:
        raise InputError(
            f"{folder.path} holds nothing of {study.name} at {study.scale} scale: run it first"
        )
    findings = [finding_on(claim, tables) for claim in study.claims]
    charts = [chart_of(figure, tables) for figure in study.figures or _default_figures(study)]

    results = Results().merged(tables.results)
    files = {"results.csv": to_csv(results).encode()} if results else {}
    files |= {f"{name}.csv": _csv(rows) for name, rows in filled.items()}
    files["study.toml"] = study.text.encode()
    downloads = list(files)
    captions = []
    for number, chart in enumerate(charts, 1):
        theory, notes = overlay_of(chart.figure, chart.x, tables, plans)
        captions.append(_caption(chart, study, tables, notes))
        if chart.series:
            files |= {
                f"figure-{number}.{kind}": data
                for kind, data in render(replace(chart, theory=theory)).items()
            }
            files[f"figure-{number}.csv"] = _csv(_drawn(chart))
    stem = f"{study.name}-{study.scale}"
    missing = any(rows for name, rows in tables.missing.items() if name != "needed")
    pages = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["cell"] = value_text
    page = pages.get_template("report.html").render(
        study=study,
        stem=stem,
        findings=findings,
        figures=[
            (text, _grid(_drawn(chart))) for text, chart in zip(captions, charts, strict=True)
        ],
        models=_grid(_model_rows(plans, tables)),
        collapsed=sum(row["status"] == "collapsed" for row in tables.by_seed["models"]),
        missing=missing,
        downloads=downloads,
        links={name: _data_link(name, data) for name, data in files.items()},
        facts=_facts(study, results, command),
    )

    files["claims.json"] = json.dumps([*map(asdict, findings)], indent=1).encode()
    (folder.path / stem).mkdir(exist_ok=True)
    for name, data in files.items():
        # The copy may be the very file that is being run, and edited since.
        if name != "study.toml":
            write_whole(folder.path / stem / name, data)
    write_whole(path := folder.path / f"{stem}.html", page.encode())
    return Report(path, findings, results, filled, study.cuts, not missing)


def _default_figures(study: Study) -> list[Figure]:
    sweeps = dict.fromkeys(curve.labels.get("sweep") for curve in study.curves)
    figures = [Figure(title=name or "", where={"sweep": name} if name else {}) for name in sweeps]
    history = Figure(title="Training", table="history", y=["validation_loss"])
    return figures + [history] * bool(study.models)


def _caption(chart: Chart, study: Study, tables: Tables, notes: list[str]) -> str:
    """The figure's title, and what it leaves out."""
    figure, title = chart.figure, chart.figure.title
    if figure.table == "needed" and study.target:
        title = title or f"The Eb/N0 for a {study.target.y.upper()} of {study.target.rate:g}"
        absent = [row for row in tables.missing["needed"] if may_match(row, figure.where)]
        if names := dict.fromkeys(described(row, ["name", "k", "n"]) for row in absent):
            notes = [*notes, f"no errors were measured on both sides of it for {'; '.join(names)}"]
    return title + (f" ({'. '.join(notes)})" if notes else "")


def _drawn(chart: Chart) -> list[Row]:
    """The numbers behind a figure."""
    rows = []
    for series in chart.series:
        y = series.y
        named = {f"{y}_low": "95% low", f"{y}_high": "95% high", "blocks": "blocks", "stop": "stop"}
        for row in series.rows:
            cells: Row = {"panel": series.panel} if series.panel else {}
            cells |= {"series": series.name, chart.x: row.get(chart.x)}
            cells["value" if chart.figure.y[1:] else y] = row[y]
            if f"{y}_low" in row:
                cells |= {title: row[name] for name, title in named.items() if name in row}
                cells |= {"no errors": True} if row.get("upper_bound") else {}
            if row["seeds"] > 1:
                cells |= {"seeds": row["seeds"], "seed deviation": row.get(f"{y}_deviation")}
            rows.append(cells)
    return rows


def _model_rows(plans: Plans, tables: Tables) -> list[Row]:
    trained = [model for model in plans.study.models if plans.is_stored(model)]
    shown = ("design", "k", "n", "seed", "status", "epoch", "step", "validation_loss", "codewords")
    return [
        {"model": model.title}
        | {name: row.get(name) for name in shown}
        | {"file": plans.key(model)}
        for model, row in zip(trained, tables.by_seed["models"], strict=False)
    ]


def _facts(study: Study, results: Results, command: str) -> dict[str, str]:
    def listed(seeds: set[Any]) -> str:
        return ", ".join(map(str, sorted(seeds))) or "none"

    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    return {
        "Command": command,
        "Written": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Versions": f"shortblock {__version__}, Python {platform.python_version()}, {libraries}",
        "Training seeds": listed({model.call.arguments["seed"] for model in study.models}),
        "Simulation seeds": listed({seed for result in results for seed, _ in result.tally}),
    }


def _grid(rows: list[Row]) -> list[list[Any]]:
    """A header, then the cells."""
    columns = columns_of(rows)
    return [columns, *([row.get(column) for column in columns] for row in rows)]


def _csv(rows: list[Row]) -> bytes:
    return csv_text(_grid(rows)).encode()


def _data_link(name: str, data: bytes) -> str:
    return f"data:{_TYPES[name.rpartition('.')[2]]};base64,{base64.b64encode(data).decode()}"
