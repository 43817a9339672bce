"""Slow, obviously correct versions of what the package does fast, and helpers to compare them."""

import numpy as np
import torch
from scipy.special import logsumexp

from shortblock.core.channel import Level
from shortblock.core.link import Link
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import channel_for, conditions_at, send


def labels(k):
    return np.array([[int(bit) for bit in f"{row:0{k}b}"] for row in range(2**k)])


def llrs_from_scores(scores):
    """Log-likelihoods [blocks, codewords] → LLRs [blocks, k]."""
    scores = np.asarray(scores)
    ones = labels(scores.shape[1].bit_length() - 1).T == 1
    return np.stack([logsumexp(scores[:, b], 1) - logsumexp(scores[:, ~b], 1) for b in ones], 1)


def gaussian_log_density(y, mean, covariance):
    """Of CN(mean, covariance) at y, up to a constant. `mean` may have a row for each codeword."""
    miss = np.atleast_2d(y - mean)
    solved = np.linalg.solve(covariance, miss.T).T
    return -(miss.conj() * solved).sum(1).real - np.linalg.slogdet(covariance)[1]


def loop_matrix(pole, n):
    """H, with z = H·(what the relay would send without its loop)."""
    return np.linalg.inv(np.eye(n) - pole * np.eye(n, k=-1))


def relay_log_likelihood(y, codebook, alpha, h_sr, h_rd, h_rr, noise, relay_noise=1):
    """The exact density of one block under each codeword, from the full covariance matrix."""
    path = alpha * h_rd * loop_matrix(alpha * h_rr, len(y))
    covariance = noise * (relay_noise * path @ path.conj().T + np.eye(len(y)))
    return gaussian_log_density(y, h_sr * codebook @ path.T, covariance)


def receive(modem, link, ebn0, rsi=None, blocks=40, quality=np.inf, seed=0, fades=None):
    """Random bits, and the `Reception` that they cause."""
    generator = keyed_generator("tests", seed)
    bits = random_bits((blocks, modem.k), generator)
    rows = torch.zeros(blocks, dtype=torch.long)
    conditions = conditions_at([Level(ebn0, rsi, quality)], modem.k / modem.n, rows)
    channel = channel_for(link.resolve() if isinstance(link, Link) else Link(link).resolve())
    return bits, send(modem.encode(bits), channel, conditions, fades or PlainFades(), generator)


def precise(tensor):
    return tensor.numpy().astype(complex if tensor.is_complex() else float)


def random_codebook(k, n, seed=0):
    """Codewords of unequal energy."""
    return np.random.default_rng(seed).normal(size=(2**k, n, 2)) @ [1, 1j]


def assert_llrs_close(found, expected, tolerance=2e-3):
    """Equal, apart from the saturation of large LLRs."""
    clipped = (np.clip(np.asarray(llr), -40, 40) for llr in (found, expected))
    np.testing.assert_allclose(*clipped, atol=tolerance, rtol=tolerance)


def assert_agrees(result, expected, own_error=0.0, rate="ber"):
    """Within 4σ of `expected`, plus that value's own relative error."""
    value, low, high = (getattr(result, rate + end) for end in ("", "_low", "_high"))
    assert abs(value - expected) <= 4 * (high - low) / 3.92 + own_error * expected, (
        value,
        expected,
    )
