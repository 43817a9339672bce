"""The `matched` design for blocks too large to list: a learned trellis code."""

import math
from functools import cached_property
from itertools import accumulate
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from shortblock.compute.products import matmul
from shortblock.core.errors import InputError, whole_number
from shortblock.core.identity import Identity
from shortblock.core.units import from_db
from shortblock.designs.matched.decoding import Beliefs
from shortblock.designs.matched.gain_network import GainNetwork
from shortblock.designs.matched.model import LearnedForRelay, Options
from shortblock.designs.matched.receiver import BeliefNetwork
from shortblock.designs.matched.symbol_metrics import symbol_metrics, symbol_moments
from shortblock.detection.bcjr import TrellisSearch
from shortblock.detection.search import Search
from shortblock.fec.trellis import TailBitingTrellis
from shortblock.modulation.power import limit_peak, normalise
from shortblock.modulation.textbook import psk, qam
from shortblock.modulation.trellis import Trellis

MAX_TRELLIS_BITS = 64
# In a fade, a PSK symbol of so many bits needs about this energy for its share of the errors.
_STARTING_ENERGY = (1.3, 0.6, 1.0, 1.9, 3.0)
_SILENCE = 0.01


class TrellisModem(LearnedForRelay):
    """Each use sends a learned symbol, chosen by its own bits and the `memory` bits before them.

    Training starts from uncoded Gray symbols, which are close to the best under one fade, and
    learns each use's energy, its constellation, and a small shift for each branch. Under `block`
    power each use has a constant modulus, so every codeword has the same energy. A `sparse`
    one starts from QPSK with silent uses between, and not from BPSK.
    """

    design = "matched-trellis"
    places: Tensor
    starts: Tensor

    def __init__(
        self, k: int, n: int, memory: int = 4, sparse: bool = False, **options: Unpack[Options]
    ) -> None:
        super().__init__(whole_number("k", k, 1, MAX_TRELLIS_BITS), n, **options)
        power = self.constraint.power
        if self.constraint.peak is not None and power != "block":
            raise InputError("a trellis code takes a peak limit under block power only")
        memory, self.sparse = whole_number("memory", memory, 1, 8), sparse
        pilot = not self.coherent
        self.trellis = Trellis.spread(self.k, self.n, memory, pilot=pilot, sparse=sparse)
        fresh, branches = self.trellis.fresh, self.trellis.branches
        self.register_buffer("places", self.trellis.places(), persistent=False)
        self.register_buffer(
            "starts", torch.tensor([0, *accumulate(branches[:-1])]), persistent=False
        )

        def start(bits: int) -> Tensor:
            points = qam(bits) if bits == 4 and power == "average" else psk(bits)
            turn = torch.exp(2j * math.pi * torch.rand((), dtype=torch.float32))
            pairs = torch.view_as_real(points * turn)
            return pairs + 0.03 * torch.randn_like(pairs)

        self.points = nn.ParameterList(map(start, fresh))
        self.free = nn.Parameter(0.02 * torch.randn(sum(branches), 2, dtype=torch.float32))
        energies = [
            _SILENCE if sparse and t and not bits else _STARTING_ENERGY[bits]
            for t, bits in enumerate(fresh)
        ]
        self.log_energy = nn.Parameter(torch.tensor(energies, dtype=torch.float32).log())
        rule = self.gain_rule
        self.network = GainNetwork(rule) if rule else BeliefNetwork(self.n, self.coherent)

    def symbols(self) -> list[Tensor]:
        """Each use's symbol for each of its branches, as real pairs `[branches, 2]`."""
        energies = self.n * self.log_energy.softmax(0)
        if self.constraint.peak is not None:
            energies = limit_peak(energies, from_db(self.constraint.peak))
        shifts = self.free.split(self.trellis.branches)
        uses = []
        for points, shift, amplitude in zip(self.points, shifts, energies.sqrt(), strict=True):
            pairs = (shift.reshape(-1, *points.shape) + points).reshape(-1, 1, 2)
            unit = normalise(torch.view_as_complex(pairs), self.constraint.power)
            uses.append(amplitude * torch.view_as_real(unit)[:, 0])
        return uses

    def encode(self, bits: Tensor) -> Tensor:
        branches = matmul(bits, self.places).long() + self.starts
        pairs = torch.cat(self.symbols()).index_select(0, branches.flatten())
        return torch.view_as_complex(torch.unflatten(pairs, 0, (-1, self.n)))

    @property
    def beliefs(self) -> Beliefs:
        return self.network

    def search(self) -> Search:
        symbols = [self.expected(use) for use in self.symbols()]
        constant_modulus = self.constraint.power == "block"
        return TrellisSearch(self.trellis, symbols, constant_modulus=constant_modulus)

    def llrs(self, z: Tensor, precision: Tensor) -> Tensor:
        """LLRs from z = x + CN(0, 1/precision). The frame receiver calls this and `moments`."""
        return self._plain.bcjr(symbol_metrics(self._padded(), z, precision))

    def moments(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior mean and variance of each symbol."""
        symbols = self._padded()
        shares = self._plain.posteriors(symbol_metrics(symbols, z, precision))
        return symbol_moments(symbols, shares)

    @cached_property
    def _plain(self) -> TailBitingTrellis:
        """The same trellis for a decoder of links with no echo. No symbol reads a wrapped bit."""
        memory, fresh = self.trellis.memory, self.trellis.fresh
        sections = zip(fresh, self.trellis.branches, strict=True)
        labels = [np.arange(2 ** (memory + new)) % branches for new, branches in sections]
        return TailBitingTrellis(memory, fresh, labels)

    def _padded(self) -> Tensor:
        return nn.utils.rnn.pad_sequence(self.symbols(), batch_first=True).detach()

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "memory": self.trellis.memory, "sparse": self.sparse}

    def declared_identity(self) -> Identity:
        return self._identity("TrellisModem", sparse=self.sparse or None)
