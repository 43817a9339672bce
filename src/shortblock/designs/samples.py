"""What the published designs share: fixed sets of messages, Adam, and starting from a model."""

from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator
from shortblock.training.trainer import Task

Network = TypeVar("Network", bound=Modem)


@dataclass(frozen=True, eq=False)
class Samples:
    """Uniformly random labels, as row numbers."""

    training: Tensor
    validation: Tensor

    @classmethod
    def draw(cls, task: Task, k: int, training: int, validation: int) -> "Samples":
        def labels(name: str, count: int) -> Tensor:
            generator = keyed_generator(name, task.seed, device=task.device)
            return torch.randint(2**k, (count,), generator=generator, device=task.device)

        return cls(labels("training set", training), labels("validation set", validation))


def keras_adam(modem: Modem, task: Task, learning_rate: float) -> torch.optim.Optimizer:
    """Adam with Keras's ε, on the weights of the modem and of a user's channel."""
    weights = [*modem.parameters(), *task.channel_weights().values()]
    fused = not any(each.is_complex() for each in weights)
    trained = [each for each in weights if each.requires_grad]
    return torch.optim.Adam(trained, learning_rate, eps=1e-7, fused=fused)


def check_one_antenna(design: str, task: Task) -> None:
    if task.channel.link.antennas:
        raise InputError(f"the published {design} reads one antenna: leave antennas out")


def start_from(start: Modem | None, modem: Network) -> Network:
    """`modem`, with the weights of `start`, which must be the same network."""
    if start is None:
        return modem
    if not isinstance(start, type(modem)):
        raise InputError(
            f"{modem.design} can start only from a model of that design, which {start.name} is "
            "not: use --design matched to start from its codewords"
        )
    wanted = modem.settings()
    for name, value in start.settings().items():
        if value != wanted[name]:
            raise InputError(
                f"{start.name} has {name}={value} and this run {wanted[name]}: make them the same"
            )
    modem.load_state_dict(start.state_dict())
    return modem
