"""The generalised likelihood-ratio test on the relay: a first stage that needs no level or scale.

With d[t] = y[t−1], fit y = a·d + g·c by least squares for each codeword c. Let R be the share of
y's energy, beyond what d alone explains, that the fit leaves. Under flat priors on a and g and a
scale-free one on the noise, c has the likelihood R^−m, where m counts the complex dimensions that
are left. Without noise the sent codeword has R = 0, whatever the loop does, so there is no error
floor. The least R also estimates the block's noise.
"""

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.detection.codewords import Codewords, quadrature_features
from shortblock.detection.exhaustive import Metric, max_marginals

LEAST_SHARE = 1e-4
"""R is taken to be at least this, which is well above its rounding error."""
_TINY = 1e-30
# Masses are R^−6, which takes two fast powers. LLRs are then scaled by m/6.
_POWER = 6
# In noise alone, one of 2^k codewords reaches R^−m = 2^k by chance. This many times that counts
# for nothing, with the gain's phase known and not. It is set by the MI in noise.
_CHANCE = {True: 0.4, False: 4.0}
# Up to this n, q is cheapest as one product of (n − 1)² terms. Above, two of 2n terms are.
_FEW_USES = 9


def without_echo(y: SplitComplex) -> tuple[SplitComplex, SplitComplex, Tensor]:
    """d and the part of `y` that is orthogonal to it, as unit vectors, and that part's energy."""
    d = y.delayed()
    d = SplitComplex(d.re + _TINY**0.5, d.im)  # so that silence has a direction too
    d = d.scaled(d.energy().sum(0).rsqrt())
    rest = y.plus_product(d, y.times_conjugate(d).total(), -1)
    energy = rest.energy().sum(0).add_(_TINY)
    return d, rest.scaled(energy.rsqrt()), energy


def glrt(y: SplitComplex, code: Codewords, phase_known: bool) -> tuple[Tensor, Tensor]:
    """Blocks `y` `[n, blocks]` → LLRs `[k, blocks]`, and the noise that each seems to have."""
    n, (d, rest, energy) = len(y.re), without_echo(y)
    few = 1 < n <= _FEW_USES

    def explained(code: Codewords, rest: Tensor, echo: Tensor) -> Tensor:
        """1 − R = |cᴴ·rest|²/q, where q is the energy of c that is orthogonal to d."""
        p = code.dot(_parts, rest, negative_part=phase_known).square_()
        if not phase_known:
            quadrature = code.dot(quadrature_features, rest)
            p = p.addcmul_(quadrature, quadrature)
        if few:
            return p.div_(code.dot(_late_products, echo))
        re, im = code.dot(_parts, echo), code.dot(quadrature_features, echo)
        return p.div_(
            torch.addcmul(code.table(_energy), re, re, value=-1).addcmul_(im, im, value=-1)
        )

    echo = d.at(slice(1, None)).outer().flatten(0, 1) if few else torch.cat(d)
    best = max_marginals(Metric(explained, (torch.cat(rest), echo)), code)
    masses = best.sub_(1).clamp_max_(-LEAST_SHARE).pow_(-2).pow_(3)
    share = masses[: code.rows].sum(0).pow(-1 / _POWER)
    m = n - min(n - 1, 1) - (0.5 if phase_known else 1.0)
    chance = min((_CHANCE[phase_known] * 2**code.k) ** (_POWER / max(m, 1)), LEAST_SHARE**-_POWER)
    return code.llrs(masses, chance).T.mul_(m / _POWER), share * energy / n


def constant_modulus_noise(y: SplitComplex, energies: Tensor) -> Tensor:
    """The noise power that blocks seem to have, if use t always sends `energies[t]` `[n, 1]`.

    Then |y − a·d|² = |g|²·energies without noise, whatever was sent. That is linear in a, |a|²
    and |g|², and what a least-squares fit leaves is about twice the signal times the noise.
    """
    n, (d, rest, energy) = len(y.re), without_echo(y)
    powers = rest.energy()
    columns = torch.stack(
        [energies.expand_as(powers), *rest.times_conjugate(d), d.energy(), powers]
    )
    for _ in range(len(columns) - 1):  # Gram-Schmidt
        first, others = columns[0], columns[1:]
        fit = (others * first).sum(1, keepdim=True) / first.square().sum(0).add_(1e-12)
        columns = torch.addcmul(others, fit, first, value=-1)
    share = columns[0].square().sum(0) * (n * n / (2 * max(n - 4, 1)))
    return (share + LEAST_SHARE) * energy / n


def _late_products(codebook: Tensor) -> Tensor:
    """With the `outer` of d they give q, as d[0] is 0 and the rest of d has unit energy."""
    late = SplitComplex.of(codebook).at(slice(1, None))
    identity = torch.eye(len(late.re), dtype=late.re.dtype, device=codebook.device)
    return _energy(codebook) * identity.flatten() - late.outer().flatten(0, 1).T


def _parts(codebook: Tensor) -> Tensor:
    """Negated, since the fast product can keep only its negative part."""
    return -torch.cat(SplitComplex.of(codebook)).T


def _energy(codebook: Tensor) -> Tensor:
    """‖c‖², and a little more, so that q stays above 0 for a codeword that lies along d."""
    energy = SplitComplex.of(codebook).energy().sum(0)[:, None]
    return energy * (1 + 1e-5) + 1e-9
