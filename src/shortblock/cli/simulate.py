import sys
from pathlib import Path
from typing import Annotated, Unpack

import typer

from shortblock.cli import options, outer_options
from shortblock.cli.link_options import link_flags
from shortblock.cli.options import option
from shortblock.core.link import LinkOptions
from shortblock.core.progress import progress


@link_flags
def simulate(
    modems: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEM...",
            help="Model files, built-in names such as qpsk+hamming, or mynet.py:MyNet[@FILE]. "
            "Add :RECEIVER to pick hard, nearest, loop, exact or genie.",
        ),
    ],
    channel: options.AnyChannel = None,
    ebn0: options.Ebn0 = None,
    esn0: Annotated[str | None, option("SWEEP", "Es/N0 in dB, instead of --ebn0.")] = None,
    rsi: options.Rsi = None,
    csi_quality: options.CsiQuality = None,
    outer: outer_options.Outer = None,
    outer_k: outer_options.OuterK = None,
    outer_n: outer_options.OuterN = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
    matrix: options.Matrix = None,
    precision: Annotated[
        float | None,
        option("X", "Stop at this half-width of the interval over BER: 0.05, or 0.2 with --outer."),
    ] = None,
    max_blocks: Annotated[
        float | None,
        option("N", "Stop a point at this many blocks (2e7), or frames with --outer (4e7 bits)."),
    ] = None,
    max_seconds: Annotated[
        float, typer.Option(metavar="S", help="Stop a point after this long.")
    ] = 60,
    decision: Annotated[
        str, typer.Option(metavar="RULE", help="bit (best for BER) or codeword (best for BLER).")
    ] = "bit",
    weighted: Annotated[
        bool, typer.Option("--weighted/--plain", help="Draw deep fades more often, with weights.")
    ] = True,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    workers: options.Workers = None,
    output: Annotated[
        Path | None, option("FILE", "A .csv or .json file to add the points to.", "-o", "--output")
    ] = None,
    json: options.Json = False,
    **link: Unpack[LinkOptions],
) -> None:
    """Measure error rates, with 95% intervals."""
    from shortblock.simulation import sweep
    from shortblock.simulation.store import to_json

    interrupted = False
    try:
        with progress() as update:
            results = sweep.simulate(
                modems,
                channel=channel,
                ebn0=ebn0,
                esn0=esn0,
                rsi=rsi,
                csi_quality=csi_quality,
                outer=outer,
                outer_k=outer_k,
                outer_n=outer_n,
                labels=labels,
                layout=layout,
                matrix=matrix,
                precision=precision,
                max_blocks=max_blocks,
                max_seconds=max_seconds,
                decision=decision,
                weighted=weighted,
                seed=seed,
                device=device,
                cluster=cluster,
                workers=workers,
                output=output,
                on_progress=lambda at: update(str(at), at.finished, at.points),
                **link,
            )
    except sweep.Interrupted as stop:
        results, interrupted = stop.results, True
    print(to_json(results).rstrip() if json else results)
    if interrupted:
        kept = f"; the points measured are in {output}" if output and results else ""
        print(f"interrupted{kept}", file=sys.stderr)
        raise typer.Exit(130)
