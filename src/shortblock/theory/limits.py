"""What no code of 2**k words in n complex uses can beat on awgn, and estimates of it.

`snr` is the linear Es/N0. A block is d = 2n real dimensions, and in units of the noise's
deviation its mean energy is d·snr.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # its stats and optimize take half a second to load, so wait until they are used
from numpy.typing import ArrayLike
from scipy import special

from shortblock.links.relay_power import exponential_nodes
from shortblock.theory.tails import Array, nodes_between


def shannon_bound(k: int, n: int, snr: ArrayLike) -> Array:
    """Shannon's 1959 lower bound on the BLER of codewords that all have the same energy.

    No decision regions beat circular cones that each hold 2^−k of all directions.

    >>> f"{shannon_bound(4, 7, 4 / 7 * 10**0.4):.4e}"
    '3.1428e-03'
    """
    d = 2 * n
    amplitude = np.sqrt(d * np.asarray(snr, dtype=float))[..., None]
    sine_squared = special.betaincinv((d - 1) / 2, 0.5, 2.0 ** (1 - k))
    cotangent = math.sqrt(1 / sine_squared - 1)
    # Noise of size r across the codeword, which is chi distributed, leaves the cone if the
    # noise along it is below r·cot θ − amplitude.
    nodes, weights = nodes_between(0, 1, 256)
    reach = math.sqrt(d) + 10 + np.minimum(amplitude * math.sqrt(sine_squared), 40)
    r = nodes * reach
    outside = scipy.stats.chi.pdf(r, d - 1) * special.ndtr(r * cotangent - amplitude)
    bound: Array = (outside * reach) @ weights
    return bound


def converse_bound(k: int, n: int, snr: ArrayLike) -> Array:
    """A lower bound on the BLER of any codebook whose mean energy per use is 1.

    It is the meta-converse. With W_x the density of y given x, any density Q and any t > 0,

        BLER ≥ mean over the codewords x of ∫ min(W_x, t·Q) − t/2^k.

    For a centred Gaussian Q the integral g depends on ‖x‖² alone, so the mean is at least the
    lower convex envelope of g at the mean energy. Q's variance and t are then chosen to make the
    bound large; every choice is valid.
    """
    snr = np.asarray(snr, dtype=float)
    return np.reshape([_converse(k, 2 * n, 2 * n * ratio) for ratio in snr.flat], snr.shape)


def _converse(k: int, d: int, energy: float) -> float:
    def overlap(energies: Array, excess: float, log_t: float) -> Array:
        """g − t/2^k, for Q of variance 1 + `excess`. W_x > t·Q inside a ball of this radius²."""
        variance, shift = 1 + excess, energies / excess**2
        radius = variance * (shift + (d * math.log(variance) - 2 * log_t) / excess)
        radius = np.maximum(radius, 0)
        inside = special.chndtr(radius / variance, d, shift * variance)
        return np.asarray(
            scipy.stats.ncx2.sf(radius, d, shift) + math.exp(log_t) * (inside - 2.0**-k)
        )

    def envelope(excess: float, log_t: float, count: int) -> float:
        """The least mean of two energies, one below the mean energy and one above."""
        below, above = np.linspace(0, 1, count // 4, False), 1 + np.geomspace(1e-4, 30, count)
        g = overlap(energy * np.concatenate([[1], below, above]), excess, log_t)
        low, high = g[1 : 1 + len(below), None], g[1 + len(below) :]
        share = (above - 1) / (above - below[:, None])
        return float(min(g[0], (share * low + (1 - share) * high).min()))

    def balanced(excess: float) -> float:
        """The best ln t were all energies equal: the ball then holds 2^−k of Q."""
        shift = energy / excess**2
        radius = float(special.chndtrix(2.0**-k, d, shift * (1 + excess)))
        return (d * math.log1p(excess) - excess * (radius - shift)) / 2

    def equal_energies(log_excess: float) -> float:
        excess = math.exp(log_excess)
        value = overlap(np.array([energy]), excess, balanced(excess))[0]
        return -math.log(max(value, 1e-300))

    # The best variance lies below that of the output itself, 1 + snr.
    top = math.log(2 * energy / d + 1)
    span = min(math.log(energy / d), 0) - 3, top
    log_excess = float(
        scipy.optimize.minimize_scalar(equal_energies, bounds=span, method="bounded").x
    )
    best = np.array([log_excess, balanced(math.exp(log_excess))])
    ceiling = math.exp(-equal_energies(log_excess))
    if ceiling < 1e-100:
        return 0.0
    if envelope(math.exp(best[0]), best[1], 48) < 0.999 * ceiling:
        simplex = best + 0.3 * np.array([[0, 0], [1, 0], [0, -1]])
        search: dict[str, Any] = {
            "method": "Nelder-Mead",
            "bounds": [(span[0], top + 3), (-math.inf, 500)],
            "options": {"initial_simplex": simplex, "maxfev": 50},
        }

        def shortfall(at: Array) -> float:
            return -envelope(math.exp(at[0]), at[1], 48) / ceiling

        best = scipy.optimize.minimize(shortfall, best, **search).x
    return max(envelope(math.exp(best[0]), best[1], 400), 0.0)


def normal_approximation(k: int, n: int, snr: ArrayLike) -> Array:
    """The BLER that solves k = n·C − √(n·V)·Q⁻¹(BLER) + ½·log2(2n). It is no bound.

    >>> round(float(normal_approximation(3, 2, 1.0)), 3)  # n·C + ½·log2(2n) = k
    0.5
    """
    snr = np.asarray(snr, dtype=float)
    margin = n * np.log1p(snr) + math.log(2 * n) / 2 - k * math.log(2)
    dispersion = snr * (snr + 2) / (1 + snr) ** 2
    return np.asarray(special.ndtr(-margin / np.sqrt(n * dispersion)))


def capacity(snr: ArrayLike, *, faded: bool = False) -> Array:
    """Bits a complex use; if `faded`, the mean over a known Rayleigh fade.

    >>> round(float(capacity(10.0, faded=True)), 3)
    2.907
    """
    powers, weights = (part.numpy() for part in exponential_nodes(96)) if faded else ([1], [1])
    return np.asarray(np.log2(1 + np.multiply.outer(snr, powers)) @ weights)


def under_block_fading(on_awgn: Callable[[Array], Array], rate: float, snr: ArrayLike) -> Array:
    """The mean of a falling curve `on_awgn` over a known Rayleigh fade that lasts a block.

    Its fall lies near the SNR at which capacity equals `rate`, so it is sampled only there.
    """
    knots = math.log(2**rate - 1) + np.concatenate([[-14, -11, -8.5, -6.5], np.arange(-5, 4, 0.25)])
    curve = np.log(np.maximum(on_awgn(np.exp(knots)), 1e-30))
    steps = np.linspace(knots[0], knots[-1], 2000)
    # The logarithm is concave, so its chords keep a lower bound a lower bound.
    values = np.exp(np.interp(steps, knots, curve))
    shares = np.diff(-np.expm1(-np.exp(steps) / np.asarray(snr, dtype=float)[..., None]), prepend=0)
    return np.asarray(shares @ values)
