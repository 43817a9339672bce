"""`encode_file`: any file as a recording of frames, or a short one as a packet."""

import io
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Unpack

import numpy as np
import torch
from torch import Tensor

from shortblock.core.errors import InputError, positive_number, whole_number
from shortblock.core.labels import MAX_TABLE_BITS, label_table
from shortblock.core.modem import Modem
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.modems.checks import check_energy, evaluating
from shortblock.modems.loading import ModemSource
from shortblock.modems.outer import encode_in_tiles, inner_of
from shortblock.radio.framing import (
    BATCH_SYMBOLS,
    Framing,
    ModemOptions,
    check_keywords,
    modem_for,
)
from shortblock.radio.packet_format import MAX_BYTES, PacketFormat
from shortblock.radio.pulses import Pulse
from shortblock.radio.reading import WaveformOptions, sample_rate_of
from shortblock.radio.recordings import check_recording_output, new_recording
from shortblock.radio.samples import Complex, Metadata
from shortblock.radio.streams import OnProgress, Place, is_stream, reading

_LONG = 2**22  # bytes


class EncodeOptions(ModemOptions, WaveformOptions, total=False):
    """The keywords of `ModemOptions` and `WaveformOptions`."""


@dataclass(frozen=True)
class Sent:
    """What `encode_file` did.

    Attributes:
        size: The bytes of the file.
        frames: The frames of one copy; 1 for a packet.
        symbols: All that were sent.
        rate: Bits of the file in each symbol of one copy.
        samples: All that were written.
    """

    size: int
    frames: int
    symbols: int
    rate: float
    samples: int


def encode_file(
    modem: ModemSource,
    file: Place | bytes,
    output: Place,
    *,
    packet: bool = False,
    peak: float | None = None,
    repeat: int = 1,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
    **options: Unpack[EncodeOptions],
) -> Sent:
    """Write a file as a recording, which a transmitter's tool can send as it is.

    Args:
        modem: Anything that `load` takes.
        file: A file, a named pipe, `-` for standard input, or the bytes themselves.
        output: The recording, whose name says its format, or a pipe, or `-`.
        packet: Send one packet, of up to 256 bytes, in place of frames.
        peak: Scale so that no sample's magnitude passes this. By default floats have mean power
            1, and integers are as large as they can be without clipping, which is a peak of 1.
        repeat: Send it this many times over.
        overwrite: Replace a recording that exists.
        on_progress: Is given a line of text and the share that is done.
        **options: `sps`, `roll_off`, `format` and `sample_rate` for the recording, and `outer`,
            `outer_k`, `outer_n`, `labels`, `layout`, `matrix` and `device` for the modem.

    Example:
        >>> import pathlib, tempfile
        >>> import shortblock as sb
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     air = pathlib.Path(folder, "air.cs8")
        ...     sb.encode_file("matched-8", bytes(16), air, packet=True).symbols
        211
    """
    check_keywords(options, EncodeOptions)
    repeat = whole_number("repeat", repeat, 1, 10**9)
    pulse = Pulse.of(options.get("sps"), options.get("roll_off"))
    inputs = [] if isinstance(file, bytes) else [file]
    piped = any(map(is_stream, inputs))
    if repeat > 1 and piped and not packet:
        raise InputError("a pipe cannot be read twice: save it as a file, or leave out --repeat")
    component = check_recording_output(output, options.get("format"), overwrite, *inputs)
    if component.kind != "f":
        peak = positive_number("peak, as a share of full scale,", 1 if peak is None else peak, 1)
    elif peak is not None:
        peak = positive_number("peak", peak, 1e9)

    with ExitStack() as stack:
        source = io.BytesIO(file) if isinstance(file, bytes) else stack.enter_context(reading(file))
        total = len(file) if isinstance(file, bytes) else 0 if piped else Path(file).stat().st_size
        coder = modem_for(modem, options, long=total > _LONG)
        stack.enter_context(evaluating(coder))
        check_energy(inner_of(coder))
        batch = max(round(BATCH_SYMBOLS / pulse.sps), 1)
        sender = _PacketSender(coder, source) if packet else _FrameSender(coder, source)
        largest = _largest_symbol(inner_of(coder)) if peak else 1.0

        def chunks() -> Iterator[Complex]:
            for x in sender.symbols(repeat, batch):
                yield (_within(x, largest) * (peak / largest / pulse.overshoot) if peak else x)[
                    None
                ]
                if on_progress is not None:
                    share = sender.done / (repeat * total) if total else 0.0
                    on_progress(f"{sender.done:,} bytes encoded", share)

        rate, samples = sample_rate_of(options), 0
        about = Metadata(component, sample_rate=rate, description=sender.description)
        with new_recording(output, pulse.noted_in(about)) as write:
            for chunk in pulse.shaped(chunks()):
                write(chunk)
                samples += chunk.size
    size, symbols = sender.done // repeat, sender.count * sender.length
    return Sent(size, sender.count, repeat * symbols, 8 * size / symbols, samples)


class _FrameSender:
    """`done` bytes have been sent so far, and a copy has taken `count` bursts of `length`."""

    def __init__(self, coder: Modem, source: IO[bytes]) -> None:
        self._coder, self._source, self._framing = coder, source, Framing.of(coder)
        self.description, self.length = self._framing.description, self._framing.layout.symbols
        self.done = self.count = 0

    def symbols(self, repeat: int, batch: int) -> Iterator[Complex]:
        framing = self._framing
        for copy in range(repeat):
            if copy:
                self._source.seek(0)
            pieces = framing.pieces.split(self._source)
            while some := list(islice(pieces, max(batch // self.length, 1))):
                self.done += sum(len(piece.data) for piece in some)
                self.count = some[-1].number + 1
                x = _encoded(self._coder, framing.pieces.to_bits(some))
                yield framing.layout.burst.filled(x).ravel()


class _PacketSender:
    """Likewise."""

    def __init__(self, coder: Modem, source: IO[bytes]) -> None:
        packing, self._message = PacketFormat(coder), source.read(MAX_BYTES + 1)
        if len(self._message) > MAX_BYTES:
            raise InputError(
                f"a packet holds at most {MAX_BYTES} bytes: leave out --packet to send more"
            )
        x = _encoded(coder, torch.from_numpy(packing.to_bits(self._message)))
        self._symbols = packing.burst(len(self._message)).filled(x).ravel()
        self.description, self.length = (
            f"a shortblock packet; modem {coder.name}",
            len(self._symbols),
        )
        self.done, self.count = 0, 1

    def symbols(self, repeat: int, batch: int) -> Iterator[Complex]:
        for first in range(0, repeat, step := max(batch // self.length, 1)):
            copies = min(step, repeat - first)
            self.done += copies * len(self._message)
            yield np.tile(self._symbols, copies)


def _encoded(modem: Modem, bits: Tensor) -> Complex:
    return encode_in_tiles(modem, bits.reshape(-1, modem.k)).to("cpu", torch.complex64).numpy()


def _largest_symbol(modem: Modem) -> float:
    """Just over the largest magnitude sent, judged by a sample if k is too large to list."""
    listed = modem.k <= MAX_TABLE_BITS
    bits = (
        label_table(modem.k) if listed else random_bits((2**16, modem.k), keyed_generator("peak"))
    )
    return max(float(encode_in_tiles(modem, bits).abs().max()), 1.0) * (1 + 1e-6)


def _within(x: Complex, largest: float) -> Complex:
    """`x`, with any symbol beyond the sample that `_largest_symbol` saw clipped."""
    limit = largest * (1 - 5e-7)
    within: Complex = x * (limit / np.maximum(np.abs(x), limit))
    return within
