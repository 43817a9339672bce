import copy

import pytest
import torch
from torch import nn

import shortblock as sb
from shortblock.core.labels import label_table, to_bits
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.designs.vae.model import VaeModem
from shortblock.designs.vae.trainer import VaeSettings, VaeTrainer
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import channel_for
from shortblock.modems.loading import build_modem
from shortblock.training.loop import fit
from shortblock.training.trainer import Task

SHORT = {"samples": 1600, "length": 10, "epochs": 8, "validation_samples": 100, "width": 64}


def convolved(layer, x):
    """`x` `[messages, features, L]` through `layer` as a convolution of kernel 1."""
    return nn.functional.conv1d(x, layer.weight[..., None], layer.bias)


def literal_latent(modem, labels):
    one_hot = nn.functional.one_hot(labels, 2**modem.k).transpose(1, 2).float()
    hidden = nn.functional.elu(modem.spread_norm(convolved(modem.spread, one_hot)))
    log_variance = modem.log_variance and convolved(modem.log_variance, hidden)
    return one_hot, convolved(modem.mean, hidden), log_variance


def literal_softmax(modem, y, h, messages):
    parts = [torch.view_as_real(part).flatten(1) for part in (y, h) if part is not None]
    inputs = torch.cat(parts, 1).unflatten(0, (messages, -1)).transpose(1, 2)
    hidden = nn.functional.elu(modem.gather_norm(convolved(modem.gather, inputs)))
    return convolved(modem.classify, hidden).softmax(1)


def literal_loss(trainer, modem, labels, generator):
    """The paper's network, symbol by symbol, on the same random numbers as the trainer."""
    one_hot, sent, log_variance = literal_latent(modem, labels)
    divergence = 0
    if log_variance is not None:
        divergence = (sent**2 + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        noise = torch.empty(2 * modem.n, *labels.shape).normal_(generator=generator)
        sent = sent + (log_variance / 2).exp() * noise.transpose(0, 1)
    x = torch.view_as_complex(sent.transpose(1, 2).reshape(-1, modem.n, 2).contiguous())
    rows = torch.zeros(len(x), dtype=torch.long)
    y, csi, _ = trainer.transmit(x / x.abs().square().mean().sqrt(), rows, PlainFades(), generator)
    p = literal_softmax(modem, y, csi.h, len(labels))
    return nn.functional.binary_cross_entropy(p, one_hot) + trainer.settings.beta * divergence


@pytest.fixture(scope="module")
def trained():
    return sb.train("vae", **SHORT)


def test_the_papers_small_network_has_12824_parameters():
    assert sum(map(torch.numel, build_modem(VaeModem, {"k": 4, "n": 2}).parameters())) == 12_824


@pytest.mark.parametrize(
    ("channel", "sampling"), [("awgn", True), ("rayleigh", True), ("awgn", False)]
)
def test_training_equals_the_literal_networks(channel, sampling):
    task = Task(
        channel_for(sb.Link(channel).resolve()), 4, 2, None, None, None, 0, torch.device("cpu")
    )
    trainer = VaeTrainer(task, VaeSettings(beta=1e-2, samples=640, sampling=sampling))
    optimiser = trainer.optimiser()
    for step, batch in enumerate(trainer.batches(keyed_generator(0))):
        optimiser.zero_grad()
        twin = copy.deepcopy(trainer.modem)
        loss = trainer.loss(batch, keyed_generator(step))
        loss.backward()
        if step in (0, 9):
            expected = literal_loss(trainer, twin, batch.view(64, 100), keyed_generator(step))
            expected.backward()
            assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
            for ours, theirs in zip(trainer.modem.parameters(), twin.parameters(), strict=True):
                assert (ours.grad - theirs.grad).norm() < 1e-3 * theirs.grad.norm() + 1e-6
            for ours, theirs in zip(trainer.modem.buffers(), twin.buffers(), strict=True):
                if ours.is_floating_point():
                    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
        optimiser.step()


def test_screening_out_certain_symbols_leaves_the_literal_networks_gradient():
    link = channel_for(sb.Link("awgn").resolve())
    task = Task(link, 2, 2, [11.0], None, None, 0, torch.device("cpu"))
    trainer = VaeTrainer(task, VaeSettings(samples=640, epochs=3, averaging=False))
    fit(trainer).train()
    with torch.no_grad():  # as sure of itself as long training makes it
        trainer.modem.classify.weight *= 1.5
    batch = next(trainer.batches(keyed_generator(0)))
    trainer.doubted = float(trainer._loss_and_doubt(batch, keyed_generator(0))[1])
    assert 0.01 < trainer.doubted < 0.4
    trainer.modem.zero_grad()
    twin = copy.deepcopy(trainer.modem)
    loss = trainer.loss(batch, keyed_generator(1))
    expected = literal_loss(trainer, twin, batch.view(64, 100), keyed_generator(1))
    (loss + expected).backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    for ours, theirs in zip(trainer.modem.parameters(), twin.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < 1e-3 * theirs.grad.norm() + 1e-8


def test_inference_equals_the_literal_networks(trained):
    _, mean, log_variance = literal_latent(trained, torch.arange(16)[None])
    learned = mean[0].T / (2 * (mean**2 + log_variance.exp()).mean()).sqrt()
    loudness = (2 * learned.square().mean()).rsqrt()
    torch.testing.assert_close(torch.view_as_real(trained.codebook).flatten(1), learned * loudness)
    y = complex_normal((5000, 2), keyed_generator(0))
    p = literal_softmax(trained, y / loudness, None, 1)[0].T.double()
    llr = (p @ label_table(4).double()).log() - (p @ (1 - label_table(4).double())).log()
    torch.testing.assert_close(trained.decode(y).double(), llr, atol=2e-3, rtol=0)
    assert (trained.decide(y) != to_bits(p.argmax(1), 4)).any(1).sum() <= 1


def test_the_bler_is_the_same_at_any_length(trained):
    generator = keyed_generator(0)
    bits = to_bits(torch.randint(16, (20_000,), generator=generator), 4)
    noise = 0.45 * complex_normal((20_000, 2), generator)
    errors = []
    for length in (10, 50, 100):
        y = trained.encode(bits.view(-1, length, 4)) + noise.view(-1, length, 2)
        errors.append(int((trained.decide(y) != bits.view(-1, length, 4)).any(-1).sum()))
    assert errors[0] == errors[1] == errors[2] > 100


def test_it_beats_qpsk_at_the_same_energy_and_bandwidth(trained, tmp_path):
    trained.save(tmp_path / "m.safetensors")
    [point] = sb.simulate(tmp_path / "m.safetensors", ebn0=7, decision="codeword", precision=0.1)
    assert (point.receiver, point.k, point.n) == ("vae", 4, 2)
    assert point.bler_high < 1 - (1 - 7.73e-4) ** 4


@pytest.mark.parametrize(("averaging", "steps"), [(True, [80, 90, 100]), (False, [100])])
def test_it_finishes_with_the_mean_of_its_last_weights(averaging, steps):
    seen = {}

    def watch(at):
        seen[at.step] = at.modem.classify.weight.detach().clone()

    modem = sb.train("vae", **SHORT | {"epochs": 4}, averaging=averaging, on_step=watch)
    torch.testing.assert_close(modem.classify.weight, sum(map(seen.get, steps)) / len(steps))


def test_sent_samples_are_paid_for(trained):
    noisy = VaeModem(4, 2, width=64, sends_samples=True).eval()
    noisy.load_state_dict(trained.state_dict())
    x = noisy.encode(label_table(4).repeat(2000, 1)).detach()
    assert x.abs().square().mean() == pytest.approx(1, abs=0.01)
    assert not torch.equal(x[0], x[16])
    first, again = (sb.simulate(noisy, ebn0=4, max_blocks=5000)[0].ber for _ in range(2))
    assert first == again


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--channel relay", "awgn, rayleigh"),
        ("--k 13", "k must be"),
        ("--beta -1", "beta"),
        ("--beta nan", "beta"),
        ("--length 0", "length"),
        ("--power block", "average power"),
        ("--no-sampling --sends-samples", "turn sampling on"),
        ("--from qpsk", "--design matched"),
    ],
)
def test_bad_settings_are_refused(refused, flags, message):
    assert message in refused("train --design vae -o m.safetensors", flags)
