"""Running our work in torch's plain modes, whatever the caller's are."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def plain_modes(*, gradients: bool) -> Iterator[None]:
    """No inference mode and no autocast, with or without `gradients`.

    These modes belong to the thread. The default dtype belongs to the whole process, so it is left
    alone, and every tensor that we make names its own.
    """
    with ExitStack() as modes:
        modes.enter_context(torch.inference_mode(False))
        modes.enter_context(torch.set_grad_enabled(gradients))
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            modes.enter_context(torch.autocast(device, enabled=False))
        yield
