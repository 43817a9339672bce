import pytest

import shortblock as sb
from shortblock.modems.catalogue import catalogue

CONSTANT = [name for name in catalogue() if name.endswith(("-cm", "-n24-nocsi"))]


@pytest.mark.parametrize("name", CONSTANT)
def test_these_codes_have_a_constant_modulus(name):
    assert (sb.load(name).sample_codewords().abs() - 1).abs().max() < 1e-4


def test_there_is_a_code_for_each_size_of_5g_control():
    modems = [sb.load(f"matched-{k}-n24-nocsi") for k in range(3, 12)]
    assert [(modem.k, modem.n) for modem in modems] == [(k, 24) for k in range(3, 12)]


def test_without_csi_four_antennas_gain_on_5g_under_its_best_receiver():
    modems = ["matched-11-n24-nocsi", "qpsk+small-32-11+8pilots"]
    ours, theirs = sb.simulate(modems, antennas=4, ebn0=2, decision="codeword", precision=0.15)
    assert ours.bler_high < theirs.bler_low


def test_the_code_for_frames_peaks_under_3_db():
    assert sb.load("matched-8-frames").codebook.abs().square().max() < 2
