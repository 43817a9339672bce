"""What `encode`, `decode` and `channel` share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from shortblock.cli.options import option
from shortblock.core.progress import progress

FORMATS = ".cf32, .cs16, .cs8, .cu8, .wav, .sigmf, .sigmf-meta or .npy, or - for a pipe."
Modem = Annotated[
    str, typer.Argument(metavar="MODEM", help="A model file, a codebook file or a built-in name.")
]
Recording = Annotated[str, typer.Argument(metavar="RECORDING", help=FORMATS)]
Sps = Annotated[
    float | None,
    option("N", "Samples a symbol, whole or not; 1 by default, for no pulses.", "--sps"),
]
RollOff = Annotated[
    float | None, option("X", "Roll-off of the root-raised-cosine pulses; 0.35 by default.")
]
Format = Annotated[
    str | None, option("TYPE", "cf32, cs16, cs8 or cu8, where the name does not say.", "--format")
]


@contextmanager
def share_done(output: str) -> Iterator[Callable[[str, float], None] | None]:
    """A progress callback. Of the commands in a pipeline only the last shows one."""
    if output == "-":
        yield None
        return
    with progress() as update:
        yield lambda text, share: update(text, share, 1.0)


def report(output: str, text: str) -> None:
    """Print a command's result, to stderr if its data may be going to stdout."""
    from shortblock.radio.streams import is_stream

    print(text, file=sys.stderr if is_stream(output) else sys.stdout)
