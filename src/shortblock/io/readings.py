"""Saying how a user's file was understood, or why it was not."""

import csv
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from shortblock.core.errors import InputError

LOG = logging.getLogger("shortblock.readings")


def announce(path: str | PathLike[str], reading: str) -> None:
    """Log one line at level INFO, which every command prints."""
    LOG.info("read %s as %s", Path(path).name, reading)


@contextmanager
def about(path: str | PathLike[str]) -> Iterator[None]:
    """Name `path` in any error of reading it."""
    try:
        yield
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
