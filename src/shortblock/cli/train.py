import sys
import warnings
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

import shortblock as sb
from shortblock.cli import options
from shortblock.cli.options import option
from shortblock.cli.progress import progress
from shortblock.core.errors import InputError, RunError


def _switch(name: str, help: str) -> Any:
    return typer.Option(f"--{name}/--no-{name}", help=help, show_default=False)


def train(
    output: Annotated[Path, option("FILE", "The model file to write.", "-o", "--output")],
    design: Annotated[
        str | None,
        option("NAME", "matched (the default), autoencoder, vae or mynet.py:Net.", "--design"),
    ] = None,
    k: Annotated[int | None, option("N", "Bits in a block.", "--k")] = None,
    n: Annotated[int | None, option("N", "Complex channel uses in a block.", "--n")] = None,
    channel: options.AnyChannel = None,
    csi: options.Csi = None,
    relay_gain: options.RelayGain = None,
    duplex: options.Duplex = None,
    fading: options.Fading = None,
    effects: options.Effects = None,
    ebn0: options.Ebn0 = None,
    rsi: options.Rsi = None,
    csi_quality: options.CsiQuality = None,
    start: Annotated[
        str | None, option("MODEM", "A model or a codebook to start from.", "--from")
    ] = None,
    receiver_only: Annotated[
        bool, typer.Option("--receiver-only", help="With --from: keep the codewords.")
    ] = False,
    recording: Annotated[
        Path | None,
        option("FILE", "With --from: adapt the receiver to these known blocks.", "--recording"),
    ] = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
    power: Annotated[
        str | None, option("KIND", "Power constraint: block or average.", "--power")
    ] = None,
    batch_size: Annotated[int | None, option("N", "Blocks in an update (vae: messages).")] = None,
    learning_rate: Annotated[float | None, option("RATE", "Adam's step size.")] = None,
    steps: Annotated[int | None, option("N", "matched, your own: updates in all.")] = None,
    objective: Annotated[
        str | None, option("NAME", "matched: ber, bler or distance.", "--objective")
    ] = None,
    restarts: Annotated[int | None, option("N", "matched: starts to keep the best of.")] = None,
    peak: Annotated[
        float | None, option("DB", "matched on the relay: the most |x|² over its mean.", "--peak")
    ] = None,
    correction: Annotated[
        bool | None, _switch("correction", "matched on the relay: learn past the loop's model.")
    ] = None,
    memory: Annotated[int | None, option("N", "matched: bits that a trellis remembers.")] = None,
    epochs: Annotated[int | None, option("N", "autoencoder, vae: passes over the set.")] = None,
    samples: Annotated[int | None, option("N", "autoencoder, vae: the size of the set.")] = None,
    validation_samples: Annotated[
        int | None, option("N", "autoencoder, vae: the size of the validation set.")
    ] = None,
    patience: Annotated[
        int | None, option("N", "autoencoder, vae: stop after this many epochs with no gain.")
    ] = None,
    recipe: Annotated[
        str | None, option("NAME", "autoencoder: the levels; rsi, snr or estimation.", "--recipe")
    ] = None,
    rtn: Annotated[
        bool | None, _switch("rtn", "autoencoder: the radio transformer network.")
    ] = None,
    encoder_widths: Annotated[str | None, option("LIST", "autoencoder: as in 256,128,64.")] = None,
    decoder_widths: Annotated[str | None, option("LIST", "autoencoder: as in 512,256.")] = None,
    products: Annotated[
        str | None, option("TYPE", "autoencoder: train in float32 or bfloat16.", "--products")
    ] = None,
    beta: Annotated[float | None, option("WEIGHT", "vae: the weight of the KL term.")] = None,
    width: Annotated[int | None, option("N", "vae: filters in each hidden layer.")] = None,
    length: Annotated[int | None, option("N", "vae: L, the symbols in a message.")] = None,
    sampling: Annotated[
        bool | None, _switch("sampling", "vae: off leaves a plain convolutional autoencoder.")
    ] = None,
    sends_samples: Annotated[
        bool | None, _switch("sends-samples", "vae: go on sampling after training.")
    ] = None,
    averaging: Annotated[
        bool | None, _switch("averaging", "vae: finish with the mean of the last weights.")
    ] = None,
    checkpoint: Annotated[
        Path | None,
        option(
            "FILE", "Where a run keeps its state; by default, OUTPUT.checkpoint.", "--checkpoint"
        ),
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Learn a code and its receiver, and write a model file.

    Repeat an interrupted command to resume it.
    """
    arguments = dict(locals())

    from shortblock.io.model_file import check_model_path

    check_model_path(arguments.pop("output"), overwrite=arguments.pop("force"))
    checkpoint = arguments["checkpoint"] = checkpoint or Path(f"{output}.checkpoint")
    if checkpoint.resolve() == output.resolve():
        raise InputError(f"{output} cannot be both the model and the checkpoint: rename one")
    reading = {name: arguments.pop(name) for name in ("labels", "layout")}
    if start is not None:
        arguments["start"] = sb.load(start, **reading)
    elif labels or layout:
        raise InputError("--labels and --layout describe the codebook of --from: name one")

    from shortblock.training.verdict import CollapseWarning, describe

    try:
        with (
            progress() as update,
            warnings.catch_warnings(action="ignore", category=CollapseWarning),
        ):
            modem = sb.train(
                **arguments, on_step=lambda at: update(f"loss {at.loss:.2e}", at.step, at.steps)
            )
    except KeyboardInterrupt:
        if checkpoint.exists():
            print(f"interrupted: repeat the command to resume from {checkpoint}", file=sys.stderr)
        raise
    verdict = modem.recipe["verdict"]
    written = _collapsed_name(output) if verdict["status"] == "collapsed" else output
    modem.save(written, overwrite=force)
    checkpoint.unlink(missing_ok=True)
    seconds = modem.history[-1]["seconds"]
    print(f"wrote {written}: k={modem.k}, n={modem.n}, trained in {seconds:.1f} s")
    print(describe(verdict))
    if written != output:
        raise RunError(f"training collapsed, so {output} is not written: look into {written}")


def _collapsed_name(output: Path) -> Path:
    """A free name beside `output`, so that no script or table takes the model for a good one."""
    marks = (f".collapsed{number if number > 1 else ''}" for number in count(1))
    names = (output.with_stem(output.stem + mark) for mark in marks)
    return next(name for name in names if not name.exists())
