from pathlib import Path
from typing import Annotated

import typer

from shortblock.cli.options import option


def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Result files.")],
    output: Annotated[
        Path, option("FILE", "A .csv or .json file to add them to.", "-o", "--output")
    ],
) -> None:
    """Join result files. Samples that overlap count once."""
    from shortblock.simulation import store

    sources = dict.fromkeys(path.resolve() for path in files if path.resolve() != output.resolve())
    given = [
        *store.check_output(output),
        *(r for file in sources for r in store.read_results(file)),
    ]
    joined = store.merge(files, output)
    blocks = sum(result.blocks for result in joined)
    print(f"wrote {output}: {len(joined):,} points of {blocks:,} blocks in all")
    if overlap := sum(result.blocks for result in given) - blocks:
        print(f"{overlap:,} blocks overlapped and count once: another --seed gives new ones")
