import pytest
import torch
from oracles import assert_llrs_close, receive

import shortblock as sb
from shortblock.designs.matched.trellis_model import TrellisModem
from shortblock.detection.codewords import Codewords
from shortblock.detection.likelihood import gaussian_metric
from shortblock.detection.posterior import label_sides, llrs_of, mass_of
from shortblock.modems.loading import build_modem


def untrained(**settings):
    return build_modem(TrellisModem, settings).requires_grad_(False)


@pytest.mark.parametrize("coherent", [True, False])
@pytest.mark.parametrize(("k", "n"), [(7, 4), (3, 6)])
def test_with_no_merging_it_equals_scoring_every_codeword(coherent, k, n):
    modem = untrained(k=k, n=n, coherent=coherent, memory=8)
    modem.network.biases[-1][-1] = -0.5  # no Occam term, which the two scale differently
    _, (y, csi, _) = receive(modem, "relay", 12, 0, blocks=200)
    scores = gaussian_metric(*modem.network.belief(y, csi)).scores(Codewords(modem.codebook))
    expected = llrs_of(label_sides(2**k, y.device) @ mass_of(scores))
    assert_llrs_close(modem.decode(y, csi).clamp(-25, 25), expected.clamp(-25, 25), 0.02)


@pytest.mark.parametrize("power", ["block", "average"])
def test_codewords_are_distinct_and_keep_to_the_power_constraint(power):
    codebook = untrained(k=11, n=3, power=power).codebook
    energies = codebook.abs().square().sum(1)
    assert energies.mean() == pytest.approx(3, rel=1e-4)
    assert (energies.std() < 1e-4) == (power == "block")
    assert len(torch.view_as_real(codebook).unique(dim=0)) == 2**11


@pytest.mark.parametrize("coherent", [True, False])
def test_extremes_and_batches(coherent):
    modem = untrained(k=12, n=7, coherent=coherent)
    link = sb.Link("relay", "fading", "fixed")
    for ebn0, rsi in [(100, 20), (-30, 0)]:
        _, (y, csi, _) = receive(modem, link, ebn0, rsi, blocks=300)
        assert modem.decode(y, csi).isfinite().all()
        assert modem.decode(0 * y, csi.map(torch.zeros_like)).isfinite().all()
    _, (y, csi, _) = receive(modem, "relay", 15, 0, blocks=5000)
    assert_llrs_close(modem.decode(y[-1:], csi[-1:]), modem.decode(y, csi)[-1:], 0.01)
    assert modem.decode(y[:0], csi[:0]).shape == (0, 12)


def test_32_bits_train_store_and_beat_the_hard_baseline(tmp_path):
    sb.train(k=32, n=16, steps=40, batch_size=128).save(tmp_path / "big.safetensors")
    options = {"ebn0": 30, "rsi": 0, "precision": 0.2}
    big, baseline = sb.simulate([tmp_path / "big.safetensors", "qpsk+hamming:hard"], **options)
    assert (big.k, big.n) == (32, 16)
    assert big.ber < baseline.ber / 4
    with pytest.raises(sb.InputError, match="scores every codeword"):
        sb.load(tmp_path / "big.safetensors", receiver="loop")


def test_a_table_starts_from_any_codebook():
    modem = sb.train(start="qpsk+hamming", steps=1, learning_rate=1e-9)
    torch.testing.assert_close(modem.codebook, sb.load("qpsk+hamming").codebook)
