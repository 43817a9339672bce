"""`train`: from a user's arguments to a design, through the loop, to a modem."""

import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, fields, replace
from os import PathLike
from typing import Any

import torch

from shortblock import __version__
from shortblock.compute.devices import pick_device
from shortblock.compute.tiles import keeping_to_one_core
from shortblock.core.effects import Effects
from shortblock.core.errors import InputError, one_of
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import checked_seed
from shortblock.core.sweeps import Sweep, parse_sweep
from shortblock.designs.autoencoder.trainer import AutoencoderDesign, AutoencoderSettings
from shortblock.designs.matched.direct import DirectSettings, matched_on_direct
from shortblock.designs.matched.relay import MatchedSettings, matched_on_relay
from shortblock.designs.vae.trainer import VaeDesign, VaeSettings
from shortblock.io.model_file import content_hash
from shortblock.io.user_code import CLASS_REFERENCE, load_class
from shortblock.links.transmission import ChannelSource, asked_link, channel_for, open_channel
from shortblock.modems.checks import check_modem
from shortblock.modems.loading import build_modem, load
from shortblock.training.checkpoint import Checkpoint
from shortblock.training.design import Design, Task
from shortblock.training.end_to_end import EndToEnd, Schedule
from shortblock.training.freezing import encoder_frozen
from shortblock.training.loop import Step, fit
from shortblock.training.recording import FromRecording, Recording
from shortblock.training.verdict import CollapseWarning, describe, judge

# For each design and channel: the dataclass of its settings, and what builds it from them.
# A design's first channel is its default.
DESIGNS: dict[str, dict[str, tuple[type[Any], Callable[[Task, Any], Design[Any]]]]] = {
    "matched": {
        "relay": (MatchedSettings, matched_on_relay),
        "awgn": (DirectSettings, matched_on_direct),
        "rayleigh": (DirectSettings, matched_on_direct),
    },
    "autoencoder": dict.fromkeys(
        ["relay", "awgn", "rayleigh"], (AutoencoderSettings, AutoencoderDesign)
    ),
    "vae": dict.fromkeys(["awgn", "rayleigh"], (VaeSettings, VaeDesign)),
}


def train(
    design: str | Modem | type[Modem] | None = None,
    *,
    channel: ChannelSource | None = None,
    k: int | None = None,
    n: int | None = None,
    csi: str | None = None,
    relay_gain: str | None = None,
    duplex: str | None = None,
    fading: str | None = None,
    effects: Effects | None = None,
    ebn0: Sweep | None = None,
    rsi: Sweep | None = None,
    csi_quality: Sweep | None = None,
    start: Any = None,
    receiver_only: bool = False,
    recording: Recording | None = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    on_step: Callable[[Step], object] | None = None,
    checkpoint: str | PathLike[str] | None = None,
    **settings: Any,
) -> Modem:
    """Train a design, or your own modem in place, and return it with its `history`.

    `design` is a design's name, a `Modem`, its class, or `mynet.py:MyNet`; by default `matched`,
    or the design of `start`. Training mixes every
    combination of `ebn0`, `rsi` (both in dB) and `csi_quality`. `settings` are the design's own,
    such as `steps`, `batch_size` and `learning_rate`; None keeps a default. `on_step` is called
    after each update, with the `step`, `steps`, `epoch`, `loss` and `modem`.

    `start` is anything that `load` takes: a model to adapt, whole or `receiver_only`. With a
    `recording` (arrays `bits`, `y` and any CSI, or a file of them), the receiver adapts to that,
    and no channel is simulated. A long or interrupted run keeps its state in the file
    `checkpoint`, and the same call resumes from it. The verdict on the run is in the modem's
    `recipe["verdict"]`: a run that collapses also warns, and one that diverges raises.
    """
    seed = checked_seed(seed)
    origin = None if start is None else load(start)
    design = design or (origin.design if origin and origin.design in DESIGNS else "matched")
    own = _own_modem(design, k, n, seed)
    name = "own" if own is not None else one_of("design", design, DESIGNS)
    if (receiver_only or recording is not None) and origin is None and own is None:
        raise InputError("adapting a receiver needs a model to start from: give --from (start=)")
    opened = open_channel(channel)
    options = {"csi": csi, "relay_gain": relay_gain, "duplex": duplex, "fading": fading}
    asked = asked_link(opened, **options, effects=effects)
    link = training_link(asked, next(iter(DESIGNS.get(name, ["relay"]))), own or origin)
    link.check_levels(rsi, csi_quality)
    sweeps = {"ebn0": ebn0, "rsi": rsi, "csi_quality": csi_quality}
    levels = {key: None if at is None else parse_sweep(key, at) for key, at in sweeps.items()}
    carrier = channel_for(link, opened)
    if origin is not None:
        if own is not None:
            raise InputError(
                f"{own.name} cannot start from {origin.name}: to go on training your own model, "
                "name it as the design, FILE.py:CLASS@MODEL-FILE"
            )
        if (k or origin.k, n or origin.n) != (origin.k, origin.n):
            raise InputError(f"{origin.name} has k={origin.k} and n={origin.n}: leave k and n out")
        k, n = origin.k, origin.n
    task = Task(
        carrier,
        k,
        n,
        **levels,
        seed=seed,
        device=pick_device(device),
        start=origin,
        recorded=recording is not None,
    )

    if own is not None:
        home = own.device
        chosen = _settings(Schedule, settings, own.name)
        built: Design[Any] = EndToEnd(_unfrozen(own).to(task.device), task, chosen)
    else:
        home = torch.device("cpu")
        kind, build = DESIGNS[name][one_of(f"channel for {name}", link.channel, DESIGNS[name])]
        chosen = _settings(kind, settings, name)
        built = build(task, chosen)
    carrier.attach(built.modem)
    check_modem(built.modem, carrier, trained=False)
    if recording is not None:
        built = FromRecording(built, recording)

    recipe = {
        "design": name,
        "settings": asdict(built.completed or chosen),
        "levels": [
            # JSON has no infinity, so perfect CSI is null, as in results.
            [at.ebn0_db, at.rsi_db, at.csi_quality if at.csi_quality < torch.inf else None]
            for at in built.levels
        ],
        "start": origin and {"name": origin.name, "hash": content_hash("", origin.state_dict())},
        "receiver_only": receiver_only or task.recorded,
        "recording": built.digest if isinstance(built, FromRecording) else None,
        "seed": seed,
        "version": __version__,
    }
    kept = None if checkpoint is None else Checkpoint(checkpoint, _identity(built, recipe, link))
    alone = built.short_passes and task.device.type == "cpu"
    with keeping_to_one_core() if alone else nullcontext():
        with encoder_frozen(built.modem) if recipe["receiver_only"] else nullcontext():
            modem = fit(built, on_step, kept)
        modem.link = link
        verdict = judge(built, modem)
    modem.to(home).recipe = {**recipe, "verdict": verdict}
    if verdict["status"] == "collapsed":
        warnings.warn(describe(verdict), CollapseWarning, stacklevel=2)
    if own is None:
        modem.name = name
    return modem.requires_grad_(False) if modem.design else modem


def _identity(design: Design[Any], recipe: dict[str, Any], link: Link) -> str:
    """What a checkpoint must share with the run that resumes it."""
    modem, channel = design.modem, design.task.channel
    run = [recipe, link.as_data(), channel.name, type(modem).__name__, modem.k, modem.n]
    return content_hash(run, {})


def _own_modem(design: object, k: int | None, n: int | None, seed: int) -> Modem | None:
    if isinstance(design, str) and CLASS_REFERENCE.fullmatch(design):
        design = load_class(design, Modem)
    elif isinstance(design, str) and CLASS_REFERENCE.fullmatch(design.partition("@")[0]):
        design = load(design)
    sizes = {name: size for name, size in {"k": k, "n": n}.items() if size is not None}
    if isinstance(design, type) and issubclass(design, Modem):
        design = build_modem(design, sizes, seed)
    if isinstance(design, str):
        return None
    if not isinstance(design, Modem):
        raise InputError(f"cannot train a {type(design).__name__}: subclass shortblock.Modem")
    for name, size in sizes.items():
        if getattr(design, name) != size:
            raise InputError(f"{design.name} has {name}={getattr(design, name)}, not {size}")
    return design


def _unfrozen(modem: Modem) -> Modem:
    """Our finished modems are frozen. What a user froze in their own stays so."""
    return modem.requires_grad_() if modem.design else modem


def training_link(asked: Link, default_channel: str, own: Modem | None) -> Link:
    """The paper's pairing: variable gain when the destination has CSI, fixed gain when not."""
    memory = own.link if own is not None else None
    channel = asked.implied_channel() or (memory and memory.channel) or default_channel
    if asked.csi or (memory and memory.channel == channel != "awgn"):
        coherent = (asked.csi or (memory and memory.csi)) != "none"
    else:
        coherent = own is None or own.coherent
    if memory is None or memory.channel != channel or coherent != (memory.csi != "none"):
        memory = Link(channel, "fading" if coherent else "none")
    return replace(asked, channel=channel).resolve(memory, coherent=coherent)


def _settings(kind: type[Any], given: dict[str, Any], owner: str) -> Any:
    names = [field.name for field in fields(kind)]
    return kind(
        **{
            one_of(f"setting of {owner}", name, names): value
            for name, value in given.items()
            if value is not None
        }
    )
