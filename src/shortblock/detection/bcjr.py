"""LLRs of a trellis code under the loop's likelihood, at a cost linear in the block length.

The score of `likelihood.py` is a function of two sums over the uses, p and q. Once the pole's
error is fitted recursively they grow a use at a time, and each partial score is the exact
likelihood of a prefix. So the forward-backward algorithm applies, with each state carrying its
own p, q and filter memory. Where branches merge, these are averaged by the branches' posterior
weights: that is the only approximation, and it is differentiable.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.detection.likelihood import Belief, gain_prior, innovations
from shortblock.detection.posterior import LOG2_E, label_sides, llrs_of
from shortblock.modulation.trellis import Trellis

# Two masses are multiplied at a time, and their product must stay a normal number.
_LOG2_FLOOR = -60.0


class _Filter(NamedTuple):
    """What whitening a codeword takes at each use. Fields are `[n, blocks]`."""

    feedback: SplitComplex
    """Kalman's: c̃[t] = c[t] + feedback[t]·c̃[t−1]."""
    regressor: SplitComplex
    """d̃, the whitened past. The fit of c̃ on it so far is κ, and leaves c″ = c̃ − κ·d̃."""
    step: SplitComplex
    """κ grows by step·c″."""
    precision: Tensor
    """q grows by precision·|c″|²."""
    target: SplitComplex
    """p grows by target·c̄″."""


class _Paths(NamedTuple):
    """What each state knows of the paths that reach it. Fields are `[states, blocks]`."""

    offset: Tensor
    """Their log2 mass, less the score of their mean p and q."""
    p: list[Tensor]
    """The real part, and the imaginary part unless the gain's phase is known."""
    q: Tensor
    whitened: SplitComplex
    fit: SplitComplex


def trellis_llrs(
    y: SplitComplex, belief: Belief, trellis: Trellis, symbols: list[SplitComplex]
) -> Tensor:
    """`y` `[n, blocks]` and each use's symbol for each branch → LLRs `[blocks, k]`."""
    assert belief.occam is not None
    filters = _filter(y, belief)
    gain, tightness = gain_prior(belief)
    zero = torch.zeros_like(gain)[None]
    p = [(tightness * gain)[None]] if belief.phase_known else [(tightness * gain)[None], zero]
    paths = _Paths(zero, p, tightness[None], SplitComplex(zero, zero), SplitComplex(zero, zero))
    energies = torch.stack([use.energy().mean() for use in symbols])[:, None]
    occam = belief.occam * (tightness + (energies * filters.precision).cumsum(0))

    merges = []
    for t, (use, fresh) in enumerate(zip(symbols, trellis.fresh, strict=True)):
        states = 2 ** min(trellis.windows[t], trellis.memory) if t + 1 < len(symbols) else 1
        branches = SplitComplex(*(part.reshape(-1, 2**fresh, 1) for part in use))
        now = _Filter(*(f.at(t) if isinstance(f, SplitComplex) else f[t] for f in filters))  # type: ignore[arg-type]
        weights, paths = _advance(paths, branches, now, occam[t], states)
        merges.append(weights)

    llrs, posterior = [], torch.ones_like(zero)
    for weights, fresh in zip(reversed(merges), reversed(trellis.fresh), strict=True):
        mass = torch.unflatten((weights * posterior).flatten(0, 1), 0, (-1, 2**fresh))
        posterior = mass.sum(1).clamp_min_(2**_LOG2_FLOOR)
        if fresh:
            llrs.append(llrs_of(label_sides(2**fresh, mass.device) @ mass.sum(0)))
    return torch.cat(llrs[::-1], 1)


def _filter(y: SplitComplex, belief: Belief) -> _Filter:
    white = innovations(y, belief)
    u, d = white.u.times(white.turn), white.d.times(white.turn)
    pole = SplitComplex(belief.angle.cos(), belief.angle.sin()).scaled(belief.radius)
    feedback = pole.scaled(white.precision).delayed()
    # Recursive least squares for the pole's error, from the uses before each one.
    weighted = d.scaled(white.precision).delayed()
    share = belief.pole_variance / (
        1 + belief.pole_variance * weighted.times_conjugate(d.delayed()).re.cumsum(0)
    )
    fit = SplitComplex(*(part.cumsum(0) * share for part in u.delayed().times_conjugate(weighted)))
    precision = 1 / (1 / white.precision + share * d.energy())
    step = SplitComplex(d.re, -d.im).scaled(share * precision)
    return _Filter(feedback, d, step, precision, u.minus(d.times(fit)).scaled(precision))


def _advance(
    paths: _Paths, branches: SplitComplex, now: _Filter, occam: Tensor, states: int
) -> tuple[Tensor, _Paths]:
    """Extend every state by every symbol, and merge the branches into `states` new ones.

    Returns the share of each branch in its new state, `[merging, states, blocks]`, too.
    """

    def score(offset: Tensor, p: list[Tensor], q: Tensor, sign: int) -> Tensor:
        real = p[0].relu() if len(p) == 1 else p[0]
        fit = torch.addcmul(occam, real, real)
        for imaginary in p[1:]:
            fit.addcmul_(imaginary, imaginary)
        return torch.addcdiv(offset, fit, q, value=sign * LOG2_E)

    def merging(branch_values: Tensor) -> Tensor:
        return torch.unflatten(branch_values.flatten(0, 1), 0, (-1, states))

    memory = paths.whitened.times(now.feedback).minus(paths.fit.times(now.regressor))
    c = SplitComplex(branches.re + memory.re[:, None], branches.im + memory.im[:, None])
    q = torch.addcmul(paths.q[:, None], c.energy(), now.precision)
    target = now.target
    p = [torch.addcmul(paths.p[0][:, None], c.re, target.re).addcmul_(c.im, target.im)]
    for old in paths.p[1:]:
        p.append(torch.addcmul(old[:, None], c.re, target.im).addcmul_(c.im, target.re, value=-1))

    scores = merging(score(paths.offset[:, None], p, q, 1))
    best = scores.detach().amax(0)
    weights = scores.sub_(best).clamp_min_(_LOG2_FLOOR).exp2_()
    total = weights.sum(0)
    weights = weights / total
    by_branch = weights.reshape(q.shape)

    def mean(branch_values: Tensor) -> Tensor:
        return merging(by_branch * branch_values).sum(0)

    p, q = [mean(part) for part in p], mean(q)
    c, fit = SplitComplex(*map(mean, c)), SplitComplex(*(mean(part[:, None]) for part in paths.fit))
    offset = score(best + total.log2(), p, q, -1)
    return weights, _Paths(
        offset, p, q, c.plus(fit.times(now.regressor)), fit.plus(c.times(now.step))
    )
