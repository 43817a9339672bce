import sys
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

import shortblock as sb
from shortblock.cli import options
from shortblock.cli.options import option
from shortblock.io import readings


def inspect(
    modem: Annotated[
        str,
        typer.Argument(metavar="MODEM", help="A model file, a codebook file or a built-in name."),
    ],
    labels: options.Labels = None,
    layout: options.Layout = None,
    matrix: options.Matrix = None,
    esn0: Annotated[
        float | None, option("DB", "Add the MI and GMI on awgn at this Es/N0.", "--esn0")
    ] = None,
    reach: Annotated[
        float | None,
        option("SHARE", "Add the Es/N0 at which MI and GMI reach this share of k.", "--reach"),
    ] = None,
    output: Annotated[
        Path | None, option("FILE", "Draw pictures in a .png, .svg or .pdf file.", "-o", "--output")
    ] = None,
    json: options.Json = False,
) -> None:
    """Show a codebook's distances, labelling and information."""
    if output is not None:
        from shortblock.report.figures import check_picture_path

        check_picture_path(output)
    readings.LOG.disabled = True  # the table itself says how a file was read
    try:
        found = sb.inspect(
            modem, esn0=esn0, reach=reach, labels=labels, layout=layout, matrix=matrix
        )
    finally:
        readings.LOG.disabled = False
    print(dumps(found.to_dict(), indent=2) if json else found)
    if output is not None:
        found.plot(output)
        print(f"wrote {output}", file=sys.stderr)
