"""Layered sum-product decoding of a sparse code.

The checks of one *layer* share no bit, and are updated at once. Words are held as
`[bits, frames]`, which makes every gather a copy of whole rows and every other step a flat vector
operation. Beliefs and messages are odds, P(0)/P(1), so that no step needs tanh or a logarithm.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from shortblock.fec.code import Decoder
from shortblock.fec.gf2 import Matrix

MAX_ITERATIONS = 50
# A frame is given up when some iterations in a row leave its checks no better satisfied. A short
# one often wanders for long and then decodes, so it is given more of them.
_PATIENCE, _PATIENCE_BITS, _PROGRESS = 8, 80_000, 0.002
# Messages end at ±14.5 and beliefs at ±60, so that no product of the two leaves float32.
_CERTAINTY, _BELIEF_LIMIT, _INPUT_LIMIT = 1 - 1e-6, 1e26, 30.0
# On a CPU, then on a GPU: the messages held at once, and the iterations of a stage. After each
# stage the host reads which frames have ended, and a GPU has to wait for that.
_EDGES_AT_ONCE, _STAGE = (8_000_000, 400_000_000), (1, 5)


class BeliefPropagation(Decoder):
    """Its LLRs are beliefs, which grow too large on a graph with cycles.

    Args:
        layers: For each layer, the bits `[degree, checks]` of the full word in each check.
        sent: `[n]`: the bit of the full word at each place of the codeword.
        information: `[k]`: the bits of the full word that are the message.
        zeros: The bits of the full word that are always zero.
        checked: How many layers tell that a word is decoded; all by default.
    """

    name = "bp"
    edges: Tensor
    sent: Tensor
    information: Tensor
    erased: Tensor

    def __init__(
        self,
        layers: Sequence[Tensor],
        sent: Tensor,
        information: Tensor,
        zeros: slice = slice(0),
        checked: int | None = None,
    ) -> None:
        super().__init__()
        self.shapes, self.zeros, self.checked = [layer.shape for layer in layers], zeros, checked
        edges = torch.cat([layer.flatten() for layer in layers])
        self.length = int(max(edges.max(), sent.max())) + 1
        erased = information[~torch.isin(information, sent)]
        indices = {"edges": edges, "sent": sent, "information": information, "erased": erased}
        for name, values in indices.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, llr: Tensor) -> Tensor:
        return self.propagate(llr)[0]

    def posterior(self, llr: Tensor) -> Tensor:
        return self.propagate(llr, self.sent)[0]

    @torch.no_grad()
    def propagate(self, llr: Tensor, wanted: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The LLRs of the `wanted` bits, by default the message, and which frames were solved."""
        wanted = self.information if wanted is None else wanted
        most = max(_EDGES_AT_ONCE[not llr.is_cpu] // len(self.edges), 16)
        tiles = llr.tensor_split(max(-(-len(llr) // most), 1))
        odds, solved = zip(*(self._iterate(tile, wanted) for tile in tiles), strict=True)
        return torch.cat(odds).log_().neg_(), torch.cat(solved)

    def _iterate(self, llr: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        odds = llr.new_ones(self.length, len(llr))
        odds.index_copy_(0, self.sent, llr.clamp(-_INPUT_LIMIT, _INPUT_LIMIT).neg_().exp_().T)
        odds[self.zeros].fill_(_BELIEF_LIMIT)
        messages = llr.new_ones(len(self.edges), len(llr))
        layers, own = self._by_layer(self.edges), self._by_layer(messages)
        edges, checks = [bits.flatten() for bits in layers], sum(size for _, size in self.shapes)
        frames = torch.arange(len(llr), device=llr.device)
        running = torch.ones_like(frames, dtype=torch.bool)
        result, solved = llr.new_empty(len(llr), len(wanted)), ~running
        best, idle = llr.new_full(frames.shape, -1.0), torch.zeros_like(frames)
        patience, left = max(_PATIENCE, _PATIENCE_BITS // len(self.sent)), len(llr)

        for iteration in range(1, MAX_ITERATIONS + 1):
            agreement = [
                _update_layer(odds, *layer).sum(0) for layer in zip(edges, own, strict=True)
            ]
            score = torch.stack(agreement).sum(0) / checks
            better = score > best + _PROGRESS
            best, idle = score.where(better, best), (idle + 1).masked_fill_(better, 0)
            if iteration % _STAGE[not llr.is_cpu]:
                continue
            met = self._meets_checks(odds, layers)
            ended = running & (met | (idle >= patience) | (iteration == MAX_ITERATIONS))
            if count := int(ended.sum()):
                columns = _places(ended, count)
                result[frames[columns]] = odds[wanted[:, None], columns].T
                solved[frames[columns]] = met[columns]
                running &= ~ended
            if not (left := left - count):
                break
            # Dropping columns costs about half an iteration, so it waits until it pays.
            if left <= 0.7 * len(frames):
                kept = _places(running, left)
                odds, messages = odds.index_select(1, kept), messages.index_select(1, kept)
                own = self._by_layer(messages)
                frames, best, idle, running = frames[kept], best[kept], idle[kept], running[kept]
        return result, solved

    def _by_layer(self, values: Tensor) -> list[Tensor]:
        parts = values.split([shape.numel() for shape in self.shapes])
        return [part.unflatten(0, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _meets_checks(self, odds: Tensor, layers: list[Tensor]) -> Tensor:
        ones = (odds < 1).view(torch.uint8)
        met = torch.cat([parity(ones, bits) for bits in layers[: self.checked]]).amax(0) == 0
        if len(self.erased):
            # A belief of exactly 1 is no decision, though as a zero it would meet every check.
            met &= odds.index_select(0, self.erased).sub_(1).abs_().amin(0) > 0
        return met


def _places(flags: Tensor, count: int) -> Tensor:
    """Where the `count` true `flags` are. Unlike `nonzero`, it does not wait for the device."""
    return flags.byte().argsort(descending=True, stable=True)[:count]


def _update_layer(odds: Tensor, bits: Tensor, messages: Tensor) -> Tensor:
    """One layer's step, in place. Returns P(met) − P(not met) of each check, `[checks, frames]`.

    With q a bit's odds without this check's message, t = (q − 1)/(q + 1) = tanh(ln q / 2), and
    P the product of t over the check, the new message is (1 + P/t)/(1 − P/t) = (t + P)/(t − P).
    """
    q = odds.index_select(0, bits).view_as(messages).div_(messages)
    # The offset keeps an erased bit's t from 0, and is too small to cancel any other.
    t = (q - 1).div_(torch.add(q, 1, out=messages)).add_(1e-10)
    product = t.prod(0).mul_(_CERTAINTY)
    torch.add(t, product, out=messages).div_(t.sub_(product))
    q.mul_(messages).clamp_(1 / _BELIEF_LIMIT, _BELIEF_LIMIT)
    odds.index_copy_(0, bits, q.flatten(0, 1))
    return product


def parity(word: Tensor, bits: Tensor) -> Tensor:
    """The sum modulo 2 of `word[bits]` over the first axis of `bits` `[degree, checks]`."""
    gathered = word.index_select(0, bits.flatten()).view(*bits.shape, word.shape[1])
    return gathered.sum(0, dtype=torch.uint8).bitwise_and_(1)


def layers_of(checks: Matrix) -> list[Tensor]:
    """The rows of a parity-check matrix, each put in the first layer of its degree that it fits."""
    layers: dict[int, list[tuple[set[int], list[list[int]]]]] = defaultdict(list)
    for bits in filter(None, (np.flatnonzero(row).tolist() for row in checks)):
        fitting = (layer for layer in layers[len(bits)] if layer[0].isdisjoint(bits))
        if (layer := next(fitting, None)) is None:
            layers[len(bits)].append(layer := (set(), []))
        layer[0].update(bits)
        layer[1].append(bits)
    return [torch.tensor(rows).T for same in layers.values() for _, rows in same]
