"""The fixed pseudo-random sequences of the frame format, which no library's version can change."""

import hashlib

import numpy as np

from shortblock.radio.samples import Complex


def fixed_bytes(name: str, count: int) -> np.ndarray:
    """The first `count` bytes of SHAKE-256 of `shortblock NAME`."""
    return np.frombuffer(hashlib.shake_256(f"shortblock {name}".encode()).digest(count), np.uint8)


def fixed_symbols(name: str, count: int) -> Complex:
    """QPSK symbols, one a byte b: exp(jπ·(2·(b mod 4) + 1)/4)."""
    angles = (2 * (fixed_bytes(name, count) % 4) + 1) * np.pi / 4
    symbols: Complex = np.exp(1j * angles)
    return symbols
