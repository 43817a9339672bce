"""`study`: check a study, say how long it will take, do what is missing, and report."""

from collections.abc import Callable
from functools import partial
from os import PathLike

from shortblock.compute.cluster import Cluster, check_cluster, is_local, workers_on
from shortblock.compute.devices import pick_device
from shortblock.compute.workers import usable_cores
from shortblock.core.errors import InputError, RunError, one_of
from shortblock.simulation.request import gpu_pays
from shortblock.studies.estimate import Estimate, estimate
from shortblock.studies.expansion import load_study
from shortblock.studies.folder import Folder
from shortblock.studies.plans import Plans
from shortblock.studies.reading import located
from shortblock.studies.report import Report, write_report
from shortblock.studies.stages import OnProgress, Shard, Stages, models_due
from shortblock.studies.tables import check_views
from shortblock.studies.tasks import Study
from shortblock.studies.wording import duration

STAGES = ("train", "simulate", "report")


def study(
    source: str | PathLike[str],
    output: str | PathLike[str],
    *,
    scale: str = "quick",
    only: str | None = None,
    shard: str | None = None,
    cluster: "Cluster | None" = None,
    workers: int | None = None,
    device: str = "auto",
    dry_run: bool = False,
    command: str | None = None,
    on_estimate: Callable[[str], object] | None = None,
    on_progress: OnProgress | None = None,
) -> Report | None:
    """Run a built-in study or a TOML file in the folder `output`, doing only what it lacks.

    Args:
        source: The name of a built-in study, or a study file.
        output: The folder of models, points and reports. Studies may share one.
        scale: `quick`, or `full` for the file as it is written.
        only: One stage: `train`, `simulate` or `report`.
        shard: A share of the trainings or the points, such as `"2/8"`. It writes no report.
        cluster: A Dask scheduler's address, or any Dask client. By default, this machine.
        workers: The most processes on this machine; by default one a core.
        device: `auto`, `cpu` or `cuda`.
        dry_run: Whether to stop once the study is checked and its time is estimated.
        command: What the report names as its origin.
        on_estimate: Is given a sentence on the work ahead.
        on_progress: Is given a description, the work done in this stage, and the work in all.

    Returns:
        The report, if one was written.
    """
    stages = STAGES if only is None else (one_of("stage", only, STAGES),)
    share = Shard() if shard is None else Shard.parse(shard)
    if shard is not None and stages == ("report",):
        raise InputError("a report is of all shards: leave out --shard")
    check_cluster(cluster, workers)
    if is_local(cluster):
        pick_device(device, gpu_pays=False)
    loaded, folder = checked_study(source, scale), Folder(output)
    work = Stages(Plans(loaded, folder), on_progress or _quiet)

    if stages != ("report",):
        with located(loaded.path.name):
            models = models_due(work.plans, share, everything=stages != ("train",))
        if models and stages == ("simulate",):
            raise InputError(
                f"{folder.path} lacks {len(models)} of the models, such as {models[0].title}: "
                "run --only train first"
            )
        with located(loaded.path.name):
            ahead = estimate(work.plans, models, share, "simulate" in stages)
        if on_estimate is not None:
            cores = (workers or usable_cores()) if is_local(cluster) else 1
            on_estimate(_announcement(loaded, ahead, cores))
        on_workers = partial(workers_on, cluster, workers, device, data_files=loaded.data_files)
        if models and not dry_run:
            # A training that a GPU takes does not share it.
            with on_workers(gpu_pays=any(work.plans.outline(m).gpu_pays for m in models)) as pool:
                folder.create()
                pool.expect(ahead.training_seconds - ahead.longest)
                work.train(models, pool, device)
        if "simulate" in stages and not (dry_run or ahead.is_empty):
            targets = work.targets(share)
            with on_workers(gpu_pays=gpu_pays(targets)) as pool:
                folder.create()
                part = f"-shard-{share.number}-of-{share.count}" if shard else ""
                work.simulate(targets, pool, f"{loaded.name.lstrip('.')}{part}")
                work.inspect(share.of(loaded.geometries), pool)

    report = None
    if "report" in stages and shard is None and not dry_run:
        called = f"shortblock.study({str(source)!r}, {str(output)!r}, scale={loaded.scale!r})"
        report = write_report(work.plans, command or called)
    if failures := work.failures:
        more = f" (and {len(failures) - 1} more failed)" if failures[1:] else ""
        raise RunError(f"{failures[0]}{more}; the rest is done and kept in {folder.path}")
    return report


def checked_study(source: str | PathLike[str], scale: str) -> Study:
    """The study, once its keys and the columns that its figures and claims name are known good."""
    loaded = load_study(source, scale)
    with located(loaded.path.name):
        check_views(loaded)
    return loaded


def _announcement(study: Study, ahead: Estimate, workers: int) -> str:
    counts = {"models": ahead.models, "points": ahead.points, "geometries": ahead.geometries}
    work = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
    if not work:
        return f"{study.name}, {study.scale} scale: everything is stored already"
    seconds = max(ahead.seconds / workers, ahead.longest)
    where = f"on {workers} cores" if workers > 1 else "on one core"
    return f"{study.name}, {study.scale} scale: roughly {duration(seconds)} {where} ({work})"


def _quiet(*_: object) -> None:
    """No progress is shown."""
