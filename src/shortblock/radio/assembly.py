"""Putting a file together from packets that come in any order, twice, or not at all."""

import zlib
from collections.abc import Iterator
from typing import IO

from shortblock.core.errors import RunError
from shortblock.radio.packets import Packet


class Assembly:
    """Writes to `output` only what is verified and in order. The rest waits in the file `spool`.

    The first packet picks the file: those with another tag are counted and left.
    """

    def __init__(self, output: IO[bytes], spool: IO[bytes], capacity: int) -> None:
        self._output, self._spool, self._capacity = output, spool, capacity
        self._waiting: dict[int, tuple[int, int]] = {}
        self._tag: int | None = None
        self._next = self._crc = 0
        self.size = self.strangers = 0
        self.total: int | None = None
        """How many packets the file has, once its last has come."""

    @property
    def arrived(self) -> int:
        return self._next + len(self._waiting)

    @property
    def complete(self) -> bool:
        return self._next == self.total

    def add(self, packet: Packet) -> None:
        self._tag = packet.tag if self._tag is None else self._tag
        if packet.tag != self._tag:
            self.strangers += 1
            return
        if self.complete or packet.number < self._next:
            return
        if packet.last:
            self.total = packet.number + 1
        if packet.number > self._next:
            self._spool.seek(packet.number * self._capacity)
            self._spool.write(packet.data)
            self._waiting[packet.number] = len(packet.data), packet.running_crc
            return
        self._append(packet.data, packet.running_crc)
        while self._next in self._waiting and not self.complete:
            size, crc = self._waiting.pop(self._next)
            self._append(self._spooled(self._next, size), crc)

    def gaps(self) -> Iterator[range]:
        """The runs of missing packets, up to the highest that came."""
        expected = self._next
        for number in sorted(self._waiting):
            if number > expected:
                yield range(expected, number)
            expected = number + 1

    def write_rest(self) -> None:
        """Write the waiting packets at their places in the output, with zeros between them."""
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
