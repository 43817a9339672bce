"""What reading frames and reading packets share: their options, and what they measure."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TypedDict

from shortblock.core.errors import InputError, positive_number
from shortblock.core.units import to_db
from shortblock.radio.demodulation import Demodulated
from shortblock.radio.framing import ModemOptions
from shortblock.radio.pulses import Pulse
from shortblock.radio.recordings import Recording
from shortblock.radio.streams import Place

MAX_SAMPLE_RATE = 1e12
_WEAKEST_ECHO, _LISTED_ECHOES = 0.1, 4


class WaveformOptions(TypedDict, total=False):
    """The keywords that describe a recording.

    Attributes:
        sps: Samples a symbol, which need not be whole. By default that in SigMF metadata, or 1.
        roll_off: That of the root-raised-cosine pulses; 0.35 by default.
        format: `"cf32"`, `"cs16"`, `"cs8"` or `"cu8"`, where the name does not say, as for a pipe.
        sample_rate: In Hz, for metadata and for a packet's time.
    """

    sps: float | None
    roll_off: float | None
    format: str | None
    sample_rate: float | None


class CaptureOptions(ModemOptions, WaveformOptions, total=False):
    """The keywords of `ModemOptions` and `WaveformOptions`, and one more.

    Attributes:
        antennas: How many antennas' samples alternate in a raw recording.
    """

    antennas: int | None


def sample_rate_of(options: WaveformOptions) -> float | None:
    rate = options.get("sample_rate")
    return None if rate is None else positive_number("sample_rate", rate, MAX_SAMPLE_RATE)


def open_capture(
    place: Place, options: CaptureOptions, stack: ExitStack
) -> tuple[Recording, Pulse]:
    recording = Recording(place, stack, options.get("format"), options.get("antennas"))
    if rate := sample_rate_of(options):
        recording.about = replace(recording.about, sample_rate=rate)
    return recording, Pulse.of(options.get("sps"), options.get("roll_off"), recording.about)


@dataclass(frozen=True)
class Estimates:
    """What the receiver measured of one frame or packet.

    Attributes:
        snr_db: Es/N0 after the equaliser, so with what is left of any echo counted as noise.
        frequency: The frequency offset, in cycles a symbol.
        clock_ppm: How much faster the transmitter's clock is; 0 at one sample a symbol.
        swapped: Whether I and Q were swapped.
        loop: The relay's loop: the gain round it at delays of 1, 2, … symbols. Empty with no echo.
    """

    snr_db: float
    frequency: float
    clock_ppm: float
    swapped: bool
    loop: tuple[complex, ...]

    @classmethod
    def of(cls, done: Demodulated, index: int, clock: float, swapped: bool) -> "Estimates":
        frequency = math.remainder(done.frequency[index] / (2 * math.pi), 1)
        snr_db = -to_db(max(float(done.noise[index]), 1e-30))
        loop = done.loops.get(int(done.blocks.rows[index]), ())
        return cls(snr_db, frequency, 1e6 * float(clock), bool(swapped), loop)

    @property
    def echoes(self) -> str:
        """The loop's strongest taps, in words."""
        sizes = sorted(((abs(tap), delay) for delay, tap in enumerate(self.loop, 1)), reverse=True)
        strong = [(delay, size) for size, delay in sizes[:_LISTED_ECHOES] if size >= _WEAKEST_ECHO]
        return ", ".join(f"{size:.2f} at delay {delay}" for delay, size in sorted(strong))


def refuse_damage(recording: Recording, failure: str) -> None:
    """Samples that are not finite matter only where something is lost."""
    if recording.damaged:
        raise InputError(f"{recording.damage}; {failure}")
