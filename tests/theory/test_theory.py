import math

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

import shortblock as sb
from shortblock.theory.limits import (
    capacity,
    converse_bound,
    normal_approximation,
    shannon_bound,
    under_block_fading,
)
from shortblock.theory.outage import rayleigh_outage, relay_outage, sinr_outage
from shortblock.theory.uncoded import UNCODED, uncoded_rates
from shortblock.theory.union import union_bound


def snr_at(ebn0, rate):
    return rate * 10 ** (np.asarray(ebn0) / 10)


def normal(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / math.sqrt(2)


def assert_rate(events, expected):
    assert abs(events.mean() - expected) < 4 * events.std() / math.sqrt(len(events))


@pytest.mark.parametrize(
    ("name", "faded", "ebn0", "bers"),
    [
        ("bpsk", False, [4, 6], [1.250e-2, 2.388e-3]),
        ("qpsk", False, [4, 6], [1.250e-2, 2.388e-3]),
        ("8psk", False, [6, 10], [2.05e-2, 1.01e-3]),
        ("16qam", False, [6, 10], [2.79e-2, 1.754e-3]),
        ("bpsk", True, [10, 20], [2.327e-2, 2.481e-3]),
        ("16qam", True, [10, 20], [4.24e-2, 4.9e-3]),
    ],
)
def test_closed_forms_give_published_values(name, faded, ebn0, bers):
    ber, _ = uncoded_rates(name, snr_at(ebn0, sb.load(name).k), faded=faded)
    np.testing.assert_allclose(ber, bers, rtol=4e-3)


@pytest.mark.parametrize("faded", [False, True])
@pytest.mark.parametrize("name", UNCODED)
def test_closed_forms_at_low_snr_where_far_symbols_count(name, faded):
    rng, points, snr = np.random.default_rng(1), sb.load(name).codebook.numpy()[:, 0], 1.5
    sent = rng.integers(len(points), size=60_000)
    y = points[sent] + normal(rng, len(sent)) / snr**0.5 / (normal(rng, len(sent)) if faded else 1)
    wrong = np.abs(y[:, None] - points).argmin(1) ^ sent
    ber, ser = uncoded_rates(name, snr, faded=faded)
    assert_rate(np.bitwise_count(wrong) / math.log2(len(points)), ber)
    assert_rate(wrong > 0, ser)


@pytest.mark.parametrize("fading", [None, "block", "use"])
def test_union_bound_against_a_sum_over_pairs(fading):
    codebook, snr = sb.load(normal(np.random.default_rng(2), 8, 3)).codebook, 6.0

    def pairwise(gaps):
        if fading is None:
            return stats.norm.sf(math.sqrt(gaps.sum() * snr / 2))
        means = gaps if fading == "use" else gaps.sum(keepdims=True)
        # The faded squared distance is a sum of exponentials, whose density has partial fractions.
        shares = [math.prod(a / (a - b) for b in means if b != a) for a in means]
        return np.dot(shares, (1 - np.sqrt(means * snr / (4 + means * snr))) / 2)

    words = codebook.numpy().astype(complex)
    pairs = [(i, j) for i in range(8) for j in range(8) if i != j]
    terms = np.array([pairwise(np.abs(words[i] - words[j]) ** 2) for i, j in pairs]) / 8
    [ber], [bler] = union_bound(codebook, snr, fading)
    assert bler == pytest.approx(terms.sum(), rel=1e-3)
    assert ber == pytest.approx(terms @ [(i ^ j).bit_count() / 3 for i, j in pairs], rel=1e-3)


def test_union_bound_spans_tiles():
    # 1,024 words of BPSK on ten axes: C(10, w) neighbours at squared distance 2w.
    bits = (torch.arange(1024)[:, None] >> torch.arange(10)) & 1
    codebook = torch.view_as_complex((1.0 - 2 * bits).reshape(-1, 5, 2)) / math.sqrt(2)
    expected = sum(math.comb(10, w) * stats.norm.sf(math.sqrt(w * 8)) for w in range(1, 11))
    assert union_bound(codebook, 8.0)[1][0] == pytest.approx(expected, rel=1e-3)


def test_union_bound_is_above_the_measured_rate_and_close_at_high_snr():
    [point] = sb.simulate("bpsk+hamming", channel="rayleigh", ebn0=12, decision="codeword")
    [bler] = union_bound(sb.load("bpsk+hamming").codebook, snr_at(12, 4 / 7), "use")[1]
    assert point.bler_low < bler < 1.6 * point.bler


@pytest.mark.parametrize(
    ("k", "n", "ebn0", "bler"), [(4, 7, 4, 3.1428e-3), (8, 7, 4, 2.9691e-3), (2, 1, 6, 4.770878e-3)]
)
def test_shannon_bound_gives_published_values(k, n, ebn0, bler):
    assert shannon_bound(k, n, snr_at(ebn0, k / n)) == pytest.approx(bler, rel=3e-5)


def test_shannon_bound_is_met_by_psk_and_beaten_by_qam():
    snr = np.array([0.1, 3, 30, 100])
    np.testing.assert_allclose(shannon_bound(3, 1, snr), uncoded_rates("8psk", snr)[1], rtol=1e-4)
    assert uncoded_rates("16qam", 50)[1] < shannon_bound(4, 1, 50) / 5


@pytest.mark.parametrize("name", UNCODED)
def test_converse_is_below_every_exact_rate(name):
    k, snr = sb.load(name).k, np.geomspace(0.01, 10, 7)
    snr *= 2**k - 1
    bound, exact = converse_bound(k, 1, snr), uncoded_rates(name, snr)[1]
    assert np.all(bound <= exact)
    assert np.all(np.diff(bound) < 0)
    assert bound[0] > 0.9 * exact[0]


def test_converse_allows_for_codes_that_save_energy_on_most_words():
    # Fifteen words lie at the origin, and the last has all the energy.
    snr = 0.02
    codebook = np.eye(16, 1) * 4 + 0j
    [point] = sb.simulate(codebook, esn0=10 * math.log10(snr), decision="codeword")
    assert converse_bound(4, 1, snr) < point.bler_high
    # With many dimensions, equal energies are as good as any.
    ratio = converse_bound(8, 7, 2.0) / shannon_bound(8, 7, 2.0)
    assert 0.9 < ratio < 1


def test_normal_approximation():
    # The usual statement is for real dimensions, and gives log2 M.
    snr, real = 2.0, 64
    dispersion = snr / 2 * (snr + 2) / (snr + 1) ** 2 * math.log2(math.e) ** 2
    backoff = math.sqrt(real * dispersion) * stats.norm.isf(normal_approximation(32, 32, snr))
    assert real / 2 * math.log2(1 + snr) - backoff + math.log2(real) / 2 == pytest.approx(32)
    near, far = shannon_bound(32, 32, [snr, snr / 10**0.05])
    assert near < normal_approximation(32, 32, snr) < far


def test_averaging_over_a_fade():
    snr = np.array([1.0, 30, 1e4])
    faded = under_block_fading(lambda ratio: uncoded_rates("16qam", ratio)[1], 4, snr)
    exact = uncoded_rates("16qam", snr, faded=True)[1]
    assert np.all((0.98 * exact < faded) & (faded <= exact))
    ergodic = np.exp(1 / snr) * special.exp1(1 / snr) / math.log(2)
    np.testing.assert_allclose(capacity(snr, faded=True), ergodic, rtol=1e-6)


def test_rayleigh_outage():
    carried = np.log2(1 + 5 * np.random.default_rng(3).exponential(size=(200_000, 4)))
    assert_rate(carried.sum(1) < 6, rayleigh_outage(6, 4, 5.0, "use"))
    assert_rate(4 * carried[:, 0] < 6, rayleigh_outage(6, 4, 5.0, "block"))
    # Far in the tail both fades are deep, and their density is flat.
    area, _ = integrate.quad(lambda first: 16 / (1 + first) - 1, 0, 15)
    assert rayleigh_outage(4, 2, 1e7, "use") == pytest.approx(area / 1e14, rel=1e-4)


@pytest.mark.parametrize("noise", [0.3, 1e-3, 1e-6])
def test_half_duplex_outage_has_bessel_forms(noise):
    least = (2 ** (8 / 7) - 1) * noise
    for rule, shift, product in [
        ("variable", 2 * least, least * (least + noise)),
        ("fixed", least, least * (1 + noise)),
    ]:
        root = 2 * math.sqrt(product)
        expected = 1 - math.exp(-shift) * root * special.k1(root)
        assert relay_outage(8, 7, rule, noise, 0) == pytest.approx(expected, rel=1e-3)
        assert sinr_outage(8, 7, rule, noise, 0) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("rsi", [0.1, 10.0])
@pytest.mark.parametrize("rule", ["variable", "fixed"])
def test_full_duplex_outage_against_the_loop_as_a_matrix(rule, rsi):
    rng, k, n, noise = np.random.default_rng(4), 4, 4, 0.03
    h_sr, h_rd, h_rr = normal(rng, 3, 40_000) * [[1], [1], [rsi**0.5]]
    first, second, loop = np.abs([h_sr, h_rd, h_rr]) ** 2
    gain = 1 / ((first + loop if rule == "variable" else 1 + rsi + 0 * loop) + noise)
    lags = np.subtract.outer(range(n), range(n))
    echo = np.tril((gain**0.5 * h_rr)[:, None, None] ** np.abs(lags))
    heard = (gain * second)[:, None, None] * echo @ echo.conj().mT
    disturbed = np.eye(n) + heard
    nats = np.linalg.slogdet(disturbed + (first / noise)[:, None, None] * heard)[1]
    nats -= np.linalg.slogdet(disturbed)[1]
    assert_rate(nats < k * math.log(2), relay_outage(k, n, rule, noise, rsi))
    sinr = gain * first * second / (gain * second * (loop + noise) + noise)
    assert_rate(sinr < 1, sinr_outage(k, n, rule, noise, rsi))
