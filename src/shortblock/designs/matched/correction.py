"""What `matched` learns on top of its metric, for links that the loop's model does not fit."""

import torch
from torch import Tensor, nn

from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.identity import Identity
from shortblock.designs.matched.receiver import TINY, Perceptron, aligned

_WIDTH = 64


class Correction(nn.Module):
    """Three parts, all of which start as the identity.

    A map of I and Q undoes the destination's imbalance. A map and a compression of the symbols
    give those that the source really sends. A small network then rescales and shifts each LLR.
    """

    def __init__(self, k: int, n: int, coherent: bool) -> None:
        super().__init__()
        self.coherent = coherent
        self.destination = nn.Parameter(torch.eye(2, dtype=torch.float32))
        self.source = nn.Parameter(torch.eye(2, dtype=torch.float32))
        self.compression = nn.Parameter(torch.zeros((), dtype=torch.float32))
        self.network = Perceptron([3 * n + k + (3 if coherent else 1), _WIDTH, _WIDTH, 2 * k])

    def received(self, y: Tensor) -> Tensor:
        return torch.view_as_complex(matmul(torch.view_as_real(y), self.destination))

    def sent(self, pairs: Tensor) -> Tensor:
        """Symbols as real pairs `[..., 2]`."""
        energy = pairs.square().sum(-1, keepdim=True)
        return matmul(pairs, self.source) * torch.exp(-self.compression * energy / (1 + energy))

    def forward(self, llr: Tensor, y: Tensor, csi: CSI) -> Tensor:
        signal, hops = aligned(y, csi, self.coherent)
        if not self.coherent:
            signal = signal.times_conjugate(signal.at(0).polar()[1])
        power = signal.energy().mean(0) + TINY
        unit: SplitComplex = signal.scaled(power.rsqrt())
        levels = (torch.stack([power, *hops]).add(TINY).log() / 4 + 1).clamp(-4, 5)
        features = torch.cat([*unit, unit.energy() - 1, (llr.T / 4).tanh(), levels])
        scale, shift = self.network(features).T.chunk(2, 1)
        return torch.addcmul(shift, llr, scale.clamp(-8, 1).exp2())

    def declared_identity(self) -> Identity:
        return Identity("Correction", coherent=self.coherent)
