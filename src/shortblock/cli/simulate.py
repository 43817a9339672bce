import sys
from pathlib import Path
from typing import Annotated

import typer

from shortblock.cli import options, outer_options
from shortblock.cli.options import option
from shortblock.core.progress import progress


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
    csi: options.Csi = None,
    csi_quality: options.CsiQuality = None,
    relay_gain: options.RelayGain = None,
    duplex: options.Duplex = None,
    fading: options.Fading = None,
    effects: options.Effects = None,
    outer: outer_options.Outer = None,
    outer_k: outer_options.OuterK = None,
    outer_n: outer_options.OuterN = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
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
    output: Annotated[
        Path | None, option("FILE", "A .csv or .json file to add the points to.", "-o", "--output")
    ] = None,
    json: options.Json = False,
) -> None:
    """Measure error rates, with 95% intervals."""
    arguments = dict(locals())
    del arguments["json"]

    from shortblock.simulation import sweep
    from shortblock.simulation.naming import describe, modem_name, trial_name
    from shortblock.simulation.store import to_json

    def show(at: sweep.Progress) -> None:
        point = at.result
        where = describe(point, ["ebn0_db", "rsi_db", "csi_quality"])
        count = f"{point.blocks:,} {trial_name([point])}s"
        ber = f"{'<' if point.upper_bound else ''}{point.ber:.2e}"
        text = f"{modem_name(point)}, {where}: BER {ber}, {count}"
        update(text, at.index + (point.stop != "interrupted"), at.points)

    interrupted = False
    try:
        with progress() as update:
            results = sweep.simulate(**arguments, on_progress=show)
    except sweep.Interrupted as stop:
        results, interrupted = stop.results, True
    print(to_json(results).rstrip() if json else results)
    if interrupted:
        kept = f"; the points measured are in {output}" if output and results else ""
        print(f"interrupted{kept}", file=sys.stderr)
        raise typer.Exit(130)
