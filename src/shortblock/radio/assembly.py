"""Putting a file together from pieces that come in any order, twice, or not at all."""

import zlib
from collections.abc import Iterator
from typing import IO

from shortblock.core.errors import RunError
from shortblock.radio.pieces import Piece

_LISTED = 30


class Assembly:
    """Writes to `output` only what is verified and in order. The rest waits in the file `spool`."""

    def __init__(self, output: IO[bytes], spool: IO[bytes], capacity: int) -> None:
        self._output, self._spool, self._capacity = output, spool, capacity
        self._waiting: dict[int, tuple[int, int]] = {}
        self._next = self._crc = self.size = 0
        self.total: int | None = None
        """How many pieces the file has, once its last has come."""

    @property
    def arrived(self) -> int:
        return self._next + len(self._waiting)

    @property
    def complete(self) -> bool:
        return self._next == self.total

    def add(self, piece: Piece) -> None:
        if self.complete or piece.number < self._next:
            return
        if piece.last:
            self.total = piece.number + 1
        if piece.number > self._next:
            self._spool.seek(piece.number * self._capacity)
            self._spool.write(piece.data)
            self._waiting[piece.number] = len(piece.data), piece.running_crc
            return
        self._append(piece.data, piece.running_crc)
        while self._next in self._waiting and not self.complete:
            size, crc = self._waiting.pop(self._next)
            self._append(self._spooled(self._next, size), crc)

    def gaps(self) -> Iterator[range]:
        """The runs of missing pieces, up to the highest that came."""
        expected = self._next
        for number in sorted(self._waiting):
            if number > expected:
                yield range(expected, number)
            expected = number + 1

    def what_is_missing(self) -> str:
        gaps = list(self.gaps())
        runs = [f"{gap[0]}-{gap[-1]}" if len(gap) > 1 else str(gap[0]) for gap in gaps[:_LISTED]]
        if len(gaps) > _LISTED:
            runs.append(f"{sum(map(len, gaps[_LISTED:])):,} more")
        if self.total is None:
            runs.append(f"all from {self.arrived + sum(map(len, gaps))} to the end")
        total = format(self.total, ",") if self.total else "an unknown number"
        return f"{self.arrived:,} frames of {total} came; missing frames: {', '.join(runs)}"

    def write_rest(self) -> None:
        """Write the waiting pieces at their places in the output, with zeros between them."""
        for number, (size, _) in sorted(self._waiting.items()):
            self._output.seek(number * self._capacity)
            self._output.write(self._spooled(number, size))

    def _spooled(self, number: int, size: int) -> bytes:
        self._spool.seek(number * self._capacity)
        return self._spool.read(size)

    def _append(self, data: bytes, running_crc: int) -> None:
        self._crc = zlib.crc32(data, self._crc)
        if self._crc != running_crc:
            raise RunError(
                f"frame {self._next} does not continue the frames before it: the recording mixes "
                "two files that begin alike; cut it to one of them"
            )
        self._output.write(data)
        self._next, self.size = self._next + 1, self.size + len(data)
