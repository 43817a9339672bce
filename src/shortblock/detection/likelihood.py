"""The likelihood of every codeword, under Gaussian beliefs about the relay's pole and gain.

With pole a, gain g and d[t] = y[t−1], the relay link is

    y − a·d = g·x + e,    e[t] = α·h_rd·w_r[t] + w_d[t] − a·w_d[t−1].

The covariance of e is tridiagonal, so a scalar Kalman filter whitens it in n steps. A small
Gaussian error δ in the pole adds δ·d, which is integrated out by partly projecting d away. What
is left depends on a codeword c only through p = cᴴ·w and q = cᴴ·M·c, both linear in fixed
features of c. So a batch costs matrix products, whatever the noise colour. A direct link with
block fading is the case a = 0.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex, quarter_turn
from shortblock.detection.posterior import LOG2_E, Scorer

# A gain is never trusted to better than 1%: a tighter prior would cancel in float32.
_GAIN_TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True, eq=False)
class Belief:
    """One hypothesis about the channel of each block. Fields are `[blocks]`."""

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
    """`[2n, blocks]`: w, to meet `linear_features`."""
    quadratic: Tensor
    """`[n², blocks]`: M, to meet `quadratic_features`."""
    constant: Callable[[], Tensor]
    """Computed on demand: it matters only between hypotheses."""


def linear_features(codebook: Tensor) -> Tensor:
    """`[codewords, 2n]`: real parts, then imaginary parts."""
    return torch.cat(torch.view_as_real(codebook).unbind(2), 1)


def quadratic_features(codebook: Tensor) -> Tensor:
    """`[codewords, n²]`: each |c[t]|², then the parts of 2·c[i]·c̄[j] for i > j."""
    c = SplitComplex.of(codebook)
    late, early = _pairs(codebook.shape[1], codebook.device)
    cross = c.at(late).times_conjugate(c.at(early))
    return torch.cat([c.energy(), 2 * cross.re, 2 * cross.im]).T


def _pairs(n: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The indices i > j below the diagonal of an n × n matrix, band after band."""
    late = [j + lag for lag in range(1, n) for j in range(n - lag)]
    early = [j for lag in range(1, n) for j in range(n - lag)]
    pairs = torch.tensor([late, early], dtype=torch.long, device=device)
    return pairs[0], pairs[1]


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
    phase = torch.arange(n, dtype=radius.dtype, device=radius.device)[:, None] * belief.angle
    turn = SplitComplex(phase.cos(), phase.sin())
    y = y.scaled(belief.noise.rsqrt()).times_conjugate(turn)
    d = y.delayed()
    uses = torch.stack([*y.minus(d.scaled(radius)), *d], 1).unbind()

    diagonal = 1 + belief.relay_noise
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
    residual = u.minus(d.times(overlap.scaled(share)))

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

    # M[i, j] = M[i, j+1]·feedback[j]·exp(j·angle) for i > j, less the projection share·z·zᴴ.
    shared = z.scaled(-share)
    entries = torch.stack(band)
    main = entries.addcmul(shared.re, z.re).addcmul_(shared.im, z.im)
    real, imaginary = [], []
    for lag in range(1, n):
        entries = entries[1:] * feedback[:-lag]
        cross = shared.at(slice(lag, None)).times_conjugate(z.at(slice(-lag)))
        real.append(cross.re.addcmul_(entries, turn.re[lag]))
        imaginary.append(cross.im.addcmul_(entries, turn.im[lag]))
    return Form(torch.cat(w), torch.cat([main, *real, *imaginary]), constant)


def gaussian_scorer(
    y: SplitComplex, belief: Belief, codebook: Tensor, hypotheses: int = 1
) -> Scorer:
    """Score `codebook` under `belief`. Each run of `hypotheses` columns of `y` is one block."""
    form, n = whiten(y, belief), codebook.shape[1]
    ones = form.linear.new_ones(len(codebook), 1)
    linear = torch.cat([linear_features(codebook), ones], 1)

    def columns(terms: Tensor, part: slice) -> Tensor:
        if hypotheses == 1:
            return terms[..., part]
        return torch.unflatten(terms, -1, (-1, hypotheses))[..., part, :].flatten(-2)

    def shaped(scores: Tensor) -> Tensor:
        return torch.unflatten(scores, 1, (-1, hypotheses)) if hypotheses > 1 else scores

    if belief.gain_variance is None:
        gain = belief.gain * belief.noise.rsqrt()
        table = torch.cat([quadratic_features(codebook), linear], 1)
        offset = (form.constant() + belief.log_prior)[None]
        terms = LOG2_E * torch.cat(
            [-gain.square() * form.quadratic, 2 * gain * form.linear, offset]
        )
        return lambda part: shaped(matmul(table, columns(terms, part)))

    # For g ~ N(μ, 1/λ) the score is |p + λμ|²/(q + λ) − λμ² − ln(1 + q/λ), the last term
    # halved when only the size of g is in doubt.
    gain, tightness = gain_prior(belief)
    # Dividing through by λ leaves 1 + q/λ, and log1p is the fastest of torch's logarithms.
    numerators = torch.cat([form.linear, (tightness * gain)[None]]) * (LOG2_E / tightness).sqrt()
    turned = linear_features(torch.view_as_complex(quarter_turn(torch.view_as_real(codebook))))
    quadratic = torch.cat([quadratic_features(codebook), ones], 1)
    floor = 1e-6 * n * form.quadratic[:1].abs().detach()  # rounding can take q this far below 0

    def fit(part: slice, extra: Tensor | None = None) -> Tensor:
        """|p + λμ|²/λ + `extra`."""
        numerator = columns(numerators, part)
        p = matmul(linear, numerator)
        if belief.phase_known:
            p = p.relu_()  # the size of a gain is not negative
        spare = None if p.requires_grad or torch.compiler.is_exporting() else p
        p = torch.mul(p, p, out=spare) if extra is None else torch.addcmul(extra, p, p, out=spare)
        if belief.phase_known:
            return p
        quadrature = matmul(turned, numerator[:-1])
        return p.addcmul_(quadrature, quadrature)

    if belief.occam is not None:
        occam = LOG2_E * belief.occam * (1 + form.quadratic[:n].sum(0) / tightness)
        denominators = torch.cat([form.quadratic, floor + tightness]).div_(tightness)
        return lambda part: fit(part, occam[part]).div_(matmul(quadratic, denominators[:, part]))

    dimensions = 0.5 if belief.phase_known else 1.0
    constant = LOG2_E * (form.constant() + belief.log_prior - tightness * gain.square())
    spreads = torch.cat([form.quadratic, floor]).div_(tightness)

    def score(part: slice) -> Tensor:
        spread = matmul(quadratic, columns(spreads, part))
        volume = spread.log1p()
        spread = spread + 1 if spread.requires_grad else spread.add_(1)
        scores = fit(part).div_(spread).add_(columns(constant, part))
        return shaped(scores.sub_(volume, alpha=dimensions * LOG2_E))

    return score
