"""The 5G NR LDPC code, with a layered sum-product decoder.

Sionna builds the parity-check matrix. It is quasi-cyclic: the Z checks of one base row share no
bit, so they are one *layer*, updated at once. Words are held as `[bits, frames]`, which makes
every gather a copy of whole rows and every other step a flat vector operation.
"""

import warnings
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from shortblock.core.errors import InputError, import_extra, whole_number
from shortblock.core.identity import Identity

PAPER_BITS = 3872
MAX_ITERATIONS = 50
# A frame is given up when some iterations in a row leave its checks no better satisfied. A short
# one often wanders for long and then decodes, so it is given more of them.
_PATIENCE, _PATIENCE_BITS, _PROGRESS = 8, 80_000, 0.002
_CORE_LAYERS = 4
# Messages end at ±14.5 and beliefs at ±60, so that no product of the two leaves float32.
_CERTAINTY, _BELIEF_LIMIT, _INPUT_LIMIT = 1 - 1e-6, 1e26, 30.0
_EDGES_AT_ONCE = {"cpu": 8_000_000, "cuda": 200_000_000}


def checked_size(k: object = None, n: object = None) -> tuple[int, int]:
    """Information and coded bits that the 5G code takes. What is left out follows from rate 1/3.

    >>> checked_size(), checked_size(k=100), checked_size(n=1000)
    ((3872, 11616), (100, 300), (334, 1000))
    """
    coded = None if n is None else whole_number("outer_n", n, 13, 3 * 8448)
    if k is None:
        k = PAPER_BITS if coded is None else max(-(-coded // 3), 12)
    bits = whole_number("outer_k", k, 12, 8448)
    coded = coded or 3 * bits
    low, high = -(-bits * 20 // 19), bits * (5 if bits <= 3840 else 3)
    if not low <= coded <= high:
        raise InputError(
            f"the 5G code has no rate {bits}/{coded}: at outer_k {bits}, outer_n must be from "
            f"{low} to {high} (rate 0.95 to 1/{high // bits})"
        )
    if bits > 3824 and 3 * bits < coded < 4 * bits:  # base graph 1 applies, and ends at rate 1/3
        raise InputError(
            f"the 5G code has no rate {bits}/{coded}: at outer_k {bits}, outer_n must be at most "
            f"{3 * bits} or at least {4 * bits}"
        )
    return bits, coded


class _Graph(NamedTuple):
    layers: list[Tensor]
    """For each base row, the bits `[degree, Z]` in each of its Z checks."""
    sent: Tensor
    """`[n]`: the bit of the full word at each place of the codeword."""
    first_parity: Tensor
    """`[Z]`: the one parity bit that is left in the sum of the four core layers."""


@cache
def _graph(k: int, n: int) -> _Graph:
    # Importing Sionna reseeds torch, and it warns of rates above the standard's 948/1024.
    with torch.random.fork_rng(range(torch.cuda.device_count())), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code = import_extra("sionna.phy.fec.ldpc", "ldpc").LDPC5GEncoder(k, n, device="cpu")
    z, checks = code.z, code.pcm.sorted_indices()
    # The first 2Z bits are punctured, and those from k to k_ldpc are fillers, always zero.
    sent = np.r_[2 * z : k, code.k_ldpc : code.n_ldpc][:n]
    # A layer past the core ends in a parity bit of its own. If that is not sent, it says nothing.
    rows = max((sent[-1] - code.k_ldpc) // z + 1, _CORE_LAYERS)
    layers = [checks[row * z : (row + 1) * z].indices.reshape(z, -1).T for row in range(rows)]
    core = checks[: _CORE_LAYERS * z, code.k_ldpc : code.k_ldpc + z].toarray()
    first_parity = code.k_ldpc + (core.reshape(-1, z, z).sum(0) % 2).argmax(1)
    *tensors, sent, first_parity = (torch.tensor(a).long() for a in (*layers, sent, first_parity))
    return _Graph([layer.contiguous() for layer in tensors], sent, first_parity)


class LdpcCode(nn.Module):
    """The 5G NR code of `k` information bits and `n` coded bits, bit for bit as Sionna's."""

    edges: Tensor
    sent: Tensor
    first_parity: Tensor

    def __init__(self, k: int | None = None, n: int | None = None) -> None:
        super().__init__()
        self.k, self.n = checked_size(k, n)
        graph = _graph(self.k, self.n)
        self.z = len(graph.first_parity)
        self.degrees = [len(layer) for layer in graph.layers]
        edges = torch.cat(graph.layers)
        self.length = int(edges.max()) + 1
        self.fillers = slice(self.k, int(graph.first_parity.min()))
        self.register_buffer("edges", edges, persistent=False)
        self.register_buffer("sent", graph.sent, persistent=False)
        self.register_buffer("first_parity", graph.first_parity, persistent=False)

    def encode(self, bits: Tensor) -> Tensor:
        """Zeros and ones `[frames, k]` → uint8 `[frames, n]`, by back-substitution."""
        word = torch.zeros(self.length, len(bits), dtype=torch.uint8, device=bits.device)
        word[: self.k] = bits.to(torch.uint8).T
        layers = self.edges.split(self.degrees)
        word[self.first_parity] = _parity(word, torch.cat(layers[:_CORE_LAYERS]))
        # The last core layer holds by then, and each of the others has one unknown bit, its last.
        for layer in (*layers[: _CORE_LAYERS - 1], *layers[_CORE_LAYERS:]):
            word.index_copy_(0, layer[-1], _parity(word, layer[:-1]))
        return word.index_select(0, self.sent).T

    @torch.no_grad()
    def decode(self, llr: Tensor, iterations: int = MAX_ITERATIONS) -> tuple[Tensor, Tensor]:
        """LLRs `[frames, n]` → LLRs `[frames, k]`, and which frames reached a codeword."""
        decoded = llr.new_empty(len(llr), self.k)
        solved = torch.zeros(len(llr), dtype=torch.bool, device=llr.device)
        most = max(_EDGES_AT_ONCE.get(llr.device.type, 0) // self.edges.numel(), 16)
        tiles = -(-len(llr) // most)
        for tile in range(tiles):
            rows = slice(len(llr) * tile // tiles, len(llr) * (tile + 1) // tiles)
            self._decode_tile(llr[rows], iterations, decoded[rows], solved[rows])
        return decoded, solved

    def _decode_tile(self, llr: Tensor, iterations: int, decoded: Tensor, solved: Tensor) -> None:
        # Beliefs and messages are odds, P(0)/P(1), so that no step needs tanh or a logarithm.
        odds = llr.new_ones(self.length, len(llr))
        odds.index_copy_(0, self.sent, llr.clamp(-_INPUT_LIMIT, _INPUT_LIMIT).neg_().exp_().T)
        odds[self.fillers] = _BELIEF_LIMIT
        messages = llr.new_ones(*self.edges.shape, len(llr))
        layers = self.edges.split(self.degrees)
        # The core checks every information bit. Only a short one is ever met by a wrong word.
        checked = layers[:_CORE_LAYERS] if self.z >= 64 else layers
        frames = torch.arange(len(llr), device=llr.device)
        best, idle = llr.new_full((len(llr),), -1.0), torch.zeros_like(frames)
        running, patience = torch.ones_like(solved), max(_PATIENCE, _PATIENCE_BITS // self.n)

        for iteration in range(1, iterations + 1):
            agreement = llr.new_zeros(self.z, len(frames))
            for layer, own in zip(layers, messages.split(self.degrees), strict=True):
                agreement += _update_layer(odds, layer.flatten(), own)
            # A belief of exactly 1 is no decision, though as a zero it would meet every check.
            ones = (odds < 1).view(torch.uint8)
            unmet = reduce(torch.bitwise_or, (_parity(ones, layer) for layer in checked))
            met = (unmet.amax(0) == 0) & ((odds[: 2 * self.z] - 1).abs_().amin(0) > 0)
            score = agreement.mean(0) / len(layers)
            better = score > best + _PROGRESS
            best, idle = torch.where(better, score, best), torch.where(better, 0, idle + 1)
            ended = running & (met | (idle >= patience) | (iteration == iterations))
            if not len(columns := ended.nonzero()[:, 0]):
                continue
            decoded[frames[columns]] = -odds[: self.k].index_select(1, columns).log_().T
            solved[frames[columns]] = met[columns]
            running &= ~ended
            kept = running.nonzero()[:, 0]
            if not len(kept):
                return
            # Dropping columns costs about half an iteration, so it waits until it pays.
            if len(kept) <= 0.7 * len(frames):
                odds = odds.index_select(1, kept)
                messages = messages.flatten(0, 1).index_select(1, kept).unflatten(0, (-1, self.z))
                frames, best, idle, running = frames[kept], best[kept], idle[kept], running[kept]

    def declared_identity(self) -> Identity:
        return Identity("LdpcCode", k=self.k, n=self.n, z=self.z, length=self.length)


def _update_layer(odds: Tensor, bits: Tensor, messages: Tensor) -> Tensor:
    """One sum-product step, in place. Returns P(met) − P(not met) of each check, `[Z, frames]`.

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


def _parity(word: Tensor, bits: Tensor) -> Tensor:
    """The sum modulo 2 of `word[bits]` over the first axis of `bits` `[degree, Z]`."""
    gathered: Tensor = word.index_select(0, bits.flatten()).unflatten(0, bits.shape)
    return gathered.sum(0, dtype=torch.uint8).bitwise_and_(1)
