"""What a recording holds, found with no modem: frames and their header, or packets."""

import math
from typing import NamedTuple

from shortblock.radio import layout, packet_format
from shortblock.radio.frame_search import FrameFinder, HeaderReader
from shortblock.radio.front_end import Arrivals, FrontEnd
from shortblock.radio.header import Header
from shortblock.radio.search import SURE
from shortblock.radio.synchronisation import acquire

_CHUNK_SYMBOLS = 2**16


class Survey(NamedTuple):
    start: float
    """Where the first burst starts, in symbols."""
    header: Header | None
    """That of the frames; None for packets."""

    @property
    def is_packet(self) -> bool:
        return self.header is None


def survey(front: FrontEnd, limit: float) -> Survey | None:
    """Read until a header or a packet is seen, or for `limit` symbols, which are then all held."""
    finder, headers, cursor = FrameFinder(front, layout.SYNC_SYMBOLS), HeaderReader(), 0
    first: Arrivals | None = None
    for _ in front.chunks(_CHUNK_SYMBOLS):
        if len(sighted := finder.frames()):
            headers.add(front, sighted)
            first = first or acquire(front, layout.PREAMBLE, sighted[:1])
        if first and headers.header is not None:
            headers.header.check_version()
            return Survey(float(first.start[0]), headers.header)
        horizon = packet_format.PREAMBLE.horizon(front)
        if not first and (seen := packet_format.PREAMBLE.first(front, cursor, horizon, SURE)):
            sighted = Arrivals.at([seen.start], seen.swapped)
            arrivals = acquire(front, packet_format.PREAMBLE, sighted)
            return Survey(float(arrivals.start[0]), None)
        cursor = max(cursor, horizon)
        if front.held >= limit:
            break
        if limit == math.inf:
            front.forget(finder.cursor)
    return None
