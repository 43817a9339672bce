"""The `vae` receiver's loss and its gradient in one pass, a cache-sized tile at a time."""

from typing import Any

import torch
from torch import Tensor

from shortblock.batching import shared_out, tiles
from shortblock.modems.dense import EluNetwork, product
from shortblock.receivers.posterior import mass_of

_LEAST_COMPLEMENT = 1e-6  # of 1 − p, which float32 cannot resolve much further


def softmax_loss(inputs: Tensor, labels: Tensor, tile: int, *weights: Tensor) -> Tensor:
    """The mean binary cross-entropy of the softmax of an `EluNetwork` to one-hot `labels`."""
    if not torch.is_grad_enabled():
        weights = tuple(map(Tensor.detach, weights))
    loss: Tensor = _Loss.apply(inputs, labels, tile, *weights)  # type: ignore[no-untyped-call]
    return loss


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, labels: Tensor, tile: int, *weights: Tensor) -> Tensor:
        first, last, _ = weights
        network, entries = EluNetwork(*weights), len(last) * len(labels)

        def one_tile(rows: slice) -> tuple[Tensor, ...]:
            x, label = inputs[:, rows].contiguous(), labels[None, rows]
            scores, slope, bend = network(x)
            p = mass_of(scores)
            p.div_(p.sum(0))
            # The loss is −Σ ln q, where q is p at the label and 1 − p elsewhere.
            q = (1 - p).clamp_min_(_LEAST_COMPLEMENT).scatter_(0, label, p.gather(0, label))
            likelihood = q.prod(0)
            if not any(ctx.needs_input_grad):
                return (likelihood,)
            # With r = p·∂loss/∂p, the softmax passes back r − p·Σr.
            flow = torch.div(p, q, out=q).scatter_(0, label, -1.0)
            flow.addcmul_(p, flow.sum(0), value=-1)
            through_bend = product(flow, bend)
            inner = slope.mul_(product(flow.T.contiguous(), last))
            parts = [product(x, inner), through_bend, flow @ x.T]
            return likelihood, product(inner, first).T, *parts

        likelihoods, *gradients = zip(*shared_out(one_tile, tiles(len(labels), tile)), strict=True)
        if gradients:
            to_inputs, *sums = gradients
            to_first, through_bend, through_bypass = (torch.stack(parts).sum(0) for parts in sums)
            to_bias = through_bypass[:, -1]
            to_last = torch.addmm(through_bend, through_bypass, first.T).sub_(to_bias[:, None])
            ctx.save_for_backward(torch.cat(to_inputs, 1), to_first.T, to_last, to_bias)
            ctx.entries = entries
        return torch.cat(likelihoods).log().sum() / -entries

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        scale = gradient / ctx.entries
        to_inputs, *to_weights = (scale * saved for saved in ctx.saved_tensors)
        return to_inputs, None, None, *to_weights
