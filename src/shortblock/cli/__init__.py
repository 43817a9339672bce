"""The `shortblock` command: flags and terminal output. Each command imports its work late."""

import io
import signal
import sys
from typing import Annotated, NoReturn

import typer

from shortblock import __version__
from shortblock.cli.channel import channel
from shortblock.cli.compare import compare
from shortblock.cli.decode import decode
from shortblock.cli.encode import encode
from shortblock.cli.export import export
from shortblock.cli.inspect import inspect
from shortblock.cli.merge import merge
from shortblock.cli.notices import notices
from shortblock.cli.plot import plot
from shortblock.cli.simulate import simulate
from shortblock.cli.study import study
from shortblock.cli.train import train
from shortblock.compute.host import keep_freed_memory, tune_threads
from shortblock.core.errors import InputError, RunError

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    *(train, simulate, plot, compare, inspect, study, merge),
    *(encode, channel, decode, export),
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Learn, measure and export short-block coded modulation for wireless links."""
    if version or context.invoked_subcommand is None:
        print(f"shortblock {__version__}" if version else context.get_help())
        raise typer.Exit


def run(arguments: list[str] | None = None) -> int:
    """Run a command line and return its exit status: 2 for a user's mistake, 1 for a failure."""
    try:
        with notices():
            return int(app(arguments, prog_name="shortblock", standalone_mode=False) or 0)
    except typer.TyperException as error:
        return _report(getattr(error, "format_message", error.__str__)(), 2)
    except InputError as error:
        return _report(str(error), 2)
    except (RunError, OSError) as error:
        return _report(str(error), 1)
    except MemoryError:
        return _report("out of memory: allow the run more, or give it a smaller input", 1)
    except (KeyboardInterrupt, typer.Abort):
        return 130


def main() -> NoReturn:
    # A scheduler's SIGTERM ends a run as Ctrl-C does, keeping what is measured.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tune_threads()
    keep_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        # Piped output on Windows is cp1252, which has no Greek letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(run())


def _report(message: str, status: int) -> int:
    print("error:", *message.split(), file=sys.stderr)
    return status
