"""Links in frames, against their equations worked through one sample at a time."""

import numpy as np
import pytest
import torch
from oracles import assert_agrees, precise
from purity import HostTraffic
from scipy import special

import shortblock as sb
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.links.fades import ImportanceSampledFades, PlainFades
from shortblock.links.transmission import channel_for, send

N = 3
LEAD = 12 * N
ECHOES = "0.4,0.3,0.2,0.1"


def carried(x, noise=1e-20, rsi=1.0, fades=None, channel="relay", **options):
    """Frames `x` of blocks of `N` uses, with every gain revealed."""
    link = sb.Link(channel, "genie", coherence=x.shape[1] // N, **options).resolve()
    levels = (torch.full((len(x),), level, dtype=torch.float32) for level in (noise, rsi))
    conditions = sb.Conditions(*levels)
    return send(x, channel_for(link), conditions, fades or PlainFades(), keyed_generator(0))


def symbols(frames, blocks):
    x = complex_normal((frames, blocks * N), keyed_generator("x"))
    return x / x.abs()


def delayed(taps, signal, t):
    return sum(tap * signal[t - lag] for lag, tap in enumerate(np.atleast_1d(taps)) if lag <= t)


def relay_sends(x, alpha, h_sr, h_rr, amplifier=lambda z: z):
    z = []
    for t in range(len(x)):
        z.append(amplifier(alpha * (delayed(h_sr, x, t) + delayed(h_rr, z, t - 1))))
    return np.array(z)


def destination_hears(x, at, antennas, amplifier=lambda z: z):
    """`[antennas, uses]` for all but the last symbol of `x`, which only the direct path carries."""
    z = relay_sends(x[:-1], at.relay_gain, at.h_sr, at.h_rr, amplifier)
    h_rd = at.h_rd.reshape(antennas, -1)
    h_sd = 0 * h_rd if at.h_sd is None else at.h_sd.reshape(antennas, -1)
    return np.array(
        [
            [delayed(relayed, z, t) + delayed(direct, x, t + 1) for t in range(len(z))]
            for relayed, direct in zip(h_rd, h_sd, strict=True)
        ]
    )


def middle_frame(x):
    """The second of three frames, with twelve blocks before it and one symbol after."""
    return precise(x).ravel()[x.shape[1] - LEAD : 2 * x.shape[1] + 1]


def with_before(y, csi, antennas):
    return np.concatenate([precise(csi.before[1]), precise(y[1])], -1).reshape(antennas, -1)


@pytest.mark.parametrize("blocks", [16, 200])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loop": "0,0,1"},
        {"loop": ECHOES, "antennas": 2, "effects": "direct_path=-10"},
        {"loop": [1] * 16, "paths": "0.6,0,0.4", "antennas": 3, "effects": "direct_path=0"},
        {"duplex": "half", "paths": "0.5,0.5", "effects": "gain_sr=6 gain_rd=-3"},
    ],
)
def test_the_running_relay_follows_its_equations(options, blocks):
    x, antennas = symbols(3, blocks), options.get("antennas", 1)
    y, csi, _ = carried(x, **options)
    seen = with_before(y, csi, antennas)
    expected = destination_hears(middle_frame(x), csi[1].map(precise), antennas)
    assert seen.shape[1] == blocks * N + max(np.size(precise(csi.h_rr[1])), 4)
    np.testing.assert_allclose(seen, expected[:, -seen.shape[1] :], atol=2e-4)


def test_a_saturating_amplifier_acts_inside_the_running_loop():
    x = symbols(3, 16)
    y, csi, _ = carried(x, loop="0.5,0.5", relay_gain="fixed", effects="relay_saturation=0")
    assert precise(csi.relay_gain) == pytest.approx(0.5**0.5)
    at = csi[1].map(precise)
    expected = destination_hears(middle_frame(x), at, 1, lambda z: z / (1 + abs(z) ** 4) ** 0.25)
    np.testing.assert_allclose(precise(y[1]), expected[0, LEAD:], atol=2e-4)


def test_rayleigh_frames_follow_their_equation():
    x = symbols(3, 16)
    y, csi, _ = carried(x, channel="rayleigh", paths="0.5,0.3,0.2", antennas=2)
    sent = middle_frame(x)[:-1]
    expected = [[delayed(h, sent, t) for t in range(len(sent))] for h in precise(csi.h[1])]
    np.testing.assert_allclose(with_before(y, csi, 2), np.array(expected)[:, LEAD - 4 :], atol=1e-5)


@pytest.mark.parametrize("rsi", [0.1, 10])
@pytest.mark.parametrize("options", [{"loop": "0,1"}, {"loop": ECHOES}, {"paths": "0.5,0.3,0.2"}])
def test_the_gain_sends_unit_power_through_a_stable_loop(options, rsi):
    csi = carried(symbols(25, 1), 0.05, rsi, **options).csi.map(precise)
    for at in map(csi.__getitem__, range(25)):
        denominator = np.r_[1, -at.relay_gain * np.atleast_1d(at.h_rr)]
        assert abs(np.roots(denominator)).max() < 1
        hop, loop = (np.fft.fft(np.atleast_1d(taps), 2**15) for taps in (at.h_sr, denominator))
        power = at.relay_gain**2 * np.mean((abs(hop) ** 2 + 0.05) / abs(loop) ** 2)
        assert power == pytest.approx(1, rel=5e-3)


def test_the_relays_noise_goes_round_the_loop_and_each_antenna_adds_its_own():
    y, csi, _ = carried(0 * symbols(4, 2000), 0.1, 0.5, loop=ECHOES, antennas=2)
    for seen, at in zip(precise(y), map(csi.map(precise).__getitem__, range(4)), strict=True):
        response = relay_sends(np.eye(400)[0], at.relay_gain, 1, at.h_rr)
        relayed = np.sum(abs(response) ** 2) * np.outer(at.h_rd, at.h_rd.conj())
        expected = 0.1 * (relayed + np.eye(2))
        np.testing.assert_allclose(
            seen @ seen.conj().T / 6000, expected, atol=0.1 * expected.max().real
        )


@pytest.mark.parametrize("fades", [PlainFades(), ImportanceSampledFades()])
def test_every_tap_is_independent_and_has_its_share(fades):
    options = {"loop": "3,1", "paths": "0.8,0.2", "antennas": 2, "effects": "direct_path=-10"}
    _, csi, weight = carried(symbols(20_000, 1), 1e-3, 2.0, fades, **options)
    taps = np.hstack([precise(h.flatten(1)) for h in (csi.h_sr, csi.h_rd, csi.h_sd, csi.h_rr)])
    taps /= np.sqrt([*[0.8, 0.2] * 3, *[0.08, 0.02] * 2, 1.5, 0.5])
    covariance = (precise(weight) * taps.T) @ taps.conj() / 20_000
    np.testing.assert_allclose(covariance, np.eye(12), atol=0.07)


@pytest.mark.parametrize("doppler", [0.002, 0.03])
@pytest.mark.parametrize("fades", [PlainFades(), ImportanceSampledFades()])
def test_a_gain_drifts_from_its_csi_as_in_clarkes_model(fades, doppler):
    x = torch.ones(10_000, 40 * N, dtype=torch.complex64)
    y, csi, weight = carried(x, 1e-6, fades=fades, channel="rayleigh", doppler=doppler)
    h, weight = precise(y), precise(weight)[:, None]
    np.testing.assert_allclose(h[:, 0], precise(csi.h).ravel(), atol=5e-3)
    np.testing.assert_allclose(np.mean(weight * abs(h) ** 2, 0), 1, atol=0.08)
    for start in (0, 50):
        correlation = np.mean(weight * h[:, start:] * h[:, start, None].conj(), 0)
        lags = np.arange(len(correlation))
        np.testing.assert_allclose(correlation, special.j0(2 * np.pi * doppler * lags), atol=0.08)


@pytest.mark.parametrize("loop", ["1", ECHOES])
def test_the_gain_follows_a_drifting_loop(loop):
    """With a steady second hop of unit gain, y shows the relay's power."""
    options = {"loop": loop, "doppler": 1e-3, "effects": "rician_rd=60"}
    power = precise(carried(symbols(100, 400), 1e-3, 1.0, **options).y.abs().square())
    assert power.mean() == pytest.approx(1, abs=0.1)
    assert power.mean(1).max() < 3


def test_a_line_of_sight_is_steady_and_on_the_first_path():
    x = torch.ones(4000, 40 * N, dtype=torch.complex64)
    options = {"channel": "rayleigh", "effects": "rician=6.02"}
    h = precise(carried(x, doppler=0.02, **options).y)
    expected = 0.8 + 0.2 * special.j0(2 * np.pi * 0.02 * np.arange(40 * N))
    np.testing.assert_allclose(np.mean(h * h[:, :1].conj(), 0), expected, atol=0.04)
    taps = precise(carried(x[:, :N], paths="0.5,0.5", **options).csi.h)
    np.testing.assert_allclose(np.mean(abs(taps) ** 2, 0), [0.9, 0.1], rtol=0.06)


@pytest.mark.parametrize(("antennas", "ebn0"), [(2, 30), (4, 15)])
def test_antennas_give_the_closed_form_of_maximal_ratio_combining(antennas, ebn0):
    options = {"fading": "block", "antennas": antennas, "ebn0": ebn0, "precision": 0.15}
    [point] = sb.simulate("bpsk", **options)
    snr, j = 10 ** (ebn0 / 10), np.arange(antennas)
    p = (1 - (snr / (1 + snr)) ** 0.5) / 2
    assert point.stop == "precision"
    assert_agrees(point, p**antennas * np.sum(special.comb(antennas - 1 + j, j) * (1 - p) ** j))


@pytest.mark.parametrize("blocks", [16, 200])
def test_the_gradient_is_that_of_a_change_in_what_is_sent(blocks):
    options = {"loop": ECHOES, "paths": "0.7,0.3", "antennas": 2, "doppler": 1e-3}
    x, step = symbols(2, blocks).requires_grad_(), torch.zeros(2, blocks * N) + 0j
    step[0] = complex_normal(step[0].shape, keyed_generator("step"))
    y = carried(x, **options).y[0]
    probe = complex_normal(y.shape, keyed_generator("probe"))
    [slope] = torch.autograd.grad((y * probe).real.sum(), x)
    change = (carried(x.detach() + step, **options).y[0] - y.detach()) * probe
    torch.testing.assert_close(
        (slope.conj() * step).real.sum(), change.real.sum(), atol=2e-3, rtol=0
    )


LINKS = [
    sb.Link("awgn", effects="source_bits=4 destination_iq_gain=1 source_phase_noise=1"),
    sb.Link("rayleigh", antennas=2, effects="pilots=2 rician=3"),
    sb.Link("rayleigh", coherence=4, paths="1,1", doppler=0.01),
    sb.Link("relay", relay_gain="agc", effects="carry_over=1 direct_path=-3 relay_saturation=3"),
    sb.Link("relay", relay_gain="fixed", effects="relay_power=0 pilots=2"),
    sb.Link("relay", coherence=4, loop=ECHOES, paths="1,1", antennas=2, doppler=0.01),
    sb.Link("relay", coherence=200),
]


@pytest.mark.parametrize("link", LINKS, ids=str)
def test_a_link_is_a_pure_function_in_any_of_torchs_modes(link):
    channel, x = channel_for(link.resolve()), symbols(5, link.coherence or 1)
    conditions = sb.Conditions(torch.full((5,), 0.01), torch.ones(5))

    def received(generator):
        return send(x, channel, conditions, ImportanceSampledFades(), generator).y

    generator = keyed_generator(0)
    with HostTraffic() as traffic:
        plain = received(generator)
    assert traffic.reads + traffic.builds == []
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            torch.testing.assert_close(received(keyed_generator(0)), plain, atol=0, rtol=0)
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_model_keeps_its_frames_and_leaves_a_fixed_gain_behind():
    blind = sb.Link("relay", "none", "fixed", "full")
    framed = sb.Link(coherence=16, loop="0,2,2").resolve(blind)
    assert (framed.relay_gain, framed.csi, framed.loop) == ("variable", "none", (0, 0.5, 0.5))
    assert sb.Link().resolve(sb.Link(**framed.as_data())) == framed == sb.Link(**framed.columns())
    emptied = sb.Link(coherence=0, antennas=1).resolve(framed)
    assert emptied.as_data() == sb.Link("relay", "none", "variable", "full").as_data()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loop": "0,1"}, "needs coherence"),
        ({"channel": "awgn", "coherence": 4}, "not awgn"),
        ({"channel": "rayleigh", "coherence": 4, "loop": "0,1"}, "not rayleigh"),
        ({"coherence": 4, "loop": "0,-3"}, "not in dB"),
        ({"coherence": 4, "paths": [1] * 17}, "1 to 16 shares"),
        ({"coherence": 4, "relay_gain": "fixed"}, "relay_saturation"),
        ({"coherence": 4, "effects": "carry_over=2"}, "cannot be combined"),
        ({"coherence": 4, "doppler": 0.1, "antennas": 64}, "at most 16"),
        ({"coherence": 4, "doppler": 50}, "cycles a use"),
        ({"coherence": 4, "duplex": "half", "loop": "0,1"}, "full duplex"),
    ],
)
def test_bad_frames(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.Link(**options).resolve()
