"""`encode_file`: any file as a recording of frames, one sample a symbol."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from shortblock.core.errors import InputError, positive_number, whole_number
from shortblock.core.labels import MAX_TABLE_BITS, label_table
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.modems.checks import check_energy, evaluating
from shortblock.modems.outer import encode_in_tiles
from shortblock.radio.framing import BATCH_SYMBOLS, Framing
from shortblock.radio.recordings import check_recording_output, new_recording
from shortblock.radio.streams import Place, is_stream, reading


@dataclass(frozen=True)
class Sent:
    size: int
    """The bytes of the file."""
    frames: int
    """The frames of one copy."""
    symbols: int
    """All that were written."""
    rate: float
    """Bits of the file in each symbol of a full frame."""


def encode_file(
    modem: Any,
    file: Place,
    output: Place,
    *,
    outer: str | None = None,
    outer_k: int | None = None,
    outer_n: int | None = None,
    peak: float | None = None,
    repeat: int = 1,
    sample_rate: float | None = None,
    labels: str | PathLike[str] | None = None,
    layout: str | None = None,
    overwrite: bool = False,
    on_progress: Callable[[str, float], object] | None = None,
) -> Sent:
    """Write `file`, `repeat` times over, as a recording: .sigmf, .sigmf-meta, .cf32 or .npy.

    `modem` is anything that `load` takes, and either place may be `-` or a pipe. Symbols have mean
    energy 1, or with `peak` are scaled so that no magnitude passes it. `on_progress` is given a
    line of text and the share that is done, which is 0 while it is unknown.
    """
    repeat = whole_number("repeat", repeat, 1, 10**9)
    peak = None if peak is None else positive_number("peak", peak, 1e9)
    sample_rate = None if sample_rate is None else positive_number("sample_rate", sample_rate, 1e12)
    if repeat > 1 and is_stream(file):
        raise InputError("a pipe cannot be read twice: save it as a file, or leave out --repeat")
    check_recording_output(output, overwrite, file)
    framing = Framing.of(modem, outer, outer_k, outer_n, labels, layout)
    coder, frame = framing.outer or framing.modem, framing.layout
    with evaluating(framing.modem):
        check_energy(framing.modem)
    largest = _largest_symbol(framing.modem) if peak else 1.0

    done = size = frames = symbols = 0
    with (
        reading(file) as source,
        new_recording(output, framing.description, sample_rate) as write,
        evaluating(coder),
    ):
        total = 0 if is_stream(file) else repeat * Path(file).stat().st_size
        for copy in range(repeat):
            if copy:
                source.seek(0)
            packets, size = framing.packets.split(source), 0
            while batch := list(islice(packets, max(BATCH_SYMBOLS // frame.symbols, 1))):
                bits = framing.packets.to_bits(batch).reshape(-1, coder.k)
                x = frame.frames(encode_in_tiles(coder, bits).to("cpu", torch.complex64))
                write(_within(x, largest) * (peak / largest) if peak else x)
                carried = sum(len(packet.data) for packet in batch)
                size, done = size + carried, done + carried
                frames, symbols = batch[-1].number + 1, symbols + x.numel()
                if on_progress is not None:
                    on_progress(f"{done:,} bytes encoded", done / total if total else 0.0)
    return Sent(size, frames, symbols, framing.rate)


def _largest_symbol(modem: Modem) -> float:
    """Just over the largest magnitude in a frame, judged by a sample if k is too large to list."""
    listed = modem.k <= MAX_TABLE_BITS
    bits = (
        label_table(modem.k) if listed else random_bits((2**16, modem.k), keyed_generator("peak"))
    )
    with evaluating(modem):
        return max(float(encode_in_tiles(modem, bits).abs().max()), 1.0) * (1 + 1e-6)


def _within(x: Tensor, largest: float) -> Tensor:
    """`x`, with any symbol beyond the sample that `_largest_symbol` saw clipped."""
    return x * (largest * (1 - 5e-7) / x.abs()).clamp_max(1)
