"""Codebooks for a search to start from, as real `[starts, 2**k, n, 2]` in label order."""

import torch
from torch import Tensor

from shortblock.core.labels import label_table
from shortblock.modulation.lattices import ball_cut, grid, root_lattices, shell_cut
from shortblock.modulation.linear import linear_code
from shortblock.modulation.power import Constraint
from shortblock.modulation.uncoded import gray_points

# Above this many dimensions the root lattices are sparse, and codes make better starts.
_LATTICE_DIMENSIONS = 12


def random_starts(count: int, k: int, n: int, generator: torch.Generator) -> Tensor:
    """Random linear maps of the ±1 bits, which are well labelled, blurred more and more."""
    maps = torch.randn(count, k, 2 * n, dtype=torch.float32, generator=generator)
    blur = torch.randn(count, 2**k, 2 * n, dtype=torch.float32, generator=generator)
    amounts = torch.linspace(0.3, 1.5, count, dtype=torch.float32)[:, None, None]
    points: Tensor = (2 * label_table(k) - 1) @ maps * k**-0.5 + amounts * blur
    return points.reshape(count, 2**k, n, 2)


def constructed_starts(k: int, n: int, limits: Constraint, generator: torch.Generator) -> Tensor:
    """Gray QAM, cuts of lattices and linear codes, where k and n have them."""
    dimensions = n if limits.real else 2 * n
    starts = [grid(k, dimensions)]
    if 2 <= dimensions <= _LATTICE_DIMENSIONS:
        for basis in root_lattices(dimensions):
            shell = limits.power == "block"
            starts.append(shell_cut(basis, k) if shell else ball_cut(basis, k, generator))
    if k < dimensions:
        starts.append(linear_code(k, dimensions, 2, generator))
    if k < dimensions and k % 2 == dimensions % 2 == 0:
        starts.append(linear_code(k, dimensions, 4, generator))
        # A fine code with one use more stays good when that use is cut off.
        starts.append(linear_code(k, dimensions + 2, 4, generator)[:, :dimensions])
    points = torch.stack(starts).reshape(len(starts), 2**k, n, -1)
    return torch.cat([points, 0 * points], 3) if limits.real else points


def rotated(starts: Tensor, generator: torch.Generator) -> Tensor:
    """Each start under a random rotation, which spreads every difference over all the uses."""
    size = 2 * starts.shape[-2]
    draws = torch.randn(len(starts), size, size, dtype=torch.float32, generator=generator)
    turned: Tensor = starts.flatten(-2) @ torch.linalg.qr(draws).Q
    return turned.reshape(starts.shape)


def stand_in(k: int, n: int) -> Tensor:
    """Complex `[2**k, n]` for a modem that is checked before its search has run."""
    return gray_points(1, "psk")[torch.arange(2**k) % 2, None].repeat(1, n)
