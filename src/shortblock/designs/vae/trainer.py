"""Training the `vae` design, by default with the published recipe."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from shortblock.core.errors import InputError, positive_number, whole_number
from shortblock.core.labels import to_bits
from shortblock.core.modem import Modem
from shortblock.designs.samples import Samples, check_one_antenna, keras_adam, start_from
from shortblock.designs.vae.model import VaeModem
from shortblock.designs.vae.softmax_loss import softmax_loss
from shortblock.links.fades import PlainFades
from shortblock.modems.loading import build_modem
from shortblock.training.trainer import Task, Trainer
from shortblock.training.validation import Decoded, Validation, score

# The paper's 6 and 9 dB for its 4n network, once the uses that it leaves uncharged are paid for.
_EBN0 = {"awgn": 9.01, "rayleigh": 12.01}
_AVERAGED_STEPS = 600
_STEPS_BETWEEN_TERMS = 10
_WORTH_SCREENING = 0.45
_MAX_SYMBOLS = 2**27
_MAX_BATCH_SYMBOLS = 2**20


@dataclass(frozen=True)
class VaeSettings:
    """`samples`, `validation_samples` and `batch_size` count messages of `length` symbols."""

    beta: float = 1e-4
    width: int = 256
    length: int = 100
    sampling: bool = True
    sends_samples: bool = False
    averaging: bool = True
    """Finish with the mean of the last weights, which a fixed learning rate leaves noisy."""
    epochs: int = 150
    batch_size: int = 64
    learning_rate: float = 1e-2
    samples: int = 12_800
    validation_samples: int = 640
    patience: int | None = None
    power: str = "average"

    def __post_init__(self) -> None:
        length = whole_number("length", self.length, 1, 2**14)
        limits = {
            "length": length,
            "epochs": 10**5,
            "batch_size": _MAX_BATCH_SYMBOLS // length,
            "samples": _MAX_SYMBOLS // length,
            "validation_samples": _MAX_BATCH_SYMBOLS // length,
            **({} if self.patience is None else {"patience": 10**5}),
        }
        for name, high in limits.items():
            object.__setattr__(self, name, whole_number(name, getattr(self, name), 1, high))
        if min(self.batch_size, self.samples) * length < 2:
            raise InputError("batch normalisation needs two symbols: raise batch_size or length")
        positive_number("learning_rate", self.learning_rate, 1e3)
        if self.beta != 0:
            positive_number("beta", self.beta, 1e3)
        for name in ("sampling", "sends_samples", "averaging"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if str(self.power).lower() != "average":
            raise InputError(f"vae has average power, not {self.power}: leave power out")


class VaeTrainer(Trainer[Tensor]):
    """Binary cross-entropy on the one-hot vector, plus β times the latent's KL to N(0, I)."""

    modem: VaeModem
    settings: VaeSettings
    length_flag = "--epochs"
    single_threaded = replayable = True

    def __init__(self, task: Task, settings: VaeSettings) -> None:
        if task.loss is not None:
            raise InputError("vae learns from one-hot labels, not LLRs: leave loss out")
        check_one_antenna("vae", task)
        self.task, self.settings = task, settings
        shape = {
            **vars(settings),
            "k": 4 if task.k is None else task.k,
            "n": 2 if task.n is None else task.n,
            "coherent": task.channel.link.csi != "none",
            "real": task.real,
        }
        modem = build_modem(VaeModem, shape, task.seed).to(task.device)
        assert isinstance(modem, VaeModem)
        self.modem = start_from(task.start, modem)
        self.levels = task.levels([_EBN0[str(task.channel.link.channel)]], [])
        sizes = (settings.samples, settings.validation_samples)
        self.samples = Samples.draw(task, modem.k, *(size * settings.length for size in sizes))
        self.epochs, self.patience = settings.epochs, settings.patience
        self.steps_per_epoch = math.ceil(settings.samples / settings.batch_size)
        self.batch_size = settings.batch_size * settings.length
        self.steps_left = self.epochs * self.steps_per_epoch
        averages = settings.averaging and not self.patience
        self.averaged_steps = min(_AVERAGED_STEPS, self.steps_left // 4) if averages else 0
        self.average, self.terms = copy.deepcopy(self.modem), 0
        self.doubted = 1.0  # the share of the validation set

    def batches(self, generator: torch.Generator) -> Iterator[Tensor]:
        messages = self.samples.training.view(-1, self.settings.length)
        order = torch.randperm(len(messages), generator=generator, device=generator.device)
        for places in order.split(self.settings.batch_size):
            yield messages.index_select(0, places).flatten()
            self.steps_left -= 1
            if (
                self.steps_left < self.averaged_steps
                and self.steps_left % _STEPS_BETWEEN_TERMS == 0
            ):
                self._add_to_average()

    def loss(self, batch: Tensor, generator: torch.Generator) -> Tensor:
        return self._loss_and_doubt(batch, generator)[0]

    def optimiser(self) -> torch.optim.Optimizer:
        return keras_adam(self.modem, self.task, self.settings.learning_rate)

    def validate(self, modem: Modem, generator: torch.Generator) -> Validation:
        labels = self.samples.validation
        bits, rows = to_bits(labels, modem.k), self._rows(labels)
        y, csi, weight = self.transmit(modem.encode(bits), rows, PlainFades(), generator)
        measured = score([Decoded(modem.decode(y, csi), bits, rows, weight)], balanced=False)
        loss, self.doubted = map(float, self._loss_and_doubt(labels, generator))
        return replace(measured, loss=loss)

    def finish(self) -> Modem:
        if self.terms:
            self.modem.load_state_dict(self.average.state_dict())
        return self.modem

    def message_sets(self) -> dict[str, Tensor]:
        return vars(self.samples)

    def _loss_and_doubt(self, labels: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        modem, ones = self.modem, torch.ones_like(labels, dtype=torch.float32)
        share = ones.new_zeros(2**modem.k).scatter_add_(0, labels, ones) / len(labels)
        mean, log_variance = modem.latent(share if modem.training else None, len(labels))
        sent, divergence = _lookup(mean, labels), share.new_zeros(())
        if log_variance is not None:
            deviation = (log_variance / 2).exp()
            noise = torch.empty_like(sent).normal_(generator=generator)
            sent = torch.addcmul(sent, _lookup(deviation, labels), noise)
            divergence = share @ (mean.square() + deviation.square() - log_variance - 1).sum(1) / 2
        x = modem.symbols(sent.T, sent.square().mean())
        y, csi, _ = self.transmit(x, self._rows(labels), PlainFades(), generator)
        inputs = modem.inputs(y, csi)
        receiver = modem.receiver(inputs if modem.training else None)
        screen = modem.training and labels.is_cpu and self.doubted < _WORTH_SCREENING
        tile = modem.tile(labels.device)
        entropy, doubted = softmax_loss(inputs, labels, receiver, tile, screen=screen)
        return entropy + self.settings.beta * divergence, doubted

    def _add_to_average(self) -> None:
        self.terms += 1
        latest = self.modem.state_dict()
        for name, mean in self.average.state_dict().items():
            if mean.is_floating_point():
                mean.lerp_(latest[name], 1 / self.terms)

    def _rows(self, labels: Tensor) -> Tensor:
        if len(self.levels) == 1:
            return torch.zeros_like(labels)
        return torch.arange(len(labels), device=labels.device) % len(self.levels)


def _lookup(table: Tensor, labels: Tensor) -> Tensor:
    """Rows of `table` as columns, `[2n, symbols]`. This way round, the gradient is summed fast."""
    return table.T.gather(1, labels.expand(table.shape[1], -1))
