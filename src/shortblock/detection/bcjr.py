"""The BCJR algorithm for a trellis code under the loop's likelihood, at a cost linear in n.

The score of `likelihood.py` is a function of two sums over the uses, p and q. Once the pole's
error is fitted recursively they grow a use at a time, and each partial score is the exact
likelihood of a prefix. So a forward and a backward pass apply, with each state carrying its
own p, q and filter memory. Where branches merge, these are averaged by the branches' posterior
weights: that is the only approximation, and it is differentiable.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.labels import to_bits, to_index
from shortblock.detection.exhaustive import in_runs
from shortblock.detection.glrt import LEAST_SHARE, constant_modulus_noise, without_echo
from shortblock.detection.likelihood import Belief, gain_prior, innovations
from shortblock.detection.posterior import LOG2_E, floored, label_sides, llrs_of
from shortblock.modulation.trellis import Trellis

# Two masses are multiplied at a time, and their product must stay a normal number.
_LOG2_FLOOR = -60.0
# The noise that a search for the best path assumes, as a share of the block's energy.
_SEARCH_SHARE = 1e-3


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

    def uses(self) -> list["_Filter"]:
        """The same for each use, with fields `[blocks]`."""
        fields = (map(SplitComplex, *f) if isinstance(f, SplitComplex) else f for f in self)
        return list(map(_Filter, *fields))


class _Paths(NamedTuple):
    """What each state knows of the paths that reach it. Fields are `[states, blocks]`."""

    offset: Tensor
    """Their log2 mass, less the score of their mean p and q."""
    p: list[Tensor]
    """The real part, and the imaginary part unless the gain's phase is known."""
    q: Tensor
    whitened: SplitComplex
    fit: SplitComplex


class TrellisSearch:
    """A trellis code, prepared for decoding.

    Args:
        trellis: Its shape.
        symbols: Each use's symbol for each of its branches, as real pairs `[branches, 2]`.
        constant_modulus: Whether all the symbols of a use have one energy.
    """

    def __init__(self, trellis: Trellis, symbols: list[Tensor], constant_modulus: bool) -> None:
        self.trellis, self.constant_modulus = trellis, constant_modulus
        self.branches = [
            SplitComplex(*use.reshape(-1, 2**fresh, 1, 2).unbind(3))
            for use, fresh in zip(symbols, trellis.fresh, strict=True)
        ]
        self.energies = 2 * torch.stack([use.square().mean() for use in symbols])[:, None]
        device = self.energies.device
        self.sides = {fresh: label_sides(2**fresh, device) for fresh in {*trellis.fresh} - {0}}

    def in_runs(self, work: Callable[[slice], Tensor], blocks: Tensor) -> Tensor:
        branches = self.trellis.branches
        return in_runs(work, blocks, 1, max(2 * max(branches), sum(branches) // 4))

    def screen(self, y: SplitComplex, phase_known: bool) -> tuple[None, Tensor]:
        """It settles no block: a search that could would cost as much as the second stage."""
        n = len(y.re)
        if self.constant_modulus and n > 5:
            return None, constant_modulus_noise(y, self.energies)
        # Under flat priors the best path's score is the energy that it explains.
        energy = without_echo(y)[2]
        zero, noise = torch.zeros_like(energy), _SEARCH_SHARE * energy
        flat = Belief(
            noise=noise,
            relay_noise=zero,
            radius=zero,
            angle=zero,
            pole_variance=zero + 1 / _SEARCH_SHARE,
            gain=zero,
            gain_variance=energy / _SEARCH_SHARE,
            phase_known=phase_known,
            occam=zero,
        )
        share = 1 - self._forward(y, flat)[1] * (_SEARCH_SHARE / LOG2_E)
        return None, share.clamp_min(LEAST_SHARE) * energy / n

    def llrs(self, y: SplitComplex, belief: Belief) -> Tensor:
        masses = self._backward(self._forward(y, belief)[0], torch.sum)
        return llrs_of(torch.cat([self._sides(mass) for mass in masses], 1).flatten(0, 1))

    def decide(self, y: SplitComplex, belief: Belief) -> Tensor:
        """Viterbi's algorithm, on the weights of the forward pass."""
        survivors, best = [], torch.ones_like(y.re[:1])
        for weights in self._forward(y, belief)[0]:
            by_state = weights.view(len(best), weights.shape[:2].numel() // len(best), -1)
            paths = (by_state * best[:, None]).view_as(weights)
            best = paths.amax(0).clamp_min(2**_LOG2_FLOOR)
            survivors.append(paths / best)
        masses = self._backward(survivors, torch.amax)
        return torch.cat([to_bits(m.argmax(0), len(m).bit_length() - 1) for m in masses], 1) > 0

    def message_losses(self, y: SplitComplex, belief: Belief, bits: Tensor) -> Tensor:
        """A path's posterior is the product of its shares at each merge."""
        ends, merges = accumulate(self.trellis.fresh), self._forward(y, belief)[0]
        shares = [
            weights.flatten(0, 1).gather(0, to_index(bits[:, end - window : end])[None])
            for weights, end, window in zip(merges, ends, self.trellis.windows, strict=True)
        ]
        return -torch.cat(shares).log().sum(0)

    def _forward(self, y: SplitComplex, belief: Belief) -> tuple[list[Tensor], Tensor]:
        """Each use's weights `[merging, states, blocks]`, and the log2 mass of all the paths."""
        assert belief.occam is not None
        filters, (gain, tightness) = _filter(y, belief), gain_prior(belief)
        zero = torch.zeros_like(gain)[None]
        p = [(tightness * gain)[None]] if belief.phase_known else [(tightness * gain)[None], zero]
        paths = _Paths(zero, p, tightness[None], SplitComplex(zero, zero), SplitComplex(zero, zero))
        occam = belief.occam * (tightness + (self.energies * filters.precision).cumsum(0))
        states = [2 ** min(window, self.trellis.memory) for window in self.trellis.windows[:-1]]

        *steps, (branches, last, term) = zip(self.branches, filters.uses(), occam, strict=True)
        merges = []
        for step, count in zip(steps, states, strict=True):
            weights, paths = _advance(paths, *step, count)
            merges.append(weights)
        _, p, q = _extend(paths, branches, last)
        weights, mass = _merge(_score(paths.offset[:, None], p, q, term, 1), 1)
        return [*merges, weights], mass[0]

    def _backward(
        self, merges: list[Tensor], reduce: Callable[[Tensor, int], Tensor]
    ) -> list[Tensor]:
        """The mass `[2**fresh, blocks]` of the new bits of each use that has any."""
        masses, posterior = [], torch.ones_like(merges[-1][0])
        for weights, fresh in zip(reversed(merges), reversed(self.trellis.fresh), strict=True):
            mass = torch.unflatten((weights * posterior).flatten(0, 1), 0, (-1, 2**fresh))
            posterior = floored(reduce(mass, 1), 2**_LOG2_FLOOR)
            if fresh:
                masses.append(reduce(mass, 0))
        return masses[::-1]

    def _sides(self, mass: Tensor) -> Tensor:
        """`[2, fresh, blocks]`: the mass of a one and of a zero at each new bit."""
        return torch.unflatten(matmul(self.sides[len(mass).bit_length() - 1], mass), 0, (2, -1))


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
    c, p, q = _extend(paths, branches, now)
    weights, mass = _merge(_score(paths.offset[:, None], p, q, occam, 1), states)
    by_branch, shape = weights.view_as(q), weights.shape

    def mean(branch_values: Tensor) -> Tensor:
        products = (by_branch * branch_values).view(shape)
        return products.sum(0) if len(products) > 1 else products[0]

    p, q = [mean(part) for part in p], mean(q)
    c = SplitComplex(*map(mean, c))
    fit = SplitComplex(*(mean(part[:, None]) for part in paths.fit))
    whitened, fit = c.plus_product(fit, now.regressor), fit.plus_product(c, now.step)
    return weights, _Paths(_score(mass, p, q, occam, -1), p, q, whitened, fit)


def _extend(
    paths: _Paths, branches: SplitComplex, now: _Filter
) -> tuple[SplitComplex, list[Tensor], Tensor]:
    """c″, p and q of each branch, `[states, symbols, blocks]`."""
    memory = paths.whitened.times(now.feedback).plus_product(paths.fit, now.regressor, -1)
    c = SplitComplex(branches.re + memory.re[:, None], branches.im + memory.im[:, None])
    q, target = torch.addcmul(paths.q[:, None], c.energy(), now.precision), now.target
    p = [torch.addcmul(paths.p[0][:, None], c.re, target.re).addcmul_(c.im, target.im)]
    for old in paths.p[1:]:
        p.append(torch.addcmul(old[:, None], c.re, target.im).addcmul_(c.im, target.re, value=-1))
    return c, p, q


def _score(offset: Tensor, p: list[Tensor], q: Tensor, occam: Tensor, sign: int) -> Tensor:
    real = p[0].relu() if len(p) == 1 else p[0]
    fit = torch.addcmul(occam, real, real)
    for imaginary in p[1:]:
        fit.addcmul_(imaginary, imaginary)
    return torch.addcdiv(offset, fit, q, value=sign * LOG2_E)


def _merge(scores: Tensor, states: int) -> tuple[Tensor, Tensor]:
    """Each branch's share of its new state, and the log2 mass of that state."""
    scores = torch.unflatten(scores.flatten(0, 1), 0, (-1, states))
    best = scores.detach().amax(0)
    weights = floored(scores.sub_(best), _LOG2_FLOOR).exp2_()
    total = weights.sum(0)
    return weights / total, best.add((total - 1).log1p_(), alpha=LOG2_E)
