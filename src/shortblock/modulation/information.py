"""The mutual information of a codebook on `awgn`, and that of its bits, the GMI."""

import functools
import math
from dataclasses import dataclass

import torch
from scipy.optimize import brentq
from torch import Tensor
from torch.quasirandom import SobolEngine

from shortblock.core.labels import bits_of_table, label_table
from shortblock.core.random_streams import keyed_generator
from shortblock.core.units import from_db
from shortblock.modulation.distances import real_rows
from shortblock.modulation.geometry import unit_energy

ESN0_LIMIT_DB = 100.0
_REPEATS, _STUDENT_T = 8, 2.365  # independent scramblings, and the 95% quantile for so many
_SAMPLES, _SCORES = 2**15, 2**26  # the most received blocks, and codewords scored, in a repeat
_TILE = 2**18


@dataclass(frozen=True)
class Information:
    """In bits a block. The errors are half-widths of 95% intervals."""

    esn0_db: float
    mi: float
    gmi: float
    mi_error: float
    gmi_error: float


def measure_information(codebook: Tensor, esn0_db: float) -> Information:
    """k − E H(X|y) and k − Σ E H(bit|y), for equally likely codewords `[2**k, n]` of any scale.

    The expectation runs over scrambled Sobol points, which are the same at every Es/N0.

    >>> round(measure_information(torch.tensor([[1 + 0j], [-1 + 0j]]), -2.823).mi, 3)
    0.5
    """
    points = real_rows(unit_energy(codebook)) * math.sqrt(from_db(esn0_db))  # so that N0 = 1
    repeats = torch.stack([_entropies(points, repeat) for repeat in range(_REPEATS)])
    mi, gmi = (bits_of_table(len(points)) - repeats.mean(0)).clamp_min(0).tolist()
    mi_error, gmi_error = (_STUDENT_T * repeats.std(0) / math.sqrt(_REPEATS)).tolist()
    return Information(esn0_db, mi, gmi, mi_error, gmi_error)


def esn0_reaching(codebook: Tensor, bits: float) -> tuple[float, float]:
    """The Es/N0 in dB at which the MI, and the GMI, reach `bits`; infinite if never."""
    at = functools.cache(lambda level: measure_information(codebook, level))
    # No code gets there before the Shannon limit.
    shannon = 10 * math.log10(math.expm1(math.log(2) * bits / codebook.shape[1]))

    def root(name: str) -> float:
        low, step = shannon - 1, 3.0
        while getattr(at(low), name) >= bits:  # only by sampling error
            low -= step
        while getattr(at(high := low + step), name) < bits:
            if high > ESN0_LIMIT_DB:
                return math.inf
            low, step = high, 2 * step
        return float(brentq(lambda level: getattr(at(level), name) - bits, low, high, xtol=1e-3))

    return root("mi"), root("gmi")


def _entropies(points: Tensor, repeat: int) -> Tensor:
    """The mean entropy of the posterior, and the summed entropies of its bits."""
    rows, width = points.shape
    k, count = bits_of_table(rows), min(_SAMPLES, _SCORES // rows)
    # Each codeword takes a run of Sobol points, which is evenly spread in itself.
    order = torch.randperm(rows, generator=keyed_generator("information", repeat))
    sent = order[:count].repeat_interleave(max(count // rows, 1)).to(points.device)
    uniform = SobolEngine(width, scramble=True, seed=repeat).draw(count, dtype=torch.float64)
    noise = torch.special.ndtri(uniform + 2.0**-31).to(points.device) * math.sqrt(0.5)
    received = torch.nn.functional.pad(points[sent] + noise, (0, 1), value=1.0)
    table = torch.cat([2 * points, -points.square().sum(1, keepdim=True)], 1) / math.log(2)
    high, low = label_table(k // 2, points.device), label_table(k - k // 2, points.device)

    total = points.new_zeros(2)
    for y in received.split(max(_TILE // rows, 16)):
        scores = y @ table.T
        scores = scores.sub_(scores.amax(1, keepdim=True)).float().clamp_min_(-100)
        mass = scores.exp2().view(len(y), len(high), len(low))
        by_high = mass.sum(2)
        whole = by_high.sum(1, keepdim=True)
        ones = (torch.cat([by_high @ high, mass.sum(1) @ low], 1) / whole).clamp_(0, 1)
        entropy = whole.log2() - scores.mul_(mass.flatten(1)).sum(1, keepdim=True) / whole
        total[0] += entropy.sum()
        total[1] += (torch.special.entr(ones) + torch.special.entr(1 - ones)).sum() / math.log(2)
    return total / count
