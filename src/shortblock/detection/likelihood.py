"""The likelihood of every codeword, under Gaussian beliefs about the relay's pole and gain.

With pole a, gain g and d[t] = y[t−1], the relay link is

    y − a·d = g·x + e,    e[t] = α·h_rd·w_r[t] + w_d[t] − a·w_d[t−1].

The covariance of e is tridiagonal, so a scalar Kalman filter whitens it in n steps. A small
Gaussian error δ in the pole adds δ·d, which is integrated out by partly projecting d away. What
is left depends on a codeword c only through p = cᴴ·w and q = cᴴ·M·c, both linear in fixed
features of c. So a batch costs matrix products, whatever the noise colour.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.detection.codewords import (
    Codewords,
    Features,
    linear_features,
    quadratic_features,
    quadrature_features,
)
from shortblock.detection.exhaustive import Metric
from shortblock.detection.posterior import LOG2_E

# A gain is never trusted to better than 1%: a tighter prior would cancel in float32.
_GAIN_TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True, eq=False)
class Belief:
    """A hypothesis about the channel of each block. Fields are `[blocks]`.

    Several hypotheses take leading axes, over which the fields and y broadcast.
    """

    noise: Tensor
    """N0."""
    relay_noise: Tensor
    """α²·|h_rd|², the relay's noise at the destination in units of N0."""
    radius: Tensor
    angle: Tensor
    """The pole's mean is radius·exp(j·angle)."""
    pole_variance: Tensor
    gain: Tensor
    """The gain's mean. It is real, because a known phase has been turned out of y."""
    gain_variance: Tensor | None = None
    """None for a known gain."""
    phase_known: bool = False
    """Whether only the size of the gain is in doubt."""
    log_prior: Tensor | float = 0.0
    occam: Tensor | None = None
    """If given, κ/(q+λ) replaces the term −ln(q+λ), the slowest part of a score.
    Scores then serve one hypothesis only."""


class Form(NamedTuple):
    """A block's log-likelihood as 2·Re(ḡ·cᴴw) − |g|²·cᴴMc + constant, with g in units of √N0."""

    linear: Tensor
    """`[2n, ..., blocks]`: w, to meet `linear_features`."""
    quadratic: Tensor
    """The entries of M that meet `features`."""
    diagonal: Tensor
    """Those of its diagonal, `[n, ..., blocks]`."""
    features: Features
    constant: Callable[[], Tensor]
    """Computed on demand: it matters only between hypotheses."""


class Innovations(NamedTuple):
    """What the Kalman filter makes of a block, in units of √N0. Fields are `[n, blocks]`.

    Use t is turned by −t·angle, which makes the pole real, and with it the whole filter.
    """

    turn: SplitComplex
    """exp(j·t·angle), which turns it back."""
    u: SplitComplex
    """The innovations of y − a·d."""
    d: SplitComplex
    """The innovations of d."""
    precision: Tensor


def innovations(y: SplitComplex, belief: Belief) -> Innovations:
    n, radius = y.re.shape[0], belief.radius
    steps = torch.arange(n, dtype=radius.dtype, device=radius.device)
    phase = steps.view(n, *[1] * (y.re.ndim - 1)) * belief.angle
    turn = SplitComplex(phase.cos(), phase.sin())
    y = y.scaled(belief.noise.rsqrt()).times_conjugate(turn)
    d = y.delayed()
    u = [now.addcmul(before, radius, value=-1) for now, before in zip(y, d, strict=True)]
    uses = torch.stack([*u, *(part.expand_as(u[0]) for part in d)], 1).unbind()

    diagonal = (1 + belief.relay_noise).expand_as(radius)
    precisions, filtered = [diagonal.reciprocal()], [uses[0]]
    diagonal = diagonal.addcmul(radius, radius)
    for use in uses[1:]:
        feedback = radius * precisions[-1]
        filtered.append(use.addcmul(feedback, filtered[-1]))
        precisions.append(diagonal.addcmul(feedback, radius, value=-1).reciprocal())
    u_re, u_im, d_re, d_im = torch.stack(filtered).unbind(1)
    return Innovations(
        turn, SplitComplex(u_re, u_im), SplitComplex(d_re, d_im), torch.stack(precisions)
    )


def gain_prior(belief: Belief) -> tuple[Tensor, Tensor]:
    """μ and λ of an uncertain gain g ~ N(μ, 1/λ), in units of √N0."""
    assert belief.gain_variance is not None
    gain = belief.gain * belief.noise.rsqrt()
    variance = belief.gain_variance / belief.noise * (2 if belief.phase_known else 1)
    return gain, 1 / (variance + _GAIN_TOLERANCE * gain.square() + 1e-12)


def whiten(y: SplitComplex, belief: Belief) -> Form:
    """The likelihood of blocks `y` `[n, blocks]` as a quadratic form in the codeword."""
    turn, u, d, precision = innovations(y, belief)
    n, feedback = len(precision), belief.radius * precision
    precisions, feedbacks = precision.unbind(), feedback.unbind()

    # Fit δ.
    weighted = d.scaled(precision)
    evidence = 1 + belief.pole_variance * (d.energy() * precision).sum(0)
    share = belief.pole_variance / evidence
    overlap = u.times_conjugate(weighted).total()
    residual = u.plus_product(d, overlap.scaled(share), -1)

    def constant() -> Tensor:
        # The misfit comes from the residual: under an unstable loop, energies would cancel.
        misfit = (residual.energy() * precision).sum(0) + overlap.energy() * share / evidence
        return (precision / belief.noise).log().sum(0) - evidence.log() - misfit

    # Backward: M·residual, M·d, and the diagonal of M.
    uses = torch.stack([*residual.scaled(precision), *weighted], 1).unbind()
    solved, band = [uses[-1]], [precisions[-1]]
    for t in reversed(range(n - 1)):
        solved.insert(0, uses[t].addcmul(feedbacks[t], solved[0]))
        band.insert(0, precisions[t].addcmul(feedbacks[t].square(), band[0]))
    w_re, w_im, z_re, z_im = torch.stack(solved).unbind(1)
    w, z = SplitComplex(w_re, w_im).times(turn), SplitComplex(z_re, z_im).times(turn)

    # |M[i, j]| = |M[i, j+1]|·feedback[j] for i > j. Then turn it, and take off share·z·zᴴ.
    units = torch.eye(n, dtype=share.dtype, device=share.device).view(n, n, *[1] * share.ndim)
    columns = [units[-1] * band[-1]]
    for t in reversed(range(n - 1)):
        columns.insert(0, (feedbacks[t] * columns[0]).addcmul_(units[t], band[t]))
    half = torch.stack(columns)
    matrix = torch.maximum(half, half.transpose(0, 1))
    entries = z.outer(matrix * turn.outer(), -share).flatten(0, 1)
    return Form(torch.cat(w), entries, entries[:: n + 1], quadratic_features, constant)


def gaussian_metric(y: SplitComplex, belief: Belief) -> Metric:
    """The likelihood of blocks `y` `[n, blocks]` under `belief`, with the gain integrated out."""
    return form_metric(whiten(y, belief), belief)


def form_metric(form: Form, belief: Belief) -> Metric:
    """The likelihood `form`, with what `belief` leaves open of the gain integrated out."""
    if belief.gain_variance is None:
        gain = belief.gain * belief.noise.rsqrt()
        offset = LOG2_E * (form.constant() + belief.log_prior)[None]
        quadratic = form.quadratic * (-LOG2_E * gain * gain)
        terms = torch.cat([quadratic, form.linear * (2 * LOG2_E * gain), offset])
        return Metric(lambda code, terms: code.dot(_joint(form.features), terms), (terms,))

    # For g ~ N(μ, 1/λ) the score is |p + λμ|²/(q + λ) − λμ² − ln(1 + q/λ), the last term
    # halved when only the size of g is in doubt.
    gain, tightness = gain_prior(belief)
    diagonal, real_gain = form.diagonal, belief.phase_known
    numerators = torch.cat([form.linear, (tightness * gain).expand_as(diagonal[:1])])
    floor = 1e-6 * len(diagonal) * diagonal[:1].abs().detach()  # rounding can take q below 0

    def fit(code: Codewords, numerator: Tensor, extra: Tensor) -> Tensor:
        """|p + λμ|² + `extra`, in the units of `numerator`."""
        p = code.dot(linear_features, numerator)
        if real_gain:
            return torch.addcmul(extra, p.relu_(), p)  # the size of a gain is not negative
        quadrature = code.dot(quadrature_features, numerator[:-1])
        return torch.addcmul(extra, p, p).addcmul_(quadrature, quadrature)

    def fast(code: Codewords, numerator: Tensor, denominator: Tensor, occam: Tensor) -> Tensor:
        return fit(code, numerator, occam).div_(code.dot(form.features, denominator))

    def full(code: Codewords, numerator: Tensor, spreads: Tensor, constant: Tensor) -> Tensor:
        spread = code.dot(form.features, spreads)
        scores = fit(code, numerator, spread.new_zeros(())).div_(spread + 1).add_(constant)
        return scores.sub_(spread.log1p_(), alpha=LOG2_E * (0.5 if real_gain else 1.0))

    if belief.occam is not None:
        occam = LOG2_E * belief.occam * (tightness + diagonal.sum(0))
        denominators = torch.cat([form.quadratic, floor + tightness])
        return Metric(fast, (numerators.mul_(LOG2_E**0.5), denominators, occam))
    # Dividing through by λ leaves 1 + q/λ, and log1p is the fastest of torch's logarithms.
    spreads = torch.cat([form.quadratic, floor]).div_(tightness)
    constant = LOG2_E * (form.constant() + belief.log_prior - tightness * gain.square())
    return Metric(full, (numerators * (LOG2_E / tightness).sqrt(), spreads, constant))


@cache
def _joint(features: Features) -> Features:
    """`features` without their constant, then `linear_features`."""
    return lambda codebook: torch.cat([features(codebook)[:, :-1], linear_features(codebook)], 1)
