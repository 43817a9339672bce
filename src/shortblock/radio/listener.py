"""The receiving chain, a batch of frames at a time: find, estimate, demodulate, decode, check."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from statistics import median
from typing import NamedTuple

from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.units import to_db
from shortblock.modems.checks import evaluating
from shortblock.radio.csi_file import CsiFile, csi_path, mark_of, phase_of
from shortblock.radio.demodulation import Demodulator, InformedDemodulator
from shortblock.radio.framing import BATCH_SYMBOLS, Framing
from shortblock.radio.packets import Packet
from shortblock.radio.recordings import Recording
from shortblock.radio.search import FrameFinder
from shortblock.radio.streams import Place, is_stream

# Batches start small, so that a short file on a live stream does not wait for a long one.
_FIRST_BATCH = 2**15


class Heard(NamedTuple):
    coded: Tensor
    """`[frames, coded bits]`: the inner receiver's LLRs, in the outer code's order."""
    llr: Tensor
    """`[frames, bits]`: those of the packets' bits."""
    packets: list[Packet]
    """The packets whose CRC holds."""


class Listener:
    """Reads `place` through `stack`. `csi_file` None means the one beside it, if it is its own."""

    def __init__(
        self, framing: Framing, place: Place, csi_file: Place | None, asked: Link, stack: ExitStack
    ) -> None:
        self.framing, self.recording = framing, Recording(place, stack)
        self.finder = FrameFinder(framing.layout.symbols)
        self.good = 0
        """How many frames have passed their CRC, repeats included."""
        self._first = self.recording.read(_FIRST_BATCH)
        self._noises: deque[float] = deque(maxlen=1000)
        self._frequencies: deque[float] = deque(maxlen=1000)

        if asked.csi not in (None, "none") or (asked.csi and csi_file is not None):
            raise InputError(
                "the CSI file sets the level: leave out --csi, or give --csi none and no file"
            )
        beside = None if is_stream(place) or asked.csi else csi_path(place)
        own = csi_file is None and beside and beside.is_file()
        if own and beside and CsiFile(beside, stack).mark == mark_of(self._first):
            csi_file = beside
        self.csi_file = csi_file
        self._phases = None
        self._demodulator: Demodulator | InformedDemodulator
        if csi_file is None:
            self._demodulator = Demodulator(framing.modem, framing.layout, asked)
            return
        # The search runs ahead of the frames, so each reads the file for itself.
        self._phases, for_frames = CsiFile(csi_file, stack), CsiFile(csi_file, stack)
        if for_frames.n != framing.modem.n:
            raise InputError(
                f"{csi_file} is for blocks of n={for_frames.n}, and {framing.modem.name} has "
                f"n={framing.modem.n}: decode with the modem that encoded the recording"
            )
        self._demodulator = InformedDemodulator(framing.modem, framing.layout, for_frames)

    def listen(self, on_progress: Callable[[str, float], object] | None) -> Iterator[Heard]:
        framing, outer = self.framing, self.framing.outer
        for frames in self.finder.frames(self._chunks(on_progress)):
            with evaluating(framing.modem):
                llr, noise, frequency = self._demodulator.demodulate(frames)
            coded = llr
            if outer is not None:
                coded = outer.deinterleave(llr.to(outer.device))
                llr = outer.decode_coded(coded).cpu()
            llr = framing.packets.unwhitened(llr.reshape(len(noise), -1))
            packets = framing.packets.from_llrs(llr)
            self.good += len(packets)
            self._noises += noise.tolist()
            self._frequencies += frequency.tolist()
            self._check_header()
            yield Heard(coded.cpu().reshape(len(noise), -1), llr, packets)
        self._check_header()

    @property
    def esn0_db(self) -> float:
        """The median estimate over the latest frames."""
        return -to_db(max(median(self._noises), 1e-30))

    @property
    def frequency(self) -> float:
        """Likewise of the frequency offset, in cycles a symbol."""
        return median(math.remainder(each / (2 * math.pi), 1) for each in self._frequencies)

    def trouble(self) -> str:
        """The likeliest reason why frames are missing."""
        name, found = self.recording.name, self.finder.found
        cut = self.finder.cut_short or self.recording.truncated
        if not found and cut:
            return f"{name} is truncated: it ends before its first whole frame does"
        if not found:
            return (
                f"no frames were found in {name}: it must come from `shortblock encode`, at one "
                "sample a symbol, with its CSI file if every symbol fades on its own"
            )
        failed = found - self.good
        reasons = [f"{failed:,} of the {found:,} frames found failed their CRC"] * (failed > 0)
        if failed and self._demodulator.lacks_csi and not self.good:
            reasons.append(
                f"each block has its own fade, and {self.framing.modem.name} needs CSI for that: "
                "pass --csi-file, or use a modem that needs none"
            )
        elif failed:
            reasons[0] += f", at an Es/N0 of about {self.esn0_db:.0f} dB"
            if not self.good and self.finder.header is None:
                reasons.append("check that the modem and --outer are those that encoded it")
            elif self.framing.outer is None:
                reasons.append("--outer ldpc at both ends corrects errors")
        if cut:
            reasons.append(f"{name} is truncated: it ends inside a frame")
        return "; ".join(reasons) or f"{name} does not hold them: record for longer"

    def _check_header(self) -> None:
        # A frame's CRC is far surer than the header's, so one good frame settles the matter.
        if not self.good and self.finder.header is not None:
            self.finder.header.check(self.framing.header, self.framing.modem.name)

    def _chunks(self, on_progress: Callable[[str, float], object] | None) -> Iterator[Tensor]:
        recording, n = self.recording, self.framing.modem.n
        later = iter(lambda: recording.read(min(recording.position, BATCH_SYMBOLS)), None)
        for chunk in chain([self._first], later):
            if not len(chunk):
                return
            if self._phases is not None:
                first, skipped = divmod(recording.position - len(chunk), n)
                count = (skipped + len(chunk)) // n + 1
                phase = phase_of(self._phases.blocks(first, count)).expand(count, n).flatten()
                chunk = chunk * phase[skipped : skipped + len(chunk)].conj()
            yield chunk
            if on_progress is not None:
                share = recording.position / recording.length if recording.length else 0.0
                on_progress(f"{self.good:,} good frames of {self.finder.found:,}", share)
