import numpy as np
import pytest
import torch
from oracles import loop_matrix, precise, receive
from scipy.special import gammainc

import shortblock as sb
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.links.fades import ImportanceSampledFades
from shortblock.links.gain_rules import variable_gain
from shortblock.links.relay_power import relay_power
from shortblock.links.transmission import channel_for, send

QPSK = sb.load("qpsk+hamming")


@pytest.mark.parametrize("rule", ["variable", "fixed"])
def test_relay_has_the_mean_and_covariance_of_its_equations(rule):
    link = sb.Link("relay", "genie", rule)
    bits, (y, csi, _) = receive(QPSK, link, ebn0=10, rsi=-3, blocks=3000)
    state = csi.map(precise)
    noise, rsi = 7 / 80, 10**-0.3
    heard = abs(state.h_sr) ** 2 + abs(state.h_rr) ** 2 if rule == "variable" else 1 + rsi
    np.testing.assert_allclose(state.relay_gain, (heard + noise) ** -0.5, rtol=1e-5)
    whitened = []
    for block, (x, seen) in enumerate(zip(precise(QPSK.encode(bits)), precise(y), strict=True)):
        at = state[block]
        path = at.relay_gain * at.h_rd * loop_matrix(at.relay_gain * at.h_rr, 7)
        root = np.linalg.cholesky(noise * (path @ path.conj().T + np.eye(7)))
        whitened.append(np.linalg.solve(root, seen - at.h_sr * path @ x))
    whitened = np.array(whitened)
    np.testing.assert_allclose(whitened.T @ whitened.conj() / 3000, np.eye(7), atol=0.07)


@pytest.mark.parametrize(
    ("level", "fields"),
    [
        ("none", set()),
        ("fading", {"h_sr", "h_rd"}),
        ("gain", {"h_sr", "h_rd", "relay_gain"}),
        ("genie", {"h_sr", "h_rd", "relay_gain", "h_rr"}),
    ],
)
def test_csi_level_limits_what_is_known_and_leaves_the_link_alone(level, fields):
    _, (y, csi, _) = receive(QPSK, sb.Link("relay", level), 10, 0)
    assert set(csi.known()) == fields | {"noise_power", "rsi_power"}
    assert torch.equal(y, receive(QPSK, "relay", 10, 0)[1].y)


def test_half_duplex_has_no_loop():
    _, (_, csi, _) = receive(QPSK, sb.Link("relay", "genie", duplex="half"), 10, rsi=20)
    assert not csi.h_rr.any()
    assert not csi.rsi_power.any()


def test_variable_gain_power_matches_sampling():
    _, (y, csi, _) = receive(QPSK, "relay", 10, rsi=5, blocks=100_000)
    sampled = float(y.abs().square().mean() - csi.noise_power[0])  # E|h_rd|² = 1
    assert relay_power(variable_gain, 7 / 80, 10**0.5, [1.0] * 7) == pytest.approx(
        sampled, rel=0.02
    )


@pytest.mark.parametrize("count", [1, 2, 7])
def test_ladder_weights_restore_natures_distribution(count):
    depth = torch.full((400_000,), 1e-5)
    h, weight = ImportanceSampledFades().draw((400_000, 1, count), depth, keyed_generator(count))
    power = h[:, 0, -1].abs().square()
    for threshold in (1e-5, 1e-2, 1.0, np.inf):
        share = (weight * (power < threshold)).double()
        assert abs(share.mean() + np.expm1(-threshold)) < 4 * share.std() / 400_000**0.5
    assert weight.max() <= ImportanceSampledFades().max_weight(count) * (1 + 1e-6)


@pytest.mark.parametrize("groups", [(2,), (1, 3, 3), (64,)])
def test_gains_that_fade_together_keep_natures_distribution(groups):
    fades, depth = ImportanceSampledFades(), torch.full((50_000,), 1e-3)
    h, weight = fades.draw((50_000, 1, sum(groups)), depth, keyed_generator(0), groups)
    size = groups[-1]
    power = h[:, 0, -size:].abs().square().mean(1)
    for threshold in (0.5, 1.0, np.inf, *[3e-3] * (size < 10)):
        share = weight.double() * (power < threshold)
        assert abs(share.mean() - gammainc(size, size * threshold)) < 4 * share.std() / 50_000**0.5
    assert weight.max() <= fades.max_weight(len(groups)) * (1 + 1e-6)


def test_estimation_error_is_independent_of_the_estimate():
    bpsk = sb.load("bpsk")
    bits, (y, csi, _) = receive(bpsk, "rayleigh", 60, blocks=200_000, quality=2e-6)
    error = y / bpsk.encode(bits) - csi.h  # σ_e² = 1/(1 + 2)
    assert error.abs().square().mean() == pytest.approx(1 / 3, rel=0.02)
    assert csi.h.abs().square().mean() == pytest.approx(2 / 3, rel=0.02)
    assert (error * csi.h.conj()).mean().abs() < 0.005


@pytest.mark.parametrize("name", ["awgn", "rayleigh", "relay"])
def test_channels_pass_gradients(name):
    channel = channel_for(sb.Link(name).resolve())
    conditions = sb.Conditions(torch.full((3,), 0.1), torch.ones(3))

    def through(x):
        return send(x, channel, conditions, ImportanceSampledFades(), keyed_generator(1)).y

    x = complex_normal((3, 4), keyed_generator(0)).to(torch.complex128).requires_grad_()
    assert torch.autograd.gradcheck(through, x)


def test_generators_use_more_than_32_bits_of_their_key():
    draws = {tuple(torch.rand(4, generator=keyed_generator(key)).tolist()) for key in range(500)}
    assert len(draws) == 500
    generator = keyed_generator("key")
    truncated = torch.Generator().manual_seed(generator.initial_seed())
    assert not torch.equal(torch.rand(4, generator=generator), torch.rand(4, generator=truncated))


def test_a_link_with_a_name_of_its_own_is_a_channel_and_an_effect():
    named = sb.Link("Decode_and_forward", effects={"rician": 3}).resolve()
    assert named == sb.Link(effects="rician=3 decode_and_forward").resolve()
    assert (named.channel, named.kind.kind) == ("relay", "DecodeAndForward")
    options = {"channel": "decode_and_forward", "effects": "rician=3", "max_blocks": 1000}
    assert sb.simulate("bpsk:loop", rsi=0, **options)[0].effects == named.effects
