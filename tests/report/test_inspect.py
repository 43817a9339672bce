import itertools
import json
import math

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

import shortblock as sb
from shortblock.modulation.distances import squared_distances
from shortblock.modulation.geometry import measure_geometry
from shortblock.modulation.information import measure_information


def random_codebook(k, n, seed=0):
    codebook = np.random.default_rng(seed).normal(size=(2**k, 2 * n)).view(complex)
    return codebook / np.sqrt(np.mean(abs(codebook) ** 2))


def test_tiles_hold_every_pair_once():
    codebook = random_codebook(5, 2)[:29]
    table = np.full((29, 29), np.inf)
    for down, across, tile in squared_distances(torch.tensor(codebook), size=8):
        table[down, across] = tile
    expected = cdist(codebook.view(float), codebook.view(float), "sqeuclidean")
    expected[np.tril_indices(29)] = np.inf
    np.testing.assert_allclose(table, expected, atol=1e-12)


@pytest.mark.parametrize(("k", "n"), [(1, 2), (4, 1), (11, 5)])
def test_geometry_against_the_definitions(k, n):
    codebook = random_codebook(k, n)
    found = measure_geometry(torch.tensor(7 * codebook))

    distance = cdist(codebook.view(float), codebook.view(float)) + np.diag([np.inf] * 2**k)
    norm = np.linalg.norm(codebook, axis=1)
    correlation = abs(codebook @ codebook.conj().T) / np.outer(norm, norm) - np.eye(2**k)
    np.testing.assert_allclose(found.nearest, distance.min(1))
    assert found.second_moment == pytest.approx(np.mean(norm**2) / distance.min() ** 2)
    assert found.kurtosis == pytest.approx(np.mean(norm**4) / np.mean(norm**2) ** 2)
    assert found.papr_db == pytest.approx(20 * np.log10(abs(codebook).max()))
    assert found.correlation == pytest.approx(correlation.max(), abs=1e-6)

    hamming = np.bitwise_count(np.arange(2**k)[:, None] ^ np.arange(2**k))
    for within in found.neighbourhoods:
        near = distance <= distance.min() * (1 + within.margin) * 1.001
        means = [
            row[inside].mean() for row, inside in zip(hamming, near, strict=True) if inside.any()
        ]
        assert within.hamming == pytest.approx(np.mean(means))
        assert within.neighbours == pytest.approx(near.sum(1).mean())


def test_16qam_has_its_textbook_figures():
    found = sb.inspect("16qam")
    assert (found.d_min, found.kurtosis) == pytest.approx((math.sqrt(0.4), 1.32))
    assert found.papr_db == pytest.approx(10 * math.log10(1.8), abs=1e-5)
    assert (found.neighbourhoods[0].neighbours, found.neighbourhoods[0].hamming) == (3, 1)


@pytest.mark.parametrize(
    ("share", "groups"), [(0, [[3, 700]]), (1e-4, [[3, 700]]), (0.999, [[3, 700]]), (1.001, [])]
)
def test_rounding_neither_hides_nor_invents_a_coincidence(share, groups):
    codebook = random_codebook(10, 7)
    codebook[3] *= 5  # large norms cancel worst
    codebook[700] = codebook[3]
    codebook /= np.sqrt(np.mean(abs(codebook) ** 2))
    gap = share * 0.01 * math.sqrt(7)
    codebook[700, 0] += gap
    found = measure_geometry(torch.tensor(codebook, dtype=torch.complex64))
    assert (found.coinciding, found.distinct) == (groups, 1024 - len(groups))
    assert found.d_min == pytest.approx(gap, abs=1e-6 if gap else 0, rel=1e-3)
    assert found.neighbourhoods[0].hamming == (3 ^ 700).bit_count()


def test_a_chain_of_near_neighbours_is_not_one_codeword():
    ring = torch.polar(torch.ones(1024), torch.arange(1024) * 2 * math.pi / 1024)[:, None]
    found = measure_geometry(ring, margins=())  # neighbours lie 0.006 apart
    assert found.coinciding[0] == [0, 1, 1023]
    assert found.distinct == 512


def quadrature(codebook, esn0_db, order):
    """MI and GMI by Gauss-Hermite quadrature of their definitions."""
    points = codebook.view(float) * 10 ** (esn0_db / 20)
    nodes, weights = np.polynomial.hermite.hermgauss(order)
    grid = np.array(list(itertools.product(range(order), repeat=points.shape[1])))
    noise, weight = nodes[grid], (weights[grid] / np.sqrt(np.pi)).prod(1)
    rows = np.arange(len(points))
    k = int(np.log2(len(rows)))
    mi = gmi = k
    for sent in rows:
        score = -cdist(points[sent] + noise, points, "sqeuclidean")
        whole = logsumexp(score, 1)
        mi -= weight @ (whole - score[:, sent]) / np.log(2) / len(rows)
        for bit in range(k):
            same = logsumexp(score[:, (rows ^ sent) >> bit & 1 == 0], 1)
            gmi -= weight @ (whole - same) / np.log(2) / len(rows)
    return mi, gmi


@pytest.mark.parametrize(("k", "n", "esn0_db", "order"), [(4, 1, 9.0, 40), (3, 2, 1.0, 11)])
def test_information_against_quadrature(k, n, esn0_db, order):
    codebook = random_codebook(k, n)
    found = measure_information(torch.tensor(codebook), esn0_db)
    assert (found.mi, found.gmi) == pytest.approx(quadrature(codebook, esn0_db, order), abs=6e-4)
    assert max(found.mi_error, found.gmi_error) < 5e-4


def test_information_at_the_extremes():
    twice = torch.tensor([[1], [1], [-1], [1j]])
    state = torch.get_rng_state()
    assert measure_information(twice, 100).mi == pytest.approx(1.5, abs=1e-5)
    assert measure_information(twice, -100).mi == pytest.approx(0, abs=1e-5)
    assert torch.equal(state, torch.get_rng_state())


def test_json_and_the_level_that_reaches_a_rate(cli):
    found = json.loads(cli("inspect qpsk --esn0 0.187 --reach 0.5 --json").out)
    assert (found["k"], found["n"], found["distinct"]) == (2, 1, 4)
    assert (found["d_min"], found["second_moment"]) == pytest.approx((math.sqrt(2), 0.5))
    # The Shannon limit of binary signalling at rate 1/2 is Eb/N0 0.187 dB.
    assert (found["mi"], found["gmi"]) == pytest.approx((1, 1), abs=2e-4)
    assert found["reach"]["mi_esn0_db"] == pytest.approx(0.187, abs=2e-3)


def test_coinciding_codewords_are_named_and_drawn(cli, tmp_path):
    (tmp_path / "$a_$.csv").write_text("1+1j\n-1\n1+1j\n-1j\n")
    done = cli("inspect $a_$.csv --layout rows --reach 0.9 -o picture.svg")
    assert "3 of 4" in done.out
    assert "00 (0), 10 (2)" in done.out
    assert "never" in done.out
    assert "coinciding" in (tmp_path / "picture.svg").read_text()
    found = json.loads(cli("inspect $a_$.csv --layout rows --json").out)
    assert (found["coinciding"], found["second_moment"]) == ([["00", "10"]], None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--esn0 nan", "esn0"), ("--reach 80", "share of k"), ("-o a.jpg", "picture format")],
)
def test_mistakes(refused, arguments, message):
    assert message in refused("inspect qpsk", arguments)
