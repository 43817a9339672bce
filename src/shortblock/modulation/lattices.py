"""Codebooks cut from lattices, as real points `[2**k, dimensions]` in label order."""

import torch
from torch import Tensor


def root_lattices(dimensions: int) -> list[Tensor]:
    """Upper triangular bases, a vector a column, of the densest root lattices of this size.

    They are the hexagonal lattice, D_d, E6 and E8: a chain of roots with one more on a branch.
    """
    branches = [0] if dimensions == 2 else [1, 2] if dimensions in (6, 8) else [1]
    bases = []
    for branch in branches:
        links = torch.zeros(dimensions, dimensions, dtype=torch.float64)
        links[:-1, :-1].diagonal(1).fill_(1)
        links[branch, -1] = 1
        gram = 2 * torch.eye(dimensions, dtype=torch.float64) - links - links.T
        bases.append(torch.linalg.cholesky(gram, upper=True))
    return bases


def near_origin(basis: Tensor, count: int) -> Tensor:
    """About the `count` shortest vectors of a lattice, shortest first, by beam search."""
    points = basis.new_zeros(1, len(basis))
    reach = int(count ** (1 / len(basis))) + 1
    offsets = torch.arange(-reach, reach + 1, dtype=basis.dtype)
    for axis in reversed(range(len(basis))):
        multiples = (-points[:, axis] / basis[axis, axis]).round()[:, None] + offsets
        points = (points[:, None] + multiples[..., None] * basis[:, axis]).flatten(0, 1)
        points = points[points[:, axis:].square().sum(1).argsort(stable=True)[:count]]
    return points


def ball_cut(basis: Tensor, k: int, generator: torch.Generator) -> Tensor:
    """The 2**k lattice points of least energy about their mean that a search of centres finds."""
    points = near_origin(basis, 4 * 2**k + 256)
    tries = max(min(2**26 >> 2 * k, 1024), 8)
    centres = torch.randn(tries, len(basis), dtype=points.dtype, generator=generator) / 3
    for _ in range(12):
        cuts = points[torch.cdist(centres, points).topk(2**k, largest=False).indices]
        centres = cuts.mean(1)
    cuts -= centres[:, None]
    return _halved(cuts[cuts.square().sum((1, 2)).argmin()], k)


def shell_cut(basis: Tensor, k: int) -> Tensor:
    """The 2**k short lattice vectors whose lengths agree best."""
    points = near_origin(basis, 2 * 2**k + 64)[1:]
    lengths = points.norm(dim=1).float()
    first = int((lengths[2**k - 1 :] / lengths[: 1 - 2**k]).argmin())
    return _halved(points[first : first + 2**k], k)


def grid(k: int, dimensions: int) -> Tensor:
    """Gray-labelled QAM, with the bits shared as evenly as they go among the dimensions."""
    sides = [2 ** len(range(axis, k, dimensions)) for axis in range(dimensions)]
    levels = [torch.arange(side, dtype=torch.float64) - (side - 1) / 2 for side in sides]
    return _halved(torch.cartesian_prod(*levels).reshape(-1, dimensions), k)


def _halved(points: Tensor, k: int) -> Tensor:
    """Order points by halving along each axis in turn, mirrored so that a grid is Gray labelled."""
    dimensions = points.shape[1]
    for bit in range(k):
        groups = points.reshape(2**bit, -1, dimensions)
        along = groups[..., bit % dimensions]
        if bit >= dimensions:
            earlier = range(bit % dimensions, bit, dimensions)
            flips = sum(torch.arange(2**bit) >> (bit - 1 - place) & 1 for place in earlier)
            along = along * (1 - 2 * (torch.as_tensor(flips)[:, None] % 2))
        points = groups.take_along_dim(along.argsort(stable=True)[..., None], 1)
    return points.reshape(-1, dimensions).float()
