"""Gains that drift: a parabola in time for each tap, over windows that are decoded in turn."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.detection.frames.model import Filter, Prior, Structure
from shortblock.modulation.power import energy

# For how many uses the filter holds a drifting tap still, and how far it reads past a window.
_STRETCH = _AHEAD = 8
# A window spans this many radians of the Doppler shift, unless that is too few uses to fit to.
_WINDOW_ANGLE, _LEAST_WINDOW = 0.5, 32
# The first round of a window reaches this many radians ahead, and each later one half as far again.
_FIRST_REACH = 0.1


class Window(NamedTuple):
    places: Tensor
    """The steps of its blocks, `[blocks, n]`."""
    steps: range
    """The steps that are read to decode them."""


def windows(doppler: float, places: Tensor, steps: int) -> list[Window]:
    """Runs of blocks over which the gains drift little. Each reads the one before it again."""
    length = max(_WINDOW_ANGLE / (2 * math.pi * doppler), _LEAST_WINDOW) if doppler else steps
    runs = places.tensor_split(min(max(round(steps / length), 1), len(places)))
    firsts = [0, 0, *(int(run[0, 0]) for run in runs[1:-1])]
    lasts = [*(min(int(run[-1, -1]) + 1 + _AHEAD, steps) for run in runs[:-1]), steps]
    return [Window(run, range(*ends)) for run, *ends in zip(runs, firsts, lasts, strict=False)]


def times(doppler: float, steps: range, origin: int) -> tuple[Tensor, int]:
    """The terms of the polynomial in each stretch, `[stretches, terms]`, and a stretch's length."""
    stretch = _STRETCH if doppler else len(steps)
    firsts = torch.arange(steps.start, steps.stop, stretch, dtype=torch.float64, device="cpu")
    terms: Tensor = torch.linalg.vander(firsts + (stretch - 1) / 2 - origin, N=3)
    return terms if doppler else terms[:, :1], stretch


def horizons(doppler: float, blocks: int, n: int) -> list[int]:
    """How far each round trusts the taps: a little past the blocks that they were fitted to."""
    step = _FIRST_REACH / (2 * math.pi * doppler * n) if doppler else blocks
    reached = [max(math.floor(step), 1)]
    while reached[-1] < blocks:
        reached.append(reached[-1] + max(math.floor(max(step, reached[-1] / 2)), 1))
    return reached[:-1]


def drifting(
    estimate: Filter, prior: Prior, powers: Tensor, doppler: float
) -> tuple[Filter, Prior]:
    """Both with a slope and a curvature for each tap, whose long-term power is in `powers`.

    Time is in uses. With ω = 2π·`doppler`, a unit gain of Jakes's spectrum has derivatives of
    variance ω²/2 and 3ω⁴/8.
    """
    speed = (2 * math.pi * doppler) ** 2
    variance = torch.stack(
        [prior.variance[:, 0], speed / 2 * powers, 3 * speed**2 / 32 * powers], 1
    )
    taps, centre = (torch.nn.functional.pad(v, (0, 0, 0, 2)) for v in (estimate.taps, prior.centre))
    return estimate._replace(taps=taps), prior._replace(centre=centre, variance=variance)


def continued(
    structure: Structure, estimate: Filter, prior: Prior, uses: int
) -> tuple[Filter, Prior]:
    """Where the next window starts from, `uses` after the start of this one."""
    value, slope, curvature = estimate.taps.unbind(1)
    value = value + uses * (slope + uses * curvature)
    # The slope is the old window's mean one, as a fit is worst at its end.
    taps = torch.stack([value, slope + uses * curvature, 0 * curvature], 1)
    centre, variance = taps.clone(), prior.variance.clone()
    centre[..., : structure.loop] = 0
    variance[:, 0, structure.loop :] = 0.2 * uses**2 * variance[:, 1, structure.loop :]
    # The loop is found anew, even where it was told at first.
    loop = variance[:, 0, : structure.loop]
    loop.clamp_min_(energy(value[:, : structure.loop]).sum(1, keepdim=True))
    known = prior._replace(centre=centre, variance=variance, gain_step=0 * prior.gain_step)
    return estimate._replace(taps=taps), known
