"""Dense layers for the published networks, on oneDNN where it is the fastest route."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from shortblock.compute.products import matmul, takes_onednn
from shortblock.compute.tiles import tiles
from shortblock.core.identity import Identity
from shortblock.detection.posterior import LOG2_E, mass_of

_WORTH_FUSING = 100_000  # multiply-adds
_CPU_TILE, _GPU_TILE = 1024, 2**17


def glorot_linear(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts as Keras starts one."""
    layer = nn.Linear(inputs, outputs, dtype=torch.float32)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def network_tile(width: int, device: torch.device) -> int:
    """How many rows a network whose widest layer has `width` units takes at a time."""
    return max((409_600 if device.type == "cpu" else 2**26) // width, 128)


def as_pairs(reals: Tensor, n: int) -> Tensor:
    """`[rows, 2n]` I/Q pairs in a row, or `[rows, n]` on the real axis → `[rows, n, 2]`."""
    parts = reals.unflatten(1, (n, -1))
    return parts if parts.shape[2] == 2 else nn.functional.pad(parts, (0, 1))


# The layers here are so thin that torch's own product is slow on them at any size.
product = partial(matmul, worth=_WORTH_FUSING)


class EluNetwork:
    """last·elu(first·x) + bias, arranged for speed. x has a column a symbol, and ends in ones.

    With m = min(z, 0), elu(z) = z − 1 + (exp(m) − m). The linear part bypasses the wide layer,
    and the bend takes two passes over it. Exponents are in base 2, as exp2 is the fast one.
    """

    def __init__(self, first: Tensor, last: Tensor, bias: Tensor) -> None:
        self.first, self.last = LOG2_E * first, LOG2_E * last
        offset = nn.functional.pad((bias - last.sum(1))[:, None], (first.shape[1] - 1, 0))
        self.bypass = torch.addmm(offset, last, first, beta=LOG2_E, alpha=LOG2_E)

    def hidden(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The ELU's slope exp(m), and its bend: both `[width, symbols]`."""
        low = product(self.first, x, negative_part=True)
        slope = low.exp2()
        fresh = slope.requires_grad or torch.compiler.is_compiling()
        return slope, torch.add(slope, low, alpha=-1 / LOG2_E, out=None if fresh else low)

    def scores(self, x: Tensor, bend: Tensor) -> Tensor:
        """The outputs times log2(e)."""
        return product(self.last, bend).addmm_(self.bypass, x)

    def masses(self, x: Tensor) -> Tensor:
        """The softmax of the outputs, unnormalised."""
        return mass_of(self.scores(x, self.hidden(x)[1]))


class TanhNetwork(nn.Module):
    """`[rows, sizes[0]]` → `[rows, sizes[-1]]`. The last layer is linear."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(glorot_linear(*pair) for pair in pairwise(sizes))
        self.size = sum(inputs * outputs for inputs, outputs in pairwise(sizes))

    def forward(self, x: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """`dtype` is that of the products on a CPU. Weights and gradients stay float32."""
        if not takes_onednn(x) or len(x) * self.size < _WORTH_FUSING:
            parts = [self._plain(x[rows]) for rows in tiles(x.shape[0], _GPU_TILE)]
            return parts[0] if len(parts) == 1 else torch.cat(parts)
        parameters = [tensor for layer in self.layers for tensor in (layer.weight, layer.bias)]
        keep = torch.is_grad_enabled() and any(t.requires_grad for t in (x, *parameters))
        output: Tensor = _Fused.apply(x, dtype, keep, *parameters)  # type: ignore[no-untyped-call]
        return output

    def _plain(self, x: Tensor) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(x.tanh() if index else x)
        return x

    def declared_identity(self) -> Identity:
        return Identity("TanhNetwork", size=self.size)


class _Fused(torch.autograd.Function):
    """All layers on one tile of rows, then on the next, so that activations stay in cache.

    oneDNN applies tanh as it writes each product, ten times faster than torch's own tanh.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, dtype: torch.dtype, keep: bool, *parameters: Tensor) -> Any:
        weights, biases = [weight.to(dtype) for weight in parameters[::2]], parameters[1::2]
        activations = ["tanh"] * (len(weights) - 1) + ["none"]
        kept, outputs = [], []
        for rows in tiles(len(x), _CPU_TILE):
            hidden = x[rows].to(dtype).contiguous()
            for weight, bias, activation in zip(weights, biases, activations, strict=True):
                if keep:
                    kept.append(hidden)
                hidden = torch.ops.mkldnn._linear_pointwise.default(
                    hidden, weight, bias, activation, [], ""
                )
            outputs.append(hidden)
        ctx.depth = len(weights)
        ctx.save_for_backward(*weights, *kept)
        return torch.cat(outputs).float()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> Any:
        saved, depth = ctx.saved_tensors, ctx.depth
        totals: list[Tensor] = []
        upstream = []
        for tile, rows in enumerate(tiles(len(gradient), _CPU_TILE), start=1):
            flow, parts = gradient[rows].to(saved[0].dtype), []
            for layer in reversed(range(depth)):
                hidden = saved[tile * depth + layer]
                parts += [flow.sum(0).float(), matmul(flow.T, hidden).float()]
                if layer or ctx.needs_input_grad[0]:
                    flow = matmul(flow, saved[layer])
                if layer:
                    torch.ops.aten.tanh_backward.grad_input(flow, hidden, grad_input=flow)
            totals = list(map(Tensor.add_, totals, parts)) or parts
            upstream.append(flow)
        x = torch.cat(upstream).float() if ctx.needs_input_grad[0] else None
        return x, None, None, *reversed(totals)
