"""`channel` as a running relay."""

from pathlib import Path

import numpy as np
import pytest

import shortblock as sb

DATA = np.random.default_rng(0).bytes(1300)  # three frames
FRAME = 11648


def sent(modem="matched-8", **options):
    sb.encode_file(modem, DATA, "tx.npy", outer="ldpc", overwrite=True, **options)
    return np.load("tx.npy")


def recovered(modem="matched-8", recording="rx.npy", **options):
    got = sb.decode_file(modem, recording, "out.bin", outer="ldpc", overwrite=True, **options)
    assert Path("out.bin").read_bytes() == DATA
    return got


def test_by_default_the_loop_runs_and_the_fades_hold_for_each_frame_wherever_it_lies():
    x = sent()
    x = np.r_[np.zeros(70), x[:FRAME], np.zeros(7 * 300), x[FRAME:]].astype(np.complex64)
    np.save("tx.npy", x)
    sb.apply_channel("tx.npy", "rx.npy", esn0=80, rsi=0, csi="genie")
    y, rows = np.load("rx.npy"), np.load("rx.csi.npz")["blocks"]
    assert (len(y), len(rows)) == (len(x), len(x) // 7)
    poles = []
    for start in (70, 2170 + FRAME, 2170 + 2 * FRAME):
        [row] = np.unique(rows[start // 7 : (start + FRAME) // 7])
        gain, pole = row["relay_gain"] * row["h_sr"] * row["h_rd"], row["relay_gain"] * row["h_rr"]
        t = start + np.arange(1, FRAME)
        np.testing.assert_allclose(y[t], pole * y[t - 1] + gain * x[t], atol=2e-3)
        poles.append(pole)
    got = recovered()
    assert (len(set(poles)), got.csi_file) == (3, None)
    assert got.loop[0] == pytest.approx(poles[-1], abs=0.01)


@pytest.mark.parametrize(
    ("modem", "flags"),
    [
        ("matched-8", "--rsi 0 --loop 0.4,0.3,0.2,0.1"),
        ("matched-8-nocsi", "--rsi 0"),
        ("published-8", "--rsi 5"),
        ("qpsk+hamming", "--rsi 0 --antennas 2 --effect direct_path=-10"),
        ("qpsk+hamming", "--channel rayleigh --paths 0.6,0.3,0.1"),
        ("qpsk+hamming", "--rsi -10 --doppler 1e-5"),
    ],
)
def test_frames_cross_links_in_frames_with_no_csi(cli, modem, flags):
    sent(modem)
    assert "held for each frame" in cli("channel tx.npy -o rx.npy --ebn0 30", flags).out
    assert recovered(modem).csi_file is None


@pytest.mark.parametrize(
    "flags",
    [
        "--rsi 0 --coherence 16 --antennas 2 --paths 0.8,0.2",
        "--channel rayleigh --antennas 2",
        "--rsi 0 --relay-gain fixed",
        "--rsi 0 --effect carry_over=2",
    ],
)
def test_faster_fades_need_the_csi_file(cli, flags):
    sent("qpsk+hamming")
    assert "held for" not in cli("channel tx.npy -o rx.npy --ebn0 25", flags).out
    assert recovered("qpsk+hamming").csi_file == Path("rx.csi.npz")


def test_pulses_and_integers_pass_through():
    sb.encode_file("matched-8", DATA, "tx.cs8", outer="ldpc", sps=4)
    assert sb.apply_channel("tx.cs8", "rx.cs8", ebn0=30, rsi=0, sps=4).csi_file is None
    recovered(recording="rx.cs8", sps=4)


def test_each_packet_has_its_own_fades(refused):
    sb.encode_file("matched-8", bytes(16), "tx.cf32", packet=True, repeat=60)
    assert "--esn0" in refused("channel tx.cf32 -o rx.cf32 --ebn0 30")
    sb.apply_channel("tx.cf32", "rx.cf32", esn0=30, rsi=0)
    packets = list(sb.decode_packets("matched-8", "rx.cf32"))
    assert len(packets) >= 52
    assert np.std([abs(packet.loop[0]) for packet in packets if packet.loop]) > 0.1
