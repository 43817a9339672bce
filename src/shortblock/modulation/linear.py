"""Linear codes on QPSK, found by search, as real points `[2**k, dimensions]` in label order."""

import torch
from torch import Tensor

from shortblock.core.labels import label_table


def linear_code(k: int, dimensions: int, modulus: int, generator: torch.Generator) -> Tensor:
    """The best of many systematic codes whose parity rows are negacyclic shifts, over Z2 or Z4.

    The family is small enough to sample well, yet holds the Golay code over Z2, and over Z4 the
    octacode, whose Gray image is the Nordstrom–Robinson code.
    Over Z4, `k` and `dimensions` must be even.
    """
    width = modulus // 2
    rows, columns = k // width, (dimensions - k) // width
    data = label_table(k)
    if width == 2:
        high, low = data[:, 0::2], data[:, 1::2]
        data = 2 * high + (high != low)
    period = max(rows, columns)
    shifts = torch.arange(columns) - torch.arange(rows)[:, None]

    def words(parity: Tensor) -> Tensor:
        return torch.cat([data.expand(len(parity), -1, -1), data @ parity % modulus], 2)

    tries = min(2**25 // (2**k * dimensions), 1024)
    entries = torch.randint(modulus, (tries, period), generator=generator)
    parities = entries[:, shifts % period] * torch.where(shifts < 0, -1.0, 1.0)
    symbols = words(parities)[:, 1:]
    # The Lee weight is the number of signs that differ from those of the zero word.
    weights = torch.minimum(symbols, modulus - symbols).sum(2)
    best = words(parities[(-2 * weights).logsumexp(1).argmin()][None])[0]
    if width == 2:
        best = torch.stack([best >= 2, (best == 1) | (best == 2)], 2).flatten(1).float()
    return 1 - 2 * best
