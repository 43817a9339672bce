"""`decode_file` and `decode_llrs`: from a recording back to its files, or to soft bits."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import IO, Unpack

from shortblock.core.errors import InputError, RunError
from shortblock.core.link import Link
from shortblock.modems.loading import ModemSource
from shortblock.radio.csi_file import MARKED_SAMPLES, CsiFile, csi_path, mark_of
from shortblock.radio.deliveries import Deliveries
from shortblock.radio.frame_reader import FrameReader
from shortblock.radio.framing import Framing, check_keywords, modem_for
from shortblock.radio.front_end import FrontEnd
from shortblock.radio.packet_reader import Packet, PacketReader
from shortblock.radio.reading import CaptureOptions, Estimates, open_capture, refuse_damage
from shortblock.radio.recordings import Recording, files_of
from shortblock.radio.streams import NpyWriter, OnProgress, Place, check_output, is_stream, writing

# How long a pipe is listened to for another file, once all that it has begun are whole.
_GRACE_SECONDS = 1.0
_LONG = 2**22  # symbols


class DecodeOptions(CaptureOptions, total=False):
    """The keywords of `CaptureOptions`, and those for links that fade block by block.

    Attributes:
        csi_file: CSI from `apply_channel`. By default the file beside the recording, if it was
            written for it.
        csi: `"none"` uses no CSI file.
        channel: With no CSI file, the link to assume if every block has its own fades.
        relay_gain: That link's gain rule.
    """

    csi_file: Place | None
    csi: str | None
    channel: str | None
    relay_gain: str | None


@dataclass(frozen=True)
class Received:
    """What `decode_file` or `decode_llrs` did.

    Attributes:
        size: The bytes written to the output.
        found: The frames or packets found, up to where the reading stopped.
        good: Those of them whose CRC held.
        estimates: What was measured of the link.
        csi_file: The CSI file that was used, if any. Es/N0 is then the file's.
        others: Where the further files that the recording held were written.
        notes: What else there is to know, such as a further file that did not arrive whole.
    """

    size: int
    found: int
    good: int
    estimates: Estimates
    csi_file: Place | None = None
    others: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def esn0_db(self) -> float:
        return self.estimates.snr_db

    @property
    def frequency(self) -> float:
        """The frequency offset, in cycles a symbol."""
        return self.estimates.frequency

    @property
    def loop(self) -> tuple[complex, ...]:
        """The gain round the relay's loop at delays of 1, 2, … symbols."""
        return self.estimates.loop


class IncompleteFileError(RunError):
    """A file did not arrive whole.

    Args:
        message: What is missing, and the likely cause.
        missing: The runs of frame numbers that are known to be lost.
        total: How many frames the file has. None when the last is among the lost, so that there
            may be any number after those.
    """

    def __init__(self, message: str, missing: list[range], total: int | None) -> None:
        super().__init__(message)
        self.missing, self.total = missing, total


def decode_file(
    modem: ModemSource,
    recording: Place,
    output: Place,
    *,
    packet: bool = False,
    partial: bool = False,
    follow: bool = False,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    **options: Unpack[DecodeOptions],
) -> Received:
    """Recover the file in a recording. Further files go beside it, as `copy.2.jpg` and so on.

    Args:
        modem: Anything that `load` takes, with the codewords that the recording was sent with.
        recording: A file, a named pipe, or `-` for standard input.
        output: The file to write. A pipe, or `-`, is given each piece once all before it are in.
        packet: Read packets, not frames. Each payload is appended to `output` as it ends, or for
            `-` printed as a line of JSON.
        partial: Keep what arrived of a file that is not whole, under its name + `.partial`.
        follow: Read a pipe to its end. By default it is left a second after its files are whole.
        overwrite: Replace files that exist.
        on_progress: Is given a line of text and the share that is done.
        **options: `sps`, `roll_off`, `format`, `antennas` and `sample_rate` for the recording;
            `outer`, `outer_k`, `outer_n`, `labels`, `layout`, `matrix` and `device` for the modem;
            and `csi_file`, `csi`, `channel` and `relay_gain` for a link that fades block by block.

    Raises:
        IncompleteFileError: The first file in the recording is not whole, and was not written.

    Example:
        >>> import pathlib, tempfile
        >>> import shortblock as sb
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     air, copy = pathlib.Path(folder, "air.cs8"), pathlib.Path(folder, "copy")
        ...     _ = sb.encode_file("qpsk", b"hello", air)
        ...     sb.decode_file("qpsk", air, copy).size
        5
    """
    check_keywords(options, DecodeOptions)
    inputs = files_of(recording)
    check_output(output, overwrite, *inputs)
    if packet:
        if partial or any(map(options.get, ("csi_file", "channel", "relay_gain"))):
            raise InputError(
                "a packet is whole or lost, and needs no CSI: leave out --partial, --csi-file, "
                "--channel and --relay-gain"
            )
        return _write_packets(modem, recording, output, options, on_progress)
    if partial and is_stream(output):
        raise InputError("--partial keeps a file beside the output: name a file, not a pipe")
    if partial:
        check_output(f"{output}.partial", overwrite, *inputs)

    with ExitStack() as stack:
        reader = open_frames(modem, recording, options, stack)
        capacity = reader.framing.pieces.capacity
        files = stack.enter_context(Deliveries(output, capacity, overwrite, inputs))
        notes, whole_since = [], None
        for batch in reader.batches(on_progress):
            files.add(batch.pieces if batch else [])
            whole_since = (whole_since or monotonic()) if files.are_whole else None
            live = is_stream(recording) and not follow and not reader.recording.ended
            if live and whole_since and monotonic() > whole_since + _GRACE_SECONDS:
                notes.append(f"stopped reading {reader.recording.name}; --follow goes on")
                break

        notes += files.finish(keep_partial=partial)
        others = tuple(files.others)
        written = [f"a further file is in {other}" for other in others]
        first = files.first
        if first is None or not first.complete:
            lost = f"the file did not arrive whole: {first.what_is_missing()}" if first else None
            parts = [lost or "nothing of the file arrived", reader.trouble(), *written, *notes]
            refuse_damage(reader.recording, parts[0])
            gaps, total = (list(first.gaps()), first.total) if first else ([], None)
            raise IncompleteFileError("; ".join(parts), gaps, total)
        if files.unwritten:
            raise RunError(
                f"the recording holds {files.unwritten} more file(s), and a pipe takes only the "
                "first: name a file as the output"
            )
        return _received(reader, first.size, others, (*written, *notes))


def decode_llrs(
    modem: ModemSource,
    recording: Place,
    output: Place,
    *,
    coded: bool = False,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    **options: Unpack[DecodeOptions],
) -> Received:
    """Write float32 LLRs, ln P(1)/P(0), with a row for each frame found, good or not.

    Args:
        modem: As for `decode_file`.
        recording: Likewise.
        output: A `.npy` file. Under any other name, or in a pipe, the rows are raw.
        coded: Write the modem's own LLRs of the bits sent, for an outer decoder of your own, and
            not those of each frame's piece of the file.
        overwrite: Replace a file that exists.
        on_progress: Is given a line of text and the share that is done.
        **options: As for `decode_file`.
    """
    check_keywords(options, DecodeOptions)
    check_output(output, overwrite, *files_of(recording))
    as_npy, size = Path(output).suffix.lower() == ".npy" and not is_stream(output), 0
    with ExitStack() as stack:
        reader = open_frames(modem, recording, options, stack)
        file = stack.enter_context(writing(output))
        npy = NpyWriter(file)
        for batch in filter(None, reader.batches(on_progress)):
            rows = (batch.coded if coded else batch.llr).numpy()
            if as_npy:
                npy.write(rows)
            else:
                file.write(rows.data)
            file.flush()
            size += rows.nbytes
        if not size:
            refuse_damage(reader.recording, "no frame was found")
            raise RunError(reader.trouble())
        return _received(reader, size)


def open_frames(
    modem: ModemSource, place: Place, options: DecodeOptions, stack: ExitStack
) -> FrameReader:
    asked = Link(options.get("channel"), options.get("csi"), options.get("relay_gain"))
    csi_file = options.get("csi_file")
    if asked.csi not in (None, "none") or (asked.csi and csi_file is not None):
        raise InputError(
            "the CSI file sets the level: leave out --csi, or give --csi none and no file"
        )
    recording, pulse = open_capture(place, options, stack)
    beside = None if is_stream(place) or asked.csi or csi_file else csi_path(place)
    if beside and beside.is_file():
        first = Recording(place, stack, options.get("format"), options.get("antennas"))
        csi_file = (
            beside if CsiFile(beside, stack).mark == mark_of(first.read(MARKED_SAMPLES)) else None
        )
    if csi_file and (told := CsiFile(csi_file, stack)).by_burst:
        csi_file = None
    if csi_file and (pulse.is_shaped or recording.about.antennas != (told.link.antennas or 1)):
        raise InputError(
            f"{csi_file} is for {told.link.antennas or 1} antenna(s) at one sample a symbol: give "
            "--antennas or --csi none"
        )
    long = (recording.length or 0) > _LONG * pulse.sps
    framing = Framing.of(modem_for(modem, options, long=long))
    return FrameReader(framing, recording, pulse, csi_file, asked, stack)


def _received(
    reader: FrameReader, size: int, others: tuple[Path, ...] = (), notes: tuple[str, ...] = ()
) -> Received:
    if damaged := reader.recording.damaged:
        notes += (f"{damaged:,} sample(s) were NaN or infinite, and were read as 0",)
    counts = size, reader.found, reader.good
    return Received(*counts, reader.estimates, reader.csi_file, others, notes)


def _write_packets(
    modem: ModemSource,
    place: Place,
    output: Place,
    options: DecodeOptions,
    on_progress: OnProgress | None,
) -> Received:
    with ExitStack() as stack:
        front = FrontEnd(*open_capture(place, options, stack))
        reader, size, packet = PacketReader(modem_for(modem, options), front), 0, None
        file: IO[bytes] | None = None
        for packet, _, _ in reader.packets(on_progress):
            # A live stream has no end to wait for, so the file is written in place.
            file = file or stack.enter_context(writing(output, in_place=True))
            file.write(_json_line(packet) if str(output) == "-" else packet.payload)
            file.flush()
            size += len(packet.payload)
        if packet is None:
            refuse_damage(front.recording, "no packet arrived")
            raise RunError(reader.trouble())
        return Received(size, reader.found, reader.good, packet)


def _json_line(packet: Packet) -> bytes:
    facts = {
        "payload": packet.payload.hex(),
        "sample": packet.sample,
        "time": packet.time,
        "frequency": round(packet.frequency, 6),
        "frequency_hz": packet.frequency_hz and round(packet.frequency_hz, 2),
        "snr_db": round(packet.snr_db, 1),
        "loop": [[round(tap.real, 3), round(tap.imag, 3)] for tap in packet.loop],
    }
    return f"{json.dumps(facts)}\n".encode()
