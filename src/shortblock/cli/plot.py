import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

import shortblock as sb
from shortblock.cli.curve_options import Names, Pool, labels_of
from shortblock.cli.options import Labels, Layout, Matrix, option


def plot(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Result files, or model files for their history."),
    ],
    output: Annotated[Path, option("FILE", "A .png, .svg or .pdf file.", "-o", "--output")],
    x: Annotated[
        str | None,
        option("AXIS", "ebn0, esn0, rsi, sinr or csi-quality; by default what is swept.", "--x"),
    ] = None,
    y: Annotated[str | None, option("AXIS", "ber (the default), bler or mi.", "--y")] = None,
    theory: Annotated[
        list[str] | None,
        option(
            "NAMES",
            "all, or any of closed-form, union, shannon, converse, normal, outage, outage-sinr, "
            "capacity and uncoded schemes such as qpsk, with commas between.",
            "--theory",
        ),
    ] = None,
    modem: Annotated[
        list[str] | None,
        option(
            "FILE", "A measured model or codebook, for union and shannon. Repeatable.", "--modem"
        ),
    ] = None,
    labels: Labels = None,
    layout: Layout = None,
    matrix: Matrix = None,
    name: Names = None,
    pool: Pool = False,
    title: Annotated[
        str | None, option("TEXT", "By default, what the curves share.", "--title")
    ] = None,
    size: Annotated[
        str | None, option("WxH", "In inches: 6x4.2, or 3.5x2.8 for one column.", "--size")
    ] = None,
    grey: Annotated[bool, typer.Option("--grey", help="Draw without colour.")] = False,
) -> None:
    """Draw error rates with their intervals and theory, or a model's training history."""
    from shortblock.modems.loading import load_each
    from shortblock.report.theory_lines import TheoryWarning

    modems = load_each(modem or [], labels=labels, layout=layout, matrix=matrix, collapsed=True)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", TheoryWarning)
        sb.plot(
            files,
            x=x,
            y=y,
            theory=theory,
            modems=modems,
            names=labels_of(name),
            pool=pool,
            title=title,
            size=size,
            grey=grey,
            output=output,
        )
    for note in notes:
        print(f"note: {note.message}", file=sys.stderr)
    print(f"wrote {output}")
