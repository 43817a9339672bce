"""The GLRT and the two searches of a learned receiver, against plain versions of them."""

import numpy as np
import pytest
import torch
from oracles import assert_llrs_close, precise, random_codebook, receive
from scipy.special import logsumexp

import shortblock as sb
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.labels import label_table
from shortblock.core.random_streams import complex_normal, keyed_generator
from shortblock.detection.bcjr import TrellisSearch
from shortblock.detection.likelihood import Belief
from shortblock.detection.search import TableSearch
from shortblock.modulation.trellis import Trellis


def least_squares_share(y, c):
    """What fitting y = a·d + g·c leaves, over what fitting y = a·d does."""
    d = np.r_[0, y[:-1]]
    left = [np.linalg.lstsq(np.stack(columns, 1), y)[1][0] for columns in ([d, c], [d])]
    return left[0] / left[1]


@pytest.mark.parametrize("n", [7, 12])
def test_the_glrt_finds_the_least_squares_fit(n):
    code = sb.load(random_codebook(4, n))
    _, (y, _, _) = receive(code, sb.Link("relay", "none", "fixed"), 25, 0, blocks=30)
    llr, noise = TableSearch(code.codebook).screen(SplitComplex.of(y), phase_known=False)
    shares = np.array(
        [[least_squares_share(b, c) for c in precise(code.codebook)] for b in precise(y)]
    )
    clear = llr.abs().amin(0).numpy() > 3
    assert clear.sum() > 15
    assert np.array_equal((llr.T > 0)[clear], label_table(4)[shares.argmin(1)][clear])
    before = [np.linalg.lstsq(np.r_[0, b[:-1]][:, None], b)[1][0] for b in precise(y)]
    expected = shares.min(1).clip(1e-4) * before / n
    np.testing.assert_allclose(noise[clear], expected[clear], rtol=0.03)


def belief_for(blocks, phase_known):
    values = {"noise": 0.5, "relay_noise": 0.3, "radius": 0.4, "angle": 1.0, "pole_variance": 0.2}
    values |= {"gain": 0.8, "gain_variance": 0.3, "occam": 0.0}
    return Belief(
        **{k: torch.full((blocks,), v) for k, v in values.items()}, phase_known=phase_known
    )


def test_the_screen_leaves_the_gradient_of_the_codewords_whole():
    y, gradients = SplitComplex.of(complex_normal((20, 5), keyed_generator(0))), []
    for screened in (False, True):
        codebook = sb.load(random_codebook(3, 5)).codebook.requires_grad_()
        search = TableSearch(codebook)
        if screened:
            with torch.no_grad():
                search.screen(y, phase_known=False)
        gradients += torch.autograd.grad(search.llrs(y, belief_for(20, False)).sum(), codebook)
    assert torch.equal(*gradients)


def trellis_code(k, n, memory, constant_modulus=True):
    """A random trellis code as a search, and its codebook."""
    trellis, generator = Trellis.spread(k, n, memory, pilot=False), keyed_generator(2)
    uses = [complex_normal((count,), generator) for count in trellis.branches]
    uses = [use.sgn() * (1 + t / n) if constant_modulus else use for t, use in enumerate(uses)]
    branches = (label_table(k) @ trellis.places()).long().T
    codebook = torch.stack([use[taken] for use, taken in zip(uses, branches, strict=True)], 1)
    return TrellisSearch(trellis, list(map(torch.view_as_real, uses)), constant_modulus), codebook


@pytest.mark.parametrize("phase_known", [True, False])
def test_a_trellis_that_never_merges_agrees_with_its_table(phase_known):
    trellis, codebook = trellis_code(6, 4, memory=8)
    table, belief = TableSearch(codebook), belief_for(64, phase_known)
    y = SplitComplex.of(codebook + complex_normal((64, 4), keyed_generator(1)))
    assert torch.equal(trellis.decide(y, belief), table.decide(y, belief))
    losses = (search.message_losses(y, belief, label_table(6)) for search in (trellis, table))
    assert_llrs_close(*losses)


def test_a_merging_trellis_decides_for_its_most_likely_message():
    search, codebook = trellis_code(6, 6, memory=2)
    y, belief = codebook + complex_normal((64, 6), keyed_generator(1)), belief_for(64, True)
    y = SplitComplex.of(y)
    losses = torch.stack(
        [search.message_losses(y, belief, b.expand(64, 6)) for b in label_table(6)]
    )
    np.testing.assert_allclose(logsumexp(-losses, 0), 0, atol=1e-4)
    assert torch.equal(search.decide(y, belief), label_table(6)[losses.argmin(0)] > 0)
    assert not torch.equal(search.decide(y, belief), search.llrs(y, belief) > 0)


@pytest.mark.parametrize("constant_modulus", [True, False])
@pytest.mark.parametrize("noise", [1e-9, 1e-2])
def test_a_trellis_estimates_the_noise_whatever_the_pole(constant_modulus, noise):
    search, codebook = trellis_code(8, 8, memory=3, constant_modulus=constant_modulus)
    generator = keyed_generator(3)
    pole = 0.6 * complex_normal((256,), generator)
    y = codebook + noise**0.5 * complex_normal((256, 8), generator)
    for t in range(1, 8):
        y[:, t] += pole * y[:, t - 1]
    found = search.screen(SplitComplex.of(y), phase_known=True)[1]
    assert found.quantile(0.95) < 1e-3 if noise < 1e-6 else 0.4 < found.median() / noise < 2
