"""What the library logs, such as how it read a file and where it runs, as lines on stderr."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class _Lines(logging.Handler):
    """Each line once. How a file was read waits until work starts, so a refusal is one line."""

    def __init__(self) -> None:
        super().__init__()
        self.is_shown: dict[str, bool] = {}

    def emit(self, record: logging.LogRecord) -> None:
        self.is_shown.setdefault(record.getMessage(), False)
        if record.name != "shortblock.readings":
            self.show()

    def show(self) -> None:
        for line, shown in self.is_shown.items():
            if not shown:
                self.is_shown[line] = True
                with suppress(OSError):  # a closed pipe must not end the work
                    print(line, file=sys.stderr, flush=True)


@contextmanager
def notices() -> Iterator[None]:
    logger, lines = logging.getLogger("shortblock"), _Lines()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(lines)
    try:
        yield
        lines.show()
    finally:
        logger.removeHandler(lines)
        logger.setLevel(level)
