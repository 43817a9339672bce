"""A capture as training data: the blocks of its good frames or packets, and the bits in them."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple, Unpack, cast

import numpy as np
import torch
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.modems.outer import OuterCoded
from shortblock.radio.demodulation import Blocks
from shortblock.radio.frame_reader import FrameReader
from shortblock.radio.front_end import FrontEnd
from shortblock.radio.packet_reader import PacketReader
from shortblock.radio.reading import CaptureOptions, open_capture
from shortblock.radio.receiver import DecodeOptions, open_frames
from shortblock.radio.recordings import kind_of
from shortblock.radio.streams import Place, is_stream
from shortblock.radio.survey import survey

# More than an adaptation draws. It bounds the memory that a long capture takes.
_MAX_BLOCKS = 2**19


class KnownBlocks(NamedTuple):
    arrays: dict[str, Tensor]
    """`bits` `[blocks, k]`, `y` `[blocks, n]` and the CSI, as `decode` gives them to the modem."""
    description: str


def is_capture(place: Place, format: str | None = None) -> bool:
    return kind_of(place, format) is not None


def known_blocks(modem: Modem, capture: Place, **options: Unpack[CaptureOptions]) -> KnownBlocks:
    """The header of the frames names the outer code. With no frames, packets are looked for."""
    if is_stream(capture):
        raise InputError("training reads a capture twice: save it as a file first")
    with ExitStack() as stack:
        first = survey(FrontEnd(*open_capture(capture, options, stack)), np.inf)
        reader: FrameReader | PacketReader
        if first is not None and first.is_packet:
            reader = PacketReader(modem, FrontEnd(*open_capture(capture, options, stack)))
            pairs, kind = _of_packets(reader), "packets"
        else:
            outer = first.header.outer if first and first.header else None
            coder = OuterCoded(modem, *outer) if outer else modem
            wider = cast(DecodeOptions, {**options, "device": str(modem.device)})
            reader = open_frames(coder, capture, wider, stack)
            pairs, kind = _of_frames(reader), "frames"
        parts, count = [], 0
        for bits, blocks in pairs:
            fields = {"y": blocks.y, **blocks.csi.known()}
            flat = {name: value.flatten(0, 1) for name, value in fields.items()}
            parts.append({"bits": bits.reshape(-1, modem.k).float().cpu(), **flat})
            if (count := count + len(flat["y"])) >= _MAX_BLOCKS:
                break
        if not parts:
            raise InputError(f"there is nothing to learn from: {reader.trouble()}")
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    arrays = {name: torch.cat([part[name] for part in parts]) for name in shared}
    return KnownBlocks(
        arrays, f"{count:,} blocks, from {reader.good:,} good {kind} of {reader.found:,}"
    )


def _of_packets(reader: PacketReader) -> Iterator[tuple[Tensor, Blocks]]:
    for packet, blocks, row in reader.packets():
        yield torch.from_numpy(reader.format.to_bits(packet.payload)), blocks.of([row])


def _of_frames(reader: FrameReader) -> Iterator[tuple[Tensor, Blocks]]:
    outer = reader.framing.outer
    for batch in filter(None, reader.batches()):
        for blocks in batch.blocks:
            pieces = {
                at: piece for at, row in enumerate(blocks.rows) if (piece := batch.pieces[row])
            }
            if pieces:
                bits = reader.framing.pieces.to_bits(list(pieces.values()))
                if outer is not None:
                    words = bits.reshape(-1, outer.k).to(outer.device, torch.float32)
                    bits = outer.labels(words)
                yield bits, blocks.of(list(pieces))
