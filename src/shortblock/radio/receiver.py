"""`decode_file` and `decode_llrs`: from a recording back to its file, or to soft bits."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from shortblock.core.errors import InputError, RunError
from shortblock.core.link import Link
from shortblock.radio.assembly import Assembly
from shortblock.radio.framing import Framing
from shortblock.radio.listener import Listener
from shortblock.radio.recordings import files_of
from shortblock.radio.streams import NpyWriter, Place, check_output, is_stream, writing

_LISTED_GAPS = 30


@dataclass(frozen=True)
class Received:
    size: int
    """The bytes written."""
    found: int
    """The frames found, up to where the reading stopped."""
    good: int
    """Those of them whose CRC held."""
    esn0_db: float
    frequency: float
    """The frequency offset, in cycles a symbol."""
    csi_file: Place | None
    """The CSI file that was used; with None, the two values above are estimates."""

    @classmethod
    def of(cls, listener: Listener, size: int) -> "Received":
        counts = size, listener.finder.found, listener.good
        return cls(*counts, listener.esn0_db, listener.frequency, listener.csi_file)


class IncompleteFileError(RunError):
    """A file did not arrive whole.

    `missing` holds the runs of frame numbers that are known to be lost. `total` is None when the
    last frame is among the lost, so that there may be any number after those.
    """

    def __init__(self, message: str, missing: list[range], total: int | None) -> None:
        super().__init__(message)
        self.missing, self.total = missing, total


def decode_file(
    modem: Any,
    recording: Place,
    output: Place,
    *,
    outer: str | None = None,
    outer_k: int | None = None,
    outer_n: int | None = None,
    csi_file: Place | None = None,
    csi: str | None = None,
    channel: str | None = None,
    relay_gain: str | None = None,
    partial: bool = False,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[str, float], object] | None = None,
) -> Received:
    """Recover the file in `recording`, which is read only until the file is whole.

    The channel comes from `csi_file`, or from the one that `apply_channel` left beside the
    recording, or with neither (or `csi="none"`) from the frames' pilots. `channel` and `relay_gain`
    then name the link to assume if every block has its own fade.

    A file that is not whole raises `IncompleteFileError` and is not written; with `partial`, what
    arrived is kept as `output` + `.partial`. A pipe is given each piece once all before it are in.
    """
    check_output(output, overwrite, *files_of(recording))
    remains = Path(f"{output}.partial")
    if partial and is_stream(output):
        raise InputError("--partial keeps a file beside the output: name a file, not a pipe")
    if partial:
        check_output(remains, overwrite, *files_of(recording))
    asked = Link(channel, csi, relay_gain)
    framing = Framing.of(modem, outer, outer_k, outer_n, labels, layout)

    with ExitStack() as stack:
        listener = Listener(framing, recording, csi_file, asked, stack)
        file = stack.enter_context(writing(output))
        folder = None if is_stream(output) else Path(output).parent
        spool = stack.enter_context(TemporaryFile(dir=folder))
        assembly = Assembly(file, spool, framing.packets.capacity)
        for heard in listener.listen(on_progress):
            for packet in heard.packets:
                assembly.add(packet)
            file.flush()
            if assembly.complete:
                return Received.of(listener, assembly.size)

        message = _what_is_missing(assembly, listener)
        if partial and assembly.arrived:
            assembly.write_rest()
            file.flush()
            Path(file.name).replace(remains)
            message += f"; what arrived is in {remains}, with zeros in the gaps"
        raise IncompleteFileError(message, list(assembly.gaps()), assembly.total)


def decode_llrs(
    modem: Any,
    recording: Place,
    output: Place,
    *,
    coded: bool = False,
    outer: str | None = None,
    outer_k: int | None = None,
    outer_n: int | None = None,
    csi_file: Place | None = None,
    csi: str | None = None,
    channel: str | None = None,
    relay_gain: str | None = None,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[str, float], object] | None = None,
) -> Received:
    """Write float32 LLRs, a row for each frame found, good or not: as .npy, or else raw.

    A row is the LLRs of the frame's packet. With `coded`, it is the modem's own LLRs of the bits
    sent, for an outer decoder of your own. The other arguments are those of `decode_file`.
    """
    check_output(output, overwrite, *files_of(recording))
    asked = Link(channel, csi, relay_gain)
    framing = Framing.of(modem, outer, outer_k, outer_n, labels, layout)
    as_npy, size = Path(output).suffix.lower() == ".npy" and not is_stream(output), 0
    with ExitStack() as stack:
        listener = Listener(framing, recording, csi_file, asked, stack)
        file = stack.enter_context(writing(output))
        write: Callable[[Any], object] = NpyWriter(file).write if as_npy else file.write
        for heard in listener.listen(on_progress):
            rows = (heard.coded if coded else heard.llr).contiguous().numpy()
            write(rows)
            size += rows.nbytes
        if not size:
            raise RunError(listener.trouble())
        return Received.of(listener, size)


def _what_is_missing(assembly: Assembly, listener: Listener) -> str:
    if not assembly.arrived:
        return f"nothing of the file arrived: {listener.trouble()}"
    gaps = list(assembly.gaps())
    runs = [f"{gap[0]}-{gap[-1]}" if len(gap) > 1 else str(gap[0]) for gap in gaps[:_LISTED_GAPS]]
    if len(gaps) > _LISTED_GAPS:
        runs.append(f"{sum(map(len, gaps[_LISTED_GAPS:])):,} more")
    if assembly.total is None:
        runs.append(f"all from {assembly.arrived + sum(map(len, gaps))} to the end")
    others = f"; {assembly.strangers:,} frames were of another file" if assembly.strangers else ""
    return (
        f"the file did not arrive whole: {assembly.arrived:,} frames of "
        f"{format(assembly.total, ',') if assembly.total else 'an unknown number'} came; "
        f"missing frames: {', '.join(runs)}; {listener.trouble()}{others}"
    )
