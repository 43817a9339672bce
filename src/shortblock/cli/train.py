from pathlib import Path
from typing import Annotated

import typer

import shortblock as sb
from shortblock.cli import options
from shortblock.cli.options import option
from shortblock.cli.progress import progress
from shortblock.files.atomic import check_writable


def train(
    output: Annotated[Path, option("FILE", "The model file to write.", "-o", "--output")],
    design: Annotated[
        str, typer.Option("--design", metavar="NAME", help="matched, or mynet.py:MyNet.")
    ] = "matched",
    k: Annotated[int | None, option("N", "Bits in a block.", "--k")] = None,
    n: Annotated[int | None, option("N", "Complex channel uses in a block.", "--n")] = None,
    channel: options.Channel = None,
    csi: options.Csi = None,
    relay_gain: options.RelayGain = None,
    duplex: options.Duplex = None,
    fading: options.Fading = None,
    ebn0: options.Ebn0 = None,
    rsi: options.Rsi = None,
    csi_quality: options.CsiQuality = None,
    power: Annotated[
        str | None, option("KIND", "Power constraint: block or average.", "--power")
    ] = None,
    steps: Annotated[int | None, option("N", "Updates in all.")] = None,
    batch_size: Annotated[int | None, option("N", "Blocks in an update.")] = None,
    learning_rate: Annotated[float | None, option("RATE", "Adam's step size.")] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Learn a code and its receiver, and write a model file."""
    arguments = dict(locals())
    check_writable(arguments.pop("output"), overwrite=arguments.pop("force"))
    with progress() as update:
        modem = sb.train(
            **arguments, on_step=lambda at: update(f"loss {at.loss:.2e}", at.step, at.steps)
        )
    modem.save(output, overwrite=force)
    last = modem.history[-1]
    print(f"wrote {output}: k={modem.k}, n={modem.n}, trained in {last['seconds']:.1f} s")
