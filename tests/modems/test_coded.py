import math

import numpy as np
import pytest
import torch

import shortblock as sb
from shortblock.core.random_streams import complex_normal, keyed_generator, random_bits
from shortblock.modulation.textbook import MODULATIONS


def received(modem, noise, blocks=300):
    generator = keyed_generator("received", modem.name)
    bits = random_bits((blocks, modem.k), generator)
    return bits, modem.encode(bits) + noise**0.5 * complex_normal((blocks, modem.n), generator)


def point(modem, blocks=1000, **options):
    [result] = sb.simulate(modem, max_blocks=blocks, precision=1e-3, device="cpu", **options)
    return result


@pytest.mark.parametrize("modulation", MODULATIONS)
@pytest.mark.parametrize("code", ["golay", "bch-31-16", "tbcc-65-32-m4", "polar-70-24"])
def test_every_code_crosses_every_modulation_at_unit_energy(modulation, code):
    modem, scheme = sb.load(f"{modulation}+{code}"), MODULATIONS[modulation]
    symbols = math.ceil(sb.load_code(code).n / scheme.bits_per_symbol)
    assert modem.n == symbols + scheme.differential
    assert modem.energy_profile().mean() == pytest.approx(1, abs=0.01)
    bits, y = received(modem, 0.003, 20)
    y, csi = (y * 1j if scheme.differential else y), sb.CSI(noise_power=0.003)
    modem = sb.load(modem, channel="rayleigh" if scheme.differential else "awgn")
    assert torch.equal(modem.decode(y, csi) > 0, bits > 0)
    assert torch.equal(modem.decide(y, csi), bits > 0)


def test_a_symbol_carries_the_next_coded_bits():
    bits = np.random.default_rng(0).integers(2, size=64)
    labels = sb.load_code("polar-128-64").encode(bits).reshape(32, 4)
    x = sb.load("16qam+polar-128-64").encode(bits)
    np.testing.assert_allclose(x, sb.load("16qam").encode(labels)[:, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "noise"),
    [("16qam+tbcc-26-13-m4", 0.2), ("8psk+tbcc-28-13-m3", 0.4), ("64qam+tbcc-39-13", 0.2)],
)
def test_a_trellis_on_whole_symbols_is_ml(name, noise):
    modem, table = sb.load(name), sb.load(f"{name}:exact")
    bits, y = received(modem, noise)
    csi = sb.CSI(noise_power=noise)
    assert torch.equal(modem.decide(y, csi), table.decide(y, csi))
    assert (table.decide(y, csi) != bits).any()
    shares = (
        -(torch.cdist(*(torch.view_as_real(x).flatten(1) for x in (y, modem.codebook))) ** 2)
        / noise
    ).softmax(1)
    mean, _ = modem.moments(y, torch.full((len(y), 1), 1 / noise))
    assert (mean - (shares + 0j) @ modem.codebook).abs().mean() < 0.05


def test_results_leave_out_what_a_decoder_does_not_give():
    polar = point("qpsk+polar-64-16", 5000, ebn0=1)
    assert (polar.receiver, polar.mi) == ("scl8", None)
    assert 0 < polar.undetected < 0.5 * polar.bler
    soft, fast = (point("qpsk+tbcc-64-32-m4", ebn0=2, decision=d) for d in ("bit", "codeword"))
    assert (fast.mi, fast.undetected) == (None, None)
    assert 28 < soft.mi < 32


@pytest.mark.parametrize(
    "link",
    [
        {"channel": "rayleigh", "ebn0": 5},
        {"channel": "rayleigh", "fading": "block", "ebn0": 8, "effects": "pilots=4"},
        {"duplex": "half", "ebn0": 10},
        {"rsi": 0, "ebn0": 12},
    ],
)
def test_the_equaliser_is_close_to_scoring_every_codeword(link):
    fast, exact = (point(f"qpsk+golay{r}", 2000, weighted=False, **link) for r in (":osd", ""))
    assert (fast.receiver, exact.receiver) == ("osd3", "exact")
    assert fast.bler_low < 1.1 * exact.bler_high
    assert exact.bler_high < 0.5


@pytest.mark.parametrize(
    "name", ["dqpsk+tbcc-48-24-m4", "qpsk+polar-64-24+8pilots", "2xqpsk+golay"]
)
def test_a_second_antenna_is_used(name):
    link = {"channel": "rayleigh", "fading": "block", "ebn0": 10, "weighted": False}
    assert point(name, antennas=2, **link).bler < 0.5 * point(name, **link).bler


def test_a_coherent_code_without_csi_is_told_what_to_use(refused):
    assert "pilots=8" in refused("simulate qpsk+polar-128-64 --channel rayleigh --csi none")
    assert "qpsk+golay" in refused("simulate golay")


def test_four_symbols_as_one_block_fail_as_four_blocks_do():
    one, expected = 0.5 * math.erfc(10**0.2), {"4xqpsk": 8, "4xqpsk:hard": 8, "20xqpsk": 40}
    for name, k in expected.items():
        result = point(name, 5000, ebn0=4)
        assert (result.k, result.n) == (k, k // 2)
        assert result.bler == pytest.approx(1 - (1 - one) ** k, abs=0.02)


def test_repeated_blocks_meet_the_echo_and_get_a_receiver_for_it():
    alone, hard, modelled = (point(m, rsi=0) for m in ("qpsk:hard", "8xqpsk:hard", "8xqpsk"))
    assert hard.ber > 5 * alone.ber
    assert hard.ber > 5 * modelled.ber


@pytest.mark.parametrize(("antennas", "ebn0"), [(1, 20.8), (4, 3.3)])
def test_the_control_channel_has_both_receivers(antennas, ebn0):
    name, link = "qpsk+small-32-11+8pilots", {"channel": "rayleigh", "ebn0": ebn0}
    link |= {"antennas": antennas} if antennas > 1 else {}
    joint, pilots = (point(name + receiver, 20_000, **link) for receiver in ("", ":pilots"))
    assert (joint.n, joint.csi, pilots.receiver) == (24, "none", "pilots")
    assert joint.bler == pytest.approx(1e-2, rel=0.25)
    assert joint.bler < pilots.bler < 2.5 * joint.bler


@pytest.mark.parametrize(
    ("outer", "name"),
    [
        ({"outer": "golay"}, "golay 12/24 ml"),
        ({"outer": "polar", "outer_k": 32, "outer_n": 64}, "polar 32/64 scl8"),
        ({"outer": "tbcc-64-32-m4", "decision": "codeword"}, "tbcc-m4 32/64 viterbi"),
    ],
)
def test_any_code_is_an_outer_code(outer, name):
    code = outer["outer"] if "outer_k" not in outer else "polar-64-32"
    wrapped, plain = point("qpsk", 5000, ebn0=2, **outer), point(f"qpsk+{code}", 5000, ebn0=2)
    assert wrapped.outer == name
    assert wrapped.bler == pytest.approx(plain.bler, rel=0.3)


def test_a_collapsed_model_loads_only_on_purpose(tmp_path, refused):
    modem, path = sb.load("qpsk"), tmp_path / "at@and:colon.safetensors"
    modem.recipe = {"verdict": {"status": "collapsed"}}
    modem.save(path)
    for command in ("simulate", "export -o m.py"):
        assert f"{path}:collapsed" in refused(command, path)
    assert sb.load(path, collapsed=True).k == sb.load(f"{path}:collapsed:exact").k == 2
    assert sb.load(f"3x{path}:collapsed").k == 6


@pytest.mark.parametrize("name", ["tbcc-64-32-m6", "polar-64-24", "bch-31-16"])
def test_a_callers_modes_change_nothing(name):
    def outputs():
        modem = sb.load(f"16qam+{name}")
        y = received(modem, 0.2, 50)[1]
        llr = torch.view_as_real(y).flatten(1).repeat(1, 2)[:, : modem.code.n]
        return modem.decode(y, sb.CSI(noise_power=0.2)), modem.code.posterior(llr)

    plain = outputs()
    try:
        torch.set_default_dtype(torch.float64)
        with torch.autocast("cpu"), torch.inference_mode():
            torch.testing.assert_close(outputs(), plain)
    finally:
        torch.set_default_dtype(torch.float32)
