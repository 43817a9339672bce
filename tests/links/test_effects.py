"""Each departure from the ideal link, against a closed form or the equations written out."""

import numpy as np
import pytest
import torch
from oracles import assert_agrees, loop_matrix, precise, receive
from scipy import integrate, special, stats

import shortblock as sb
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import channel_for, send


def noiseless(link, x, rsi=1.0):
    conditions = sb.Conditions(torch.full((len(x),), 1e-20), torch.full((len(x),), rsi))
    y, csi, _ = send(x, channel_for(link.resolve()), conditions, PlainFades(), keyed_generator(0))
    return precise(y), csi.map(precise)


def through(effects, blocks=4, n=6):
    x = complex_normal((blocks, n), keyed_generator("x"))
    return precise(x), noiseless(sb.Link("awgn", effects=effects), x)[0]


def rapp(z, ceiling, p):
    return z / (1 + (abs(z) ** 2 / ceiling) ** p) ** (1 / (2 * p))


@pytest.mark.parametrize("place", ["source", "destination"])
class TestHardware:
    def test_saturation(self, place):
        x, y = through({f"{place}_saturation": -3, f"{place}_smoothness": 3})
        np.testing.assert_allclose(y, rapp(x, 10**-0.3, 3), rtol=1e-5)

    def test_iq_imbalance_has_the_textbook_image_rejection(self, place):
        x, y = through({f"{place}_iq_gain": 1, f"{place}_iq_phase": 10})
        wanted, image = np.linalg.lstsq(np.c_[x.ravel(), x.conj().ravel()], y.ravel())[0]
        g, cosine = 10 ** (1 / 20), np.cos(np.radians(10))
        expected = (1 - 2 * g * cosine + g**2) / (1 + 2 * g * cosine + g**2)
        assert abs(image / wanted) ** 2 == pytest.approx(expected, rel=1e-4)
        assert abs(wanted) ** 2 + abs(image) ** 2 == pytest.approx(1, rel=1e-5)

    def test_the_phase_drifts_and_walks(self, place):
        x, y = through({f"{place}_frequency_offset": 0.01, f"{place}_phase_noise": 3}, 20_000)
        phase = np.degrees(np.angle(y / x))
        np.testing.assert_allclose(phase.mean(0), 3.6 * np.arange(6), atol=0.2)
        np.testing.assert_allclose(phase.var(0), 9 * np.arange(6), rtol=0.05, atol=1e-6)

    def test_quantisation_error_is_a_twelfth_of_the_step_squared(self, place):
        x, y = through({f"{place}_bits": 5}, 1, 40_000)
        assert len(np.unique(y.real.round(4))) == 32
        inside = abs(x.real) < 2
        step = 2 * 3 * 0.5**0.5 / 32
        assert (y - x).real[inside].var() == pytest.approx(step**2 / 12, rel=0.04)

    def test_distortion_follows_the_signals_power(self, place):
        x, y = through({f"{place}_distortion": -20}, 5000)
        for part in (abs(x) < 0.8, abs(x) > 0.8):
            ratio = np.mean(abs(y - x)[part] ** 2) / np.mean(abs(x[part]) ** 2)
            assert ratio == pytest.approx(0.01, rel=0.06)


X = complex_normal((5, 4), keyed_generator("x"))


def test_the_relays_hardware_acts_inside_the_loop():
    effects = "relay_saturation=0 relay_frequency_offset=0.1 direct_path=-3"
    y, at = noiseless(sb.Link("relay", "genie", "fixed", effects=effects), X)
    x, z = np.c_[precise(X), np.zeros(5)], 0
    for t in range(4):
        z = rapp(0.5**0.5 * (at.h_sr * x[:, t] + at.h_rr * z) * np.exp(0.2j * np.pi * t), 1, 2)
        np.testing.assert_allclose(y[:, t], at.h_rd * z + at.h_sd * x[:, t + 1], rtol=1e-4)


def test_a_loop_that_carries_over_holds_the_block_before():
    y, at = noiseless(sb.Link("relay", "genie", effects="carry_over=1"), X)
    one = at[2]
    path = loop_matrix(one.relay_gain * one.h_rr, 8) * one.relay_gain * one.h_sr * one.h_rd
    np.testing.assert_allclose(y[2], (path @ precise(X[1:3]).ravel())[4:], rtol=1e-4)


def test_agc_sends_unit_power_in_every_fade_and_for_any_code():
    _, (_, csi, _) = receive(sb.load("qpsk+hamming"), sb.Link("relay", "genie", "agc"), 20, 20)
    for at in map(csi.map(precise).__getitem__, range(40)):
        path = at.relay_gain * loop_matrix(at.relay_gain * at.h_rr, 7)
        power = (abs(at.h_sr) ** 2 + at.noise_power) * (abs(path) ** 2).sum() / 7
        assert power == pytest.approx(1, rel=1e-3)
    front_loaded = sb.load("qpsk+hamming").codebook * torch.tensor([9, 3, 1, 1, 1, 1, 1])
    points = sb.simulate(front_loaded, relay_gain="agc", rsi=[-20, 20], max_blocks=1000)
    assert [point.relay_power for point in points] == pytest.approx([1, 1], rel=0.03)


def test_a_fixed_gain_can_be_held_to_a_mean_power():
    options = {"ebn0": 30, "rsi": [-20, 0, 20], "max_blocks": 1000}
    held = sb.simulate("dqpsk+hamming:hard", effects="relay_power=-3", **options)
    assert [point.relay_power for point in held] == pytest.approx([10**-0.3] * 3, rel=1e-4)
    link = sb.Link("relay", relay_gain="fixed", effects="relay_power=-3")
    _, (y, _, _) = receive(sb.load("qpsk+hamming"), link, 60, -10, blocks=100_000)
    assert float(y.abs().square().mean()) == pytest.approx(10**-0.3, rel=0.03)


def test_rician_bpsk_error_rate():
    factor, snr = 10**0.6, 10.0

    def integrand(angle):  # Craig's formula with the Rician moment generating function
        s = snr / np.sin(angle) ** 2
        return (1 + factor) / (1 + factor + s) * np.exp(-factor * s / (1 + factor + s)) / np.pi

    [point] = sb.simulate("bpsk", channel="rayleigh", effects={"rician": 6}, ebn0=10)
    assert_agrees(point, integrate.quad(integrand, 0, np.pi / 2)[0])
    assert point.effects == "rician=6"


def test_each_relay_link_has_its_own_factor_and_power():
    link = sb.Link("relay", "genie", effects="rician_sr=10 rician_rr=3 gain_rd=-6")
    _, (_, csi, _) = receive(sb.load("bpsk"), link, 10, 0, blocks=5000)
    for gain, factor, power in [(csi.h_sr, 10, 1), (csi.h_rr, 2, 1), (csi.h_rd, 0, 0.251)]:
        law = stats.rice((2 * factor) ** 0.5, scale=(power / (2 + 2 * factor)) ** 0.5)
        assert stats.kstest(gain.abs(), law.cdf).pvalue > 1e-3


def test_unequal_hops_and_noises_give_the_end_to_end_snr():
    random = np.random.default_rng(0)
    first, second = random.exponential(size=(2, 10**6)) * [[100 * 4 / 2], [100 / 10]]
    expected = special.erfc((first * second / (first + second + 1)) ** 0.5).mean() / 2
    effects = "gain_sr=6.02 gain_rd=-10 relay_noise=3.01"
    [point] = sb.simulate("bpsk", duplex="half", effects=effects, ebn0=20, precision=0.02)
    assert_agrees(point, expected, own_error=0.01)


def test_decode_and_forward_errs_when_one_hop_does():
    hop = (1 - (100 / 101) ** 0.5) / 2
    options = {"effects": "decode_and_forward", "ebn0": 20, "precision": 0.03}
    [point] = sb.simulate("bpsk", duplex="half", **options)
    assert_agrees(point, 2 * hop * (1 - hop))
    decoding, amplifying = (
        sb.simulate("qpsk+hamming", rsi=10, **options | {"effects": effects})[0]
        for effects in ("decode_and_forward", None)
    )
    assert decoding.ber < amplifying.ber / 3


def test_pilots_are_charged_and_give_the_closed_form():
    [point] = sb.simulate("bpsk", channel="rayleigh", effects="pilots=3", ebn0=20, precision=0.02)
    snr = 100 / 4
    correlation = ((1 + 1 / snr) * (1 + 1 / (3 * snr))) ** -0.5
    assert_agrees(point, (1 - correlation) / 2)
    assert (point.n, point.throughput, point.fading) == (4, 0.25, "block")
    assert point.esn0_db == pytest.approx(20 - 6.02, abs=0.01)


def test_pilots_on_the_relay_reveal_the_product_alone():
    modem = sb.load("qpsk+hamming")
    _, (_, csi, _) = receive(modem, sb.Link("relay", effects="pilots=3"), 70, 0)
    _, (_, truth, _) = receive(modem, sb.Link("relay", "gain"), 70, 0)
    product = truth.relay_gain * truth.h_sr * truth.h_rd
    torch.testing.assert_close(csi.h_sr * csi.h_rd, product, atol=2e-3, rtol=0)
    assert csi.relay_gain is None
    assert (csi.h_rd == 1).all()
    free, paid = (sb.simulate(modem, rsi=0, effects=e)[0] for e in (None, "pilots=2"))
    assert free.ber < paid.ber < 4 * free.ber


def test_a_model_remembers_its_effects_until_told_otherwise(cli):
    assert cli("train --k 2 --n 2 --steps 4 --effect relay_bits=3 -o m.safetensors").status == 0
    command = "simulate m.safetensors --rsi 0 --max-blocks 1000"
    assert "relay_bits=3" in cli(command).out
    assert "relay_bits" not in cli(command, "--effect none").out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--effect relay_saturaton=3", "did you mean 'relay_saturation'"),
        ("--effect rician", "needs a number"),
        ("--effect rician=nan --channel relay", "from -30 to 60"),
        ("--effect pilots=1.5", "whole number"),
        ("--effect rician=3 --effect rician=4", "keep one"),
        ("--effect rician=3 --channel awgn", "not awgn"),
        ("--effect relay_power=0", "fixed relay gain"),
        ("--effect pilots=2 --channel relay --csi gain", "CSI fading"),
        ("--effect pilots=2 --channel relay --csi-quality 1", "csi_quality"),
        ("--effect carry_over=8 --relay-gain fixed", "unstable"),
        ("--effect source_smoothness=2", "saturation"),
    ],
)
def test_bad_effects(refused, flags, message):
    assert message in refused("simulate qpsk+hamming", flags)
