"""Progress: a bar on a terminal or in a notebook, and a plain line now and then elsewhere."""

import html
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

Update = Callable[[str, float, float], None]
"""Takes a description, the work done and the work in all."""

_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def progress(*, only_in_notebook: bool = False) -> Iterator[Update]:
    """A command shows progress anywhere. A function shows it `only_in_notebook`."""
    if "ipykernel" in sys.modules:
        yield _notebook_bar()
        return
    if only_in_notebook:
        yield lambda text, done, total: None
        return
    if not sys.stderr.isatty():
        yield _plain_lines()
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), text)
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda text, done, total: bar.update(
            task, description=text, completed=done, total=total
        )


def _notebook_bar() -> Update:
    """Plain HTML, which needs no widget extension. A run of under half a second shows none."""
    from IPython.display import HTML, DisplayHandle

    handle, shown, due = DisplayHandle(), False, time.monotonic() + 0.5

    def update(text: str, done: float, total: float) -> None:
        nonlocal shown, due
        if time.monotonic() >= due or (shown and done >= total):
            bar = HTML(f'<progress value="{done}" max="{total}"></progress> {html.escape(text)}')
            (handle.update if shown else handle.display)(bar)
            shown, due = True, time.monotonic() + 0.2

    return update


def _plain_lines() -> Update:
    due = 0.0

    def update(text: str, done: float, total: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            with suppress(OSError):  # a closed pipe must not end the work
                print(f"{done / total:4.0%} {text}", file=sys.stderr, flush=True)
            due = time.monotonic() + _SECONDS_BETWEEN_LINES

    return update
