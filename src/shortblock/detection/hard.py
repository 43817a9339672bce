"""Paper A's conventional receiver: decide symbol by symbol, then correct by syndrome."""

import numpy as np
import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.labels import label_table, to_index
from shortblock.core.link import Link
from shortblock.core.receiver import Receiver
from shortblock.detection.knowledge import RelayKnowledge
from shortblock.detection.relay import mean_belief
from shortblock.modulation.textbook import Scheme, hamming_words


class HardReceiver(Receiver):
    """Its LLRs are ±1: a decision has no reliability."""

    name = "hard"
    decides_codewords = True
    table: Tensor
    labels: Tensor
    corrected: Tensor

    def __init__(self, scheme: Scheme, link: Link) -> None:
        super().__init__()
        self.scheme, self.link = scheme, link
        points = torch.view_as_real(scheme.points())
        table = torch.cat([2 * points, -points.square().sum(1, keepdim=True)], 1)
        self.register_buffer("table", table.T, persistent=False)
        self.register_buffer("labels", label_table(scheme.bits_per_symbol), persistent=False)
        # The code is perfect, so the nearest codeword is the one that the syndrome points to.
        nearest = torch.cdist(label_table(7), hamming_words(), p=1).argmin(1)
        self.register_buffer("corrected", label_table(4)[nearest], persistent=False)

    def forward(self, y: Tensor, csi: CSI, codebook: Tensor) -> Tensor:
        matched, power = self._matched(SplitComplex.of(y), csi)
        power = power.expand_as(matched.re)
        if y.ndim == 3:  # maximum-ratio combining of the antennas
            matched, power = matched.total(), power.sum(0)
        terms = torch.stack([*matched, power]).flatten(1)
        symbols = matmul(terms.T, self.table).argmax(1).reshape(matched.re.shape)
        bits = self.labels[symbols]
        if self.scheme.coded:
            return 2 * self.corrected[to_index(bits.permute(1, 2, 0))].flatten(1) - 1
        return 2 * bits[0] - 1

    def _matched(self, y: SplitComplex, csi: CSI) -> tuple[SplitComplex, Tensor]:
        """ḡ·y and |g|², for the gain g that the scheme takes as its reference."""
        # Points of equal energy are told apart by phase alone, so the size of g is not needed.
        unneeded = y.re.new_zeros(())
        if self.scheme.differential:
            return y.at(np.s_[..., 1:, :]).times_conjugate(y.at(np.s_[..., :-1, :])), unneeded
        if self.link.channel == "awgn" and csi.h is None:
            return y, y.re.new_ones(())
        if self.link.channel != "relay":
            gain = SplitComplex.of(csi.need("h"))
            return y.times_conjugate(gain), gain.energy()
        gain = SplitComplex.of(csi.need("h_sr")).times(SplitComplex.of(csi.need("h_rd")))
        if not self.scheme.square or self.scheme.bits_per_symbol == 2:
            return y.times_conjugate(gain), unneeded
        if csi.relay_gain is None:
            known = RelayKnowledge.of(csi, self.link, y.re.shape[0])
            gain = known.phase.scaled(mean_belief(known).gain)
        else:
            gain = gain.scaled(csi.relay_gain)
        return y.times_conjugate(gain), gain.energy()
