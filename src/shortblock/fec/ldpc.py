"""The 5G NR LDPC code.

Sionna builds the parity-check matrix. It is quasi-cyclic: the Z checks of one base row share no
bit, so they are one layer, for the encoder and for belief propagation.
"""

import warnings
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortblock.core.errors import InputError, import_extra, whole_number
from shortblock.core.identity import Identity
from shortblock.fec.belief_propagation import BeliefPropagation, parity
from shortblock.fec.code import Code, Decoder
from shortblock.fec.linear import general_decoder

PAPER_BITS = 3872
_CORE_LAYERS = 4


def checked_size(k: object = None, n: object = None) -> tuple[int, int]:
    """Information and coded bits that the 5G code takes. What is left out follows from rate 1/3.

    >>> checked_size(), checked_size(k=100), checked_size(n=1000)
    ((3872, 11616), (100, 300), (334, 1000))
    """
    coded = None if n is None else whole_number("the coded bits of ldpc", n, 13, 3 * 8448)
    if k is None:
        k = PAPER_BITS if coded is None else max(-(-coded // 3), 12)
    bits = whole_number("the information bits of ldpc", k, 12, 8448)
    coded = coded or 3 * bits
    low, high = -(-bits * 20 // 19), bits * (5 if bits <= 3840 else 3)
    if not low <= coded <= high:
        raise InputError(
            f"the 5G code has no rate {bits}/{coded}: at {bits} information bits, send from "
            f"{low} to {high} coded bits (rate 0.95 to 1/{high // bits})"
        )
    if bits > 3824 and 3 * bits < coded < 4 * bits:  # base graph 1 applies, and ends at rate 1/3
        raise InputError(
            f"the 5G code has no rate {bits}/{coded}: at {bits} information bits, send at most "
            f"{3 * bits} or at least {4 * bits} coded bits"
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


def _is_decodable(k: int, n: int) -> bool:
    """Whether belief propagation recovers the punctured bits when there is no noise.

    A check gives away a bit once it knows all its others. At high rates too few parity bits are
    sent for that to reach them all.
    """
    graph = _graph(k, n)
    unknown = torch.ones(max(int(layer.max()) for layer in graph.layers) + 1, dtype=torch.bool)
    unknown[graph.sent] = unknown[k : graph.first_parity.min()] = False
    before = None
    while before != (before := int(unknown.sum())):
        for layer in graph.layers:
            unknown[layer[:, unknown[layer].sum(0) == 1]] = False
    return not unknown[:k].any()


class LdpcCode(Code):
    """The 5G NR code, bit for bit as Sionna's.

    Args:
        n: The coded bits; three times `k` by default.
        k: The information bits; a third of `n` by default, or else 3,872.
    """

    edges: Tensor
    sent: Tensor
    first_parity: Tensor

    def __init__(self, n: int | None = None, k: int | None = None) -> None:
        k, n = checked_size(k, n)
        if not _is_decodable(k, n):
            least = next(more for more in count(n + 1) if _is_decodable(k, more))
            raise InputError(
                f"the 5G code of rate {k}/{n} punctures more bits than its decoder can recover, "
                f"even without noise: at {k} information bits, send at least {least} coded bits"
            )
        super().__init__(f"ldpc-{n}-{k}", k, n)
        graph = _graph(k, n)
        self.z = len(graph.first_parity)
        self.degrees = [len(layer) for layer in graph.layers]
        edges = torch.cat(graph.layers)
        self.length = int(edges.max()) + 1
        self.register_buffer("edges", edges, persistent=False)
        self.register_buffer("sent", graph.sent, persistent=False)
        self.register_buffer("first_parity", graph.first_parity, persistent=False)
        self.decoder = self.decoder_named(None)

    def forward(self, bits: Tensor) -> Tensor:
        word = torch.zeros(self.length, len(bits), dtype=torch.uint8, device=bits.device)
        word[: self.k] = bits.to(torch.uint8).T
        layers = self.edges.split(self.degrees)
        word[self.first_parity] = parity(word, torch.cat(layers[:_CORE_LAYERS]))
        # The last core layer holds by then, and each of the others has one unknown bit, its last.
        for layer in (*layers[: _CORE_LAYERS - 1], *layers[_CORE_LAYERS:]):
            word.index_copy_(0, layer[-1], parity(word, layer[:-1]))
        return word.index_select(0, self.sent).T

    def decoder_named(self, name: str | None) -> Decoder:
        if name not in (None, "bp"):
            return general_decoder(self, name, "bp")
        graph = _graph(self.k, self.n)
        fillers = slice(self.k, int(graph.first_parity.min()))
        # The core checks every information bit. Only a short one is ever met by a wrong word.
        checked = _CORE_LAYERS if self.z >= 64 else None
        return BeliefPropagation(graph.layers, graph.sent, torch.arange(self.k), fillers, checked)

    def declared_identity(self) -> Identity:
        other = None if self.decoder.name == "bp" else self.decoder.name
        return Identity("LdpcCode", k=self.k, n=self.n, z=self.z, length=self.length, decoder=other)
