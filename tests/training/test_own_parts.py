"""A user's loss and a user's channel in training, and codes on the real axis."""

from pathlib import Path

import pytest
import torch

import shortblock as sb

pytestmark = pytest.mark.filterwarnings("ignore:verdict")

SMALL = {
    "autoencoder": {"samples": 2000, "epochs": 2, "encoder_widths": "8", "decoder_widths": "16"},
    "vae": {"width": 16, "length": 4, "samples": 640, "epochs": 3},
    "onehot": {"steps": 40, "batch_size": 64},
}
LOSS = """
import torch
def quiet_end(llr, bits, x):
    entropy = torch.nn.functional.binary_cross_entropy_with_logits(llr, bits, reduction="none")
    return entropy.mean(1) + x[:, -1].abs().square()
"""
RELAY = """
import torch, shortblock as sb
class Turned(sb.Channel):
    \"\"\"A relay that turns the phase by 1.2 rad more than its own learned shift takes back.\"\"\"
    def __init__(self):
        self.shift = torch.nn.Parameter(torch.zeros(()))
    def transmit(self, x, conditions, fades, generator):
        power = conditions.noise_power[:, None]
        noise = torch.randn(x.shape, dtype=x.dtype, generator=generator) * power[..., None].sqrt()
        y = x * torch.exp(1j * (1.2 - self.shift)) + noise
        return sb.Reception(y, sb.CSI(noise_power=power), torch.ones(len(x)))
class Bpsk(sb.Modem):
    def __init__(self):
        super().__init__(4, 4)
    def encode(self, bits):
        return 2 * bits - 1 + 0j
    def decode(self, y, csi):
        return 4 * y.real / csi.noise_power[:, None]
"""


@pytest.mark.parametrize("design", SMALL)
def test_a_real_code_stays_on_the_axis_at_full_energy(design, tmp_path):
    trained = sb.train(design, channel="awgn", k=2, n=3, real=True, **SMALL[design])
    trained.save(tmp_path / "m.safetensors")
    again = sb.train(start=tmp_path / "m.safetensors", **SMALL[design])
    for codebook in (sb.load(tmp_path / "m.safetensors", collapsed=True).codebook, again.codebook):
        assert not codebook.imag.any()
        assert codebook.real.square().mean() == pytest.approx(1, abs=1e-5)


def test_real_is_refused_for_a_modem_that_is_not(examples):
    with pytest.raises(sb.InputError, match="real axis"):
        sb.train(f"{examples}/mynet.py:MyNet", real=True)


@pytest.mark.parametrize("design", ["own", "autoencoder"])
def test_a_users_loss_is_what_is_minimised(design, cli, examples):
    Path("mine.py").write_text(LOSS)
    flags = {
        "own": f"{examples}/mynet.py:MyNet --steps 100 --batch-size 64",
        "autoencoder": "autoencoder --samples 4000 --epochs 4 --decoder-widths 16",
    }
    command = "train --channel awgn --ebn0 7 --k 2 --n 3 --learning-rate 0.02 -o m.safetensors"
    done = cli(command, "--loss mine.py:quiet_end --design", flags[design])
    assert done.status == 0, done.err
    modem = sb.load(
        f"{examples}/mynet.py:MyNet@m.safetensors" if design == "own" else "m.safetensors"
    )
    assert modem.codebook[:, -1].abs().square().mean() < 0.05
    assert modem.recipe["loss"] == "quiet_end"


@pytest.mark.parametrize("loss", [lambda llr, bits, x: llr.abs().mean(), lambda llr, *_: llr[:, 0]])
def test_a_loss_that_is_a_mean_or_negative_is_refused(loss):
    with pytest.raises(sb.InputError, match="one for each block"):
        sb.train("onehot", loss=loss)


def test_a_channels_parameters_are_trained_and_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("relay.py").write_text(RELAY)
    run = {"channel": "relay.py:Turned", "steps": 60, "batch_size": 64, "learning_rate": 0.1}

    def interrupt(at):
        if at.step == 40:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sb.train("relay.py:Bpsk", **run, checkpoint="c", on_step=interrupt)
    sb.train("relay.py:Bpsk", **run, checkpoint="c").save("m.safetensors")
    [trained], [untrained] = (
        sb.simulate(modem, channel="relay.py:Turned", ebn0=4, precision=0.05)
        for modem in ("relay.py:Bpsk@m.safetensors", "relay.py:Bpsk")
    )
    assert trained.ber == pytest.approx(1.25e-2, rel=0.15)  # that of BPSK on awgn
    assert untrained.ber > 0.15


def test_a_parameter_that_cannot_learn_is_refused():
    class Idle(sb.Channel):
        def __init__(self):
            self.gain = torch.nn.Parameter(torch.ones(()))

        def transmit(self, x, conditions, fades, generator):
            return sb.Reception(x * self.gain.item(), sb.CSI(), torch.ones(len(x)))

    with pytest.raises(sb.InputError, match="no gradient reaches gain of Idle"):
        sb.train("onehot", channel=Idle())


def test_a_receiver_adapts_to_a_capture(cli, refused, small_model):
    small_model.save("m.safetensors")
    Path("message").write_bytes(bytes(range(256)) * 4)
    assert cli("encode m.safetensors message -o rx.cs16 --sps 4").status == 0
    command = "train --from m.safetensors --steps 5 --recording rx.cs16 -o new.safetensors"
    done = cli(command, "--sps 4")
    assert done.status == 0, done.err
    assert "read rx.cs16 as" in done.err
    adapted = sb.load("new.safetensors")
    assert torch.equal(adapted.codebook, small_model.codebook)
    assert adapted.history[-1]["ber"] == 0
    assert "nothing to learn from" in refused(command, "--force")
    assert "describes a capture" in refused("train --sps 4 -o other.safetensors")


def test_a_published_network_adapts_to_a_recording_on_the_schedule_asked_for():
    start = sb.train("autoencoder", channel="awgn", k=2, n=2, **SMALL["autoencoder"])
    bits = torch.randint(2, (200, 2), generator=torch.Generator().manual_seed(0))
    turned = {"bits": bits, "y": -start.encode(bits)}
    adapted = sb.train(start=start, recording=turned, steps=60, learning_rate=0.05)
    assert torch.equal(adapted.codebook, start.codebook)
    assert torch.equal(adapted.decode(turned["y"]) > 0, bits > 0)
    assert not torch.equal(start.decode(turned["y"]) > 0, bits > 0)
    with pytest.raises(sb.InputError, match="epochs"):
        sb.train(start=start, recording=turned, epochs=3)
