"""`decode_frames` on links that SciPy's filter simulates."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

import shortblock as sb
from shortblock.detection.frames import FrameReceiver, Layout

HAMMING = sb.load("qpsk+hamming")
PILOTS = np.exp(1j * np.pi * np.arange(14) ** 2 / 14).reshape(2, 7)


class Frames:
    """Frames through a running relay of unit power, whose gains are of the given sizes."""

    def __init__(self, loop, snr_db, modem=HAMMING, count=64, blocks=16, **link):
        rng = np.random.default_rng(0)
        antennas, pilots = link.get("antennas", 1), link.get("pilots", np.zeros((0, modem.n)))

        def turned(sizes, *shape):
            return np.multiply(sizes, np.exp(2j * np.pi * rng.uniform(size=(count, *shape))))

        def noise(*shape):
            return rng.normal(size=(*shape, 2)) @ [1, 1j] * np.sqrt(self.noise_power / 2)

        hop = link.get("hop", [1])
        self.modem, self.noise_power = modem, 10 ** (-snr_db / 10)
        self.a = np.array(loop) * turned(1, 1) ** np.arange(1, len(loop) + 1)
        self.h_sr = turned(hop, len(hop))
        self.h_rd = turned(np.multiply(hop, link.get("relayed", 1)), antennas, len(hop))
        self.h_sd = turned(link.get("direct", 0), antennas, 1)
        self.gain = 1 / np.linalg.norm(lfilter(hop, [1, *-np.array(loop)], np.eye(500)[0]))
        bits = rng.integers(2, size=(count, blocks + 13, modem.k))
        x = modem.encode(bits)
        x = np.concatenate([x[:, :12], np.tile(pilots, (count, 1, 1)), x[:, 12:]], 1)
        x, first = x.reshape(count, -1), 12 * modem.n
        y = noise(count, antennas, x.shape[1]) + self.h_sd * np.roll(x, -1, 1)[:, None]
        for f in range(count):
            heard = lfilter(self.h_sr[f], 1, x[f]) + noise(x.shape[1])
            z = lfilter([self.gain], [1, *-self.a[f]], heard)
            y[f] += [lfilter(taps, 1, z) for taps in self.h_rd[f]]
        y *= np.exp(2j * np.pi * link.get("shift", 0) * (np.arange(x.shape[1]) - first))
        self.y = y[..., first : -modem.n].reshape(count, antennas, -1, modem.n)
        self.before, self.bits = y[..., first - 4 : first], bits[:, 12:-1]

    def llr(self, told="h_sr h_rd noise_power", **options):
        fields = vars(self) | {"h_rr": self.a / self.gain, "relay_gain": self.gain}
        csi = sb.CSI(**{name: fields[name] for name in told.split()})
        return sb.decode_frames(self.modem, self.y, csi, before=self.before, **options)

    def ber(self, *told, **options):
        return np.mean((self.llr(*told, **options) > 0) != self.bits)


GENIE = "h_sr h_rd noise_power h_rr relay_gain"


@pytest.mark.parametrize("loop", [[0.95], [0, 0, 0.9], [0.5, 0.2, 0.1, 0.1]])
def test_it_comes_close_to_being_told_the_loop_and_knows_its_own_errors(loop):
    frames = Frames(loop, 6, count=200)
    llr, told = frames.llr(), frames.ber(GENIE)
    ber = np.mean((llr > 0) != frames.bits)
    assert 0.02 < told < ber < 1.35 * told
    assert np.mean(1 / (1 + np.exp(np.abs(llr)))) == pytest.approx(ber, rel=0.2)
    assert frames.ber("h_sr h_rd") < 1.6 * told


@pytest.mark.parametrize(
    ("link", "told"),
    [
        ({}, "h_sr h_rd"),
        ({"hop": [0.7, 0.6, 0.4]}, "h_sr h_rd noise_power"),
        ({"antennas": 3, "direct": 0.5}, "h_sr h_rd h_sd"),
        ({"modem": sb.load("16qam"), "blocks": 200}, "h_sr h_rd noise_power"),
    ],
)
def test_no_errors_are_left_at_a_high_snr(link, told):
    assert Frames([0, 0.9], 60, **link).ber(told) == 0


def test_a_second_antenna_helps():
    assert Frames([0.7], 6, antennas=2).ber() < 0.7 * Frames([0.7], 6).ber()


def test_a_direct_path_carries_a_frame_that_the_relay_loses():
    lost = Frames([0.7], 20, relayed=0.1)
    frames = Frames([0.7], 20, relayed=0.1, direct=0.5)
    assert lost.ber() > 0.05
    assert frames.ber("h_sr h_rd h_sd noise_power") < 1e-3
    assert frames.ber() < 0.05 < 0.2 < frames.ber(direct_path=False)


def test_a_direct_path_as_strong_as_the_relays_does_not_mislead_it():
    for direct in (0.5, 0.7, 1):
        assert Frames([0.7], 30, direct=direct).ber("h_sr h_rd h_sd noise_power") < 1e-3


def test_pilots_settle_the_phase_and_are_left_out_of_the_result():
    frames = Frames([0.7], 7, pilots=PILOTS, count=200)
    assert frames.ber("", pilots=PILOTS) < 1.5 * frames.ber(pilots=PILOTS)
    spread = Frames([0.6], 40, pilots=np.tile(PILOTS, (2, 1)), hop=[0.8, 0.6])
    assert spread.ber("", pilots=np.tile(PILOTS, (2, 1)), paths=3) < 1e-3


def test_a_code_made_for_no_csi_settles_the_phase_itself():
    assert Frames([0, 0.8], 25, sb.load("matched-8-nocsi")).ber("") == 0


def test_drift_is_followed_through_a_long_frame():
    frames = Frames([0.6], 25, count=8, blocks=100, shift=1e-3)
    assert frames.ber(doppler=1e-3) == 0
    assert frames.ber() > 0.2


def test_with_no_filter_the_llrs_are_the_exact_ones():
    rng = np.random.default_rng(0)
    y = HAMMING.encode(rng.integers(2, size=(3, 500, 8))) + 0.5 * rng.normal(size=(3, 500, 7))
    llr = sb.decode_frames(HAMMING, y, sb.CSI(h=1, noise_power=0.5))
    np.testing.assert_allclose(llr, HAMMING.decode(y, sb.CSI(noise_power=0.5)), atol=1e-3)


def test_the_loop_that_it_found_is_reported_at_any_scale():
    frames = Frames([0.3, 0.5, 0, 0, 0, 0, 0.15], 30, pilots=PILOTS, count=4, blocks=300)
    layout = Layout.after(torch.tensor(PILOTS).flatten(), 300, 7)
    found = FrameReceiver(HAMMING, layout, taps=8)(
        1e4 * torch.tensor(frames.y).flatten(2), sb.CSI()
    )
    np.testing.assert_allclose(found.loop[:, :7], frames.a, atol=0.01)
    gain = 1e4 * frames.gain * frames.h_sr * frames.h_rd[..., 0]
    np.testing.assert_allclose(found.gain, gain, rtol=0.02)


def test_a_frame_does_not_depend_on_the_others():
    frames = Frames([0.9], 8, count=20)
    h_sr, h_rd = frames.h_sr, frames.h_rd
    together = sb.decode_frames(HAMMING, frames.y, sb.CSI(h_sr=h_sr, h_rd=h_rd))
    alone = sb.decode_frames(HAMMING, frames.y[11:12], sb.CSI(h_sr=h_sr[11:12], h_rd=h_rd[11:12]))
    np.testing.assert_allclose(together[11:12], alone, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e15])
@pytest.mark.parametrize("csi", [{"h_sr": 0, "h_rd": 0}, {"h_sr": 1, "h_rd": 1}, {"h": 0}, {}])
@pytest.mark.parametrize("noise", [None, 0])
def test_llrs_are_finite(size, csi, noise):
    y = size * torch.randn(2, 3, 7, dtype=torch.complex64, generator=torch.Generator())
    pilots = None if csi else PILOTS
    llr = sb.decode_frames(HAMMING, y, sb.CSI(**csi, noise_power=noise), pilots=pilots)
    assert isinstance(llr, torch.Tensor)
    assert llr.isfinite().all()


def test_no_frames_give_no_llrs():
    assert sb.decode_frames(HAMMING, np.ones((0, 5, 7)), sb.CSI(h=1)).shape == (0, 5, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones((2, 112))}, r"y must have shape \[frames, \(antennas,\) blocks, 7\]"),
        ({"y": np.full((2, 16, 7), np.nan)}, "y holds NaN"),
        ({"csi": None}, "nothing settles the gain's phase"),
        ({"csi": sb.CSI(h_sr=np.ones(3), h_rd=1)}, r"h_sr must have shape \[2"),
        ({"csi": sb.CSI(h=np.ones((2, 112)))}, "one gain a path"),
        ({"csi": sb.CSI(h=1, noise_power=-10)}, "not in dB"),
        ({"before": np.ones((4, 2))}, "before must have shape"),
        ({"taps": 17}, "taps must be a whole number from 0 to 16"),
        ({"pilots": np.ones(5)}, "whole blocks of 7"),
        ({"doppler": 50}, "cycles a use"),
        ({"modem": "qpsk"}, "use sb.load"),
    ],
)
def test_bad_input_is_named(change, message):
    good = {"modem": HAMMING, "y": np.ones((2, 16, 7)), "csi": sb.CSI(h_sr=1, h_rd=1)}
    with pytest.raises(sb.InputError, match=message):
        sb.decode_frames(**good | change)
