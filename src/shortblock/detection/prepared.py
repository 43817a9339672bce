"""Keeping a prepared receiver for as long as the tensors that it was made from stay the same."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

Made = TypeVar("Made")


class Prepared(Generic[Made]):
    """One remembered value. A copy or a pickle of it starts empty."""

    def __init__(self) -> None:
        self._kept: tuple[Hashable, Sequence[Tensor], Made] | None = None

    def get(self, make: Callable[[], Made], sources: Sequence[Tensor], key: Hashable = ()) -> Made:
        """What `make` returns, which depends on `sources` and `key` alone."""
        if torch.compiler.is_compiling():
            return make()
        # Training moves weights in ways that torch does not count, such as a replayed graph.
        if any(source.requires_grad for source in sources):
            self._kept = None
            return make()
        # What is made in inference mode could not take part in a gradient afterwards.
        state = key, torch.is_inference_mode_enabled(), *map(_state, sources)
        kept = self._kept
        if kept is None or kept[0] != state:
            # Holding the sources keeps their addresses from being used again.
            kept = self._kept = state, [source.detach() for source in sources], make()
        return kept[2]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Prepared, ()


def _state(tensor: Tensor) -> Hashable:
    return tensor.device, tensor.data_ptr(), tensor.is_inference() or tensor._version
