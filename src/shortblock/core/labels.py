"""Labels: row i of a codebook carries the bits of i, most significant first."""

import torch
from torch import Tensor

from shortblock.compute.products import matmul

MAX_TABLE_BITS = 16


def to_bits(index: Tensor, k: int) -> Tensor:
    """Row numbers `[...]` → float32 bits `[..., k]`.

    >>> to_bits(torch.tensor(6), 4)
    tensor([0., 1., 1., 0.])
    """
    shifts = torch.arange(k - 1, -1, -1, device=index.device)
    return ((index[..., None] >> shifts) & 1).float()


def to_index(bits: Tensor) -> Tensor:
    """Bits `[..., k]`, k ≤ 24 → row numbers `[...]`."""
    places = 2 ** torch.arange(bits.shape[-1] - 1, -1, -1, device=bits.device)
    return matmul(bits.float(), places.float()[:, None])[..., 0].long()


def label_table(k: int, device: torch.device | None = None) -> Tensor:
    """Every label, `[2**k, k]`."""
    return to_bits(torch.arange(2**k, device=device), k)


def bits_of_table(rows: int) -> int:
    """k, for a table of 2**k rows."""
    return int(rows).bit_length() - 1
