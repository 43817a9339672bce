import json

import pytest
import torch

import shortblock as sb


class Bpsk(sb.Modem):
    def __init__(self, size=1.0, sign=1.0):
        super().__init__(k=4, n=4)
        self.size, self.sign = size, sign

    def encode(self, bits):
        return self.size * (2 * bits - 1) + 0j

    def decode(self, y, csi):
        return self.sign * 4 * y.real / csi.noise_power[:, None]


class BatchScaled(Bpsk):
    def decode(self, y, csi):
        return y.real / y.abs().max()


class Probabilities(Bpsk):
    def decode(self, y, csi):
        return super().decode(y, csi).sigmoid()


class NeedsFades(Bpsk):
    def decode(self, y, csi):
        return (y * csi.h.conj()).real


@pytest.mark.parametrize(
    ("modem", "message"),
    [
        (Bpsk(size=2**0.5), "mean energy of 2"),
        (Bpsk(sign=-1.0), "sign is flipped"),
        (BatchScaled(), "rest of the batch"),
        (Probabilities(), "probabilities"),
        (NeedsFades(), "has only noise_power"),
    ],
)
def test_unfair_modems_are_refused(modem, message):
    with pytest.raises(sb.InputError, match=message):
        sb.simulate(modem, ebn0=4)


def test_a_changed_modem_never_reuses_counts(tmp_path):
    first, second = (
        sb.simulate(Bpsk(sign=sign), ebn0=4, output=tmp_path / "r.csv")[0] for sign in (1.0, 0.5)
    )
    assert first.point != second.point
    assert first.ber == pytest.approx(1.25e-2, rel=0.1)
    assert first.mi > second.mi


def test_a_users_channel():
    class Attenuated(sb.Channel):
        def transmit(self, x, conditions, fades, generator):
            noise = conditions.noise_power[:, None] * 10
            y = (
                x
                + torch.randn(x.shape, dtype=x.dtype, generator=generator) * noise[..., None] ** 0.5
            )
            return sb.Reception(y, sb.CSI(noise_power=noise), torch.ones(len(x)))

    [point] = sb.simulate("bpsk", channel=Attenuated(), ebn0=14)
    assert point.channel == "Attenuated"
    assert point.ber == pytest.approx(1.25e-2, rel=0.1)


def test_the_example_trains_and_simulates_from_the_command_line(cli, refused, examples):
    net = examples / "mynet.py:MyNet"
    done = cli("train --k 4 --n 4 --steps 300 -o mine.safetensors --design", net)
    assert done.status == 0, done.err
    trained = examples / "mynet.py:MyNet@mine.safetensors"
    done = cli("simulate qpsk --rsi -20 --precision 0.2 --json", trained, net)
    _, after, before = json.loads(done.out)
    assert (after["modem"], after["k"], after["csi"]) == ("mine", 4, "fading")
    assert after["ber"] < 0.02 < before["ber"]
    assert "FILE.py:MyNet@mine.safetensors" in refused("simulate mine.safetensors")
    assert "it has MyNet" in refused("simulate", examples / "mynet.py:Mynet")
