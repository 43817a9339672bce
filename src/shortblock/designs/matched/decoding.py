"""How `matched` decodes on the relay, whether its code is a table or a trellis.

An untrained first stage settles the blocks that are clean, and estimates the noise of the others.
Those are scaled so that this noise has a fixed level, as by an automatic gain control, and go to
the learned stage. So no LLR depends on the scale of y, or with CSI on that of y and h_rd.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.modem import Modem
from shortblock.designs.matched.calibration import LlrCalibration
from shortblock.designs.matched.correction import Correction
from shortblock.designs.matched.receiver import aligned
from shortblock.detection.likelihood import Belief
from shortblock.detection.prepared import Prepared
from shortblock.detection.search import Search
from shortblock.detection.stages import Rows, in_doubt, redone

_NOISE_LEVEL = 1e-3
_ALL = slice(None)

_Stage = Callable[[Search, Tensor, CSI], Tensor]


class Beliefs(Protocol):
    def belief(self, y: Tensor, csi: CSI) -> tuple[SplitComplex, Belief]:
        """`y` `[blocks, n]` as `[n, blocks]` with any known phase turned out, and its belief."""


class _Screened(NamedTuple):
    """Blocks after the first stage, with any gain that it set and any LLRs that it found."""

    search: Search
    y: Tensor
    csi: CSI
    gain: Tensor | None = None
    doubt: Tensor | None = None
    llr: Tensor | None = None

    def levelled(self, rows: Rows = _ALL) -> tuple[Tensor, CSI]:
        """What the learned stage is given of `rows`."""
        y, csi = self.y[rows], self.csi[rows]
        if self.gain is None:
            return y, csi
        gain = self.gain[rows]
        y = torch.view_as_complex(
            torch.view_as_real(y).flatten(1).mul(gain[:, None]).view(*y.shape, 2)
        )
        return y, csi if csi.h_rd is None else replace(csi, h_rd=csi.h_rd * gain)

    def through(self, stage: _Stage, rows: Rows = _ALL) -> Tensor:
        y, csi = self.levelled(rows)
        return self.search.in_runs(lambda run: stage(self.search, y[run], csi[run]), y)

    def finished(
        self, stage: _Stage, of_llrs: Callable[[Tensor], Tensor], training: bool
    ) -> Tensor:
        """`stage` of the blocks in doubt, and `of_llrs` of the first stage's for the others."""
        if self.llr is None or self.doubt is None:
            return self.through(stage)
        settled = of_llrs(self.llr)
        return redone(settled, self.doubt, partial(self.through, stage), fixed_shapes=training)


class LearnedDecoding(Modem):
    """A modem with a receiver learned for the relay. A subclass supplies `beliefs` and `search`.

    Args:
        k: The bits in a block.
        n: The complex uses in a block.
        coherent: Whether the receiver reads h_sr and h_rd.
        correction: Whether it learns a `Correction`, for a link that the loop's model does not fit.
        tempered: Whether it has an `LlrCalibration`.
        scale_free: Whether it has the first stage. Without, the networks read levels as they are.
    """

    tempering: LlrCalibration | None

    def __init__(
        self, k: int, n: int, *, coherent: bool, correction: bool, tempered: bool, scale_free: bool
    ) -> None:
        super().__init__(k, n)
        self.coherent, self.scale_free = coherent, scale_free
        self.correction = Correction(self.k, self.n, coherent) if correction else None
        # Registered even when absent, so that one added after training takes the same place.
        self.register_module("tempering", LlrCalibration(coherent) if tempered else None)
        self._search: Prepared[Search] = Prepared()

    @property
    def beliefs(self) -> Beliefs:
        """The network that sets each block's belief."""
        raise NotImplementedError

    def search(self) -> Search:
        """The code, with its symbols as `expected`."""
        raise NotImplementedError

    def expected(self, pairs: Tensor) -> Tensor:
        """What the receiver takes symbols, as real pairs, to be on the air."""
        return pairs if self.correction is None else self.correction.sent(pairs)

    @property
    def receiver_name(self) -> str:
        return "matched"

    @property
    def decides_codewords(self) -> bool:
        """A correction works on bits, so with one no codeword is the most likely."""
        return self.correction is None

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        def stage(search: Search, y: Tensor, csi: CSI) -> Tensor:
            llr = self._llrs(search, y, csi)
            return llr if self.tempering is None else self.tempering.calibrated(llr, y, csi)

        return self._first_stage(y, csi).finished(stage, lambda llr: llr, self.training)

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        def stage(search: Search, y: Tensor, csi: CSI) -> Tensor:
            return search.decide(*self.beliefs.belief(y, csi))

        if not self.decides_codewords:
            return self.decode(y, csi) > 0
        return self._first_stage(y, csi).finished(stage, lambda llr: llr > 0, self.training)

    def message_losses(self, bits: Tensor, y: Tensor, csi: CSI) -> Tensor:
        """−ln of the learned stage's posterior of each block's `bits`, `[blocks]`."""
        blocks = self._first_stage(y, csi)
        return blocks.search.message_losses(*self.beliefs.belief(*blocks.levelled()), bits)

    def uncalibrated(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor, CSI, Tensor]:
        """The LLRs, y and CSI that a calibration would get, and which blocks would reach it."""
        blocks = self._first_stage(y, csi)
        reached = y.new_ones(len(y), dtype=torch.bool) if blocks.doubt is None else blocks.doubt
        return blocks.through(self._llrs), *blocks.levelled(), reached

    def _first_stage(self, y: Tensor, csi: CSI) -> _Screened:
        search = self._search.get(self.search, list(self.parameters()))
        y = y if self.correction is None else self.correction.received(y)
        if not self.scale_free:
            return _Screened(search, y, csi)
        csi = CSI(h_sr=csi.need("h_sr"), h_rd=csi.need("h_rd")) if self.coherent else NO_CSI

        def work(rows: slice) -> Tensor:
            llr, noise = search.screen(aligned(y[rows], csi[rows], self.coherent)[0], self.coherent)
            gain = (_NOISE_LEVEL / noise).sqrt()[None]
            # On a link that needs a correction, even a block that looks clean can be wrong.
            if llr is None or self.correction is not None:
                return gain.T
            return torch.cat([gain, in_doubt(llr, 0)[None].to(gain.dtype), llr]).T.contiguous()

        # This stage has no weights, and its clean blocks have nothing to teach a code.
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.training):
            found = search.in_runs(work, y)
        if found.shape[1] == 1:
            return _Screened(search, y, csi, found[:, 0])
        return _Screened(search, y, csi, found[:, 0], found[:, 1] > 0, found[:, 2:])

    def _llrs(self, search: Search, y: Tensor, csi: CSI) -> Tensor:
        llr = search.llrs(*self.beliefs.belief(y, csi))
        return llr if self.correction is None else self.correction.forward(llr, y, csi)
