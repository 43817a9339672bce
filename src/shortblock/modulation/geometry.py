"""The geometry of a codebook, at unit mean energy per complex use (paper A, section V)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.spatial import KDTree
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.core.errors import InputError
from shortblock.core.labels import bits_of_table, label_table
from shortblock.modulation.distances import real_rows, squared_distances, upper_tiles
from shortblock.modulation.power import energy

MARGINS = (0.0, 0.5, 1.0, 1.5, 2.0)
"""The paper's ξ: labels are compared within d_min·(1 + ξ)."""
DISTINCT_SHARE = 0.01
"""Two codewords are distinct when further apart than this share of √n."""

# On a lattice many distances equal a radius, and tables are printed to four digits or so.
_RADIUS_TOLERANCE = 1e-3
_CANCELLING = 1e-5  # below this, even a float64 product loses a distance's digits
_TILE = 512
_COUNT_UNIT = 2**14  # above the summed Hamming distances of a tile's row; sums stay below 2**24


@dataclass(frozen=True)
class Neighbourhood:
    """The labels of the codewords within `radius` = d_min·(1 + `margin`) of one another."""

    margin: float
    radius: float
    hamming: float
    """The mean Hamming distance to a codeword's neighbours, over the codewords that have any."""
    neighbours: float
    """How many a codeword has, on average over all."""


@dataclass(frozen=True, eq=False)
class Geometry:
    k: int
    n: int
    nearest: NDArray[np.float64]
    """d_f, the distance from each codeword to its nearest neighbour."""
    coinciding: list[list[int]]
    """Groups of rows that are not distinct from the group's first."""
    kurtosis: float
    papr_db: float
    """The peak power of one use over the mean."""
    correlation: float
    """The largest |⟨c, c′⟩|/(‖c‖·‖c′‖). At 1, a receiver without CSI confuses two codewords."""
    neighbourhoods: list[Neighbourhood]

    @property
    def distinct(self) -> int:
        return len(self.nearest) - sum(len(group) - 1 for group in self.coinciding)

    @property
    def d_min(self) -> float:
        return float(self.nearest.min())

    @property
    def second_moment(self) -> float:
        """E_n = mean‖x‖²/d_min²; infinite when two codewords are equal."""
        return self.n / self.d_min**2 if self.d_min else math.inf


def unit_energy(codebook: Tensor) -> Tensor:
    """`codebook` `[2**k, n]` in double precision, with a mean energy of 1 in each use."""
    codebook = codebook.detach().to(torch.complex128).resolve_conj()
    mean = energy(codebook).mean()
    if not 0 < mean < math.inf:
        raise InputError("the codewords are all zero or not finite: there is nothing to measure")
    return codebook / mean.sqrt()


def measure_geometry(codebook: Tensor, margins: Sequence[float] = MARGINS) -> Geometry:
    """Measure complex `codebook` `[2**k, n]` of any scale. With no `margins`, labels are skipped.

    >>> qpsk = measure_geometry(torch.tensor([[1 + 1j], [1 - 1j], [-1 + 1j], [-1 - 1j]]))
    >>> round(qpsk.second_moment, 6), qpsk.distinct, qpsk.neighbourhoods[0].hamming
    (0.5, 4, 1.0)
    """
    codebook = unit_energy(codebook)
    nearest, coinciding = _settle_close(codebook, _nearest(codebook))
    power = energy(codebook)
    return Geometry(
        k=bits_of_table(len(codebook)),
        n=codebook.shape[1],
        nearest=nearest,
        coinciding=coinciding,
        kurtosis=float(power.mean(1).square().mean()),
        papr_db=max(float(10 * power.max().log10()), 0.0),
        correlation=_largest_correlation(codebook),
        neighbourhoods=_neighbourhoods(codebook, float(nearest.min()), margins),
    )


def _nearest(codebook: Tensor) -> NDArray[np.float64]:
    least = torch.full((len(codebook),), math.inf, dtype=torch.float64, device=codebook.device)
    for down, across, tile in squared_distances(codebook):
        least[down] = least[down].minimum(tile.amin(1))
        least[across] = least[across].minimum(tile.amin(0))
    return least.sqrt().numpy(force=True)


def _settle_close(
    codebook: Tensor, nearest: NDArray[np.float64]
) -> tuple[NDArray[np.float64], list[list[int]]]:
    """`nearest` with small distances taken from differences, and the rows that coincide."""
    limit = DISTINCT_SHARE * math.sqrt(codebook.shape[1])
    close = np.flatnonzero(nearest < 1.01 * limit)
    if len(close) < 2:
        return nearest, []
    points = real_rows(codebook[close]).numpy(force=True)
    tiny = nearest[close] < _CANCELLING
    if tiny.sum() > 1:
        # A tree takes quadratic time over equal points, or to search a collapsed cloud exactly.
        places, place_of, copies = np.unique(
            points[tiny], axis=0, return_inverse=True, return_counts=True
        )
        gaps = np.asarray(KDTree(places).query(places, k=2, eps=2)[0])[:, 1]
        nearest = nearest.copy()
        nearest[close[tiny]] = np.where(copies > 1, 0.0, gaps)[place_of]

    # Nearness is not transitive, so a group is what lies near its first row: a chain of near
    # neighbours, such as a very dense grid, does not count as one codeword.
    tree, taken, groups = KDTree(points), np.zeros(len(close), dtype=bool), []
    for first, point in enumerate(points):
        if not taken[first]:
            members = np.array(tree.query_ball_point(point, limit, return_sorted=True))
            members = members[~taken[members]]
            taken[members] = True
            groups.append(close[members].tolist())
    return nearest, [group for group in groups if len(group) > 1]


def _largest_correlation(codebook: Tensor) -> float:
    norms = energy(codebook).sum(1, keepdim=True).sqrt().clamp_min(1e-30)
    unit, turned = (real_rows(turn * codebook / norms).float() for turn in (1, 1j))
    largest = 0.0
    for down, across in upper_tiles(len(unit)):
        real, imaginary = (matmul(parts[down], unit[across].T) for parts in (unit, turned))
        square = real.square_().addcmul_(imaginary, imaginary)
        largest = max(largest, float((square.triu_(1) if down == across else square).amax()))
        if largest > 1 - 1e-6:
            return 1.0
    return math.sqrt(largest)


def _neighbourhoods(
    codebook: Tensor, d_min: float, margins: Sequence[float]
) -> list[Neighbourhood]:
    if not margins:
        return []
    radii = [d_min * (1 + margin) for margin in margins]
    # The floor is the rounding error of a squared distance, for codewords that are equal.
    limits = [(radius * (1 + _RADIUS_TOLERANCE)) ** 2 + 1e-13 for radius in radii]
    # Tiles start at multiples of their size, so the labels' low bits differ alike in every tile.
    low = label_table(bits_of_table(min(len(codebook), _TILE)), codebook.device)
    packed = torch.cdist(low, low, p=1) + _COUNT_UNIT
    shape = (len(radii), len(codebook))
    counts, sums = torch.zeros((2, *shape), dtype=torch.float64, device=codebook.device)
    inside = torch.empty_like(packed)
    for down, across, tile in squared_distances(codebook, _TILE):
        tile = tile.float()
        least, high = float(tile.amin()), (down.start ^ across.start).bit_count()
        for index, limit in enumerate(limits):
            if least > limit:
                continue
            # One sum carries both the count of the neighbours and their Hamming distances.
            torch.le(tile, limit, out=inside).mul_(packed)
            for span, total in ((down, inside.sum(1)), (across, inside.sum(0))):
                count = (total / _COUNT_UNIT).floor_()
                counts[index, span] += count
                sums[index, span] += total.add_(count, alpha=high - _COUNT_UNIT)
    return [
        Neighbourhood(margin, radius, float((total / count).nanmean()), float(count.mean()))
        for margin, radius, total, count in zip(margins, radii, sums, counts, strict=True)
    ]
