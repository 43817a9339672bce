"""Why nothing was found in a recording, or why what was found failed its CRC."""

from collections.abc import Iterator

import numpy as np

from shortblock.radio import layout, packet_format
from shortblock.radio.front_end import FrontEnd
from shortblock.radio.pulses import Pulse
from shortblock.radio.reading import Estimates
from shortblock.radio.samples import Complex
from shortblock.radio.search import SURE

_SYMBOLS = 2**16
_CLIPPED_SHARE = 0.01


def why_none(front: FrontEnd, *, packets: bool) -> str:
    """Look for either kind of preamble in the opening, at the pulse rates that it may have."""
    name, kind = front.recording.name, "packets" if packets else "frames"
    for sps in dict.fromkeys([front.pulse.sps, 1, *_symbol_periods(front.opening[0])]):
        trial = FrontEnd(front.recording, Pulse(sps, front.pulse.roll_off))
        trial.samples = front.opening
        for is_packet, preamble in ((False, layout.PREAMBLE), (True, packet_format.PREAMBLE)):
            advice = [f"give --sps {sps:g}"] * (sps != front.pulse.sps)
            advice += ["leave out --packet" if packets else "add --packet"] * (is_packet != packets)
            if advice and preamble.first(trial, 0, min(int(trial.held), _SYMBOLS), SURE):
                held = "packets" if is_packet else "frames"
                return f"{name} holds {held} at {sps:g} sample(s) a symbol: {' and '.join(advice)}"
    faded = "" if packets else ", with its CSI file if every symbol fades on its own"
    return (
        f"no {kind} were found in {name}: it must come from `shortblock encode`, with the same "
        f"--sps and in the --format that it is read in{faded}{_clipping(front)}"
    )


def why_failed(front: FrontEnd, seen: Estimates) -> str:
    """The state of the link, as the end of a sentence on failed CRCs."""
    echo = f" after the equaliser, with an echo of {seen.echoes}" if seen.echoes else ""
    return f"at an Es/N0 of about {seen.snr_db:z.0f} dB{echo}{_clipping(front)}"


def _clipping(front: FrontEnd) -> str:
    recording = front.recording
    share = recording.clipped / max(2 * recording.position * recording.about.antennas, 1)
    return f"; {share:.0%} of I and Q are clipped, so lower the gain" * (share > _CLIPPED_SHARE)


def _symbol_periods(y: Complex) -> Iterator[float]:
    """The power of a shaped signal has lines at its symbol rate. These are the sharpest."""
    width = 64
    power = np.abs(np.diff(y.astype(complex))) ** 2
    size = max(len(power) // (2 * width), 1) * 2 * width
    spectrum = np.abs(np.fft.rfft(power, size))[1:].reshape(-1, width)
    lines = (spectrum / (np.median(spectrum, 1, keepdims=True) + 1e-100)).ravel()
    for line in np.argsort(-lines)[:4]:
        sps = size / (line + 1)
        whole = abs(sps / round(sps) - 1) < max(1e-3, 1 / (line + 1))
        if sps <= 1000:
            yield round(sps) if whole else float(f"{sps:.4g}")
