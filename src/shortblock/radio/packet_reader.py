"""`decode_packets`: short messages, found in a stream and delivered as each ends."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import numpy as np

from shortblock.compute.modes import plain_modes
from shortblock.core.modem import Modem
from shortblock.modems.loading import ModemSource
from shortblock.radio.demodulation import Blocks, SteadyDemodulator
from shortblock.radio.diagnosis import why_failed, why_none
from shortblock.radio.framing import check_keywords, modem_for
from shortblock.radio.front_end import Arrivals, FrontEnd
from shortblock.radio.packet_format import LENGTH_WORDS, PREAMBLE, PacketFormat
from shortblock.radio.products import product
from shortblock.radio.reading import CaptureOptions, Estimates, open_capture
from shortblock.radio.streams import OnProgress, Place
from shortblock.radio.synchronisation import acquire, opening, synchronise

_CHUNK_SYMBOLS = 2**17
# Noise passes this score once in 60,000 places. The length's word then sifts those cheaply.
_SIGHTED = 16.0
# In nats: how much likelier the best length must be than no signal, given the preamble's gain.
_LENGTH_EVIDENCE = 6.0
# How much of a preamble may be missing at the start of a recording.
_LEAD = 8


@dataclass(frozen=True)
class Packet(Estimates):
    """A message whose CRC held, with the `Estimates` of its link.

    Attributes:
        payload: The message.
        sample: The sample of the recording at which its first symbol peaks.
        time: That in seconds, if the sample rate is known.
        frequency_hz: The frequency offset in Hz, likewise.
    """

    payload: bytes
    sample: int
    time: float | None
    frequency_hz: float | None


class Delivered(NamedTuple):
    packet: Packet
    blocks: Blocks
    """Its codewords as they were received are `row` of these."""
    row: int


class Expected(NamedTuple):
    """A packet whose length has been read."""

    start: float
    frequency: float
    swapped: bool
    size: int


def decode_packets(
    modem: ModemSource, recording: Place, **options: Unpack[CaptureOptions]
) -> Iterator[Packet]:
    """Yield each packet in a recording or a live stream, as soon as it has ended.

    Args:
        modem: Anything that `load` takes, with the codewords that the packets were sent with.
        recording: A file, a named pipe, or `-` for standard input.
        **options: `sps`, `roll_off`, `format`, `antennas`, `sample_rate`, `device`, `labels`,
            `layout` and `matrix`, as `decode_file` takes them.

    Example:
        >>> import pathlib, tempfile
        >>> import shortblock as sb
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     air = pathlib.Path(folder, "air.cf32")
        ...     _ = sb.encode_file("qpsk", b"hello", air, packet=True)
        ...     [packet.payload for packet in sb.decode_packets("qpsk", air)]
        [b'hello']
    """
    check_keywords(options, CaptureOptions)
    with ExitStack() as stack:
        front = FrontEnd(*open_capture(recording, options, stack))
        for delivered in PacketReader(modem_for(modem, options), front).packets():
            yield delivered.packet


class PacketFinder:
    """Sights packets in what `front` holds, and reads their lengths."""

    def __init__(self, front: FrontEnd) -> None:
        self.front = front
        self.cursor = -_LEAD
        """Every start before this has been looked at."""

    def packets(self) -> list[Expected]:
        """Those whose length has come since the last call."""
        horizon = PREAMBLE.horizon(self.front)
        seen = PREAMBLE.find(self.front, self.cursor, horizon, _SIGHTED)
        self.cursor = max(self.cursor, horizon)
        if not seen:
            return []
        sighted = Arrivals.at([each.start for each in seen], [each.swapped for each in seen])
        arrivals = acquire(self.front, PREAMBLE, sighted)
        z = opening(self.front, PREAMBLE, arrivals, len(PREAMBLE) + LENGTH_WORDS.shape[1])
        word = z[:, len(PREAMBLE) :].astype(complex)
        fits = product(word, LENGTH_WORDS.conj().T).real
        explained = fits.max(1) ** 2 / (word.shape[1] * np.vecdot(word, word).real + 1e-100)
        real = -word.shape[1] * np.log(1 + 1e-6 - explained) > _LENGTH_EVIDENCE
        fields = arrivals.start, arrivals.frequency, arrivals.swapped, fits.argmax(1)
        return list(map(Expected, *(field[real].tolist() for field in fields)))


class PacketReader:
    def __init__(self, modem: Modem, front: FrontEnd) -> None:
        self.format, self.front = PacketFormat(modem), front
        self.checked = self.found = self.good = 0
        """How many CRCs were checked, how many were of likely packets, and how many held."""
        self._demodulator = SteadyDemodulator(modem)
        self._failure: Estimates | None = None
        self._waiting: list[Expected] = []

    def packets(self, on_progress: OnProgress | None = None) -> Iterator[Delivered]:
        """Each one whose CRC holds."""
        front, finder = self.front, PacketFinder(self.front)
        for _ in front.chunks(_CHUNK_SYMBOLS):
            whole: dict[int, list[Expected]] = defaultdict(list)
            waiting: list[Expected] = []
            for each in self._waiting + finder.packets():
                has_ended = front.holds(each.start + len(self.format.burst(each.size)))
                (whole[each.size] if has_ended else waiting).append(each)
            self._waiting = waiting
            decoded = [good for group in whole.values() for good in self._decoded(group)]
            yield from sorted(decoded, key=lambda good: good.packet.sample)
            front.forget(min([finder.cursor, *(each.start for each in waiting)]))
            if on_progress is not None and not front.recording.ended:
                on_progress(f"{self.good:,} packets", front.recording.share_read)

    def trouble(self) -> str:
        """The likeliest reason why no packet came."""
        name, failure = self.front.recording.name, self._failure
        if failure is not None:
            return (
                f"no packet in {name} passed its CRC, {why_failed(self.front, failure)}; if that "
                "is ample, they were sent with another modem"
            )
        if self._waiting:
            return f"{name} is truncated: it ends inside a packet"
        return why_none(self.front, packets=True)

    @plain_modes(gradients=False)
    def _decoded(self, group: list[Expected]) -> list[Delivered]:
        """`group` are of one size."""
        starts, frequencies, swapped, (size, *_) = map(np.array, zip(*group, strict=True))
        burst, rows = self.format.burst(int(size)), np.arange(len(group))
        got = synchronise(self.front, burst, Arrivals(starts, frequencies, swapped))
        passed = np.zeros(len(group), bool)
        done = self._demodulator.demodulate(burst, got, rows, passed)
        messages: list[bytes | None] = [None] * len(group)
        for attempt in done.attempts:
            for row, bits in zip(attempt.rows, (attempt.llr > 0).cpu().numpy(), strict=True):
                messages[row] = self.format.from_bits(bits, size)
                passed[row] = messages[row] is not None

        self.checked += len(group)
        good = []
        sps, rate = self.front.pulse.sps, self.front.recording.about.sample_rate
        for row, message in enumerate(messages):
            seen = Estimates.of(done, row, got.clock[row], swapped[row])
            if message is None:
                # What noise or data pass for a packet looks like one below 0 dB.
                if seen.snr_db > 0:
                    self.found, self._failure = self.found + 1, seen
                continue
            self.found, self.good = self.found + 1, self.good + 1
            sample = round(got.start[row] * sps)
            time, hertz = (sample / rate, seen.frequency * rate / sps) if rate else (None, None)
            where = {"sample": sample, "time": time, "frequency_hz": hertz}
            good.append(Delivered(Packet(**vars(seen), payload=message, **where), done.blocks, row))
        return good
