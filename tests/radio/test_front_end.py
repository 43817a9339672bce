"""Frames over the waveform simulation of air.py, which shares no code with the product."""

from pathlib import Path

import air
import numpy as np
import pytest
from scipy.signal import lfilter

import shortblock as sb

DATA = np.random.default_rng(1).bytes(900)  # two frames


def transmitted(modem="matched-8", **options):
    sb.encode_file(modem, DATA, "tx.cs8", sps=8, overwrite=True, **options)
    return air.read("tx.cs8", np.int8)


def recovered(y, modem="matched-8", sps=8, **options):
    air.quantised(y, np.uint8).tofile("rx.cu8")
    got = sb.decode_file(modem, "rx.cu8", "out.bin", sps=sps, overwrite=True, **options)
    assert Path("out.bin").read_bytes() == DATA
    return got


@pytest.mark.parametrize(("sps", "roll_off"), [(2, 0.35), (8, 0.2), (5, 1.0)])
def test_pulses_are_root_raised_cosines_of_the_symbols(sps, roll_off):
    sb.encode_file("16qam", DATA, "symbols.npy")
    sb.encode_file("16qam", DATA, "pulses.npy", sps=sps, roll_off=roll_off)
    symbols, samples = np.load("symbols.npy"), np.load("pulses.npy")
    delay = (len(samples) - sps * len(symbols)) // 2
    expected = air.shaped(symbols, sps, roll_off)[32 * sps - delay :][: len(samples)]
    assert np.mean(abs(samples - expected) ** 2) < 2e-4


def test_shaping_does_not_show_where_batches_meet(monkeypatch):
    sb.encode_file("qpsk", DATA, "one.npy", sps=2.7, repeat=2)
    monkeypatch.setattr("shortblock.radio.sender.BATCH_SYMBOLS", 1)
    sb.encode_file("qpsk", DATA, "many.npy", sps=2.7, repeat=2)
    np.testing.assert_allclose(np.load("one.npy"), np.load("many.npy"), atol=0.01)


def test_the_peak_allows_for_the_overshoot_of_pulses():
    sb.encode_file("qpsk", DATA, "tx.npy", sps=4, peak=0.5)
    assert 0.4 < abs(np.load("tx.npy")).max() <= 0.5


@pytest.mark.parametrize("delay", [1, 1.5, 4])
@pytest.mark.parametrize("modem", ["matched-8", "qpsk+hamming"])
def test_a_file_crosses_a_relay_near_oscillation_into_eight_bits(rng, modem, delay):
    x = air.relayed(transmitted(modem, outer="ldpc"), 0.95 * np.exp(2j * delay), round(8 * delay))
    y = air.received(x, 8, 25, rng, frequency=0.013, ppm=60, dc=0.2 - 0.1j)
    got = recovered(y, modem, outer="ldpc")
    assert (got.good, got.found) == (2, 2)
    assert got.frequency == pytest.approx(0.013, abs=1e-5)
    assert got.estimates.clock_ppm == pytest.approx(60, abs=8)
    if delay != 1.5:
        expected = 0.95 * np.exp(2j * delay) * (np.arange(1, len(got.loop) + 1) == delay)
        np.testing.assert_allclose(got.loop, expected, atol=0.05)


def test_the_frame_receiver_decodes_where_a_linear_equaliser_cannot(cli, rng, monkeypatch):
    y = air.received(air.relayed(transmitted(), 0.95j, 16), 8, 19.5, rng)
    air.quantised(y, np.int8).tofile("rx.cs8")
    assert "loop 0.95 at delay 2" in cli("decode matched-8 rx.cs8 -o out.bin --sps 8").out
    monkeypatch.setattr("shortblock.radio.demodulation.has_soft_decoder", lambda modem: False)
    assert cli("decode matched-8 rx.cs8 -o linear.bin --sps 8").status == 1


def test_a_failure_in_a_strong_echo_says_so(cli, rng):
    y = air.received(air.relayed(transmitted(), 0.95, 8), 8, 13, rng)
    air.quantised(y, np.int8).tofile("rx.cs8")
    assert (
        "after the equaliser, with an echo of 0."
        in cli("decode matched-8 rx.cs8 -o out.bin --sps 8").err
    )


@pytest.mark.parametrize(
    ("rate", "faults"),
    [
        (1, {"frequency": -0.4, "ppm": -450, "dc": 3, "swap": True}),
        (0.3, {"frequency": 0.1, "ppm": 200, "lead": 5000.8}),
        (0.25, {"lead": -3}),
        (3.1, {"dc": 1j}),
    ],
)
def test_offsets_cost_next_to_nothing_at_any_sample_rate(rng, rate, faults):
    y = air.received(transmitted(), 8, 14, rng, rate=rate, **faults)
    seen = recovered(y, sps=8 * rate).estimates
    assert seen.snr_db == pytest.approx(14, abs=0.5)
    assert seen.frequency == pytest.approx(faults.get("frequency", 0), abs=3e-4)
    assert seen.clock_ppm == pytest.approx(faults.get("ppm", 0), abs=15)
    assert (seen.swapped, seen.loop) == (faults.get("swap", False), ())


def test_timing_is_fine_enough_for_64qam_with_no_code(rng):
    sb.encode_file("64qam", DATA, "symbols.npy")
    y = air.received(air.shaped(np.load("symbols.npy"), 4), 4, 32, rng, ppm=130, frequency=0.02)
    assert recovered(y, "64qam", sps=4).esn0_db > 30


def test_synchronisation_of_pulses_holds_down_to_the_outer_codes_threshold(rng):
    x = transmitted("bpsk", outer="ldpc")
    recovered(air.received(x, 8, -3.7, rng, frequency=0.02, ppm=100), "bpsk", outer="ldpc")


def test_dc_and_swapped_i_and_q_at_one_sample_a_symbol(rng):
    # This code has a mean of its own, which must not be taken for DC.
    sb.encode_file("matched-8-nocsi", DATA, "symbols.npy")
    y = air.received(np.load("symbols.npy"), 1, 20, rng, dc=2, swap=True)
    assert recovered(y, "matched-8-nocsi", sps=1).esn0_db == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize("paths", [[1, 0, 0.7j], [0.5, 1], [0.3, 1, -0.4j]])
def test_early_and_late_paths(rng, paths):
    taps = np.zeros(8 * len(paths), complex)
    taps[::8] = paths / np.linalg.norm(paths)
    recovered(air.received(np.convolve(transmitted(), taps), 8, 22, rng, ppm=20))


def test_antennas_are_combined(rng):
    x = transmitted(outer="ldpc")
    # Either alone is over a decibel short of the code's threshold.
    y = np.stack([air.received(x, 8, -5, rng, dc=dc) for dc in (0.5, -1j)], 1)
    np.save("rx.npy", y)
    got = sb.decode_file("matched-8", "rx.npy", "out.bin", sps=8, outer="ldpc")
    assert got.esn0_db == pytest.approx(-2, abs=0.7)
    recovered(y.ravel(), outer="ldpc", antennas=2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [("", "give --sps 8"), ("--sps 4", "give --sps 8"), ("--sps 8 --packet", "leave out --packet")],
)
def test_the_wrong_flags_are_named(cli, rng, flags, words):
    air.quantised(air.received(transmitted(), 8, 15, rng), np.int8).tofile("rx.cs8")
    done = cli("decode matched-8 rx.cs8 -o out.bin", flags)
    assert (done.status, Path("out.bin").exists()) == (1, False)
    assert words in done.err


def test_clipping_is_blamed_where_it_is_the_cause(cli, rng):
    y = air.received(transmitted("64qam"), 8, 40, rng)
    air.quantised(y, np.int8, backoff_db=-3).tofile("rx.cs8")
    assert "are clipped, so lower the gain" in cli("decode 64qam rx.cs8 -o out.bin --sps 8").err


def test_the_wrong_modem_is_named_through_an_echo(cli, rng):
    x = air.relayed(transmitted("qpsk"), 0.9j, 8)
    air.quantised(air.received(x, 8, 25, rng, swap=True), np.int8).tofile("rx.cs8")
    assert "sent with qpsk" in cli("decode matched-8 rx.cs8 -o out.bin --sps 8").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--sps 0", "sps must be"),
        ("--sps 1.2", "1.35 or more"),
        ("--roll-off 0.2", "add --sps"),
        ("--sps 4 --roll-off 0.01", "from 0.05 to 1"),
        ("--peak 2", "full scale"),
        ("--format cs12", "unknown format"),
    ],
)
def test_bad_waveforms_are_refused(refused, flags, words):
    Path("in.bin").write_bytes(DATA)
    assert words in refused("encode qpsk in.bin -o tx.cs8", flags)


def test_at_most_two_in_a_hundred_frames_are_lost_to_fades(rng):
    """At Eb/N0 30 dB and RSI 0 dB, links between the worst 1.6% and 2% still carry their frames."""
    sb.encode_file("matched-8", DATA[:466], "tx.npy", outer="ldpc")
    x = np.load("tx.npy")
    n0 = len(x) / (8 * 466) / 1000
    h_sr, h_rd, h_rr = air.noise(3 * 4000, 1, rng).reshape(3, -1, 1)
    gain = (abs(h_sr) ** 2 + abs(h_rr) ** 2 + n0) ** -0.5
    loop = abs(1 - gain * h_rr * np.exp(2j * np.pi * np.arange(128) / 128)) ** 2
    information = np.log1p(abs(gain * h_sr * h_rd) ** 2 / (abs(gain * h_rd) ** 2 + loop) / n0)
    y = []
    for at in information.mean(1).argsort()[64:80]:
        heard = h_sr[at] * x + air.noise(len(x), n0, rng)
        z = lfilter(gain[at], [1, -(gain * h_rr)[at, 0]], heard)
        y.append(h_rd[at] * z + air.noise(len(x), n0, rng))
    np.save("rx.npy", np.concatenate(y))
    assert sb.decode_file("matched-8", "rx.npy", "out.bin", outer="ldpc").good == 16
