"""Gradients through a channel that has none: NumPy code, a hard limiter, another simulator."""

from collections.abc import Callable

import torch
from torch import Tensor

from shortblock.core.channel import Reception
from shortblock.core.errors import InputError
from shortblock.core.random_streams import complex_normal

_PROBES = 4
# Wide enough to step over a quantiser's levels, and narrow beside a constellation's spacing.
_STEP = 0.1


def with_estimated_gradient(
    transmit: Callable[[Tensor], Reception], x: Tensor, generator: torch.Generator
) -> Reception:
    """`transmit(x)`, whose y has a gradient estimated from perturbed copies of `x`.

    Each copy meets the same fades and noise, so its difference is J·v for a random direction v,
    and v·(J·v)ᵀ averages to Jᵀ. Unlike the score-function estimator this needs nothing from the
    loss, so it serves every design.
    """
    directions = complex_normal((_PROBES, *x.shape), generator)
    state, fixed = generator.get_state(), x.detach()

    def replay(sent: Tensor) -> Reception:
        generator.set_state(state)
        return transmit(sent)

    reception = replay(fixed)
    if not torch.equal(replay(fixed).y, reception.y):
        raise InputError(
            "a channel with no gradient must draw all its randomness from the generator that "
            "transmit is given: seed your own from it"
        )
    y = reception.y
    for v in directions:
        change = (replay(fixed + _STEP * v).y - reception.y) / _STEP
        # Zero, but with the gradient of x along v. Each real part of v has variance 1/2.
        along = 2 * (v.conj() * (x - fixed)).real.sum((1, 2)).reshape(-1, *[1] * (y.ndim - 1))
        y = y + change * along / _PROBES
    return reception._replace(y=y)
