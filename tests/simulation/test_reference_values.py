"""Closed forms, AFF3CT's published curves, and independently measured relay error rates."""

import pytest
from oracles import assert_agrees

import shortblock as sb


@pytest.mark.parametrize(
    ("modem", "channel", "expected"),
    [
        ("bpsk", "awgn", {4: 1.250e-2, 6: 2.388e-3}),
        ("qpsk", "awgn", {4: 1.250e-2, 6: 2.388e-3}),
        ("8psk", "awgn", {6: 2.05e-2, 10: 1.01e-3}),
        ("16qam", "awgn", {6: 2.79e-2, 10: 1.754e-3}),
        ("16qam:hard", "awgn", {6: 2.79e-2, 10: 1.754e-3}),
        ("bpsk", "rayleigh", {10: 2.327e-2, 20: 2.481e-3}),
        ("16qam:hard", "rayleigh", {10: 4.24e-2, 20: 4.9e-3}),
    ],
)
def test_uncoded_ber(modem, channel, expected):
    for result in sb.simulate(modem, channel=channel, ebn0=list(expected), precision=0.02):
        assert_agrees(result, expected[result.ebn0_db], own_error=0.005)


def test_hamming_bler_charges_the_code_rate():
    low, high = sb.simulate("bpsk+hamming:hard", channel="awgn", ebn0=[4, 6], precision=0.03)
    assert_agrees(low, 3.671e-2, rate="bler")
    assert_agrees(high, 5.386e-3, rate="bler")
    assert low.esn0_db == pytest.approx(1.57, abs=0.005)


# Half duplex at 30 dB; RSI −20, −10, 0 and 20 dB at 30 dB; RSI 0 dB at 10 dB.
RELAY = {
    "bpsk+hamming": [6.87e-4, 1.65e-3, 7.04e-3, 3.65e-2, 0.187, 0.162],
    "qpsk+hamming": [6.83e-4, 2.97e-3, 1.95e-2, 9.56e-2, 0.258, 0.188],
    "16qam+hamming": [1.28e-3, 1.18e-2, 7.01e-2, 0.197, 0.336, 0.273],
    "dbpsk+hamming": [6.81e-3, 6.94e-3, 1.17e-2, 0.138, 0.323, 0.335],
    "dqpsk+hamming": [5.94e-3, 6.17e-3, 2.23e-2, 0.188, 0.344, 0.339],
    "d8psk+hamming": [8.11e-3, 9.20e-3, 6.26e-2, 0.252, 0.380, 0.368],
}


@pytest.mark.parametrize("name", RELAY)
def test_relay_baselines(name):
    modem = sb.load(name, receiver="hard")
    results = [
        *sb.simulate(modem, duplex="half", ebn0=30, precision=0.015),
        *sb.simulate(modem, ebn0=30, rsi=[-20, -10, 0, 20], precision=0.015),
        *sb.simulate(modem, ebn0=10, rsi=0, precision=0.015),
    ]
    for result, expected in zip(results, RELAY[name], strict=True):
        assert_agrees(result, expected, own_error=0.01)
    assert results[0].throughput == results[1].throughput / 2


@pytest.mark.parametrize(
    ("receiver", "csi", "expected"),
    [
        ("nearest", "gain", [5.24e-4, 1.32e-2, 0.219]),
        ("loop", "gain", [5.28e-4, 1.07e-3, 9.31e-2]),
        ("genie", "genie", [5.19e-4, 7.40e-4, 4.31e-2]),
    ],
)
def test_soft_receivers_on_the_relay(receiver, csi, expected):
    results = sb.simulate(f"qpsk+hamming:{receiver}", ebn0=30, rsi=[-60, -10, 20], csi=csi)
    for result, value in zip(results, expected, strict=True):
        assert_agrees(result, value, own_error=0.02)


def test_relay_power_and_sinr():
    fixed = sb.simulate("qpsk+hamming:hard", rsi=[0, 10, 20], relay_gain="fixed", precision=1)
    assert [r.relay_power for r in fixed] == pytest.approx([2.76, 8.36, 1.45], abs=0.006)
    variable = sb.simulate("qpsk+hamming:hard", ebn0=[0, 30], rsi=[-60, 0, 20], precision=1)
    sinr = {(r.ebn0_db, r.rsi_db): r.sinr_db for r in variable}
    found = [sinr[0, 0], sinr[30, 0], sinr[30, -60], sinr[30, 20]]
    assert found == pytest.approx([-7.3, 7.0, 25.8, -10.2], abs=0.06)
