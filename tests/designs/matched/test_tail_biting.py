import pytest
import torch

import shortblock as sb
from shortblock.core.labels import label_table, to_index
from shortblock.core.random_streams import complex_normal, keyed_generator, random_bits
from shortblock.designs.matched.tail_biting import TailBitingModem
from shortblock.designs.matched.trellis_model import TrellisModem
from shortblock.modems.loading import build_modem


def classical(k, n, width=2, memory=3, limits=None, **layout):
    layout = {"family": "qam", "width": width, "memory": memory, **layout}
    return TailBitingModem(k, n, layout, **limits or {})


def shaken(modem):
    noise = torch.randn(modem.points.shape, generator=keyed_generator("shake"))
    modem.points.data += 0.1 * noise
    modem.amplitudes.data *= torch.linspace(0.7, 1.3, modem.n)
    return modem


def faded(modem, noise):
    generator = keyed_generator("test")
    bits = random_bits((200, modem.k), generator)
    h, w = complex_normal((2, 200, modem.n), generator)
    return bits, h * modem.encode(bits) + noise**0.5 * w, h


def log_posterior(modem, y, h, noise):
    """Of every codeword, by brute force."""
    misses = torch.view_as_real(y[:, None] - h[:, None] * modem.codebook)
    return (-misses.square().sum((2, 3)) / noise).log_softmax(1)


@pytest.mark.parametrize(("name", "k", "width"), [("qpsk", 32, 2), ("16qam", 64, 4)])
def test_untrained_it_is_the_classical_code(name, k, width):
    bits = random_bits((50, k), keyed_generator("test"))
    expected = sb.load(f"{name}+tbcc-{32 * width}-{k}").encode(bits)
    torch.testing.assert_close(classical(k, 32, width, 8).encode(bits), expected)


@pytest.mark.parametrize("layout", [{"staggered": True}, {"width": 3, "memory": 0}])
def test_its_decisions_and_its_gradient_are_those_of_scoring_every_codeword(layout):
    modem = shaken(classical(10, 7, **layout))
    bits, y, h = faded(modem, 0.3)
    csi = sb.CSI(h=h, noise_power=torch.full((200,), 0.3))
    exact = log_posterior(modem, y, h, 0.3)
    assert torch.equal(modem.decide(y, csi), label_table(10)[exact.argmax(1)] > 0)
    losses = -exact.gather(1, to_index(bits)[:, None]), modem.message_losses(bits, y, csi)
    expected, found = (
        torch.autograd.grad(loss.mean(), modem.points, retain_graph=True)[0] for loss in losses
    )
    assert (found - expected).norm() < 0.15 * expected.norm()  # BCJR on a circle is not exact


def test_a_relay_trellis_gives_the_frame_receiver_its_moments():
    modem = build_modem(TrellisModem, {"k": 11, "n": 6, "memory": 1}).requires_grad_(False)
    _, y, h = faded(modem, 0.3)
    shares = log_posterior(modem, y, h, 0.3).exp()
    mean, _ = modem.moments(y / h, h.abs().square() / 0.3)
    torch.testing.assert_close(mean, shares.to(mean.dtype) @ modem.codebook, atol=0.03, rtol=0)


@pytest.mark.parametrize("limits", [{}, {"power": "block"}, {"peak": 1}, {"peak": 0}])
def test_moved_symbols_keep_to_the_constraint(limits):
    modem = shaken(classical(9, 5, 4, limits=limits)).requires_grad_(False)
    assert modem.codebook.abs().square().mean() == pytest.approx(1, rel=1e-4)
    assert modem.constraint.holds(modem.codebook)


def test_without_csi_it_beats_the_same_code_under_the_gain_of_its_pilots():
    link = sb.Link("rayleigh", "none", fading="block")
    ours = classical(16, 18, pilots=2).for_link(link).eval()
    options = {"ebn0": 12, "decision": "codeword", "precision": 0.04}
    joint, pilots = sb.simulate([ours, "qpsk+tbcc-32-16-m3+2pilots"], **options)
    assert joint.bler_high < pilots.bler_low


def test_under_fast_fading_it_beats_its_classical_start_and_survives_saving(tmp_path):
    options = {"k": 32, "n": 16, "memory": 4, "objective": "bler", "ebn0": 10, "steps": 8}
    modem = sb.train(channel="rayleigh", **options)
    modem.save(tmp_path / "long.safetensors")
    modems = [tmp_path / "long.safetensors", "16qam+tbcc-64-32-m4"]
    ours, theirs = sb.simulate(modems, ebn0=10, decision="codeword", precision=0.1)
    assert ours.bler_high < theirs.bler_low
