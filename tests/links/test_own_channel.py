import json

import numpy as np
import pytest
import scipy.io
import torch
from oracles import assert_agrees, receive
from scipy.special import erfc

import shortblock as sb
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.links.direct import Rayleigh
from shortblock.links.fades import PlainFades
from shortblock.links.measured import measured_channel
from shortblock.links.transmission import send

GAINS = np.random.default_rng(0).normal(size=(50, 3, 2)) @ [1, 1j] * [1e-3, 5, 1]


def test_measured_gains_give_their_own_error_rate(cli):
    np.save("office.npy", GAINS[:, 0])
    snr = 10 * abs(GAINS[:, 0]) ** 2 / np.mean(abs(GAINS[:, 0]) ** 2)
    [point] = sb.simulate("bpsk", channel="office.npy", ebn0=10, precision=0.02)
    assert_agrees(point, erfc(snr**0.5).mean() / 2)
    np.save("office.npy", GAINS[:, 1])
    [row] = json.loads(cli("simulate bpsk --channel office.npy --ebn0 10 --json").out)
    assert row["channel"] == "office"
    assert row["point"] != point.point


def test_every_form_of_a_gains_file_reads_the_same(tmp_path):
    np.save(tmp_path / "plain.npy", GAINS)
    np.save(tmp_path / "wide.npy", GAINS.T)
    scipy.io.savemat(
        tmp_path / "named.mat", dict(zip(["H_sr", "H_rd", "h_rr"], GAINS.T, strict=True))
    )
    pairs = np.ascontiguousarray(GAINS[:, [1, 2, 0]]).view(float)
    pairs = np.c_[np.arange(50), pairs[:, ::-1]]
    header = "My campaign\ntime;sr_Q;sr_I;rr_Q;rr_I;rd_Q;rd_I"
    np.savetxt(tmp_path / "pairs.csv", pairs, delimiter=";", header=header, comments="")
    expected = torch.tensor(GAINS / np.sqrt(np.mean(abs(GAINS) ** 2, 0)), dtype=torch.complex64)
    for path in tmp_path.iterdir():
        torch.testing.assert_close(measured_channel(path).table, expected)


def test_a_measured_relay_keeps_each_row_together_and_trains(tmp_path):
    np.save(tmp_path / "relay.npy", GAINS)
    channel = measured_channel(tmp_path / "relay.npy").for_link(sb.Link("relay", "genie").resolve())
    conditions = sb.Conditions(torch.full((9,), 0.1), torch.full((9,), 4.0))
    csi = send(torch.ones(9, 3) + 0j, channel, conditions, PlainFades(), keyed_generator(0)).csi
    for row in torch.stack([csi.h_sr, csi.h_rd, csi.h_rr / 2], 1):
        assert (channel.table - row).abs().sum(1).min() < 1e-5
    modem = sb.train(channel=tmp_path / "relay.npy", k=2, n=2, steps=4, csi="none")
    assert (modem.link.relay_gain, modem.settings()["correction"]) == ("fixed", True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (abs(GAINS[:, :2]), "magnitudes"),
        (GAINS.real, "I, Q pairs"),
        (np.c_[GAINS, GAINS], "shape"),
        (GAINS * [1, np.nan, 1], "NaN"),
    ],
)
def test_unclear_gains_are_refused(refused, values, message):
    np.save("g.npy", values)
    assert message in refused("simulate bpsk --channel g.npy")


def test_the_estimated_gradient_averages_to_the_true_one():
    class Opaque(Rayleigh):
        differentiable = False

        def gains(self, hops, shape, depth, fades, generator):
            return torch.full(shape, 0.6 - 0.8j), torch.ones_like(depth)

    x = complex_normal((1, 3), keyed_generator(1)).requires_grad_()
    conditions, slopes = sb.Conditions(torch.full((4000,), 0.01)), []
    for differentiable in (True, False):
        channel = Opaque(sb.Link("rayleigh", effects="source_saturation=3").resolve())
        channel.differentiable = differentiable
        y = send(x.expand(4000, 3), channel, conditions, PlainFades(), keyed_generator(0)).y
        slopes.append(torch.autograd.grad((y - 1).abs().square().mean(), x)[0])
    torch.testing.assert_close(*slopes, atol=0.04, rtol=0)


def test_a_code_trains_through_the_numpy_example(cli, examples):
    channel, net = examples / "mychannel.py:Limited", examples / "mynet.py:MyNet"
    done = cli("train --k 4 --n 4 --steps 300 -o m.safetensors --design", net, "--channel", channel)
    assert done.status == 0, done.err
    trained = examples / "mynet.py:MyNet@m.safetensors"
    rows = json.loads(cli("simulate --ebn0 7 --json qpsk", trained, "--channel", channel).out)
    assert rows[1]["channel"] == "Limited"
    assert rows[1]["ber"] < 2e-3


def test_a_channel_that_drops_the_gradient_unannounced_is_refused(small_model):
    class Detached(Rayleigh):
        def transmit(self, x, *rest):
            return super().transmit(x.detach(), *rest)

    with pytest.raises(sb.InputError, match="differentiable = False"):
        sb.train("autoencoder", channel=Detached(sb.Link("rayleigh")), samples=50, epochs=1)


SKEWED = sb.Link("relay", "fading", effects="destination_iq_gain=5 destination_iq_phase=35")


def error_rate(modem):
    return sb.simulate(modem, effects=SKEWED.effects, rsi=0, precision=0.1)[0].ber


def test_the_receiver_alone_adapts_to_a_new_link(small_model):
    options = {"effects": SKEWED.effects, "rsi": 0, "steps": 100, "batch_size": 256}
    adapted = sb.train(start=small_model, receiver_only=True, **options)
    assert torch.equal(adapted.codebook, small_model.codebook)
    assert error_rate(adapted) < 0.7 * error_rate(small_model)


def test_the_receiver_adapts_to_a_recording(small_model, cli, refused):
    bits, (y, csi, _) = receive(small_model, SKEWED, 30, 0, blocks=20_000)
    small_model.save("m.safetensors")
    scipy.io.savemat(
        "seen.mat", {"bits": bits.numpy(), "y": y.numpy().T, **csi.map(torch.Tensor.numpy).known()}
    )
    command = "train --from m.safetensors --steps 100 --recording"
    assert cli(command, "seen.mat -o new.safetensors").status == 0
    adapted = sb.load("new.safetensors")
    assert torch.equal(adapted.codebook, small_model.codebook)
    assert error_rate(adapted) < 0.7 * error_rate(small_model)

    np.savez("bare.npz", bits=bits.numpy(), y=y.numpy())
    assert "needs h_sr" in refused(command, "bare.npz -o other.safetensors")
    assert "--from" in refused("train --recording seen.mat -o other.safetensors")


@pytest.mark.parametrize(("k", "power"), [(4, "block"), (4, "average"), (11, "block")])
def test_a_peak_limit_holds_at_full_power(k, power):
    energies = sb.train(k=k, n=5, peak=1.0, power=power, steps=10).codebook.abs().square()
    assert energies.max() == pytest.approx(10**0.1, rel=1e-4)
    means = energies.mean(1) if power == "block" else energies.mean()
    torch.testing.assert_close(means, torch.ones_like(means))
