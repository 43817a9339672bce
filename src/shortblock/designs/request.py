"""A request to train, as a value that the command, studies and workers share."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import torch

from shortblock.compute.devices import pick_device
from shortblock.compute.modes import plain_modes
from shortblock.core.errors import InputError, one_of
from shortblock.core.link import LINK_KEYWORDS, Link
from shortblock.core.modem import Modem
from shortblock.core.random_streams import (
    checked_seed,
    keyed_generator,
    private_global_seed,
    random_bits,
)
from shortblock.core.sweeps import Sweep, parse_sweep
from shortblock.designs.own import DesignSource, opened_design, own_design, own_modem
from shortblock.designs.plan import TrainingPlan
from shortblock.designs.recordings import Recording, read_recording
from shortblock.designs.registry import DESIGNS
from shortblock.io.user_code import load_function
from shortblock.links.choice import open_channel, training_channel
from shortblock.links.transmission import ChannelSource
from shortblock.modems.checks import check_modem, evaluating
from shortblock.modems.framed import on_link
from shortblock.modems.loading import ModemSource, load
from shortblock.radio.reading import CaptureOptions
from shortblock.training.recording import FromRecording
from shortblock.training.trainer import Loss, Task

_ADAPTING_RATE = 3e-4


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainingRequest:
    """What to train, with the fields that `train` describes. None keeps a default.

    A field that names a file also takes what the file holds, so a request can go to a worker.

    >>> plan = TrainingRequest.from_keywords(design="vae", channel="rayleigh", epochs=2).plan()
    >>> plan.link.fading, plan.settings["beta"], plan.steps
    ('use', 0.0001, 400)
    """

    design: DesignSource | None = None
    k: int | None = None
    n: int | None = None
    channel: ChannelSource | None = None
    link: Link = field(default_factory=Link)
    """The options of the link."""
    ebn0: Sweep | None = None
    rsi: Sweep | None = None
    csi_quality: Sweep | None = None
    start: ModemSource | None = None
    receiver_only: bool = False
    recording: Recording | None = None
    sps: float | None = None
    roll_off: float | None = None
    format: str | None = None
    real: bool = False
    loss: Loss | str | None = None
    seed: int = 0
    settings: Mapping[str, object] = field(default_factory=dict)
    """The design's own."""

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        """A request from the flat keywords of `train`, or of a study file."""
        given = {name: value for name, value in keywords.items() if value is not None}
        own = {name: given.pop(name) for name in cls._own_keywords() if name in given}
        link = {name: given.pop(name) for name in LINK_KEYWORDS if name in given}
        return cls(**own, link=Link(**link), settings=given)

    @classmethod
    def keywords(cls) -> list[str]:
        """Every keyword that some design takes."""
        designs = [design for on_channels in DESIGNS.values() for design in on_channels.values()]
        settings = [name for design in designs for name in design.setting_names]
        return list(dict.fromkeys([*cls._own_keywords(), *LINK_KEYWORDS, *settings]))

    @classmethod
    def _own_keywords(cls) -> list[str]:
        return [each.name for each in fields(cls) if each.name not in ("link", "settings")]

    @plain_modes(gradients=True)
    def opened(self) -> Self:
        """The same request with what each file holds in place of its name, as a worker needs it."""
        design, loss = opened_design(self.design), self.loss
        start = None if self.start is None else load(self.start, collapsed=True)
        with private_global_seed("channel", checked_seed(self.seed)):  # it may have weights
            channel = open_channel(self.channel)
        capture = CaptureOptions(sps=self.sps, roll_off=self.roll_off, format=self.format)
        return replace(
            self,
            design=design,
            channel=channel,
            start=start,
            recording=read_recording(self.recording, start or design, capture),
            sps=None,
            roll_off=None,
            format=None,
            loss=loss if loss is None or callable(loss) else load_function(str(loss)),
        )

    @plain_modes(gradients=True)
    def plan(self, device: str | torch.device = "auto") -> TrainingPlan:
        """Check it, fill in its defaults and pick a device. Nothing is trained."""
        if not isinstance(own := self.design, Modem):
            return self.opened()._plan(device, in_place=False)
        remembered = own.link
        try:
            return self.opened()._plan(device, in_place=True)
        except InputError:
            own.link = remembered  # or a refused link would be the next request's default
            raise

    def _plan(self, device: str | torch.device, *, in_place: bool) -> TrainingPlan:
        start = None if self.start is None else load(self.start, collapsed=True)
        named = self.design or (start.design if start and start.design in DESIGNS else "matched")
        shape = _given({"k": self.k, "n": self.n, "real": self.real or None})
        own = None if isinstance(named, str) else own_modem(named, shape, checked_seed(self.seed))
        name = "own" if own is not None else one_of("design", named, DESIGNS)
        home = torch.device("cpu") if own is None else own.device
        auto = str(device).lower() == "auto"
        task = self._task(name, own, start, home if auto else pick_device(device))
        owner, given = name if own is None else own.name, _given(self.settings)
        if own is not None:
            design = own_design(own)
        elif task.recorded and start is not None and start.design == name != "matched":
            # A published recipe draws its own messages, so it does not apply to a recording.
            design = own_design(copy.deepcopy(start))
            given = {"learning_rate": _ADAPTING_RATE} | given
        else:
            channel = one_of(f"channel for {name}", task.channel.link.channel, DESIGNS[name])
            design = DESIGNS[name][channel]
        trainer = design.trainer(task, given, owner)
        task.channel.attach(trainer.modem)
        if isinstance(self.recording, Mapping):
            trainer = FromRecording(trainer, self.recording)
        plan = TrainingPlan(name, trainer, home, given, in_place=in_place)
        if auto and (faster := pick_device(device, gpu_pays=plan.gpu_pays)).type != "cpu":
            return self._plan(faster, in_place=in_place)
        framed = on_link(trainer.modem, plan.link) if plan.link.coherence else trainer.modem
        check_modem(framed, task.channel, trained=False)
        if task.real and not _is_real(trainer.modem):
            raise InputError(
                f"{owner} does not keep to the real axis: leave real out, or give the class an "
                "argument real that makes it do so"
            )
        return plan

    def _task(
        self, name: str, own: Modem | None, start: Modem | None, device: torch.device
    ) -> Task:
        for switch in ("receiver_only", "real"):
            if not isinstance(value := getattr(self, switch), bool):
                raise InputError(f"{switch} must be True or False, not {value!r}")
        if self.loss is not None and self.settings.get("objective"):
            raise InputError("a loss of your own replaces the objective: leave objective out")
        receiver_only = self.receiver_only or self.recording is not None
        if receiver_only and start is None and own is None:
            raise InputError("adapting a receiver needs a model: give --from (start=)")
        if start is not None and own is not None:
            raise InputError(
                f"{own.name} cannot start from {start.name}: to go on training your own model, "
                "name it as the design, FILE.py:CLASS@MODEL-FILE"
            )
        k, n = (self.k, self.n) if start is None else (start.k, start.n)
        if start is not None and (self.k or k, self.n or n) != (k, n):
            raise InputError(f"{start.name} has k={k} and n={n}: leave k and n out")
        default = next(iter(DESIGNS.get(name, ["relay"])))
        channel = training_channel(self.link, self.channel, own or start, default)
        channel.link.check_levels(self.rsi, self.csi_quality)
        return Task(
            channel,
            k,
            n,
            ebn0=_levels("ebn0", self.ebn0),
            rsi=_levels("rsi", self.rsi),
            csi_quality=_levels("csi_quality", self.csi_quality),
            seed=checked_seed(self.seed),
            device=device,
            start=start,
            recorded=self.recording is not None,
            receiver_only=receiver_only,
            real=self.real or bool(start and start.recipe.get("real")),
            loss=self.loss if callable(self.loss) else None,
        )


def _given(options: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def _levels(name: str, sweep: Sweep | None) -> list[float] | None:
    return None if sweep is None else parse_sweep(name, sweep)


def _is_real(modem: Modem) -> bool:
    with evaluating(modem), private_global_seed("checks"):
        bits = random_bits((64, modem.k), keyed_generator("bits", device=modem.device))
        return not modem.encode(bits).imag.any()
