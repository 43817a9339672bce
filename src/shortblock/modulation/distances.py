"""Distances between all pairs of codewords, a tile at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor

_TILE = 512  # 2 MiB of float64, which stays in cache


def real_rows(codebook: Tensor) -> Tensor:
    """Complex `[rows, n]` → float64 `[rows, 2n]`."""
    return torch.view_as_real(codebook.detach().resolve_conj()).flatten(1).double()


def upper_tiles(rows: int, size: int = _TILE) -> Iterator[tuple[slice, slice]]:
    """The tiles of a `rows` by `rows` table that lie on or above its diagonal."""
    spans = [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
    for index, down in enumerate(spans):
        for across in spans[index:]:
            yield down, across


def squared_distances(codebook: Tensor, size: int = _TILE) -> Iterator[tuple[slice, slice, Tensor]]:
    """Yield `(down, across, tile)`, where `tile[i, j]` is ‖c[down][i] − c[across][j]‖².

    Every pair of codewords appears once. Entries on and below the table's diagonal are infinite.
    Tiles are float64: in float32, ‖a‖² + ‖b‖² − 2aᵀb cannot tell a distance of 1e-3 from 0. Even
    so, a distance below about 1e-7 is rounding error.

    >>> [tile for _, _, tile in squared_distances(torch.tensor([[0j], [3 + 4j]]))]
    [tensor([[inf, 25.],
            [inf, inf]], dtype=torch.float64)]
    """
    points = real_rows(codebook)
    energy = points.square().sum(1, keepdim=True)
    one = torch.ones_like(energy)
    left, right = torch.cat([-2 * points, energy, one], 1), torch.cat([points, one, energy], 1)
    for down, across in upper_tiles(len(points), size):
        tile = (left[down] @ right[across].T).clamp_min_(0)
        if down == across:
            tile.masked_fill_(torch.ones_like(tile, dtype=torch.bool).tril_(), torch.inf)
        yield down, across, tile
