"""Between equalised symbols and a trellis whose every use has points of its own.

`symbols` are real pairs `[n, labels, 2]`. Each one's Q part is sent `stagger` uses after its I.
"""

import torch
from torch import Tensor

from shortblock.modulation.power import energy


def symbol_metrics(symbols: Tensor, z: Tensor, precision: Tensor, stagger: int = 0) -> Tensor:
    """Log-likelihoods `[n, labels, blocks]`, with I and Q each at the precision of its use."""
    precision = precision.expand(z.shape)
    q, of_q = (part.roll(-stagger, 1) for part in (z.imag, precision))
    terms = torch.stack([2 * z.real * precision, 2 * q * of_q, -precision, -of_q])
    return _powers(symbols) @ terms.permute(2, 0, 1).contiguous()


def symbol_moments(symbols: Tensor, shares: Tensor, stagger: int = 0) -> tuple[Tensor, Tensor]:
    """Each label's posterior `[n, labels, blocks]` → each use's mean and variance."""
    i, q, ii, qq = (_powers(symbols).mT @ shares).permute(1, 2, 0)
    mean = torch.complex(i, q.roll(stagger, 1))
    return mean, (ii + qq.roll(stagger, 1) - energy(mean)).clamp_min_(0)


def _powers(symbols: Tensor) -> Tensor:
    return torch.cat([symbols, symbols.square()], 2)
