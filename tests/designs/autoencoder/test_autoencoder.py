import math

import numpy as np
import pytest
import torch
from torch.nn.functional import linear

import shortblock as sb
from shortblock.compute.products import has_fast_bfloat16
from shortblock.core.random_streams import (
    complex_normal,
    keyed_generator,
    private_global_seed,
    random_bits,
)
from shortblock.designs.autoencoder.model import AutoencoderModem
from shortblock.designs.autoencoder.responses import relay_responses, responded
from shortblock.designs.autoencoder.trainer import AutoencoderSettings, AutoencoderTrainer
from shortblock.designs.dense import TanhNetwork
from shortblock.links.transmission import channel_for
from shortblock.modems.loading import build_modem
from shortblock.training.trainer import Task

SMALL = {"encoder_widths": [32], "decoder_widths": [64, 32], "samples": 5000, "epochs": 4}
CPU = torch.device("cpu")


def literal(network, x):
    for index, layer in enumerate(network.layers):
        x = linear(x.tanh() if index else x, layer.weight.double(), layer.bias.double())
    return x


def trainer_for(csi, quality=None, **settings):
    channel = channel_for(sb.Link("relay", csi).resolve(coherent=csi != "none"))
    task = Task(channel, 8, 7, None, None, quality, 0, CPU)
    return AutoencoderTrainer(task, AutoencoderSettings(**settings))


@pytest.fixture(scope="module")
def trained():
    return sb.train("autoencoder", k=3, n=4, learning_rate=5e-3, **SMALL)


@pytest.mark.parametrize(
    ("csi", "epochs", "batch", "rtn"), [("fading", 15, 128, True), ("none", 60, 6000, False)]
)
def test_the_defaults_are_the_published_ones(csi, epochs, batch, rtn):
    trainer = trainer_for(csi)
    assert (trainer.epochs, trainer.steps_per_epoch) == (epochs, 240_000 // batch)
    assert len(trainer.samples.validation) == 60_000
    assert [(at.ebn0_db, at.rsi_db) for at in trainer.levels] == [
        (30, r) for r in (-60, -20, 0, 20)
    ]
    assert sum(map(torch.numel, trainer.modem.parameters())) == 732_822 + 478 * rtn


def test_the_other_recipes():
    snr = trainer_for("fading", recipe="SNR", **SMALL).levels
    assert [(at.ebn0_db, at.rsi_db) for at in snr] == [(e, 0) for e in (3, 10, 23, 28, 38)]
    estimation = trainer_for("fading", recipe="estimation", **SMALL).levels
    assert {at.csi_quality for at in estimation} == {0.1, 0.5, 1, math.inf}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_fused_layers_equal_plain_ones_with_their_gradients(dtype, tolerance):
    if dtype == torch.bfloat16 and not has_fast_bfloat16(CPU):
        pytest.skip("this CPU has no bfloat16 products")
    with private_global_seed(0):
        network, x = TanhNetwork([6, 48, 32, 5]), torch.randn(2500, 6, requires_grad=True)
        for layer in network.layers:
            torch.nn.init.normal_(layer.bias, std=0.3)
    sides = []
    for out in (network(x, dtype), literal(network, x.double()).float()):
        sides.append([out, *torch.autograd.grad(out.sin().sum(), [x, *network.parameters()])])
    for fused, plain in zip(*sides, strict=True):
        assert (fused - plain).norm() < tolerance * plain.norm()


@pytest.mark.parametrize("onto", ["equalised", "received"])
def test_it_is_the_published_network(onto):
    modem = build_modem(AutoencoderModem, {"k": 4, "n": 7, "rtn_onto": onto}).eval()
    generator = keyed_generator(0)
    bits = random_bits((40, 4), generator)
    raw = literal(modem.encoder, bits.double())
    sent = torch.view_as_real(modem.encode(bits)).flatten(1).double()
    torch.testing.assert_close(sent, raw * 7**0.5 / raw.norm(dim=1)[:, None], atol=1e-4, rtol=0)
    y, h_sr, h_rd = (complex_normal((40, size), generator) for size in (7, 1, 1))
    signal = torch.view_as_real(y / h_sr / h_rd).flatten(1).double()
    under = signal if onto == "equalised" else torch.view_as_real(y).flatten(1)
    expected = literal(modem.decoder, under + literal(modem.rtn, signal))
    llr = modem.decode(y, sb.CSI(h_sr=h_sr[:, 0], h_rd=h_rd[:, 0]))
    torch.testing.assert_close(llr.double(), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("csi", "quality", "onto"),
    [("fading", None, "received"), ("fading", [0.5], "equalised"), ("none", None, "equalised")],
)
def test_a_relay_drawn_ahead_is_the_same_relay(csi, quality, onto):
    trainer, rows = trainer_for(csi, quality, rtn_onto=onto, **SMALL), torch.arange(400) % 4
    sent = torch.randn(400, 14, generator=keyed_generator(0))
    ahead = relay_responses(lambda *at: trainer._carry(rows, *at), 400, 7, keyed_generator(1))
    direct = trainer._carry(rows, sent, keyed_generator(1))
    assert ((responded(sent, *ahead) - direct).norm(dim=1) < 1e-4 * direct.norm(dim=1)).all()


def test_it_learns_and_survives_its_file(trained, tmp_path):
    trained.save(tmp_path / "m.safetensors")
    loaded = sb.load(tmp_path / "m.safetensors")
    assert torch.equal(loaded.codebook, trained.codebook)
    ours, hard = sb.simulate([loaded, "qpsk+hamming:hard"], ebn0=30, rsi=0, precision=0.2)
    assert ours.receiver == "autoencoder"
    assert ours.ber_high < hard.ber_low


def test_llrs_are_finite_and_ignore_the_rest_of_the_batch(trained):
    y = complex_normal((3000, 4), keyed_generator(0)).numpy()
    whole, alone = (trained.decode(part, sb.CSI(h_sr=0.5j, h_rd=2)) for part in (y, y[-1]))
    np.testing.assert_allclose(alone, whole[-1], atol=1e-4)
    for scale, gain in [(0, 0), (1, 0), (1e6, 1e-12)]:
        assert np.isfinite(trained.decode(scale * y, sb.CSI(h_sr=gain, h_rd=1))).all()


@pytest.mark.filterwarnings("ignore::shortblock.training.verdict.CollapseWarning")
@pytest.mark.parametrize("link", [{"channel": "awgn"}, {"channel": "rayleigh"}, {"csi": "none"}])
def test_average_power_holds_over_the_codebook_on_each_channel(link):
    modem = sb.train("autoencoder", k=8, n=5, power="average", **link, **SMALL | {"epochs": 1})
    energies = modem.codebook.abs().square().mean(1)
    assert energies.mean() == pytest.approx(1, abs=1e-5)
    assert energies.std() > 0.01
    torch.testing.assert_close(modem.encode(torch.ones(8)), modem.codebook[-1])


def test_it_starts_from_a_model_of_the_same_shape(trained):
    more = sb.train("autoencoder", start=trained, learning_rate=1e-9, **SMALL | {"epochs": 1})
    torch.testing.assert_close(more.codebook, trained.codebook)
    with pytest.raises(sb.InputError, match=r"encoder_widths=\[32\]"):
        sb.train("autoencoder", start=trained, encoder_widths="8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--k 17", "k must be"),
        ("--csi genie", "--csi fading"),
        ("--csi none --recipe estimation", "--csi fading"),
        ("--recipe snt", "did you mean 'snr'"),
        ("--decoder-widths 64,x", "such as 256,64"),
        ("--samples 100 --validation-samples 100", "validation_samples"),
        ("--from qpsk+hamming", "--design matched"),
        ("--no-rtn --rtn-onto received", "needs CSI and an RTN"),
        ("--beta 0.1", "setting of autoencoder"),
    ],
)
def test_bad_settings_are_refused(refused, flags, message):
    assert message in refused("train --design autoencoder -o m.safetensors", flags)
