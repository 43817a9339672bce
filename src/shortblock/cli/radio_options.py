"""What `encode`, `decode` and `channel` share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from shortblock.cli.progress import progress

FORMATS = ".sigmf, .sigmf-meta, .cf32 or .npy, or - for complex64 through a pipe."
Modem = Annotated[
    str, typer.Argument(metavar="MODEM", help="A model file, a codebook file or a built-in name.")
]
Recording = Annotated[str, typer.Argument(metavar="RECORDING", help=FORMATS)]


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
