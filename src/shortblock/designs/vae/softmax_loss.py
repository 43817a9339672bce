"""The `vae` receiver's loss and its gradient, a cache-sized tile at a time."""

from typing import Any

import torch
from torch import Tensor

from shortblock.compute.tiles import parallel_map, tiles
from shortblock.designs.dense import EluNetwork, product
from shortblock.detection.posterior import mass_of

_LEAST_COMPLEMENT = 1e-6  # of 1 − p, which float32 cannot resolve much further
_SIZE_STEP = 64  # oneDNN compiles a kernel for each size of product, so there must be few sizes


def softmax_loss(
    inputs: Tensor, labels: Tensor, weights: tuple[Tensor, ...], tile: int, *, screen: bool
) -> tuple[Tensor, Tensor]:
    """The mean binary cross-entropy of the softmax of an `EluNetwork` to one-hot `labels`.

    Also the share of symbols in doubt. For the others the label's probability is exactly 1 in
    float32, so their loss and gradient are lost in rounding. Late in training that can be nine in
    ten, and on a CPU it pays to `screen` them out with a forward pass.
    """
    if not torch.is_grad_enabled():
        weights = tuple(map(Tensor.detach, weights))
    loss, doubted = _Loss.apply(inputs, labels, tile, screen, *weights)  # type: ignore[no-untyped-call]
    return loss, doubted / len(labels)


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, labels: Tensor, tile: int, screen: bool, *weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        first, last, _ = weights
        network, learns = EluNetwork(*weights), any(ctx.needs_input_grad)
        ctx.entries, everything = len(last) * len(labels), inputs
        if screen:
            places = _places_in_doubt(network, inputs, labels, tile)
            inputs, labels = inputs.index_select(1, places), labels.index_select(0, places)
        back, down = last.T.contiguous(), first.T.contiguous()

        @torch.inference_mode()
        def one_tile(rows: slice) -> tuple[Tensor, ...]:
            x, label = inputs[:, rows].contiguous(), labels[None, rows]
            slope, bend = network.hidden(x)
            p = mass_of(network.scores(x, bend))
            p.div_(p.sum(0))
            # The loss is −Σ ln q, where q is p at the label and 1 − p elsewhere.
            q = (1 - p).clamp_min_(_LEAST_COMPLEMENT).scatter_(0, label, p.gather(0, label))
            likelihood = q.prod(0)
            if not learns:
                return (likelihood,)
            # With r = p·∂loss/∂p, the softmax passes back r − p·Σr.
            flow = torch.div(p, q, out=q).scatter_(0, label, -1.0)
            flow.addcmul_(p, flow.sum(0), value=-1)
            through_bend = product(bend, flow.T)
            inner = slope.mul_(product(back, flow))
            return likelihood, product(down, inner), product(x, inner.T), through_bend, flow @ x.T

        each = parallel_map if inputs.is_cpu else map
        parts, *gradients = zip(*each(one_tile, tiles(len(labels), tile)), strict=True)
        if learns:
            to_inputs = torch.cat(gradients[0], 1)
            if screen:
                to_inputs = torch.zeros_like(everything).index_copy_(1, places, to_inputs)
            to_first, through_bend, through_bypass = (
                sum(rest, one) for one, *rest in gradients[1:]
            )
            to_bias = through_bypass[:, -1]
            to_last = torch.addmm(through_bend.T, through_bypass, down).sub_(to_bias[:, None])
            ctx.gradients = to_inputs, to_first.T, to_last, to_bias
        losses = torch.cat(parts).log_()
        return losses.sum() / -ctx.entries, losses.count_nonzero()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        scale = gradients[0] / ctx.entries
        to_inputs, *to_weights = (scale * saved for saved in ctx.gradients)
        return to_inputs, None, None, None, *to_weights


def _places_in_doubt(network: EluNetwork, inputs: Tensor, labels: Tensor, tile: int) -> Tensor:
    """The symbols whose label is not certain, and a few others to round up their number."""

    @torch.inference_mode()
    def certainty(rows: slice) -> Tensor:
        mass = network.masses(inputs[:, rows].contiguous())
        return mass.gather(0, labels[None, rows])[0].div_(mass.sum(0))

    certain = torch.cat([certainty(rows) for rows in tiles(len(labels), tile)]) == 1
    doubted, others = (~certain).nonzero()[:, 0], certain[: 4 * _SIZE_STEP].nonzero()[:, 0]
    return torch.cat([doubted, others[: _SIZE_STEP - len(doubted) % _SIZE_STEP]])
