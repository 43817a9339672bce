import math
from itertools import combinations

import numpy as np
import pytest
import torch
from fec.signals import bpsk_llrs, failures
from purity import HostTraffic

import shortblock as sb
from shortblock.core.labels import label_table
from shortblock.core.random_streams import keyed_generator
from shortblock.fec import belief_propagation
from shortblock.fec.gf2 import row_reduce
from shortblock.fec.trellis import TailBitingTrellis

CODES = ["golay", "bch-63-36", "tbcc-60-24-m4", "polar-100-16", "polar-96-48", "ldpc-128-64"]


@pytest.mark.parametrize(
    ("name", "ebn0", "bler"),
    [
        ("golay", 3, 1.11e-2),  # Kaiserslautern's database of ML results
        ("bch-63-36", 3, 3.92e-3),  # the same
        ("small-32-11", 3, 8.2e-3),
        ("ebch-32-16", 3, 1.42e-2),
        ("ebch-128-64", 2, 1e-2),  # H. Yang's short-code curves
        ("tbcc-128-64", 2, 1.77e-2),  # the same
        ("tbcc-128-64-m6", 3, 3.8e-3),
        ("polar-128-64", 3, 8.38e-3),  # Sionna's tutorial
    ],
)
def test_published_error_rates(name, ebn0, bler):
    code, expected = sb.load_code(name), 40 if name == "ebch-128-64" else 200
    bits, llr = bpsk_llrs(code, ebn0, round(expected / bler))
    allowed = 3 * math.sqrt(expected) + 0.1 * expected
    assert failures(code.decide(llr), bits) == pytest.approx(expected, abs=allowed)


def test_enumeration_is_the_posterior():
    code = sb.load_code("hamming")
    _, llr = bpsk_llrs(code, 0, 20)
    words = code.encode(label_table(4)).double()
    shares = (llr.double() @ words.T).softmax(1)
    torch.testing.assert_close(code.posterior(llr), (shares @ words).logit().float())
    torch.testing.assert_close(code.decode(llr), code.posterior(llr)[:, :4])


@pytest.mark.parametrize("name", ["tbcc-26-13", "tbcc-39-13", "tbcc-19-13-m3", "tbcc-60-13-m5"])
def test_viterbi_is_ml_and_bcjr_nearly_the_posterior(name):
    code, exact = sb.load_code(name), sb.load_code(f"{name}:ml")
    bits, llr = bpsk_llrs(code, 2, 600)
    assert torch.equal(code.decide(llr), exact.decide(llr))

    def loss(llr, bits):
        return torch.nn.functional.binary_cross_entropy_with_logits(llr, bits)

    assert loss(code.decode(llr), bits) < 1.3 * loss(exact.decode(llr), bits)
    words = code.encode(bits)
    assert loss(code.posterior(llr), words) < 1.5 * loss(exact.posterior(llr), words)


def test_a_trellis_takes_free_metrics_and_uneven_sections():
    trellis = TailBitingTrellis(2, [3, 0, 1, 2, 0, 3])
    metrics = 3 * torch.randn(6, 32, 200, generator=keyed_generator("metrics"))
    labels = label_table(9)
    scores = metrics[torch.arange(6), trellis.branches(labels)].sum(1)
    assert torch.equal(trellis.viterbi(metrics), labels[scores.argmax(0)] > 0)
    exact = scores.softmax(0).T @ labels
    assert (trellis.bcjr(metrics).sigmoid() - exact).abs().mean() < 0.02


def plain_osd(generator, llr, order):
    ranking = np.argsort(-abs(llr))
    reduced, pivots = row_reduce(generator[:, ranking])
    first, words = (llr[ranking][pivots] > 0).astype(int), []
    for count in range(order + 1):
        for flips in combinations(range(len(pivots)), count):
            words.append((first + np.isin(np.arange(len(pivots)), flips)) @ reduced % 2)
    return max(words, key=lambda word: word @ llr[ranking])[np.argsort(ranking)]


@pytest.mark.parametrize(("name", "order"), [("bch-31-16", 0), ("rm-32-16", 3), ("bch-127-15", 2)])
def test_pruning_does_not_change_ordered_statistics(name, order):
    code = sb.load_code(f"{name}:osd{order}")
    generator, llr = (
        code.encode(np.eye(code.k)).astype(np.uint8),
        bpsk_llrs(code, -1, 12)[1].numpy(),
    )
    expected = [plain_osd(generator, row, order) for row in llr]
    np.testing.assert_array_equal(code.encode(code.decide(llr)), expected)


def test_the_default_order_is_near_ml():
    code = sb.load_code("bch-31-16")
    bits, llr = bpsk_llrs(code, 1, 1000)
    best = failures(code.with_decoder("ml").decide(llr), bits)
    assert best < failures(code.with_decoder("osd0").decide(llr), bits)
    assert failures(code.decide(llr), bits) <= best + 2


@pytest.mark.parametrize("size", ["60-14", "100-25", "120-80", "300-40"])
def test_longer_lists_decode_more_and_the_crc_rejects_the_rest(size):
    code = sb.load_code(f"polar-{size}")
    bits, llr = bpsk_llrs(code, 2, 500)
    counts = [failures(code.with_decoder(f"scl{paths}").decide(llr), bits) for paths in (1, 4, 32)]
    assert counts[0] > counts[1] > counts[2]
    decided, passed = code.check(llr)
    wrong = (decided != bits).any(1)
    assert passed[~wrong].float().mean() > 0.97
    assert passed[wrong].float().mean() < (0.05 if code.k >= 20 else 0.4)


@pytest.mark.parametrize("name", CODES)
def test_posteriors_improve_on_the_channel_without_false_confidence(name):
    code = sb.load_code(name)
    bits, llr = bpsk_llrs(code, 2, 300)
    wrong = (code.posterior(llr) > 0) != code.encode(bits)
    assert wrong.sum() < 0.4 * ((llr > 0) != code.encode(bits)).sum()
    assert wrong[code.posterior(llr).abs() > 8].float().mean() < 0.01


@pytest.mark.parametrize("name", CODES)
def test_any_shape_and_size_of_llr_decodes(name):
    code = sb.load_code(name)
    bits = bpsk_llrs(code, 0, 6)[0].numpy().reshape(2, 3, -1)
    for size in (1e-3, 5, np.inf)[name.startswith("ldpc") :]:
        llr = size * (2 * code.encode(bits) - 1)
        np.testing.assert_array_equal(code.decide(llr), bits)
        np.testing.assert_array_equal(code.decode(llr[1, 2]) > 0, code.decode(llr)[1, 2] > 0)
        assert np.isfinite(code.posterior(llr)).all()
    assert np.isfinite(code.decode(np.zeros(code.n))).all()
    assert code.decode(np.zeros((0, code.n))).shape == (0, code.k)
    with pytest.raises(sb.InputError, match="NaN"):
        code.decode(np.full(code.n, np.nan))


def test_belief_propagation_reads_once_a_stage(monkeypatch):
    code = sb.load_code("ldpc-200-100")
    _, llr = bpsk_llrs(code, 1.5, 40)
    each, solved = code.decoder.propagate(llr)
    assert 0 < solved.sum() < len(llr)
    monkeypatch.setattr(belief_propagation, "_STAGE", (10, 10))
    with HostTraffic() as traffic:
        staged, also_solved = code.decoder.propagate(llr)
    assert (len(traffic.reads), traffic.builds) == (5, [])
    assert also_solved[solved].all()
    assert torch.equal(staged[solved] > 0, each[solved] > 0)
