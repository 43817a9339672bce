"""The `matched` design for blocks too large to list: a learned trellis code."""

import math
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn

from shortblock.compute.split_complex import SplitComplex
from shortblock.compute.tiles import in_batches
from shortblock.core.csi import CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.identity import Identity
from shortblock.core.units import from_db
from shortblock.designs.matched.model import LearnedForRelay
from shortblock.designs.matched.receiver import BeliefNetwork
from shortblock.detection.bcjr import trellis_llrs
from shortblock.modulation.power import limit_peak, normalise
from shortblock.modulation.textbook import psk, qam
from shortblock.modulation.trellis import Trellis

MAX_TRELLIS_BITS = 64
# In a fade, a PSK symbol of so many bits needs about this energy for its share of the errors.
_STARTING_ENERGY = (1.3, 0.6, 1.0, 1.9, 3.0)


class TrellisModem(LearnedForRelay):
    """Each use sends a learned symbol, chosen by its own bits and the `memory` bits before them.

    Training starts from uncoded Gray symbols, which are close to the best under one fade, and
    learns each use's energy, its constellation, and a small shift for each branch. Under `block`
    power each use has a constant modulus, so every codeword has the same energy.
    """

    design = "matched-trellis"
    places: Tensor
    starts: Tensor

    def __init__(
        self,
        k: int,
        n: int,
        coherent: bool = True,
        power: str = "block",
        peak: float | None = None,
        correction: bool = False,
        tempered: bool = False,
        memory: int = 4,
    ) -> None:
        super().__init__(
            whole_number("k", k, 1, MAX_TRELLIS_BITS),
            n,
            coherent,
            power,
            peak,
            correction,
            tempered,
        )
        if peak is not None and self.power != "block":
            raise InputError("a trellis code takes a peak limit under block power only")
        memory = whole_number("memory", memory, 1, 8)
        self.trellis = Trellis.spread(self.k, self.n, memory, pilot=not coherent)
        fresh, branches = self.trellis.fresh, self.trellis.branches
        self.register_buffer("places", self.trellis.places(), persistent=False)
        self.register_buffer(
            "starts", torch.tensor([0, *accumulate(branches[:-1])]), persistent=False
        )

        def start(bits: int) -> Tensor:
            points = qam(bits) if bits == 4 and self.power == "average" else psk(bits)
            turned = points * torch.exp(2j * math.pi * torch.rand(()))
            return torch.view_as_real(turned) + 0.03 * torch.randn(2**bits, 2)

        self.points = nn.ParameterList(map(start, fresh))
        self.free = nn.Parameter(0.02 * torch.randn(sum(branches), 2))
        self.log_energy = nn.Parameter(torch.tensor([_STARTING_ENERGY[b] for b in fresh]).log())
        self.network = BeliefNetwork(self.n, coherent)

    def symbols(self) -> list[Tensor]:
        """Each use's symbol for each of its branches, as real pairs `[branches, 2]`."""
        energies = self.n * self.log_energy.softmax(0)
        if self.peak is not None:
            energies = limit_peak(energies, from_db(self.peak))
        shifts = self.free.split(self.trellis.branches)
        uses = []
        for points, shift, amplitude in zip(self.points, shifts, energies.sqrt(), strict=True):
            pairs = (shift.reshape(-1, *points.shape) + points).reshape(-1, 1, 2)
            unit = normalise(torch.view_as_complex(pairs), self.power)
            uses.append(amplitude * torch.view_as_real(unit)[:, 0])
        return uses

    def encode(self, bits: Tensor) -> Tensor:
        branches = (bits @ self.places).long() + self.starts
        pairs = torch.cat(self.symbols()).index_select(0, branches.flatten())
        return torch.view_as_complex(torch.unflatten(pairs, 0, (-1, self.n)))

    def metric_llrs(self, y: Tensor, csi: CSI) -> Tensor:
        symbols = [SplitComplex(*self.expected(use).unbind(1)) for use in self.symbols()]

        def work(rows: slice) -> Tensor:
            signal, belief = self.network.belief(y[rows], csi[rows])
            return trellis_llrs(signal, belief, self.trellis, symbols)

        return in_batches(work, y, (2**19 if y.is_cpu else 2**25) // max(self.trellis.branches))

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "memory": self.trellis.memory}

    def declared_identity(self) -> Identity:
        return Identity(
            "TrellisModem",
            k=self.k,
            n=self.n,
            coherent=self.coherent,
            power=self.power,
            peak=self.peak,
        )
