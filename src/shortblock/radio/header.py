"""The header, which names a frame's modem and outer code, and can be read without either.

It is differential BPSK, so it needs no phase, and fades cost it only the steps between blocks.
It is the same in every frame, so a receiver adds up frames until its CRC holds.
"""

import struct
from binascii import crc_hqx
from dataclasses import dataclass
from itertools import product

import numpy as np

from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.modems.checks import evaluating
from shortblock.modems.loading import load
from shortblock.modulation.textbook import SCHEMES
from shortblock.radio.samples import Complex
from shortblock.radio.sequences import fixed_bytes, fixed_symbols

FORMAT = 1
_FIELDS = struct.Struct(">BBHHHHI")
# Each bit takes two steps in a row, of which at most one can straddle two blocks.
HEADER_SYMBOLS = 2 * 8 * (_FIELDS.size + 2)
_SCRAMBLER = fixed_symbols("header", HEADER_SYMBOLS) * np.exp(-0.25j * np.pi)
_LEVELS = ("none", "fading", "gain", "genie")
_LINKS = [
    None,
    Link("awgn", "none"),
    *(Link("rayleigh", csi, fading=span) for csi, span in product(_LEVELS, ("use", "block"))),
    *(Link("relay", *rest) for rest in product(_LEVELS, ("variable", "fixed"), ("full", "half"))),
    *(Link("relay", csi, "agc", duplex) for csi, duplex in product(_LEVELS, ("full", "half"))),
]
_COHERENT = 128


@dataclass(frozen=True)
class Header:
    k: int
    n: int
    fingerprint: int
    outer: tuple[int, int] | None
    """The information and coded bits of the LDPC code."""
    link: Link | None
    """The link that the modem remembers, less its effects and frames: the default of `channel`."""
    coherent: bool
    version: int = FORMAT

    @classmethod
    def of(cls, modem: Modem, outer: tuple[int, int] | None) -> "Header":
        link = None
        if (own := modem.link) is not None:
            link = Link(own.channel, own.csi, own.relay_gain, own.duplex, own.fading)
            link = link.resolve(coherent=modem.coherent)
        return cls(modem.k, modem.n, fingerprint(modem), outer, link, modem.coherent)

    def symbols(self, reference: complex) -> Complex:
        """The header's symbols, which follow the symbol `reference`."""
        # The link only gives `channel` its defaults, so one that has no number is left unsaid.
        number = _LINKS.index(self.link) if self.link in _LINKS else 0
        link, sizes = number + _COHERENT * self.coherent, self.outer or (0, 0)
        data = _FIELDS.pack(self.version, link, self.k, self.n, *sizes, self.fingerprint)
        bits = np.unpackbits(np.frombuffer(data + crc_hqx(data, 0xFFFF).to_bytes(2), np.uint8))
        symbols: Complex = reference * np.cumprod(_SCRAMBLER * (1 - 2.0 * bits.repeat(2)))
        return symbols

    @classmethod
    def read(cls, steps: Complex) -> "Header | None":
        """The header in y[t]·conj(y[t−1]), summed over frames; None if its CRC fails."""
        ones = (steps * _SCRAMBLER.conj()).real.reshape(-1, 2).sum(1) < 0
        data = np.packbits(ones).tobytes()
        if crc_hqx(data, 0xFFFF):
            return None
        version, link, k, n, outer_k, outer_n, mark = _FIELDS.unpack(data[:-2])
        outer = (outer_k, outer_n) if outer_k else None
        remembered = dict(enumerate(_LINKS)).get(link % _COHERENT)
        return cls(k, n, mark, outer, remembered, link >= _COHERENT, version)

    def check_version(self) -> None:
        if self.version != FORMAT:
            raise InputError(f"the recording has frame format {self.version}: upgrade shortblock")

    def check(self, expected: "Header", name: str) -> None:
        """Refuse to decode this header's frames with the modem `name`, if it cannot."""
        self.check_version()
        if (self.k, self.n, self.fingerprint) != (expected.k, expected.n, expected.fingerprint):
            built_in = (each for each in SCHEMES if fingerprint(load(each)) == self.fingerprint)
            raise InputError(
                f"the recording was sent with {next(built_in, 'another modem')} ({self}), not "
                f"with {name} ({expected}): decode it with the modem that encoded it"
            )
        if self.outer != expected.outer:
            if self.outer is None:
                raise InputError("the recording was sent with no outer code: leave out --outer")
            raise InputError(
                "the recording was sent with an outer code that was not asked for: pass "
                f"--outer ldpc --outer-k {self.outer[0]} --outer-n {self.outer[1]}"
            )

    def __str__(self) -> str:
        return f"k={self.k}, n={self.n}, fingerprint {self.fingerprint:08x}"


def fingerprint(modem: Modem) -> int:
    """The signs of 32 fixed projections of 256 fixed codewords.

    A hash of the weights would change with the receiver, and one of the symbols with rounding.
    """
    bits = fixed_bytes("labels", 256 * modem.k).reshape(256, modem.k) % 2
    with evaluating(modem):
        parts = np.ascontiguousarray(modem.encode(bits), np.complex64).view(np.float32).ravel()
    weights = fixed_bytes("projections", 32 * 4 * len(parts)).view("<i4").reshape(32, -1)
    return int.from_bytes(np.packbits(weights @ parts > 0).tobytes())
