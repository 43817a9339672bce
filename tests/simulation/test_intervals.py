import numpy as np
import pytest
from scipy.integrate import dblquad
from scipy.stats import binom, norm

import shortblock as sb
from shortblock.simulation.counts import error_rate


def rayleigh_ber(ebn0_db):
    snr = 10 ** (ebn0_db / 10)
    return (1 - (snr / (1 + snr)) ** 0.5) / 2


def half_duplex_ber(ebn0_db):
    """BPSK over the variable-gain relay, whose end-to-end SNR is γ1·γ2/(γ1 + γ2 + 1)."""
    mean = 10 ** (ebn0_db / 10)

    def density(u, v):
        first, second = np.exp(u), np.exp(v)
        snr = mean**2 * first * second / (mean * (first + second) + 1)
        return norm._sf((2 * snr) ** 0.5) * first * second * np.exp(-first - second)

    return dblquad(density, -26, 4, -26, 4, epsabs=0, epsrel=1e-4)[0]


def assert_honest(covered):
    """As many hits as intervals that cover 94% to 98% of the time would give."""
    assert binom.ppf(0.001, len(covered), 0.94) <= sum(covered) < len(covered)


@pytest.mark.parametrize(
    ("link", "ebn0", "weighted", "truth"),
    [
        ({"channel": "rayleigh"}, 10, False, rayleigh_ber),
        ({"channel": "rayleigh"}, 40, True, rayleigh_ber),
        ({"duplex": "half"}, 12, False, half_duplex_ber),
        ({"duplex": "half"}, 50, True, half_duplex_ber),
    ],
)
def test_intervals_cover_closed_forms(link, ebn0, weighted, truth):
    modem, value = sb.load("bpsk"), truth(ebn0)
    options = {"ebn0": ebn0, "weighted": weighted, "precision": 0.2, **link}
    results = [sb.simulate(modem, seed=seed, **options)[0] for seed in range(200)]
    assert_honest([r.ber_low <= value <= r.ber_high for r in results])
    assert np.mean([r.ber for r in results]) == pytest.approx(value, rel=0.025)


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_cover_correlated_errors_on_the_relay(weighted):
    modem, options = sb.load("qpsk+hamming:hard"), {"ebn0": 30, "rsi": -10}
    [truth] = sb.simulate(modem, weighted=not weighted, precision=0.01, seed=999, **options)
    options |= {"weighted": weighted, "precision": 0.15}
    results = [sb.simulate(modem, seed=seed, **options)[0] for seed in range(150)]
    assert_honest([r.ber_low <= truth.ber <= r.ber_high for r in results])
    assert_honest([r.bler_low <= truth.bler <= r.bler_high for r in results])


def test_weighted_fades_for_each_use_are_unbiased():
    options = {"channel": "rayleigh", "ebn0": 12, "precision": 0.04}
    plain, weighted = (sb.simulate("bpsk+hamming", weighted=w, **options)[0] for w in (False, True))
    assert abs(plain.ber - weighted.ber) < 0.1 * plain.ber
    assert weighted.blocks < plain.blocks / 2


def test_binomial_counts_get_clopper_pearsons_interval():
    _, low, high = error_rate(20, 20, 1000, 1.0)
    assert binom.sf(19, 1000, low) == pytest.approx(0.025)
    assert binom.cdf(20, 1000, high) == pytest.approx(0.025)


def test_no_errors_give_an_upper_bound():
    [point] = sb.simulate("bpsk", ebn0=30, max_blocks=10_000)
    assert (point.upper_bound, point.stop, point.blocks) == (True, "max_blocks", 10_000)
    assert (point.ber_low, point.ber, point.ber_high) == (0, 3e-4, 3e-4)
    [faded] = sb.simulate("bpsk+hamming", channel="rayleigh", ebn0=100, max_blocks=1000)
    assert faded.effective_errors < 10
    assert faded.ber_high == pytest.approx(3 * faded.max_weight / 1000)


def test_a_point_needs_enough_errors_to_stop():
    [point] = sb.simulate("bpsk", ebn0=7, precision=1)
    assert point.stop == "precision"
    assert point.bit_errors >= 50
