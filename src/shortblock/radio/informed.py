"""Demodulating with the gains in a CSI file, for links that fade faster than pilots come."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.detection.frames import Layout
from shortblock.modems.checks import evaluating
from shortblock.modems.framed import frame_receiver
from shortblock.radio.csi_file import CsiFile
from shortblock.radio.demodulation import (
    Attempt,
    Blocks,
    Demodulated,
    checked_for,
    for_unit_gain,
    unit_gain,
)
from shortblock.radio.layout import FrameLayout
from shortblock.radio.samples import Complex, Real


class InformedDemodulator:
    """`file` and `ahead` are the same one, open twice, as the search runs ahead of the frames."""

    def __init__(self, modem: Modem, layout: FrameLayout, file: CsiFile, ahead: CsiFile) -> None:
        self.modem, self.layout, self.link = modem, layout, file.link
        self._file, self._ahead = file, ahead
        if file.n != modem.n:
            raise InputError(
                f"{file.place} is for blocks of n={file.n}, and {modem.name} has n={modem.n}: "
                "decode with the modem that encoded the recording"
            )
        try:
            if self.link.channel == "awgn":
                self.modem = for_unit_gain(modem)
            elif not self.link.coherence:
                self.modem = checked_for(modem, self.link)
        except InputError as error:
            raise InputError(
                f"the `channel` run behind {file.place} does not suit: {error}"
            ) from error

    def without_phase(self, position: int, chunk: Complex) -> Complex:
        """The samples from `position` on, with the phase of their fades removed for the search."""
        n, size = self.layout.n, chunk.shape[1]
        first, skipped = divmod(position, n)
        count = (skipped + size) // n + 1
        phase = self._phase(self._ahead.blocks(first, count)).expand(count, len(chunk), n)
        turned: Complex = (
            chunk * phase.transpose(0, 1).flatten(1)[:, skipped:][:, :size].numpy().conj()
        )
        return turned

    def demodulate(self, frames: Complex, starts: Real) -> Demodulated:
        """`frames` `[frames, antennas, symbols]` are as `without_phase` left them."""
        n, data, rows = self.layout.n, torch.from_numpy(self.layout.data), np.arange(len(frames))
        firsts, count = starts.astype(int) // n, self.layout.symbols // n
        parts = [self._file.blocks(first, count) for first in firsts.tolist()]
        known = {name: torch.cat([part.need(name) for part in parts]) for name in parts[0].known()}
        csi = CSI(**known)
        y = torch.from_numpy(frames).unflatten(2, (count, n)).transpose(1, 2)
        y = (y.flatten(0, 1) * self._phase(csi)).view(y.shape)
        csi = csi.map(lambda value: value.unflatten(0, y.shape[:2]))
        noise = csi.need("noise_power")[:, data]
        told = unit_gain(self.modem, noise) if self.link.channel == "awgn" else csi[:, data]
        blocks = Blocks(rows, y[:, data].squeeze(2), told)
        if self.link.coherence:
            attempt = Attempt(rows, self._between_fades(y, csi, firsts.tolist())[:, data])
        else:
            attempt = blocks.decoded(self.modem)
        return Demodulated([attempt], blocks, noise[:, 0].numpy(), np.zeros(len(rows)))

    def _between_fades(self, y: Tensor, csi: CSI, firsts: list[int]) -> Tensor:
        """LLRs `[frames, blocks, k]`, by the frame receiver on each run under one draw."""
        known = torch.from_numpy(self.layout.burst.known).reshape(-1, self.layout.n)
        is_data, span = known[:, 0].isnan(), self.link.coherence or 1
        alike = defaultdict(list)
        for frame, first in enumerate(firsts):
            edges = sorted({0, len(known), *range(-first % span, len(known), span)})
            for start, end in pairwise(edges):
                alike[tuple(is_data[start:end].tolist())].append((frame, start))
        llr = torch.zeros(*y.shape[:2], self.modem.k, dtype=torch.float32)
        for pattern in filter(any, alike):
            frames, starts = torch.tensor(alike[pattern]).T[..., None]
            blocks, data = starts + torch.arange(len(pattern)), np.flatnonzero(pattern)
            layout = Layout(known[blocks].flatten(1), (data * self.layout.n).tolist())
            runs = y[frames, blocks].transpose(1, 2).flatten(2)
            with evaluating(self.modem):
                receive = frame_receiver(self.modem, layout, self.link)
                llr[frames, blocks[:, data]] = receive(runs, csi[frames[:, 0], starts[:, 0]]).llr
        return llr

    def _phase(self, csi: CSI) -> Tensor:
        """Of each block's gain, `[blocks, antennas, n]` or less; 1 where it is not of use."""
        gain = csi.h if csi.h_sr is None or self.link.coherence else csi.h_sr * csi.need("h_rd")
        if gain is None or self.link.coherence:
            return torch.ones(1, 1, 1, dtype=torch.complex64)
        return gain.sgn().reshape(len(gain), self.link.antennas or 1, -1)
