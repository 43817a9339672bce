"""What a frame carries: a numbered piece of a file under a CRC, whitened."""

import struct
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from shortblock.radio.sequences import fixed_bytes

_FIELDS = struct.Struct(">IIIH")
_CRC_BYTES, _LAST, _TAGGED_BYTES = 4, 0x8000, 2**20


class Piece(NamedTuple):
    number: int
    tag: int
    """Tells one file from another: the CRC-32 of its first MiB."""
    running_crc: int
    """The CRC-32 of the file up to the end of this piece."""
    last: bool
    data: bytes


class PieceFormat:
    """Pieces as rows of `bits` bits."""

    def __init__(self, bits: int) -> None:
        self.bits, self.size = bits, bits // 8
        self.capacity = self.size - _FIELDS.size - _CRC_BYTES
        """The bytes of the file in each piece but the last."""
        # Whitened bits use all codewords alike, so a file of zeros has the right mean energy.
        self._whitener = np.unpackbits(fixed_bytes("whitener", self.size + 1))[:bits]

    def split(self, file: IO[bytes]) -> Iterator[Piece]:
        """The pieces of `file`. An empty one has one too."""
        pending, start, number, crc = file.read(_TAGGED_BYTES), 0, 0, 0
        tag = zlib.crc32(pending)
        while True:
            if len(pending) - start <= self.capacity:
                pending, start = pending[start:] + file.read(_TAGGED_BYTES), 0
            data = pending[start : (start := start + self.capacity)]
            crc, last = zlib.crc32(data, crc), start >= len(pending)
            yield Piece(number, tag, crc, last, data)
            if last:
                return
            number += 1

    def to_bits(self, pieces: list[Piece]) -> Tensor:
        """`[pieces, bits]`, uint8."""
        bodies = [
            _FIELDS.pack(number, tag, crc, len(data) + _LAST * last)
            + data.ljust(self.capacity, b"\0")
            for number, tag, crc, last, data in pieces
        ]
        rows = b"".join(body + zlib.crc32(body).to_bytes(_CRC_BYTES) for body in bodies)
        table = np.frombuffer(rows, np.uint8).reshape(-1, self.size)
        return torch.from_numpy(np.unpackbits(table, axis=1, count=self.bits) ^ self._whitener)

    def unwhitened(self, llr: Tensor) -> Tensor:
        """LLRs `[frames, bits]` of the bits sent → LLRs of the pieces' own bits."""
        return llr * torch.from_numpy(1 - 2 * self._whitener.astype(np.float32))

    def from_llrs(self, llr: Tensor) -> list[Piece | None]:
        """The piece in each row of unwhitened LLRs `[frames, bits]`; None where its CRC fails."""
        return list(map(_checked, np.packbits(llr.numpy()[:, : 8 * self.size] > 0, axis=1)))


def _checked(row: np.ndarray) -> Piece | None:
    body, crc = row[:-_CRC_BYTES].tobytes(), row[-_CRC_BYTES:].tobytes()
    if zlib.crc32(body) != int.from_bytes(crc):
        return None
    number, tag, running_crc, size = _FIELDS.unpack_from(body)
    return Piece(number, tag, running_crc, size >= _LAST, body[_FIELDS.size :][: size % _LAST])
