"""Training the `autoencoder` design, by default with the published recipe."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor

from shortblock.compute.products import has_fast_bfloat16
from shortblock.core.channel import Level
from shortblock.core.errors import InputError, one_of, positive_number, whole_number
from shortblock.core.labels import to_bits
from shortblock.core.modem import Modem
from shortblock.designs.autoencoder.model import DECODER_WIDTHS, ENCODER_WIDTHS, AutoencoderModem
from shortblock.designs.autoencoder.responses import (
    is_linear_relay,
    relay_responses,
    responded,
)
from shortblock.designs.samples import Samples, check_one_antenna, keras_adam, start_from
from shortblock.links.fades import PlainFades
from shortblock.modems.loading import build_modem
from shortblock.training.trainer import Task, Trainer
from shortblock.training.validation import Decoded, Validation, score

# The published levels: Eb/N0 and RSI in dB, and CSI quality.
_RECIPES = {
    "rsi": ([30.0], [-60.0, -20.0, 0.0, 20.0], None),
    "snr": ([3.0, 10.0, 23.0, 28.0, 38.0], [0.0], None),
    "estimation": ([30.0], [-60.0, -20.0, 0.0, 20.0], [0.1, 0.5, 1.0, math.inf]),
}
_RUN = 2**13  # blocks whose channels are drawn together
_SMALL_BATCH = 1024

Batch = tuple[Tensor, ...]
"""Bits, and either the rows of their levels or the relay's responses, drawn ahead."""


@dataclass(frozen=True)
class AutoencoderSettings:
    """None is the paper's choice, which depends on whether the destination has CSI."""

    recipe: str | None = None
    rtn: bool | None = None
    rtn_onto: str = "equalised"
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float = 1e-3
    samples: int = 300_000
    validation_samples: int | None = None
    patience: int | None = None
    power: str = "block"
    encoder_widths: Sequence[int] | str = ENCODER_WIDTHS
    decoder_widths: Sequence[int] | str = DECODER_WIDTHS
    products: str = field(default="auto", metadata={"follows_machine": True})


class AutoencoderTrainer(Trainer[Batch]):
    """Binary cross-entropy on a fixed set of messages, under fresh fades and noise each time."""

    modem: AutoencoderModem
    settings: AutoencoderSettings
    length_flag = "--epochs"
    replayable = True

    def __init__(self, task: Task, settings: AutoencoderSettings) -> None:
        link = task.channel.link
        if link.channel == "relay" and link.csi not in ("none", "fading"):
            raise InputError(
                f"the autoencoder reads h_sr and h_rd only: use --csi fading, not {link.csi}"
            )
        check_one_antenna("autoencoder", task)
        coherent = link.csi != "none"
        self.task = task
        settings = _completed(settings, task, coherent)
        shape = {
            **vars(settings),
            "k": 8 if task.k is None else task.k,
            "n": 7 if task.n is None else task.n,
            "channel": link.channel,
            "coherent": coherent,
            "real": task.real,
        }
        modem = build_modem(AutoencoderModem, shape, task.seed).to(task.device)
        assert isinstance(modem, AutoencoderModem)
        self.modem = start_from(task.start, modem)
        widths = {name: getattr(modem, name) for name in ("encoder_widths", "decoder_widths")}
        self.settings = replace(settings, **widths, rtn_onto=modem.rtn_onto)
        self.levels = _levels(task, str(settings.recipe))
        self.dtype = getattr(torch, settings.products)
        self.patience = settings.patience
        held_out = settings.validation_samples or 0
        self.samples = Samples.draw(task, modem.k, settings.samples - held_out, held_out)
        self.batch_size, self.epochs = settings.batch_size or 0, settings.epochs or 0
        self.steps_per_epoch = math.ceil(len(self.samples.training) / self.batch_size)

    def batches(self, generator: torch.Generator) -> Iterator[Batch]:
        count, size = len(self.samples.training), self.batch_size
        order = torch.randperm(count, generator=generator, device=generator.device)
        ahead = is_linear_relay(self.task.channel) and size <= _SMALL_BATCH
        for places in order.split(size * max(_RUN // size, 1) if ahead else size):
            bits, rows = self._samples_at(self.samples.training, places)
            if ahead:
                carry = partial(self._carry, rows)
                drawn = relay_responses(carry, len(rows), self.modem.n, generator)
                yield from zip(*(part.split(size) for part in (bits, *drawn)), strict=True)
            else:
                yield bits, rows

    def loss(self, batch: Batch, generator: torch.Generator) -> Tensor:
        bits, *link = batch
        sent = self.modem.reals(bits)
        inputs = responded(sent, *link) if link[1:] else self._carry(link[0], sent, generator)
        logits = self.modem.logits(inputs, self.dtype)
        if self.task.loss is not None:
            return self.llr_loss(logits, bits).mean()
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, bits)

    def optimiser(self) -> torch.optim.Optimizer:
        return keras_adam(self.modem, self.task, self.settings.learning_rate)

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        def decoded(places: Tensor) -> Decoded:
            bits, rows = self._samples_at(messages, places)
            logits = self.modem.logits(self._carry(rows, self.modem.reals(bits), generator), dtype)
            return Decoded(logits, bits, rows, torch.ones_like(bits[:, 0]))

        messages, dtype = self.samples.validation, self.dtype
        runs = torch.arange(len(messages), device=messages.device).split(_RUN)
        return score(map(decoded, runs), self.llr_loss, balanced=False)

    def message_sets(self) -> dict[str, Tensor]:
        return vars(self.samples)

    def _samples_at(self, messages: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """Bits and rows of levels. A sample keeps both for the whole run."""
        return to_bits(messages[places], self.modem.k), places % len(self.levels)

    def _carry(self, rows: Tensor, sent: Tensor, generator: torch.Generator) -> Tensor:
        x = torch.view_as_complex(sent.unflatten(1, (-1, 2)))
        y, csi, _ = self.transmit(x, rows, PlainFades(), generator)
        return self.modem.inputs(y, csi)


def _completed(settings: AutoencoderSettings, task: Task, coherent: bool) -> AutoencoderSettings:
    """`settings`, checked, with the paper's choices filled in."""

    def count(name: str, default: int, high: int) -> int:
        given = getattr(settings, name)
        return whole_number(name, default if given is None else given, 1, high)

    on_relay = task.channel.link.channel == "relay"
    recipe = one_of("recipe", settings.recipe or ("rsi" if on_relay else "snr"), _RECIPES)
    if recipe == "estimation" and not coherent:
        raise InputError("the recipe estimation trains on imperfect CSI: use --csi fading")
    if not isinstance(settings.rtn, bool | None):
        raise InputError(f"rtn must be True or False, not {settings.rtn!r}")
    if settings.rtn_onto != "equalised" and not (coherent and settings.rtn is not False):
        raise InputError("rtn_onto needs CSI and an RTN, as only then does it matter: leave it out")
    products = one_of("products", settings.products, ("auto", "float32", "bfloat16"))
    if products == "auto":
        products = "bfloat16" if has_fast_bfloat16(task.device) else "float32"
    elif products == "bfloat16" and not has_fast_bfloat16(task.device):
        raise InputError("bfloat16 products need a CPU with AVX512-BF16: use float32")
    samples = whole_number("samples", settings.samples, 5, 2**26)
    return replace(
        settings,
        recipe=recipe,
        rtn=coherent if settings.rtn is None else settings.rtn,
        epochs=count("epochs", 15 if coherent else 60, 10**5),
        batch_size=count("batch_size", 128 if coherent else 6000, 2**16),
        learning_rate=positive_number("learning_rate", settings.learning_rate, 1e3),
        samples=samples,
        validation_samples=count("validation_samples", samples // 5, samples - 1),
        patience=None if settings.patience is None else count("patience", 1, 10**5),
        products=products,
    )


def _levels(task: Task, recipe: str) -> list[Level]:
    ebn0, rsi, quality = _RECIPES[recipe]
    return replace(task, csi_quality=task.csi_quality or quality).levels(ebn0, rsi)
