"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


Channel = Annotated[str | None, option("NAME", "awgn, rayleigh or relay.", "--channel")]
Csi = Annotated[
    str | None, option("LEVEL", "What the destination knows: none, fading, gain or genie.", "--csi")
]
RelayGain = Annotated[str | None, option("RULE", "variable, fixed or agc.", "--relay-gain")]
Duplex = Annotated[str | None, option("MODE", "full or half.", "--duplex")]
Fading = Annotated[
    str | None, option("SPAN", "On rayleigh, a new fade each use or each block.", "--fading")
]
AnyChannel = Annotated[
    str | None,
    option("NAME", "awgn, rayleigh, relay, mine.py:MyChannel or a file of gains.", "--channel"),
]
Effects = Annotated[
    list[str] | None,
    option(
        "NAME=VALUE", "A departure from the ideal link, such as rician=10; or none.", "--effect"
    ),
]
Ebn0 = Annotated[str | None, option("SWEEP", "Eb/N0 in dB: 0:2:10 or 0,3,7.5.", "--ebn0")]
Rsi = Annotated[str | None, option("SWEEP", "Residual self-interference in dB.", "--rsi")]
CsiQuality = Annotated[
    str | None,
    option("SWEEP", "Quality of the channel estimates; inf is perfect.", "--csi-quality"),
]
Labels = Annotated[
    Path | None, option("FILE", "The labels of a codebook file, a row a codeword.", "--labels")
]
Layout = Annotated[
    str | None,
    option(
        "KIND",
        "How a codebook file is laid out, as in columns, halves, n=2 or slice=[:,:,0].",
        "--layout",
    ),
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", help="Seed of all randomness.")]
Device = Annotated[str, typer.Option("--device", metavar="NAME", help="auto, cpu or cuda.")]
Matrix = Annotated[
    str | None, option("KIND", "What a code's matrix file holds: parity or generator.", "--matrix")
]
Cluster = Annotated[
    str | None, option("ADDRESS", "A Dask scheduler, in place of this machine.", "--cluster")
]
Workers = Annotated[
    int | None, option("N", "The most processes on this machine; one a core.", "--workers")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an existing output file.")]
