import math

import numpy as np
import pytest
import torch

import shortblock as sb
from shortblock.core.labels import label_table, to_index
from shortblock.core.random_streams import keyed_generator
from shortblock.designs.matched.separation import separation_on
from shortblock.modulation.lattices import ball_cut, grid, near_origin, root_lattices
from shortblock.modulation.linear import linear_code
from shortblock.modulation.relabel import relabel
from shortblock.theory.uncoded import uncoded_rates

QUICK = {"restarts": 4, "steps": 60, "batch_size": 512}


def least_distance(points):
    """At unit mean energy per complex use."""
    points = torch.view_as_real(points).flatten(1) if points.is_complex() else points
    return float(torch.pdist(points).min() / (2 * points.square().mean()).sqrt())


@pytest.mark.parametrize(("dimensions", "kissing"), [(2, 6), (4, 24), (6, 72), (8, 240)])
def test_root_lattices_have_their_kissing_numbers(dimensions, kissing):
    lengths = near_origin(root_lattices(dimensions)[-1], 1000).square().sum(1)
    assert ((lengths - 2).abs() < 1e-9).sum() == kissing


@pytest.mark.parametrize(("n", "best"), [(1, 0.168), (2, 0.770)])
def test_lattice_cuts_are_the_best_known_packings(n, best):
    cut = ball_cut(root_lattices(2 * n)[0], 8, keyed_generator("cut"))
    assert least_distance(cut) == pytest.approx(best, abs=5e-4)


@pytest.mark.parametrize(("k", "length", "modulus", "hamming"), [(4, 8, 2, 4), (8, 16, 4, 6)])
def test_code_search_finds_hamming_and_nordstrom_robinson(k, length, modulus, hamming):
    code = linear_code(k, length, modulus, keyed_generator("code"))
    assert torch.pdist(code, 0).min() == hamming


def test_grid_is_gray_labelled():
    neighbours = torch.pdist(grid(7, 2)) < 1.01
    assert neighbours.sum() == 16 * 7 + 15 * 8
    assert torch.pdist(label_table(7), 0)[neighbours].max() == 1


def test_relabelling_finds_a_gray_code():
    points, generator = grid(4, 2), keyed_generator("labels")
    confusion = (torch.cdist(points, points) - 1).abs().lt(0.01).float()
    signs = 2 * label_table(4)[torch.randperm(16, generator=generator)] - 1
    found = relabel(confusion.expand(8, -1, -1), signs.expand(8, -1, -1), generator)
    assert (to_index(found > 0).sort().values == torch.arange(16)).all()
    assert min(float((confusion * torch.cdist(s, s, 0)).sum()) for s in found) == confusion.sum()


@pytest.mark.parametrize("fading", ["use", "block"])
def test_blind_separations_follow_the_bhattacharyya_coefficient(fading):
    words, noise = torch.randn(2, 3, 2, generator=keyed_generator("words")).double(), 0.2
    outer = [np.outer(c, c.conj()) for c in torch.view_as_complex(words).numpy()]
    a, b = (noise * np.eye(3) + (m * np.eye(3) if fading == "use" else m) for m in outer)
    det = np.linalg.det
    inverse = abs(det((a + b) / 2) / np.sqrt(det(a) * det(b)))
    expected = inverse ** (1 / 3) - 1 if fading == "use" else 4 * noise * (inverse - 1)
    apart = separation_on(sb.Link("rayleigh", "none", fading=fading))(words, words, noise)
    np.testing.assert_allclose(apart, [[0, expected], [expected, 0]], atol=1e-9)


@pytest.mark.parametrize(("power", "best"), [("block", 1.565), ("average", 1.607)])
def test_sixteen_points_reach_the_best_known_packing(power, best):
    modem = sb.train(channel="awgn", k=4, n=2, power=power, objective="distance", steps=600, seed=3)
    assert least_distance(modem.codebook) > 0.995 * best
    energies = modem.codebook.abs().square().sum(1)
    assert energies.mean() == pytest.approx(2, rel=1e-5)
    assert (energies.std() < 1e-5) == (power == "block")


def test_a_code_for_bler_beats_the_published_network_and_survives_saving(tmp_path):
    before = torch.get_rng_state()
    modem = sb.train(channel="awgn", k=4, n=2, objective="BLER", **QUICK)
    assert torch.equal(before, torch.get_rng_state())
    modem.save(tmp_path / "code.safetensors")
    assert torch.equal(sb.load(tmp_path / "code.safetensors").codebook, modem.codebook)
    [point] = sb.simulate(modem, ebn0=7.01, decision="codeword", precision=0.15)
    assert point.bler_high < 4.21e-3 / 2.4
    assert modem.recipe["settings"]["learning_rate"] > 0


def test_training_on_fades_finds_diversity():
    modem = sb.train(channel="rayleigh", k=4, n=2, **QUICK)
    [point] = sb.simulate(modem, ebn0=20, precision=0.15)
    assert point.ber_high < uncoded_rates("qpsk", 200, faded=True)[0] / 10


def test_training_without_csi_beats_a_differential_baseline():
    modem = sb.train(channel="rayleigh", k=4, n=8, csi="none", **QUICK)
    ours, theirs = sb.simulate([modem, "dbpsk+hamming"], ebn0=15, precision=0.04)
    assert (ours.csi, ours.fading) == (theirs.csi, theirs.fading) == ("none", "block")
    assert ours.ber_high < theirs.ber_low


def test_a_start_is_improved_and_keeps_its_labels():
    qam = sb.load("16qam").codebook
    modem = sb.train(channel="awgn", start="16qam", objective="bler", ebn0=10, steps=200)
    assert (modem.codebook - qam).abs().max() < 0.5
    [point] = sb.simulate(modem, ebn0=10, decision="codeword", precision=0.04)
    assert point.bler_high < uncoded_rates("16qam", 40)[1]


def test_a_packing_is_never_worse_than_its_start():
    modem = sb.train(channel="awgn", start="qpsk", objective="distance", steps=5, learning_rate=5)
    assert least_distance(modem.codebook) == pytest.approx(math.sqrt(2), rel=1e-6)


def test_an_interrupted_search_resumes_to_the_same_code(tmp_path):
    options = {"channel": "awgn", "k": 3, "n": 1, "objective": "distance", "steps": 40}
    options |= {"restarts": 4, "checkpoint": tmp_path / "run"}

    def interrupt(step):
        if step.step == 23:
            raise KeyboardInterrupt

    whole = sb.train(**options | {"checkpoint": None})
    with pytest.raises(KeyboardInterrupt):
        sb.train(**options, on_step=interrupt)
    assert torch.equal(sb.train(**options).codebook, whole.codebook)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 129}, "from 1 to 128"),
        ({"k": 13, "objective": "distance"}, "for tables"),
        ({"k": 40, "n": 4}, "no trellis carries"),
        ({"csi": "none", "fading": "use", "peak": 0}, "no peak of 0"),
        ({"objective": "distanse"}, "did you mean 'distance'"),
        ({"restarts": -1}, "restarts"),
        ({"k": 12, "restarts": 100}, "at most 4"),
        ({"objective": "distance", "batch_size": 64}, "leave batch_size out"),
        ({"csi": "none", "power": "block", "n": 1}, "average power"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.train(channel="rayleigh", **options)


def test_steps_that_spoil_a_code_are_undone():
    modem = sb.train(channel="awgn", start="16qam", steps=4, learning_rate=3)
    torch.testing.assert_close(modem.codebook, sb.load("16qam").codebook)


def test_a_trained_code_decodes_without_being_told_the_noise():
    modem = sb.train(channel="awgn", k=2, n=1, ebn0=3, steps=10, restarts=1)
    y = modem.codebook
    torch.testing.assert_close(modem.decode(y), modem.decode(y, sb.CSI(noise_power=10**-0.3 / 2)))
