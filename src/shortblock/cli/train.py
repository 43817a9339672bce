import sys
import tempfile
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import shortblock as sb
from shortblock.cli import options, radio_options
from shortblock.cli.link_options import link_flags, with_flags
from shortblock.cli.options import option
from shortblock.core.errors import InputError, RunError
from shortblock.core.progress import progress

if TYPE_CHECKING:
    from shortblock.core.modem import Modem


def _flag(metavar: str, help: str) -> Any:
    return field(metadata={"metavar": metavar, "help": help})


def _switch(name: str, help: str) -> Any:
    return field(metadata={"metavar": None, "help": help, "flag": f"--{name}/--no-{name}"})


@dataclass
class _Settings:
    """The designs' settings as flags. Their own classes would make `--help` wait for torch."""

    power: str | None = _flag("KIND", "Power constraint: block or average.")
    batch_size: int | None = _flag("N", "Blocks in an update (vae: messages).")
    learning_rate: float | None = _flag("RATE", "Adam's step size.")
    steps: int | None = _flag("N", "matched, onehot, your own: updates in all.")
    objective: str | None = _flag("NAME", "matched: ber, bler, or on direct links distance.")
    restarts: int | None = _flag("N", "matched: starts to keep the best of.")
    peak: float | None = _flag("DB", "matched: the most |x|² over its mean; 0 is constant modulus.")
    correction: bool | None = _switch(
        "correction", "matched on the relay: learn past the loop's model."
    )
    informed: bool | None = _switch(
        "informed", "matched on the relay: read N0 and the RSI level where they are given."
    )
    memory: int | None = _flag("N", "matched: bits that a trellis remembers; picks one at any k.")
    epochs: int | None = _flag("N", "autoencoder, vae: passes over the set.")
    samples: int | None = _flag("N", "autoencoder, vae: the size of the set.")
    validation_samples: int | None = _flag("N", "autoencoder, vae: the size of the validation set.")
    patience: int | None = _flag("N", "autoencoder, vae: stop after this many epochs with no gain.")
    recipe: str | None = _flag("NAME", "autoencoder: the levels; rsi, snr or estimation.")
    rtn: bool | None = _switch("rtn", "autoencoder: the radio transformer network (RTN).")
    rtn_onto: str | None = _flag(
        "SIGNAL", "autoencoder: add the RTN's output to the equalised or the received signal."
    )
    encoder_widths: str | None = _flag("LIST", "autoencoder: as in 256,128,64.")
    decoder_widths: str | None = _flag("LIST", "autoencoder: as in 512,256.")
    products: str | None = _flag("TYPE", "autoencoder: train in float32 or bfloat16.")
    beta: float | None = _flag("WEIGHT", "vae: the weight of the KL term.")
    width: int | None = _flag("N", "vae, onehot: units in each hidden layer.")
    length: int | None = _flag("N", "vae: L, the symbols in a message.")
    sampling: bool | None = _switch("sampling", "vae: off leaves a plain autoencoder.")
    sends_samples: bool | None = _switch("sends-samples", "vae: go on sampling after training.")
    averaging: bool | None = _switch("averaging", "vae: finish with the mean of the last weights.")


@with_flags(_Settings, after="loss")
@link_flags
def train(
    output: Annotated[Path, option("FILE", "The model file to write.", "-o", "--output")],
    design: Annotated[
        str | None,
        option(
            "NAME", "matched (the default), autoencoder, vae, onehot or mynet.py:Net.", "--design"
        ),
    ] = None,
    k: Annotated[int | None, option("N", "Bits in a block.", "--k")] = None,
    n: Annotated[int | None, option("N", "Complex channel uses in a block.", "--n")] = None,
    real: Annotated[
        bool, typer.Option("--real", help="Keep the code on the real axis: n counts real uses.")
    ] = False,
    channel: options.AnyChannel = None,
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
        option(
            "FILE", "With --from: adapt the receiver to a capture, or known blocks.", "--recording"
        ),
    ] = None,
    sps: radio_options.Sps = None,
    roll_off: radio_options.RollOff = None,
    format: radio_options.Format = None,
    labels: options.Labels = None,
    layout: options.Layout = None,
    loss: Annotated[
        str | None, option("FILE.py:NAME", "Your own function loss(llr, bits, x).", "--loss")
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
    **link_and_settings: object,
) -> None:
    """Learn a code and its receiver, and write a model file.

    Repeat an interrupted command to resume it.
    """
    from shortblock.designs.request import TrainingRequest
    from shortblock.io.model_file import check_model_path
    from shortblock.training.verdict import CollapseWarning, describe

    check_model_path(output, overwrite=force)
    checkpoint = checkpoint or Path(f"{output}.checkpoint")
    if checkpoint.resolve() == output.resolve():
        raise InputError(f"{output} cannot be both the model and the checkpoint: rename one")
    if start is None and (labels or layout):
        raise InputError("--labels and --layout describe the codebook of --from: name one")
    plan = TrainingRequest.from_keywords(
        design=design,
        k=k,
        n=n,
        real=real,
        channel=channel,
        ebn0=ebn0,
        rsi=rsi,
        csi_quality=csi_quality,
        start=start and sb.load(start, labels=labels, layout=layout, collapsed=True),
        receiver_only=receiver_only,
        recording=recording,
        sps=sps,
        roll_off=roll_off,
        format=format,
        loss=loss,
        seed=seed,
        **link_and_settings,
    ).plan(device)
    try:
        with (
            progress() as update,
            warnings.catch_warnings(action="ignore", category=CollapseWarning),
        ):
            modem = plan.run(
                lambda at: update(f"loss {at.loss:.2e}", at.step, at.steps), checkpoint
            )
    except KeyboardInterrupt:
        if checkpoint.exists():
            print(f"interrupted: repeat the command to resume from {checkpoint}", file=sys.stderr)
        raise
    verdict = modem.recipe["verdict"]
    collapsed = verdict["status"] == "collapsed"
    # No script or table must take a collapsed model for a good one.
    target = _free_name(output, ".collapsed") if collapsed else output
    _save(modem, target, overwrite=force)
    with suppress(OSError):
        checkpoint.unlink()
    seconds = modem.history[-1]["seconds"]
    print(f"wrote {target}: k={modem.k}, n={modem.n}, trained in {seconds:.1f} s")
    print(describe(verdict))
    if collapsed:
        raise RunError(f"training collapsed, so {output} is not written: look into {target}")


def _save(modem: "Modem", path: Path, *, overwrite: bool) -> None:
    """Write the model, and if that fails, keep it wherever it can be written."""
    try:
        modem.save(path, overwrite=overwrite)
    except (OSError, InputError) as error:
        for folder in (path.parent, Path(), Path(tempfile.gettempdir())):
            with suppress(OSError, InputError):
                modem.save(kept := _free_name(folder / path.name, ".rescued"))
                raise RunError(
                    f"{path} is not written ({error}): the model is in {kept}"
                ) from error
        raise


def _free_name(path: Path, mark: str) -> Path:
    marks = (f"{mark}{number if number > 1 else ''}" for number in count(1))
    return next(name for at in marks if not (name := path.with_stem(path.stem + at)).exists())
