"""From a study file to every training and measurement that it asks for, all keys checked."""

from collections.abc import Iterator
from dataclasses import fields, replace
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from shortblock.core.errors import InputError, one_of
from shortblock.core.link import CHOICES
from shortblock.core.sweeps import RANGES, parse_sweep
from shortblock.designs.registry import DESIGNS
from shortblock.designs.request import TrainingRequest
from shortblock.io.sizes import STUDY_BYTES, check_bytes
from shortblock.report.inspection import inspect
from shortblock.simulation.limits import Limits
from shortblock.simulation.request import SimulationRequest
from shortblock.studies.calls import StudyFiles
from shortblock.studies.catalogue import study_path
from shortblock.studies.reading import (
    SPREADING_KEYS,
    cases_of,
    check_keys,
    located,
    parse,
    read_document,
    read_text,
)
from shortblock.studies.schema import Claim, Curve, Document, Entry, Figure, Geometry, Target
from shortblock.studies.selection import Row, fits, matches, varying
from shortblock.studies.tasks import Measurement, Study, Training
from shortblock.studies.wording import described

SCALES = ("quick", "full")
_EFFORT = ("seed", *(field.name for field in fields(Limits)))
_INSPECT_KEYS = [name for name in signature(inspect).parameters if name != "modem"]


def load_study(source: str | PathLike[str], scale: str) -> Study:
    """A built-in study or a file, at `scale`."""
    path, scale = study_path(source), one_of("scale", scale, SCALES)
    check_bytes(path, STUDY_BYTES, "is it a study file?")
    with located(path.name):
        text = read_text(path)
        # A misspelt key is an error at either scale, whichever is run.
        return {each: _expanded(path, text, each) for each in reversed(SCALES)}[scale]


def _expanded(path: Path, text: str, scale: str) -> Study:
    document, cuts = read_document(text, scale)
    if not (document.model or document.curve or document.geometry):
        raise InputError("there is nothing to do: add a [[model]] or a [[curve]]")
    files = StudyFiles(path.parent, document.files)
    models = _models(document, files)
    figures, claims = [], []
    for number, table in enumerate(document.figure, 1):
        with located(f"figure {number}"):
            figures.append(parse(Figure, table)[0])
    for number, table in enumerate(document.claim, 1):
        with located(f"claim {number}"):
            claims.append(parse(Claim, table)[0])
    with located("target"):
        target = parse(Target, document.target)[0] if document.target else None
    return Study(
        path=path,
        text=text,
        scale=scale,
        title=document.title or path.stem,
        source=document.source,
        about=document.about,
        cuts=cuts,
        models=models,
        curves=list(_curves(document, models, files)),
        geometries=list(_geometries(document, models, files)),
        figures=figures,
        claims=claims,
        data_files=files.data,
        target=target,
    )


def _models(document: Document, files: StudyFiles) -> list[Training]:
    known = TrainingRequest.keywords()
    with located("train"):
        check_keys(document.train, known)
    models: list[Training] = []
    for number, table in enumerate(document.model, 1):
        with located(f"model {number}"):
            entries = []
            for case in cases_of(table):
                named = {"name": case.get("design", document.train.get("design", "matched"))}
                entry, given = parse(Entry, named | case, [*known, *SPREADING_KEYS])
                check_keys(given, known)
                arguments = _plain({"seed": 0} | document.train | given)
                arguments = _default_design(arguments.get("start"), models) | arguments
                labels = {"name": entry.name} | _labels(arguments, "trained_") | entry.tags
                entries.append((labels, arguments))
            varied = varying([labels for labels, _ in entries])
            earlier = list(models)
            for labels, arguments in entries:
                start = _start(str(arguments.get("start")), labels, earlier)
                call = files.call(arguments | ({"start": start.call.key} if start else {}), "train")
                title = described(labels, dict.fromkeys(["name", *varied]))
                models.append(Training(title, labels, call, start))
    return models


def _default_design(start: object, earlier: list[Training]) -> dict[str, Any]:
    """A model that starts from another has its design, which `train` reads from a file."""
    named = [model for model in earlier if fits(model.labels["name"], start)]
    if named and "design" in named[0].labels:
        return {"design": named[0].labels["design"]}
    return {"design": "matched"} if start is None else {}


def _start(name: str, labels: Row, earlier: list[Training]) -> Training | None:
    """The model called `name` that agrees with `labels` in all that sets it apart."""
    named = [model for model in earlier if fits(model.labels["name"], name)]
    apart = [key for key in varying([model.labels for model in named]) if key in labels]
    found = [model for model in named if all(model.labels.get(key) == labels[key] for key in apart)]
    if named and len(found) != 1:
        raise InputError(
            f"start {name!r} fits {len(found)} models: give this one the keys or tags that "
            f"pick one ({', '.join(varying([model.labels for model in named]))})"
        )
    return found[0] if found else None


def _curves(document: Document, models: list[Training], files: StudyFiles) -> Iterator[Measurement]:
    known = SimulationRequest.keywords()
    with located("simulate"):
        check_keys(document.simulate, known)
    sweeps: dict[str, dict[str, Any]] = {}
    for number, table in enumerate(document.sweep, 1):
        with located(f"sweep {number}"):
            check_keys(table, ["name", *known])
            if (name := str(table.get("name", number)).lower()) in sweeps:
                raise InputError(f"the name {name!r} is taken: choose another")
            sweeps[name] = {key: value for key, value in table.items() if key != "name"}
    names = list(sweeps)
    for number, table in enumerate(document.curve, 1):
        with located(f"curve {number}"):
            for case in cases_of(table):
                entry, given = parse(Curve, _named(case), known)
                asked = [one_of("sweep", name, names) for name in entry.sweep] or names
                for model in _subjects(entry, models):
                    for sweep in _sweeps_of(model, asked, names):
                        options = document.simulate | sweeps.get(sweep or "", {}) | given
                        yield _curve(entry, model, sweep, _plain(options), given, files)


def _sweeps_of(model: Training | None, asked: list[str], names: list[str]) -> list[str | None]:
    """A model with the tag `sweep` joins that one alone. Without sweeps, a curve runs once."""
    if not names:
        return [None]
    if model is None or "sweep" not in model.labels:
        return [*asked]
    return [name for name in asked if name == one_of("sweep", model.labels["sweep"], names)]


def _curve(
    entry: Curve,
    model: Training | None,
    sweep: str | None,
    options: dict[str, Any],
    given: dict[str, Any],
    files: StudyFiles,
) -> Measurement:
    if entry.uncharged_db:
        if "ebn0" not in options:
            raise InputError("uncharged_db shifts the sweep of ebn0: give one")
        options["ebn0"] = [round(level + entry.uncharged_db, 9) for level in options["ebn0"]]
    if entry.at_trained_levels:
        levels = model.call.arguments if model else {}
        if not levels.keys() & RANGES.keys():
            raise InputError("at_trained_levels needs a model that sets ebn0, rsi or csi_quality")
        options |= {key: levels[key] for key in RANGES if key in levels}
    if entry.receiver:
        options["receiver"] = entry.receiver
    own = {key: at for key, at in given.items() if key not in (*RANGES, *_EFFORT)}
    labels = _labels(own, "") | ({"sweep": sweep} if sweep else {})
    curve = _measurement(entry, model, options, labels, files)
    return replace(curve, uncharged_db=entry.uncharged_db, together=entry.together)


def _geometries(
    document: Document, models: list[Training], files: StudyFiles
) -> Iterator[Measurement]:
    for number, table in enumerate(document.geometry, 1):
        with located(f"geometry {number}"):
            for case in cases_of(table):
                entry, given = parse(Geometry, _named(case), _INSPECT_KEYS)
                for model in _subjects(entry, models):
                    yield _measurement(entry, model, given, _labels(given, ""), files)


def _measurement(
    entry: Geometry,
    model: Training | None,
    options: dict[str, Any],
    labels: Row,
    files: StudyFiles,
) -> Measurement:
    labels = (model.labels if model else {"name": "", "modem": entry.modem}) | labels
    labels |= {"name": entry.name} | entry.tags
    # A curve's title is its name in result files, where a model's cases must not look alike.
    title = entry.name + (model.title.removeprefix(model.labels["name"]) if model else "")
    call = files.call(options | ({} if model else {"modem": entry.modem}), "measure")
    return Measurement(title, labels, call, model)


def _named(case: dict[str, Any]) -> dict[str, Any]:
    return {"name": case.get("model", case.get("modem", ""))} | case


def _subjects(entry: Geometry, models: list[Training]) -> list[Training | None]:
    if entry.model is None:
        return [None]
    if not models:
        raise InputError(f"there is no [[model]] {entry.model!r}: add one, or write modem")
    name = one_of("model", entry.model, {model.labels["name"].lower(): 0 for model in models})
    found = [model for model in models if matches(model.labels, {"name": name, **entry.where})]
    if not found:
        raise InputError(f"no model {entry.model!r} fits where = {entry.where}")
    return [*found]


def _plain(arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments spelt one way, so that equal calls have equal keys."""
    plain = dict(arguments)
    for key, value in arguments.items():
        if key in RANGES:
            plain[key] = parse_sweep(key, value)
        elif isinstance(value, float) and value.is_integer():
            plain[key] = int(value)
        elif (word := str(value).strip().lower()) in {**CHOICES, "design": DESIGNS}.get(key, ()):
            plain[key] = word
    return plain


def _labels(arguments: dict[str, Any], level_prefix: str) -> Row:
    """Arguments as cells of a row."""
    labels = {}
    for key, value in arguments.items():
        single = (
            value[0] if key in RANGES and isinstance(value, list) and len(value) == 1 else value
        )
        cell = single if isinstance(single, int | float | str) else str(single)
        labels[level_prefix + key if key in RANGES else key] = cell
    return labels
