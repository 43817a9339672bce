"""`apply_channel`: a recording through a simulated channel, with the CSI written beside it."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Unpack

import numpy as np
import torch

from shortblock.compute.devices import pick_device
from shortblock.compute.modes import plain_modes
from shortblock.core.channel import Channel, Conditions, Level
from shortblock.core.csi import CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.link import Link, LinkOptions
from shortblock.core.random_streams import checked_seed, keyed_generator
from shortblock.core.sweeps import parse_sweep
from shortblock.core.units import from_db, to_db
from shortblock.links.choice import asked_link
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import (
    ChannelSource,
    channel_for,
    conditions_at,
)
from shortblock.radio.csi_file import csi_path, new_csi_file
from shortblock.radio.framing import frame_rate
from shortblock.radio.front_end import FrontEnd
from shortblock.radio.header import Header
from shortblock.radio.layout import FrameLayout
from shortblock.radio.reading import CaptureOptions, open_capture, refuse_damage
from shortblock.radio.recordings import check_recording_output, files_of, named_kind, new_recording
from shortblock.radio.samples import MAX_ANTENNAS, Complex
from shortblock.radio.streams import OnProgress, Place, check_output, is_stream
from shortblock.radio.stretches import CHUNK_SYMBOLS, SymbolStream
from shortblock.radio.survey import survey

# Integers leave this much room, in amplitude, above the mean level for fades and peaks.
_HEADROOM = 8
# The coherence where no header gives one. It sets only how long the relay has run before a burst.
_NOMINAL_BLOCKS = 64


@dataclass(frozen=True)
class Carried:
    """What `apply_channel` did.

    Attributes:
        symbols: How many it carried.
        channel: The channel's name.
        link: Its options, with the defaults filled in.
        by_burst: Whether the gains were drawn for each frame or packet, wherever it lay.
        ebn0_db: For each bit of a full frame, with all of the frame charged; None with no frames.
        esn0_db: For each symbol.
        rsi_db: The residual self-interference; None with no loop.
        csi_file: Where the CSI went, if anywhere.
    """

    symbols: int
    channel: str
    link: Link
    by_burst: bool
    ebn0_db: float | None
    esn0_db: float
    rsi_db: float | None
    csi_file: Place | None


def apply_channel(
    recording: Place,
    output: Place,
    *,
    channel: ChannelSource | None = None,
    ebn0: float | str | None = None,
    esn0: float | str | None = None,
    rsi: float | str | None = None,
    csi_quality: float | str | None = None,
    n: int | None = None,
    sps: float | None = None,
    roll_off: float | None = None,
    format: str | None = None,
    csi_file: Place | None = None,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    **options: Unpack[LinkOptions],
) -> Carried:
    """Scale a recording to unit symbol energy, and pass it through a simulated link.

    The frames' header gives the block length, the rate, and the link that their modem remembers,
    which these arguments override. The relay runs on, and its fades hold for a frame or a packet.

    Args:
        recording: A file, a named pipe, or `-` for standard input.
        output: Likewise.
        channel: `awgn`, `rayleigh`, `relay`, a `Channel`, `mine.py:MyChannel` or a file of gains.
        ebn0: In dB, for each bit of the file in a full frame, with all of that frame charged.
        esn0: In dB, in place of `ebn0`. Packets and other recordings need it.
        rsi: The residual self-interference in dB; 0 by default.
        csi_quality: The quality of the estimates in the CSI file.
        n: The block length, for a recording that is not frames.
        sps: Samples a symbol, of both recordings. By default that in SigMF metadata, or 1.
        roll_off: That of their pulses; 0.35 by default.
        format: The type of raw samples whose name does not say, as in a pipe.
        csi_file: Where the CSI goes. By default `NAME.csi.npz`, beside a file of floats at one
            sample a symbol.
        seed: Of the gains and the noise.
        device: `"cuda"` draws other numbers than `"cpu"`, so `"auto"` keeps to the CPU.
        overwrite: Replace files that exist.
        on_progress: Is given a line of text and the share that is done.
        **options: Those of `Link`. `coherence=0` is the papers' link, which fades block by block.

    Example:
        >>> import pathlib, tempfile
        >>> import shortblock as sb
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tx, rx = pathlib.Path(folder, "tx.cs8"), pathlib.Path(folder, "rx.cs8")
        ...     _ = sb.encode_file("qpsk+hamming", b"hello", tx)
        ...     sb.apply_channel(tx, rx, ebn0=30, rsi=0).link.coherence
        636
    """
    if (ebn0 is None) == (esn0 is None):
        raise InputError("give one of ebn0 and esn0, in dB")
    snr = _level("esn0", esn0) if ebn0 is None else _level("ebn0", ebn0)
    quality = math.inf if csi_quality is None else _level("csi_quality", csi_quality)
    loop_db, seed = 0.0 if rsi is None else _level("rsi", rsi), checked_seed(seed)
    place = pick_device(device, gpu_pays=False)
    asked, own = asked_link(Link(**options), channel)  # type: ignore[arg-type]
    if "decode_and_forward" in asked.effect_values:
        raise InputError("a relay that decodes would not pass preambles and pilots: leave it out")
    if rsi is not None and asked.implied_channel() is None:
        asked = replace(asked, channel="relay")
    format_in, format_out = (None if named_kind(end) else format for end in (recording, output))
    component = check_recording_output(output, format_out, overwrite, *files_of(recording))

    with ExitStack() as stack:
        waveform = CaptureOptions(sps=sps, roll_off=roll_off, format=format_in)
        source, pulse = open_capture(recording, waveform, stack)
        plain = component.kind == "f" and not pulse.is_shaped
        csi_file = _csi_place(csi_file, output, plain, overwrite)
        front = FrontEnd(source, pulse)
        first = survey(front, CHUNK_SYMBOLS)
        header = first.header if first else None
        if header is None and (esn0 is None or (n is None and first is None)):
            found = "packets do not say their rate" if first else "no frame was found at its start"
            needed = "--esn0" if first else "--esn0 and --n, or if it is shaped, --sps"
            refuse_damage(source, found)
            raise InputError(f"cannot tell the rate of {source.name}: {found}, so give {needed}")
        n = whole_number("n", (header.n if header else 1) if n is None else n, 1, 256)
        rate = frame_rate(FrameLayout.of(header)) if header else 1.0
        link, by_burst = _resolved(asked, header, framed=own is None)
        link.check_levels(rsi, csi_quality)
        if (antennas := link.antennas or 1) > MAX_ANTENNAS:
            raise InputError(f"a recording holds at most {MAX_ANTENNAS} antennas, not {antennas}")
        carrier = channel_for(link, own)
        place = place if carrier.runs_on_gpu else torch.device("cpu")
        level = Level(
            snr - to_db(rate) * (ebn0 is None), loop_db if link.has_loop else None, quality
        )
        conditions = conditions_at([level], rate, torch.zeros(1, dtype=torch.long, device=place))
        esn0_db = level.ebn0_db + to_db(rate)

        said = f"{Path(source.name).name} through {carrier.name} at Es/N0 {esn0_db:.2f} dB"
        about = replace(source.about, component=component, antennas=antennas, description=said)
        write = stack.enter_context(new_recording(output, pulse.noted_in(about)))
        write_csi = csi_file and stack.enter_context(new_csi_file(csi_file, link, n, by_burst))
        stream, span = SymbolStream(front, first, n), link.coherence or 1

        def received() -> Iterator[Complex]:
            for index, x in enumerate(stream.bursts() if by_burst else stream.chunks(span)):
                generator = keyed_generator("channel", seed, index, device=place)
                uses = len(x) if by_burst else min(span * n, len(x))
                y, csi = _transmitted(x, uses, carrier, conditions, generator)
                if write_csi:
                    blocks = torch.arange(len(x))[(len(x) - stream.count) % n :: n]
                    write_csi(y, csi[blocks // uses])
                yield y
                if on_progress is not None:
                    on_progress(f"{stream.count:,} symbols", source.share_read)

        full_scale = _HEADROOM * math.sqrt(1 + from_db(-esn0_db)) if about.is_integer else 1
        for samples in pulse.shaped(received()):
            write(samples / np.float32(full_scale))
    ebn0_db = level.ebn0_db if header else None
    return Carried(
        stream.count, carrier.name, link, by_burst, ebn0_db, esn0_db, level.rsi_db, csi_file
    )


def _resolved(asked: Link, header: Header | None, framed: bool) -> tuple[Link, bool]:
    """The link, and whether its gains are drawn for each burst, as they may be if `framed`."""
    memory, coherent = (header.link, header.coherent) if header else (None, True)
    channel = asked.implied_channel() or (memory.channel if memory else None)
    needs_frames = any((asked.loop, asked.paths, asked.doppler))
    if framed and asked.coherence is None and (channel == "relay" or needs_frames):
        blocks = FrameLayout.of(header).symbols // header.n if header else _NOMINAL_BLOCKS
        running = replace(asked, coherence=blocks)
        # Some options exist only on the papers' link, such as a fixed gain that can run away.
        with suppress(*[] if needs_frames or asked.antennas else [InputError]):
            return running.resolve(memory, coherent=coherent), True
    return asked.resolve(memory, coherent=coherent), False


@plain_modes(gradients=False)
def _transmitted(
    x: Complex, uses: int, channel: Channel, conditions: Conditions, generator: torch.Generator
) -> tuple[Complex, CSI]:
    """What each antenna receives of `x`, with new gains every `uses`, and a row of CSI for each."""
    sent = torch.from_numpy(np.pad(x, (0, -len(x) % uses))).reshape(1, -1, uses)
    y, csi, _ = channel.transmit(sent.to(generator.device), conditions, PlainFades(), generator)
    # A user's channel may leave the noise out.
    known = {"noise_power": conditions.noise_power.expand(sent.shape[1]), **csi[0].known()}
    # The file has columns for these alone, and what came before a frame is in the recording.
    kept = {field.name for field in fields(CSI)} - {"before"}
    y = y.reshape(sent.shape[1], -1, uses).transpose(0, 1).flatten(1)[:, : len(x)]
    return y.numpy(force=True), CSI(**{name: known[name] for name in known if name in kept})


def _csi_place(asked: Place | None, output: Place, plain: bool, overwrite: bool) -> Place | None:
    if asked is not None and not plain:
        raise InputError("a CSI file describes floats at one sample a symbol: leave it out")
    place = csi_path(output) if asked is None and plain and not is_stream(output) else asked
    if place is not None:
        if is_stream(place) or not str(place).lower().endswith(".npz"):
            raise InputError(f"the CSI file {place} must be a file whose name ends in .npz")
        check_output(place, overwrite)
    return place


def _level(what: str, value: float | str | None) -> float:
    levels = parse_sweep(what, "" if value is None else value)
    if len(levels) != 1:
        raise InputError(f"{what} must be one level here, not the sweep {value!r}")
    return levels[0]
