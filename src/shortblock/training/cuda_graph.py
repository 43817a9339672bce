"""Replaying a training step as a CUDA graph.

A step is over a thousand short kernels, so a GPU spends most of it waiting for Python. A graph
launches them all in one call.
"""

import warnings
from collections.abc import Callable
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor

Inputs = TypeVar("Inputs", bound=Tensor | tuple[Tensor, ...])
Outputs = TypeVar("Outputs")

# Caches and cuBLAS workspaces must exist before recording starts.
_WARM_UP_CALLS = 3


class Replayed(Generic[Inputs, Outputs]):
    """`step`, which draws from `generator`, as a graph. Each call overwrites the last outputs.

    The first few calls run as usual. So do those on inputs of another shape than the first, and
    all of them if `step` waits for the device, which a graph cannot hold.
    """

    def __init__(self, step: Callable[[Inputs], Outputs], generator: torch.Generator) -> None:
        self.step, self.generator = step, generator
        self.stream = torch.cuda.Stream(generator.device)
        self.shapes: list[torch.Size] = []
        self.calls, self.waits = 0, False
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, inputs: Inputs) -> Outputs:
        shapes = [part.shape for part in _parts(inputs)]
        self.shapes, self.calls = self.shapes or shapes, self.calls + 1
        with torch.cuda.device(self.generator.device):
            if self.calls <= _WARM_UP_CALLS:
                return self._warm_up(inputs)
            if self.waits or shapes != self.shapes:
                return self.step(inputs)
            self.graph = self.graph or self._record(inputs)
            for place, part in zip(_parts(self.inputs), _parts(inputs), strict=True):
                place.copy_(part)
            self.graph.replay()
            return self.outputs

    def _warm_up(self, inputs: Inputs) -> Outputs:
        self.stream.wait_stream(torch.cuda.current_stream())
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                with torch.cuda.stream(self.stream):
                    outputs = self.step(inputs)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        self.waits = any("called a synchronizing" in str(each.message) for each in caught)
        torch.cuda.current_stream().wait_stream(self.stream)
        return outputs

    def _record(self, inputs: Inputs) -> torch.cuda.CUDAGraph:
        copies = tuple(part.clone() for part in _parts(inputs))
        self.inputs = cast(Inputs, copies if isinstance(inputs, tuple) else copies[0])
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self.generator)
        # A worker's other threads may use the device meanwhile.
        with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
            self.outputs = self.step(self.inputs)
        return graph


def _parts(inputs: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return inputs if isinstance(inputs, tuple) else (inputs,)
