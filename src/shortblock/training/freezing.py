"""Keeping a modem's codewords as they are while its receiver trains."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, private_global_seed, random_bits


@contextmanager
def encoder_frozen(modem: Modem) -> Iterator[None]:
    """Freeze whatever `encode` depends on. The gradient tells which that is, for any network."""
    trainable = [weights for weights in modem.parameters() if weights.requires_grad]
    modem.eval()
    with torch.enable_grad(), private_global_seed("freezing"):
        x = modem.encode(random_bits((4, modem.k), keyed_generator("bits", device=modem.device)))
        used = (
            torch.autograd.grad(x.real.sum(), trainable, allow_unused=True)
            if x.requires_grad
            else []
        )
    frozen = [weights for weights, slope in zip(trainable, used, strict=False) if slope is not None]
    if len(frozen) == len(trainable):
        raise InputError(f"the receiver of {modem.name} has nothing of its own to train")
    # Layers such as batch norm move the codewords by their running statistics alone.
    if any(getattr(layer, "track_running_stats", False) for layer in modem.modules()):
        raise InputError(f"{modem.name} has batch norm, which moves its codewords: train it whole")
    try:
        for weights in frozen:
            weights.requires_grad_(False)
        yield
    finally:
        for weights in frozen:
            weights.requires_grad_(True)
