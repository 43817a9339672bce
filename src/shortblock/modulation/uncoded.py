"""Uncoded Gray symbols for any k and n: how many bits each use carries, and on which points."""

import torch
from torch import Tensor

from shortblock.modulation.lattices import grid
from shortblock.modulation.power import normalise
from shortblock.modulation.textbook import psk, qam

FAMILIES = ("qam", "psk", "pam")
MAX_SYMBOL_BITS = 8


def gray_points(bits: int, family: str) -> Tensor:
    """`2**bits` points of unit mean energy, in label order. QAM of 1 or 3 bits is PSK."""
    if bits == 0:
        return psk(0)
    if family == "pam":
        levels = qam(2 * bits).real.reshape(2, 2, *[2, 2] * (bits - 1))[(slice(None), 0) * bits]
        return (levels.flatten() * 2**0.5).to(torch.complex64)
    if bits % 2 == 0 and (family == "qam" or bits == 2):
        return qam(bits)
    if family == "psk" or bits < 4:
        return psk(bits)
    return normalise(torch.view_as_complex(grid(bits, 2))[:, None], "average")[:, 0]


def dealt(k: int, uses: int, loaded: int) -> tuple[int, ...]:
    """The bits of each use, when `loaded` of the `uses` carry all `k`.

    The heavier uses come first, where a relay's loop repeats them most. Empty ones go between the
    others, where they show the loop's pole alone.

    >>> dealt(16, 7, 7), dealt(7, 7, 4)
    ((3, 3, 2, 2, 2, 2, 2), (2, 0, 2, 0, 2, 0, 1))
    """
    each, extra = divmod(k, loaded)
    shares = (each + (at < extra) for at in range(loaded))
    return tuple(next(shares) if t * loaded % uses < loaded else 0 for t in range(uses))


def even_amplitudes(fresh: tuple[int, ...], family: str) -> Tensor:
    """`[n]`, of mean square 1: those that give each use's points the same least distance."""

    def amplitude(bits: int) -> float:
        points = torch.view_as_real(gray_points(bits, family))
        return 1 / float(torch.pdist(points).min()) if bits else 0.0

    amplitudes = torch.tensor([amplitude(bits) for bits in fresh], dtype=torch.float32)
    return amplitudes / amplitudes.square().mean().sqrt()
