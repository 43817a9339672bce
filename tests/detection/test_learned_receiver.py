"""The receivers of the catalogue's `matched` codes need no scale, and have no floor."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import assert_llrs_close, receive

import shortblock as sb

NAMES = ["matched-4", "matched-8", "matched-16", "matched-32"]
NAMES += ["matched-4-nocsi", "matched-8-nocsi", "matched-12-nocsi"]


@pytest.fixture(params=NAMES)
def modem(request):
    return sb.load(request.param)


def information(modem, ebn0, blocks):
    bits, (y, csi, _) = receive(modem, modem.link, ebn0, 0, blocks=blocks)
    lost = torch.nn.functional.softplus(modem.decode(y, csi) * (1 - 2 * bits))
    return modem.k - float(lost.sum(1).mean()) / np.log(2)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_llrs_do_not_depend_on_the_scale(modem, scale):
    _, (y, csi, _) = receive(modem, modem.link, 20, 0, blocks=300)
    scaled = csi if csi.h_rd is None else replace(csi, h_rd=scale * csi.h_rd)
    assert_llrs_close(modem.decode(scale * y, scaled), modem.decode(y, csi), 0.02)


def test_there_is_no_error_floor(modem):
    bits, (y, csi, _) = receive(modem, modem.link, 80, 0, blocks=2**20 // modem.k**2)
    # With one hop 30 dB down, these are the blocks that a floor comes from.
    weak = csi if csi.h_rd is None else replace(csi, h_rd=0.03 * csi.h_rd)
    assert ((modem.decode(0.03 * y, weak) > 0) != bits).any(1).sum() <= 1


def test_the_information_is_near_zero_in_noise_and_positive_above(modem):
    assert information(modem, -20, 4000) > -(0.003 if modem.coherent else 0.014) * modem.k
    assert information(modem, 10, 1000) > 0.18 * modem.k


def test_decisions_are_codewords_and_agree_with_sure_llrs(modem):
    _, (y, csi, _) = receive(modem, modem.link, 15, 0, blocks=500)
    llr, decided = modem.decode(y, csi), modem.decide(y, csi)
    sure = llr.abs().amin(1) > 5
    assert modem.decides_codewords
    assert torch.equal(decided[sure], llr[sure] > 0)
    assert not torch.equal(decided, llr > 0)


@pytest.mark.filterwarnings("ignore:verdict")
def test_a_model_trained_at_one_level_is_not_sure_of_noise():
    modem = sb.train(k=4, n=7, csi="none", ebn0=30, rsi=0, steps=150)
    assert information(modem, -20, 4000) > -0.1
    assert information(modem, 30, 1000) > 3
