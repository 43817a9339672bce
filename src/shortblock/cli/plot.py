from pathlib import Path
from typing import Annotated

import typer

import shortblock as sb
from shortblock.cli.options import option


def plot(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Result files.")],
    output: Annotated[Path, option("FILE", "A .png, .svg or .pdf file.", "-o", "--output")],
    x: Annotated[
        str | None,
        option("AXIS", "ebn0, esn0, rsi, sinr or csi-quality; by default what is swept.", "--x"),
    ] = None,
    y: Annotated[str, typer.Option("--y", metavar="AXIS", help="ber, bler or mi.")] = "ber",
    title: Annotated[
        str | None, option("TEXT", "By default, what the curves share.", "--title")
    ] = None,
) -> None:
    """Draw error rates with their intervals."""
    sb.plot(files, x=x, y=y, title=title, output=output)
    print(f"wrote {output}")
