"""Modems on links with frames."""

import pytest
import torch

import shortblock as sb
from shortblock.core.channel import Level
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import channel_for, conditions_at, send
from shortblock.modems.framed import on_link


def framed(name, **options):
    modem = sb.load(name)
    return on_link(modem, sb.Link(**{"coherence": 8} | options).resolve(coherent=modem.coherent))


def sent(modem, ebn0=60, rsi=0, frames=32):
    generator = keyed_generator("frames")
    bits = random_bits((frames, modem.k), generator)
    level = Level(ebn0, rsi if modem.link.has_loop else None)
    conditions = conditions_at([level], modem.k / modem.n, torch.zeros(frames, dtype=torch.long))
    x = modem.encode(bits)
    y, csi, _ = send(x.detach(), channel_for(modem.link), conditions, PlainFades(), generator)
    return bits > 0, x, y, csi


@pytest.mark.parametrize(
    "options",
    [
        {"loop": "0,0,0,0,0,1"},
        {"csi": "none", "antennas": 2},
        {"csi": "gain", "paths": "2,1"},
        {"effects": "direct_path=-10"},
        {"csi": "genie", "loop": "1,1"},
        {"duplex": "half", "doppler": 1e-4},
        {"channel": "rayleigh", "paths": "3,2,1", "antennas": 2},
        {"channel": "rayleigh", "csi": "none", "paths": "2,1"},
    ],
)
def test_the_frame_receiver_undoes_each_link(options):
    modem = framed("qpsk+hamming", **options)
    bits, _, y, csi = sent(modem)
    assert modem.receiver_name == "frame"
    assert torch.equal(modem.decode(y, csi) > 0, bits)
    assert torch.equal(modem.decide(y, csi), bits)


@pytest.mark.parametrize(
    ("name", "options", "pilots"),
    [
        ("qpsk+hamming", {}, 0),
        ("qpsk+hamming", {"csi": "none"}, 8),
        ("qpsk+hamming", {"effects": "pilots=3"}, 3),
        ("matched-8-nocsi", {}, 0),
    ],
)
def test_pilots_are_sent_only_where_needed_and_are_charged(name, options, pilots):
    modem = framed(name, **options)
    assert (modem.k, modem.n, modem.blocks_in_frame) == (64, 56 + pilots, 8)
    assert modem.encode(torch.zeros(1, 64)).shape == (1, 56 + pilots)


@pytest.mark.parametrize(
    ("name", "receiver"),
    [
        ("matched-8", "frame"),
        ("published-8", "own"),
        ("published-8:frame", "frame"),
        ("qpsk+hamming:hard", "hard"),
    ],
)
def test_a_receiver_for_single_blocks_is_kept(name, receiver):
    modem = framed(name, csi="gain")
    bits, _, y, csi = sent(modem, rsi=-60)
    assert modem.receiver_name == receiver.replace("own", sb.load("published-8").receiver_name)
    assert torch.equal(modem.decode(y, csi) > 0, bits)


def test_one_block_under_a_flat_fade_gets_the_exact_receiver():
    modem = framed("dqpsk+hamming", channel="rayleigh", coherence=1, antennas=2)
    bits, _, y, csi = sent(modem)
    assert modem.receiver_name == "exact"
    assert torch.equal(modem.decide(y, csi), bits)


def test_a_receiver_that_cannot_read_the_link_is_refused():
    with pytest.raises(sb.InputError, match=r"use qpsk\+hamming:frame"):
        framed("qpsk+hamming:loop", antennas=2)
    with pytest.raises(sb.InputError, match="needs frames"):
        framed("qpsk+hamming:frame", channel="relay", coherence=0)


def test_a_step_down_the_gradient_improves_the_code():
    modem = framed("matched-4")
    modem.requires_grad_()

    def loss():
        bits, x, y, csi = sent(modem, ebn0=12, frames=300)
        llr = modem.training_llrs(x, y, csi)
        torch.testing.assert_close(llr.detach(), modem.decode(y, csi).detach())
        return torch.nn.functional.binary_cross_entropy_with_logits(llr, bits.float())

    linear = modem.inner.linear
    with torch.no_grad():
        linear[0] *= 0.3
    before = loss()
    before.backward()
    with torch.no_grad():
        linear -= 0.2 * linear.grad / linear.grad.norm()
        down = loss()
        linear += 0.4 * linear.grad / linear.grad.norm()
    assert down < before < loss()
