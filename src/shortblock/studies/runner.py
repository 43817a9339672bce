"""`study`: check a study, say how long it will take, do what is missing, and report."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from shortblock.compute.devices import pick_device
from shortblock.core.errors import InputError, RunError, one_of
from shortblock.studies.expansion import load_study
from shortblock.studies.folder import Folder
from shortblock.studies.points import Demands
from shortblock.studies.reading import located
from shortblock.studies.rehearsal import Estimate, Rehearsal
from shortblock.studies.report import Report, write_report
from shortblock.studies.stages import OnProgress, Shard, Stages, geometries_due, models_due
from shortblock.studies.tables import check_views
from shortblock.studies.tasks import Study, Training
from shortblock.studies.wording import duration
from shortblock.studies.workers import check_cluster, is_local, workers_on

STAGES = ("train", "simulate", "report")


def study(
    source: str | PathLike[str],
    output: str | PathLike[str],
    *,
    scale: str = "quick",
    only: str | None = None,
    shard: str | None = None,
    cluster: Any = None,
    workers: int | None = None,
    device: str = "auto",
    dry_run: bool = False,
    command: str | None = None,
    on_estimate: Callable[[str], object] | None = None,
    on_progress: OnProgress | None = None,
) -> Report | None:
    """Run a built-in study or a TOML file in the folder `output`, doing only what it lacks.

    `scale` is `quick` or `full`. `only` is one stage: `train`, `simulate` or `report`. `shard`,
    such as `"2/8"`, is a share of the training or the points, and writes no report. `cluster` is
    `"local"`, with `workers` processes, or a Dask scheduler's address, or any Dask client.

    `on_estimate` is given a sentence on the work ahead, after which a `dry_run` ends. `command`
    is what the report names as its origin. Returns the report, if one was written.
    """
    stages = STAGES if only is None else (one_of("stage", only, STAGES),)
    share = Shard() if shard is None else Shard.parse(shard)
    if shard is not None and stages == ("report",):
        raise InputError("a report is of all shards: leave out --shard")
    check_cluster(cluster, workers)
    on_this_machine = cluster is None or is_local(cluster)
    rehearsal_device = str(pick_device(device)) if on_this_machine else "cpu"
    loaded, folder = checked_study(source, scale), Folder(output)
    demands, failures = Demands(folder), list[str]()

    if stages != ("report",):
        models = models_due(loaded, folder, share, everything=stages != ("train",))
        if models and stages == ("simulate",):
            raise InputError(
                f"{folder.path} lacks {len(models)} of the models, such as {models[0].title}: "
                "run --only train first"
            )
        with located(loaded.path.name):
            rehearsal = Rehearsal(demands, rehearsal_device)
            ahead = _estimate(loaded, models, rehearsal, share, "simulate" in stages)
        idle = dry_run or not (ahead.models or ahead.points or ahead.geometries)
        if not dry_run:
            folder.create()
        with workers_on(None if idle else cluster, workers) as pool:
            if on_estimate is not None:
                on_estimate(_announcement(loaded, ahead, pool.count))
            work = Stages(demands, pool, on_this_machine, device, on_progress or _quiet, failures)
            if not idle:
                work.train(models)
            if not idle and "simulate" in stages:
                part = f"-shard-{share.number}-of-{share.count}" if shard else ""
                work.simulate(loaded, share, f"{loaded.name.lstrip('.')}{part}")
                work.inspect(share.of(loaded.geometries))

    report = None
    if "report" in stages and shard is None and not dry_run:
        called = f"shortblock.study({str(source)!r}, {str(output)!r}, scale={loaded.scale!r})"
        report = write_report(loaded, demands, command or called)
    if failures:
        more = f" (and {len(failures) - 1} more failed)" if failures[1:] else ""
        raise RunError(f"{failures[0]}{more}; the rest is done and kept in {folder.path}")
    return report


def checked_study(source: str | PathLike[str], scale: str) -> Study:
    """The study, once its keys and the columns that its figures and claims name are known good."""
    loaded = load_study(source, scale)
    with located(loaded.path.name):
        check_views(loaded)
    return loaded


def _estimate(
    study: Study, models: list[Training], rehearsal: Rehearsal, shard: Shard, simulates: bool
) -> Estimate:
    due = {model.key for model in models}
    for model in models:
        rehearsal.training(model)
    stored = rehearsal.folder.points() if simulates else {}
    for curve in study.curves:
        # Training alone is not begun for a curve that could not be simulated afterwards.
        if simulates or (curve.model is not None and curve.model.key in due):
            rehearsal.curve(curve, stored, simulates / shard.count)
    for task in geometries_due(shard.of(study.geometries), rehearsal.demands) if simulates else []:
        rehearsal.geometry(task)
    return rehearsal.estimate


def _announcement(study: Study, ahead: Estimate, workers: int) -> str:
    counts = {"models": ahead.models, "points": ahead.points, "geometries": ahead.geometries}
    work = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
    if not work:
        return f"{study.name}, {study.scale} scale: everything is stored already"
    seconds = max(ahead.seconds / workers, ahead.longest)
    where = f" on {workers} workers like this process" if workers > 1 else ""
    return f"{study.name}, {study.scale} scale: roughly {duration(seconds)}{where} ({work})"


def _quiet(*_: object) -> None:
    """No progress is shown."""
