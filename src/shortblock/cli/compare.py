from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from shortblock.cli.curve_options import Names, Pool, labels_of
from shortblock.cli.options import Json, option
from shortblock.core.errors import InputError


def compare(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Result files.")],
    ber: Annotated[float | None, option("RATE", "The bit error rate to reach.", "--ber")] = None,
    bler: Annotated[float | None, option("RATE", "Or the block error rate.", "--bler")] = None,
    rates: Annotated[
        str | None, option("MEASURE", "Or set ber, bler or mi side by side, by level.", "--rates")
    ] = None,
    reference: Annotated[
        str | None, option("CURVE", "What gains are over; by default the first.", "--reference")
    ] = None,
    name: Names = None,
    pool: Pool = False,
    json: Json = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print a LaTeX table.")] = False,
) -> None:
    """Find the Eb/N0 that each curve needs for an error rate, and the gains between curves."""
    from shortblock.simulation import comparison

    if json and latex:
        raise InputError("--json and --latex are two forms of one table: keep one")
    names = labels_of(name)
    if rates is None:
        found = comparison.compare(
            files, ber=ber, bler=bler, reference=reference, names=names, pool=pool
        )
        print(dumps(found.rows(), indent=2) if json else found.to_latex() if latex else found)
    elif json or any(value is not None for value in (ber, bler, reference)):
        raise InputError("--rates takes no --ber, --bler, --reference or --json: leave those out")
    else:
        print(comparison.rate_table(files, rates, names=names, pool=pool, latex=latex))
