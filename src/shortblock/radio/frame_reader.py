"""The receiving chain, a batch of frames at a time: find, synchronise, demodulate and check."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortblock.compute.modes import plain_modes
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.radio.block_fading import BlockFadingDemodulator, fading_of
from shortblock.radio.csi_file import CsiFile
from shortblock.radio.demodulation import (
    Blocks,
    Demodulated,
    Passed,
    SteadyDemodulator,
)
from shortblock.radio.diagnosis import why_failed, why_none
from shortblock.radio.frame_search import FrameFinder, HeaderReader
from shortblock.radio.framing import BATCH_SYMBOLS, Framing
from shortblock.radio.front_end import Arrivals, FrontEnd
from shortblock.radio.informed import InformedDemodulator
from shortblock.radio.layout import PREAMBLE, FrameLayout
from shortblock.radio.pieces import Piece
from shortblock.radio.pulses import Pulse
from shortblock.radio.reading import Estimates
from shortblock.radio.recordings import Recording
from shortblock.radio.samples import Complex, Real
from shortblock.radio.streams import OnProgress, Place
from shortblock.radio.synchronisation import acquire, synchronise


class Batch(NamedTuple):
    coded: Tensor
    """`[frames, coded bits]`: the inner receiver's LLRs, in the outer code's order."""
    llr: Tensor
    """`[frames, bits]`: those of the pieces' bits."""
    pieces: list[Piece | None]
    """None where the CRC fails."""
    blocks: list[Blocks]


class FrameReader:
    """Takes the channel from `csi_file`, or else from the frames. `asked` is the link to assume
    if every block turns out to have its own fades."""

    def __init__(
        self,
        framing: Framing,
        recording: Recording,
        pulse: Pulse,
        csi_file: Place | None,
        asked: Link,
        stack: ExitStack,
    ) -> None:
        self.framing, self.recording, self.csi_file = framing, recording, csi_file
        self.found = self.good = 0
        """How many frames were found, and how many passed their CRC, repeats included."""
        self._headers, self._layout = HeaderReader(), framing.layout
        self._recent: deque[tuple[bool, Estimates]] = deque(maxlen=1000)
        self._lacks_csi = False
        if csi_file is None:
            self._steady = SteadyDemodulator(framing.modem)
            self._faded = BlockFadingDemodulator(framing.modem, framing.layout, asked)
        else:
            files = CsiFile(csi_file, stack), CsiFile(csi_file, stack)
            self._informed = InformedDemodulator(framing.modem, framing.layout, *files)
        self.front = FrontEnd(recording, pulse, self._informed.without_phase if csi_file else None)
        self._finder = FrameFinder(self.front, framing.layout.symbols)

    def batches(self, on_progress: OnProgress | None = None) -> Iterator[Batch | None]:
        """None stands for a stretch that held no whole frame, or for a pause in a pipe."""
        for _ in self.front.chunks(BATCH_SYMBOLS):
            sighted = self._finder.frames()
            yield self._decoded(sighted) if len(sighted) else None
            self.front.forget(self._finder.cursor)
            if on_progress is not None and not self.recording.ended:
                text = f"{self.good:,} good frames of {self.found:,}"
                on_progress(text, self.recording.share_read)
        # Another modem's frames may be shorter than ours, so the header of the rest counts too.
        if rest := self._finder.unfinished:
            self._headers.add(self.front, Arrivals.at([rest.start], rest.swapped))
            self._check_header()

    @property
    def is_in_a_frame(self) -> bool:
        return self._finder.unfinished is not None

    @property
    def estimates(self) -> Estimates:
        """The latest good frame's, with the medians over recent frames for those that are noisy."""
        recent = [seen for _, seen in self._recent]
        latest = next((seen for good, seen in reversed(self._recent) if good), recent[-1])
        return replace(
            latest,
            snr_db=median(seen.snr_db for seen in recent),
            frequency=median(seen.frequency for seen in recent),
            clock_ppm=median(seen.clock_ppm for seen in recent),
        )

    def trouble(self) -> str:
        """The likeliest reason why frames are missing."""
        name, cut = self.recording.name, self.is_in_a_frame or self.recording.truncated
        if not self.found:
            if self.is_in_a_frame:
                return f"{name} is truncated: it ends before its first whole frame does"
            return why_none(self.front, packets=False) + f"; {name} is truncated" * cut
        failed = self.found - self.good
        reasons = [f"{failed:,} of the {self.found:,} frames found failed their CRC"] * (failed > 0)
        if failed and self._lacks_csi and not self.good:
            reasons.append(
                "the fades change faster than the pilots come: pass the CSI file with --csi-file, "
                "or where each block has its own, use a modem that needs no CSI"
            )
        elif failed:
            lost = [seen for good, seen in self._recent if not good] or [self.estimates]
            typical = sorted(lost, key=lambda seen: seen.snr_db)[len(lost) // 2]
            reasons[0] += f", {why_failed(self.front, typical)}"
            if self.framing.outer is None:
                reasons.append("--outer ldpc at both ends corrects errors")
        if cut:
            reasons.append(f"{name} is truncated: it ends inside a frame")
        return "; ".join(reasons) or f"{name} does not hold them: record for longer"

    @plain_modes(gradients=False)
    def _decoded(self, sighted: Arrivals) -> Batch:
        framing, count = self.framing, len(sighted)
        self._headers.add(self.front, sighted)
        passed, tried = np.zeros((2, count), bool)
        parts, clock = self._demodulated(sighted, passed)
        layout, outer = framing.layout, framing.outer
        sizes = layout.bits if outer is None else layout.words * outer.code.n, layout.bits
        coded, llr = (torch.zeros(count, size, dtype=torch.float32) for size in sizes)
        pieces: list[Piece | None] = [None] * count
        for rows, received in (attempt for part in parts for attempt in part.attempts):
            soft, decoded = self._through_outer_code(received)
            for row, piece in zip(rows, framing.pieces.from_llrs(decoded), strict=True):
                pieces[row], passed[row] = piece, piece is not None
            kept = np.flatnonzero(passed[rows] | ~tried[rows]).tolist()
            places, tried[rows] = rows[kept].tolist(), True
            coded[places], llr[places] = soft[kept], decoded[kept]

        for part in parts:
            for index, row in enumerate(part.blocks.rows):
                seen = Estimates.of(part, index, clock[row], sighted.swapped[row])
                self._recent.append((passed[row], seen))
        self.found += count
        self.good += count - pieces.count(None)
        self._check_header()
        return Batch(coded, llr, pieces, [part.blocks for part in parts])

    def _demodulated(self, sighted: Arrivals, passed: Passed) -> tuple[list[Demodulated], Real]:
        """Each frame, in one of the parts, and the clock offset of each."""
        front, symbols = self.front, self.framing.layout.symbols

        def plain(arrivals: Arrivals) -> Complex:
            return front.cut(arrivals, 0, symbols, levelled=False).symbols(0, symbols)

        if self.csi_file is not None:
            # `channel` puts frames on its blocks. The search finds their strongest path.
            n = self.framing.modem.n
            aligned = replace(sighted, start=np.rint(sighted.start / n) * n)
            informed = self._informed.demodulate(plain(aligned), aligned.start)
            return [informed], np.zeros(len(sighted))
        layout = self._known_layout()
        got = synchronise(front, layout.burst, acquire(front, PREAMBLE, sighted))
        parts, steady = [], np.ones(len(sighted), bool)
        fading = fading_of(layout, got.z, got.gain)
        self._lacks_csi |= bool(fading.within_frame.all())
        may_be_simulated = not front.pulse.is_shaped and self.recording.about.antennas == 1
        if len(faded := np.flatnonzero(fading.by_block & may_be_simulated)):
            self._lacks_csi |= self.framing.modem.coherent
            # A dropout makes a frame look faded too, and must not end the run.
            with suppress(InputError):
                parts.append(self._faded.demodulate(plain(sighted[faded])[:, 0], faded))
                steady[faded] = False
            self._lacks_csi |= not parts
        if steady.any():
            parts.append(self._steady.demodulate(layout.burst, got, np.flatnonzero(steady), passed))
        return parts, got.clock

    def _known_layout(self) -> FrameLayout:
        """The header's symbols train the equaliser too, and the sender's may name another link."""
        ours, theirs = self.framing.header, self._headers.header
        if self._layout is self.framing.layout and theirs not in (None, ours):
            assert theirs is not None
            self._layout = FrameLayout.of(replace(ours, link=theirs.link, coherent=theirs.coherent))
        return self._layout

    def _through_outer_code(self, llr: Tensor) -> tuple[Tensor, Tensor]:
        outer, count, coded = self.framing.outer, len(llr), llr
        if outer is not None:
            coded = outer.deinterleave(llr.to(outer.device))
            llr = outer.decode_coded(coded)
        unwhitened = self.framing.pieces.unwhitened(llr.cpu().reshape(count, -1))
        return coded.cpu().reshape(count, -1), unwhitened

    def _check_header(self) -> None:
        # A frame's CRC is far surer than the header's, so one good frame settles the matter.
        if not self.good and self._headers.header is not None:
            self._headers.header.check(self.framing.header, self.framing.modem.name)
