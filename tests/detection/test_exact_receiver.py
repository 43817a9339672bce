import numpy as np
import pytest
import torch
from oracles import llrs_from_scores, precise, random_codebook, receive, relay_log_likelihood
from scipy.special import logsumexp

import shortblock as sb
from shortblock.links.fades import ImportanceSampledFades


def brute_force(y, words, at, rule, loops):
    """The likelihood averaged over the values `loops` of h_rr."""
    scores = []
    for h_rr in loops:
        heard = abs(at.h_sr) ** 2 + abs(h_rr) ** 2 if rule == "variable" else 1 + at.rsi_power
        alpha = (heard + at.noise_power) ** -0.5
        scores.append(relay_log_likelihood(y, words, alpha, at.h_sr, at.h_rd, h_rr, at.noise_power))
    return logsumexp(scores, 0)


@pytest.mark.parametrize(
    ("csi", "rule"), [("gain", "variable"), ("fading", "variable"), ("fading", "fixed")]
)
def test_exact_is_close_to_the_integral_and_closer_than_loop(csi, rule):
    code = sb.load(random_codebook(3, 5))
    _, (y, truth, _) = receive(code, sb.Link("relay", "genie", rule), 8, 3, blocks=24)
    link = sb.Link("relay", csi, rule).resolve()
    known = receive(code, link, 8, 3, blocks=24)[1].csi
    turns = np.exp(2j * np.pi * np.arange(24) / 24)
    sizes = np.sqrt(-np.log((np.arange(16) + 0.5) / 16) * 10**0.3)
    scores = []
    for block in range(24):
        at = truth.map(precise)[block]
        loops = np.outer([abs(at.h_rr)] if csi == "gain" else sizes, turns).ravel()
        scores.append(brute_force(precise(y)[block], precise(code.codebook), at, rule, loops))
    expected = torch.tensor(llrs_from_scores(scores)).sigmoid()

    def distance(receiver):
        llr = sb.load(code, receiver=receiver).for_link(link).decode(y, known)
        return float((llr.sigmoid() - expected).abs().mean())

    assert distance("exact") < 0.012
    assert distance("exact") < distance("loop") / 2


@pytest.mark.parametrize(
    ("name", "csi", "rule", "quality"),
    [
        ("bpsk+hamming", "genie", "variable", np.inf),
        ("bpsk+hamming", "gain", "variable", np.inf),
        ("bpsk+hamming", "fading", "variable", np.inf),
        ("bpsk+hamming", "fading", "variable", 0.5),
        ("bpsk+hamming", "fading", "fixed", np.inf),
        ("dbpsk+hamming", "none", "fixed", np.inf),
        ("dbpsk+hamming", "none", "variable", np.inf),
    ],
)
@pytest.mark.parametrize(("ebn0", "rsi"), [(10, 0), (30, 20)])
def test_rescaling_its_llrs_gains_under_a_percent_of_gmi(name, csi, rule, quality, ebn0, rsi):
    link = sb.Link("relay", csi, rule).resolve()
    modem = sb.load(name, receiver="exact").for_link(link)
    bits, (y, known, weight) = receive(
        modem, link, ebn0, rsi, 5000, quality, fades=ImportanceSampledFades()
    )
    margin = modem.decode(y, known) * (1 - 2 * bits)

    def gmi(scale):
        lost = torch.nn.functional.softplus(scale * margin).sum(1) / np.log(2)
        return float(modem.k - (lost * weight).mean())

    assert max(map(gmi, np.geomspace(0.3, 3, 25))) < 1.01 * gmi(1)


def test_exact_has_fewer_errors_than_loop_by_either_decision():
    link = sb.Link("relay").resolve()
    exact, loop = (sb.load("qpsk+hamming", receiver=r).for_link(link) for r in ("exact", "loop"))
    bits, (y, csi, _) = receive(exact, link, 30, 15, blocks=12_000)
    for decide in (lambda m: m.decode(y, csi) > 0, lambda m: m.decide(y, csi)):
        assert (decide(exact) != bits).sum() < 0.85 * (decide(loop) != bits).sum()


def test_it_is_the_default_for_a_bare_codebook():
    assert sb.load("qpsk+hamming", channel="relay").receiver_name == "exact"


@pytest.mark.parametrize(("csi", "ebn0", "rsi"), [("gain", 30, 20), ("fading", 10, 0)])
def test_a_shortlist_loses_little_against_rescoring_every_codeword(csi, ebn0, rsi):
    modem = sb.load("8psk+hamming", channel="relay", csi=csi)
    bits, (y, known, _) = receive(modem, modem.link, ebn0, rsi, blocks=2000)
    mixture = modem.active_receiver(known).mixture
    code = mixture.prepare(modem.codebook)
    listed, full = modem.decode(y, known), mixture(y, known, code)
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    assert ((listed > 0) != bits).sum() < 1.04 * ((full > 0) != bits).sum()
    assert loss(listed, bits) < 1.03 * loss(full, bits)
    same = (modem.decide(y[:400], known[:400]) == mixture.decide(y[:400], known[:400], code)).all(1)
    assert same.float().mean() > 0.97


def test_it_gains_from_knowing_the_powers_of_a_lopsided_link():
    told = sb.Link("relay", effects="relay_noise=10 gain_rd=-3").resolve()
    modem = sb.load("bpsk+hamming")
    bits, (y, known, _) = receive(modem, told, 20, 0, blocks=4000)
    ideal = sb.Link("relay").resolve()
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    ours, naive = (loss(modem.for_link(link).decode(y, known), bits) for link in (told, ideal))
    assert ours < 0.95 * naive
