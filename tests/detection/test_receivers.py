import numpy as np
import pytest
import torch
from oracles import (
    assert_llrs_close,
    gaussian_log_density,
    llrs_from_scores,
    precise,
    random_codebook,
    receive,
    relay_log_likelihood,
)
from scipy.special import i0e, logsumexp
from torch.utils.flop_counter import FlopCounterMode

import shortblock as sb
from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.detection.codewords import Codewords
from shortblock.detection.direct import DirectReceiver
from shortblock.detection.likelihood import Belief, gaussian_metric

CODE = sb.load(random_codebook(4, 5))
WORDS = precise(CODE.codebook)


def decoded(link, receiver, ebn0, rsi=None, quality=np.inf):
    """The receiver's LLRs, and each block's y and CSI in double precision."""
    _, (y, csi, _) = receive(CODE, link, ebn0, rsi, quality=quality)
    llr = sb.load(CODE, receiver=receiver).for_link(link.resolve()).decode(y, csi)
    return llr, [(precise(y)[block], csi.map(precise)[block]) for block in range(len(y))]


@pytest.mark.parametrize(
    ("link", "quality"),
    [
        (sb.Link("awgn"), np.inf),
        *(
            (sb.Link("rayleigh", csi, fading=span), quality)
            for span in ("use", "block")
            for csi, quality in [("fading", np.inf), ("fading", 0.5), ("none", np.inf)]
        ),
    ],
)
def test_direct_posterior_is_exact(link, quality):
    llr, blocks = decoded(link, None, 4, quality=quality)

    def score(y, at, c):
        mean = 1 if link.channel == "awgn" else 0 if at.h is None else at.h
        error = at.estimation_error or (link.channel == "rayleigh" and at.h is None)
        spread = np.outer(c, c.conj()) if link.fading == "block" else np.diag(abs(c) ** 2)
        return gaussian_log_density(y, mean * c, error * spread + at.noise_power * np.eye(5))[0]

    assert_llrs_close(llr, llrs_from_scores([[score(*b, c) for c in WORDS] for b in blocks]))


@pytest.mark.parametrize("rule", ["variable", "fixed"])
@pytest.mark.parametrize(("ebn0", "rsi"), [(10, 0), (25, 15), (8, -60)])
def test_genie_is_the_exact_likelihood(rule, ebn0, rsi):
    llr, blocks = decoded(sb.Link("relay", "genie", rule), "genie", ebn0, rsi)
    scores = [
        relay_log_likelihood(y, WORDS, at.relay_gain, at.h_sr, at.h_rd, at.h_rr, at.noise_power)
        for y, at in blocks
    ]
    assert_llrs_close(llr, llrs_from_scores(scores))


@pytest.mark.parametrize(("known", "error"), [(1, 0.0), (1, 0.3), (0, 1.0)])
@pytest.mark.parametrize("span", ["use", "block"])
def test_antennas_add_their_log_likelihoods(known, error, span):
    generator = keyed_generator(1)
    y = complex_normal((6, 3, 5), generator)
    h = known * complex_normal((6, 3, 5 if span == "use" else 1), generator)
    fields = {"h": h, "estimation_error": torch.full((6,), error) if error else None}
    csi = sb.CSI(noise_power=torch.full((6,), 2.0), **(fields if known else {}))
    receiver = DirectReceiver(sb.Link("rayleigh", "fading" if known else "none", fading=span))

    def score(y, h, c):
        spread = np.outer(c, c.conj()) if span == "block" else np.diag(abs(c) ** 2)
        return gaussian_log_density(y, h * c, error * spread + 2 * np.eye(5))[0]

    scores = [
        [sum(score(*antenna, c) for antenna in zip(*block, strict=True)) for c in WORDS]
        for block in zip(precise(y), precise(h), strict=True)
    ]
    assert_llrs_close(receiver(y, csi, receiver.prepare(CODE.codebook)), llrs_from_scores(scores))


def test_hard_decisions_combine_the_antennas():
    link = sb.Link("rayleigh", antennas=2).resolve()
    hard, soft = (sb.load(f"16qam:{name}").for_link(link) for name in ("hard", "exact"))
    _, (y, csi, _) = receive(hard, link, 3, blocks=300)
    assert torch.equal(hard.decide(y, csi), soft.decide(y, csi))
    options = {"channel": "rayleigh", "ebn0": 12, "precision": 0.2}
    one, two = (sb.simulate("dqpsk+hamming:hard", antennas=n, **options)[0] for n in (1, 2))
    assert two.ber < one.ber / 4


def test_a_codebook_too_large_for_one_tile_has_the_same_posterior():
    modem = sb.load(random_codebook(13, 3), channel="awgn")
    _, (y, csi, _) = receive(modem, "awgn", 9, blocks=300)
    scores = -(y[:, None] - modem.codebook).abs().square().sum(-1) / csi.noise_power[:, None]
    assert_llrs_close(modem.decode(y, csi), llrs_from_scores(precise(scores)), 0.01)
    assert torch.equal(modem.encode(modem.decide(y, csi)), modem.codebook[scores.argmax(1)])
    saturated = modem.decode(modem.codebook[:5], sb.CSI(noise_power=1e-6)).abs()
    np.testing.assert_allclose(saturated, (100 - 12) * np.log(2), atol=0.7)


def test_faded_uses_decide_however_strong_the_others_are():
    # Hamming words that differ in three uses agree on the other four, which here are at 80 dB.
    modem, generator = sb.load("qpsk+hamming", channel="rayleigh"), keyed_generator(5)
    h = complex_normal((200, 7), generator) * torch.tensor([1e-4, 1e-4, 1e-4, 1, 1, 1, 1])
    y = h * modem.codebook[:200] + 1e-4 * complex_normal((200, 7), generator)
    scores = -(abs(precise(y)[:, None] - precise(h)[:, None] * precise(modem.codebook)) ** 2) / 1e-8
    csi = sb.CSI(h=h, noise_power=1e-8)
    assert_llrs_close(modem.decode(y, csi), llrs_from_scores(scores.sum(2)))
    assert torch.equal(modem.encode(modem.decide(y, csi)), modem.codebook[scores.sum(2).argmax(1)])


def test_genie_knows_of_a_noisier_relay():
    link = sb.Link("relay", "genie", effects="relay_noise=8 gain_rd=5")
    llr, blocks = decoded(link, "genie", 15, 0)
    scores = [
        relay_log_likelihood(
            y, WORDS, at.relay_gain, at.h_sr, at.h_rd, at.h_rr, at.noise_power, 10**0.8
        )
        for y, at in blocks
    ]
    assert_llrs_close(llr, llrs_from_scores(scores))


def test_loop_integrates_over_the_phase_of_the_pole():
    llr, blocks = decoded(sb.Link("relay", "gain"), "loop", 12, 3)
    scores = []
    for y, at in blocks:
        alpha, d = at.relay_gain, np.r_[0, y[:-1]]
        radius = (1 - alpha**2 * (abs(at.h_sr) ** 2 + at.noise_power)) ** 0.5
        v = at.noise_power * (1 + radius**2 + abs(alpha * at.h_rd) ** 2)
        miss = y - alpha * at.h_sr * at.h_rd * WORDS
        argument = 2 * radius * abs(miss @ d.conj()) / v
        scores.append(-(abs(miss) ** 2).sum(1) / v + np.log(i0e(argument)) + argument)
    assert_llrs_close(llr, llrs_from_scores(scores), tolerance=0.03)


@pytest.mark.parametrize("gain", ["known", "complex", "real"])
def test_gaussian_beliefs_are_integrated_out(gain):
    y = complex_normal((1, 5), keyed_generator(3))
    values = {"noise": 0.3, "relay_noise": 0.7, "radius": 0.8, "angle": 2.0, "pole_variance": 0.2}
    values |= {"gain": 0.9} | ({} if gain == "known" else {"gain_variance": 0.02})
    belief = Belief(**{k: torch.tensor([v]) for k, v in values.items()}, phase_known=gain == "real")
    found = gaussian_metric(SplitComplex.of(y), belief).scores(Codewords(CODE.codebook))[
        :, 0
    ] * np.log(2)

    y, pole = precise(y)[0], 0.8 * np.exp(2j)
    d, undo = np.r_[0, y[:-1]], np.eye(5) - pole * np.eye(5, k=-1)
    covariance = 0.3 * (0.7 * np.eye(5) + undo @ undo.conj().T) + 0.2 * np.outer(d, d.conj())

    def density(c):
        if gain == "real":
            z = np.linspace(-6, 6, 400)
            means = (0.9 + 0.02**0.5 * z)[:, None] * c
            prior = -(z**2) / 2 - logsumexp(-(z**2) / 2)
            return logsumexp(gaussian_log_density(undo @ y, means, covariance) + prior)
        spread = 0.02 * np.outer(c, c.conj()) * (gain == "complex")
        return gaussian_log_density(undo @ y, 0.9 * c, covariance + spread)[0]

    np.testing.assert_allclose(found, [density(c) for c in WORDS], rtol=3e-3)


def test_nearest_picks_the_closest_codeword():
    _, (y, csi, _) = receive(CODE, "relay", 10, 0)
    gain = (csi.relay_gain * csi.h_sr * csi.h_rd)[:, None, None]
    closest = (y[:, None] - gain * CODE.codebook).abs().square().sum(-1).argmin(1)
    decided = sb.load(CODE, receiver="nearest", channel="relay").decide(y, csi)
    assert torch.equal(CODE.encode(decided), CODE.codebook[closest])


def test_loop_gains_from_each_level_of_csi():
    levels = ["fading", "gain", "genie"]
    rates = [sb.simulate("qpsk+hamming:loop", rsi=10, csi=csi, precision=0.03)[0] for csi in levels]
    assert rates[0].ber_high > rates[1].ber_low
    assert rates[0].ber < 0.04
    assert rates[1].ber_low > rates[2].ber_high


def test_loop_uses_the_estimation_error():
    modem = sb.load("qpsk+hamming:loop", channel="relay")
    bits, (y, csi, _) = receive(modem, "relay", 15, -5, blocks=20_000, quality=0.1)
    naive = sb.CSI(**{**csi.known(), "estimation_error": None})
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    assert loss(modem.decode(y, csi), bits) < 0.8 * loss(modem.decode(y, naive), bits)


RECEIVERS = [
    ("16qam", sb.Link("awgn")),
    ("16qam", sb.Link("rayleigh")),
    ("16qam:hard", sb.Link("relay", "fading")),
    ("dqpsk+hamming", sb.Link("rayleigh", "none", fading="block")),
    ("dqpsk+hamming:hard", sb.Link("relay", "none", "fixed")),
    ("qpsk+hamming:genie", sb.Link("relay", "genie", "fixed")),
    *(
        (f"qpsk+hamming:{receiver}", sb.Link("relay", csi, rule))
        for receiver in ("loop", "nearest", "exact")
        for csi in ("none", "fading", "gain", "genie")
        for rule in ("variable", "fixed")
    ),
    ("8psk+hamming:exact", sb.Link("relay", "gain", "variable")),
    ("8psk+hamming:exact", sb.Link("relay", "genie", "variable")),
    ("d8psk+hamming:exact", sb.Link("relay", "none", "fixed")),
    ("matched", sb.Link("relay", "fading")),
]


@pytest.fixture(params=RECEIVERS, ids=str)
def case(request, small_model):
    name, link = request.param
    return (small_model if name == "matched" else sb.load(name)).for_link(link.resolve()), link


def test_llrs_are_finite_at_the_extremes(case):
    modem, link = case
    for ebn0, rsi in [(100, 20), (100, -60), (-30, 0), (120, 60)]:
        _, (y, csi, _) = receive(modem, link, ebn0, rsi, blocks=300)
        dead = csi.map(lambda value: value * 0 if value.is_complex() else value)
        for signal, state in [(y, csi), (0 * y, csi), (y, dead), (0 * y, dead)]:
            assert modem.decode(signal, state).isfinite().all()


def test_a_block_does_not_depend_on_its_batch(case):
    modem, link = case
    _, (y, csi, _) = receive(
        modem, link, 12, 0, blocks=900 if modem.receiver_name == "exact" else 17_000
    )
    whole = modem.decode(y, csi)
    for rows in (slice(0, 1), slice(-620, -610)):
        assert_llrs_close(modem.decode(y[rows], csi[rows]), whole[rows], tolerance=0.01)
    assert modem.decode(y[:0], csi[:0]).shape == (0, modem.k)


def test_decoding_passes_gradients(case):
    modem, link = case
    _, (y, csi, _) = receive(modem, link, 5, 0)
    llr = modem.decode(y.requires_grad_(), csi)
    assert llr.requires_grad == (modem.receiver_name != "hard")
    if llr.requires_grad:
        llr.square().sum().backward()
        assert y.grad.isfinite().all()
        assert y.grad.any()


@pytest.mark.parametrize("csi", ["fading", "gain", "genie"])
@pytest.mark.parametrize("rule", ["variable", "fixed"])
def test_the_default_has_no_error_floor(csi, rule):
    link = sb.Link("relay", csi, rule).resolve()
    modem = sb.load("qpsk+hamming").for_link(link)
    bits, (y, state, _) = receive(modem, link, 100, 10, blocks=3000)
    assert ((modem.decode(y, state) > 0) != bits).float().mean() < 2e-3


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("negative_part", [False, True])
def test_the_fast_product_is_used_and_has_the_values_and_gradients_of_torchs(negative_part):
    generator = keyed_generator(0)
    left = torch.randn(300, 50, generator=generator).requires_grad_()
    right = torch.randn(50, 900, generator=generator).requires_grad_()
    with FlopCounterMode(display=False) as torchs:  # which counts `@`, and not oneDNN's product
        found = matmul(left, right[:, 100:700], negative_part=negative_part)
        frozen = matmul(left.detach(), right.detach()[:, 100:700], negative_part=negative_part)
    assert torchs.get_total_flops() == 0
    expected = (left @ right[:, 100:700]).clamp_max(0 if negative_part else torch.inf)
    torch.testing.assert_close((found, frozen), (expected, expected), atol=1e-4, rtol=1e-4)
    gradients = [torch.autograd.grad(z.square().sum(), (left, right)) for z in (found, expected)]
    torch.testing.assert_close(*gradients, atol=2e-2, rtol=1e-3)
