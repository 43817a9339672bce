import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from shortblock.cli import options
from shortblock.cli.options import option
from shortblock.core.errors import InputError
from shortblock.core.progress import progress
from shortblock.studies.catalogue import builtin_titles, study_path


def study(
    studies: Annotated[
        list[str] | None,
        typer.Argument(metavar="STUDY...", help="Built-in names, TOML files, or all."),
    ] = None,
    output: Annotated[
        Path | None,
        option(
            "DIR", "The folder of models, points and reports. Studies share it.", "-o", "--output"
        ),
    ] = None,
    scale: Annotated[
        str,
        typer.Option("--scale", metavar="NAME", help="quick, or full for the papers' settings."),
    ] = "quick",
    only: Annotated[str | None, option("STAGE", "train, simulate or report.", "--only")] = None,
    shard: Annotated[
        str | None, option("I/N", "Do share I of N, from 1, and write no report.", "--shard")
    ] = None,
    cluster: options.Cluster = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the study, say how long it takes, and stop.")
    ] = False,
    listing: Annotated[bool, typer.Option("--list", help="List the built-in studies.")] = False,
    show: Annotated[
        str | None, option("NAME", "Print a built-in study's file, to copy it.", "--show")
    ] = None,
) -> None:
    """Train, simulate and report an experiment that a TOML file describes.

    Repeat an interrupted command to resume it.
    """
    if listing:
        titles = builtin_titles()
        for name, title in titles.items():
            print(name.ljust(max(map(len, titles))), title, sep="  ")
        return
    if show is not None:
        sys.stdout.buffer.write(study_path(show).read_bytes())
        return
    if not studies:
        raise InputError("name a study or a TOML file: --list shows the built-in ones")
    if output is None:
        raise InputError("name the folder for the study's models, points and report: add -o DIR")
    sources = [name for one in studies for name in (builtin_titles() if one == "all" else [one])]
    for source in sources:
        study_path(source)

    from shortblock.studies import runner

    for source in sources[1:]:
        runner.checked_study(source, scale)
    flags = {"--scale": scale, "--only": only, "--cluster": cluster, "--workers": workers}
    given = [str(word) for flag in flags.items() if flag[1] is not None for word in flag]
    for source in sources:
        try:
            with progress() as update:
                report = runner.study(
                    source,
                    output,
                    scale=scale,
                    only=only,
                    shard=shard,
                    cluster=cluster,
                    workers=workers,
                    device=device,
                    dry_run=dry_run,
                    command=shlex.join(["shortblock", "study", source, "-o", str(output), *given]),
                    on_estimate=lambda text: print(
                        text, file=sys.stdout if dry_run else sys.stderr
                    ),
                    on_progress=update,
                )
        except KeyboardInterrupt:
            print(f"interrupted: repeat the command to resume from {output}", file=sys.stderr)
            raise
        if report is not None:
            for finding in report.findings:
                print(f"{finding.verdict + ':':<18} {finding.claim}")
            cut = " at quick scale, with the cuts that it lists" * bool(report.cuts)
            print(
                f"wrote {report.path}{cut}{'' if report.complete else ' (incomplete)'}", flush=True
            )
