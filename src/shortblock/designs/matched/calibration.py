"""LLR calibration: a block's LLRs at the size that they deserve, with the same signs."""

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.identity import Identity
from shortblock.designs.matched.receiver import TINY, Perceptron

_WIDTH = 16


class LlrCalibration(Perceptron):
    """Sets a scale and a ceiling for each block's LLRs, from summaries of it and of them.

    A receiver that is not told the noise level expects blocks as clean as those that it was
    trained on. In more noise its signs stay good, but it is far too sure of them.
    """

    def __init__(self, coherent: bool) -> None:
        super().__init__([9 if coherent else 7, _WIDTH, _WIDTH, 2])
        self.hops = ("h_sr", "h_rd") if coherent else ()

    def summary(self, llr: Tensor, y: Tensor, csi: CSI) -> Tensor:
        """`[features, blocks]`, for LLRs `[k, blocks]`."""
        signal, size = SplitComplex.of(y), llr.abs()
        energies = signal.energy()
        lag = signal.at(slice(1, None)).times_conjugate(signal.at(slice(-1))).total()
        explained = lag.energy() / (energies[:-1].sum(0) + TINY)
        powers = [energies.sum(0), explained, energies[0], energies[-1]]
        hops = [SplitComplex.of(csi.need(name)).energy() for name in self.hops]
        sizes = [size.mean(0), size.amin(0) + 0.1, size.amax(0)]
        logs = torch.stack([*powers, *hops, *sizes]).add_(TINY).log()
        return torch.cat([logs[:1] / 4, (logs[1:4] - logs[0]) / 2, logs[4:] / 3]).clamp(-5, 4)

    def shrunk(self, llr: Tensor, summary: Tensor) -> Tensor:
        """LLRs `[k, blocks]` → llr / (a + b·|llr|), with a and b > 0."""
        a, b = self(summary).clamp(-12, 12).exp2()
        return llr / torch.addcmul(a, b, llr.abs(), value=1 / 16)

    def calibrated(self, llr: Tensor, y: Tensor, csi: CSI) -> Tensor:
        """LLRs `[blocks, k]`, in and out."""
        columns = llr.T.contiguous()
        return self.shrunk(columns, self.summary(columns, y, csi)).T

    def declared_identity(self) -> Identity:
        return Identity("Tempering")
