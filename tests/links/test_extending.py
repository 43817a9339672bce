"""What a user's channel may do, and what a model remembers of it."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from oracles import assert_agrees
from scipy.special import erfc

import shortblock as sb
from shortblock.core.link import OPTIONS, LinkOptions
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import send

LEARNED = """
import torch
import shortblock as sb

class Turned(sb.Channel):
    def __init__(self):
        self.angle = torch.nn.Parameter(torch.tensor(1.2))

    def transmit(self, x, conditions, fades, generator):
        noise = conditions.noise_power[:, None].expand(x.shape[:2])
        w = torch.randn(x.shape, dtype=x.dtype, generator=generator) * noise[..., None].sqrt()
        return sb.Reception(x * self.angle.cos() + w, sb.CSI(noise_power=noise), torch.ones(len(x)))

class Bpsk(sb.Modem):
    def __init__(self):
        super().__init__(1, 1)
        self.size = torch.nn.Parameter(torch.tensor(4.0))

    def encode(self, bits):
        return 2 * bits - 1 + 0j

    def decode(self, y, csi):
        return self.size * y.real
"""


@dataclass(frozen=True, kw_only=True)
class SignCSI(sb.CSI):
    signs: torch.Tensor | None = None


class Twice(sb.Channel):
    """Two noisy looks at each symbol, each with a sign that the receiver is told."""

    def transmit(self, x, conditions, fades, generator):
        signs = 2 * torch.randint(2, (*x.shape[:2], 2), generator=generator) - 1
        noise = torch.randn(*signs.shape, x.shape[2], dtype=x.dtype, generator=generator)
        y = (
            signs[..., None] * x[:, :, None]
            + noise * conditions.noise_power.view(-1, 1, 1, 1) ** 0.5
        )
        return sb.Reception(y, SignCSI(signs=signs), torch.ones(len(x)))


class Combining(sb.Modem):
    def __init__(self, y_shape=(2, 1)):
        super().__init__(1, 1)
        self.y_shape = y_shape

    def encode(self, bits):
        return 2 * bits - 1 + 0j

    def decode(self, y, csi):
        return 8 * (y.real * csi.signs[..., None]).sum(1)


def test_a_channel_may_deliver_another_shape_and_csi_of_its_own():
    [point] = sb.simulate(Combining(), channel=Twice(), ebn0=0)
    assert_agrees(point, erfc(2**0.5) / 2)
    assert Combining().decode([[0.5], [-1]], SignCSI(signs=[1, -1])).tolist() == [12]
    with pytest.raises(sb.InputError, match=r"set self.y_shape = \(2, 1\)"):
        sb.simulate(Combining(y_shape=(1,)), channel=Twice())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda at: at.y, "Reception"),
        (lambda at: at._replace(y=at.y.numpy()), "y as a tensor"),
        (lambda at: at._replace(weight=at.weight[:, None]), "weights"),
        (lambda at: at._replace(csi=sb.CSI(noise_power=0.1)), "noise_power as a tensor"),
    ],
)
def test_a_channel_is_told_what_is_wrong_with_its_output(change, message):
    class Careless(Twice):
        def transmit(self, *arguments):
            return change(super().transmit(*arguments))

    with pytest.raises(sb.InputError, match=message):
        sb.simulate(Combining(), channel=Careless())


def test_a_channel_for_the_cpu_gets_cpu_tensors_and_passes_gradients_back():
    class OffTheCpu(torch.Tensor):
        is_cpu = False

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    class Picky(Twice):
        def transmit(self, x, conditions, fades, generator):
            assert x.is_cpu
            assert generator is not runs
            return super().transmit(x, conditions, fades, generator)

    x, runs = complex_normal((6, 1), keyed_generator(0)).requires_grad_(), keyed_generator(1)
    conditions = sb.Conditions(torch.zeros(6))
    y, csi, _ = send(x.as_subclass(OffTheCpu), Picky(), conditions, PlainFades(), runs)
    [slope] = torch.autograd.grad(y.real.sum(), x)
    assert torch.equal(slope.real[:, 0], csi.signs.sum(1).float())


def test_a_model_asks_for_its_channel_and_brings_its_trained_weights(cli, refused, tmp_path):
    (tmp_path / "mine.py").write_text(LEARNED)
    own, model = "--channel mine.py:Turned", "mine.py:Bpsk@m.safetensors"
    train = "train --design mine.py:Bpsk --steps 60 --learning-rate 0.1 --ebn0 3 -o m.safetensors"
    assert cli(train, own).status == 0
    assert "Turned" in refused("simulate", model)
    assert "Turned" in refused("simulate --relay-gain fixed", model)
    assert "Turned" in repr(sb.load(model))

    def ber(*words):
        return [row["ber"] for row in json.loads(cli("simulate --ebn0 3 --json", *words).out)]

    best = erfc(10**0.15) / 2
    assert ber(model, "bpsk", own)[0] == pytest.approx(best, rel=0.15)
    assert ber(model, "--channel awgn") == pytest.approx([best], rel=0.15)
    assert ber("bpsk", own)[0] > 5 * best


def test_a_model_asks_for_its_gains_file(tmp_path):
    np.save(path := tmp_path / "hall.npy", np.exp(1j * np.arange(30)))
    modem = sb.train(
        "autoencoder", channel=path, k=1, n=1, samples=200, epochs=1, decoder_widths="4"
    )
    with pytest.raises(sb.InputError, match="hall"):
        sb.simulate(modem)
    with pytest.raises(sb.InputError, match="hall"):
        sb.train(start=modem)


def test_measured_gains_hold_for_a_frame(tmp_path):
    gains = np.exp(1j * np.arange(90).reshape(30, 3))
    np.save(tmp_path / "direct.npy", gains[:, 0])
    [point] = sb.simulate("bpsk:exact", channel=tmp_path / "direct.npy", coherence=8, ebn0=3)
    assert_agrees(point, erfc(10**0.15) / 2)
    np.save(tmp_path / "relay.npy", gains)
    options = {"coherence": 8, "loop": "0,1", "ebn0": 40, "rsi": -3, "max_blocks": 8000}
    [point] = sb.simulate("bpsk:nearest", channel=tmp_path / "relay.npy", **options)
    assert 0 < point.ber < 0.05
    assert point.relay_power == pytest.approx(1, rel=0.05)


def test_a_link_may_be_given_whole():
    options = {"ebn0": 10, "max_blocks": 1000}
    [whole] = sb.simulate(
        "qpsk", channel=sb.Link("rayleigh", fading="block"), antennas=2, **options
    )
    [apart] = sb.simulate("qpsk", channel="rayleigh", fading="block", antennas=2, **options)
    assert (whole.point, whole.samples) == (apart.point, apart.samples)


@pytest.mark.parametrize("command", ["simulate", "train", "channel"])
def test_every_option_is_a_keyword_and_a_flag(cli, command):
    assert LinkOptions.__annotations__.keys() == OPTIONS.keys() - {"channel"}
    text = cli(command, "--help").out
    assert all(f"--{name.replace('_', '-').removesuffix('s')}" in text for name in OPTIONS)


def test_a_modem_shows_its_size_and_link():
    assert repr(sb.load("matched-8")) == (
        "<Modem matched-8: k=8, n=7, matched receiver, "
        "for relay, CSI fading, variable gain, full duplex>"
    )
