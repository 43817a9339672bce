"""Curves in one call share a link, and a result is what its columns say."""

import pytest
import torch

import shortblock as sb

QUICK = {"ebn0": 20, "max_blocks": 1000}
CHANNEL = """
import torch
import shortblock as sb
from config import BURSTS

class Bursty(sb.Channel):
    def transmit(self, x, conditions, fades, generator):
        hit = torch.rand(x.shape, generator=generator) < BURSTS
        power = conditions.noise_power[:, None]
        return sb.Reception(x * (1 - 2 * hit), sb.CSI(noise_power=power), torch.ones(len(x)))
"""


def trained_for(link):
    modem = sb.load("matched-4")
    modem.link = link.resolve(modem.link)
    return modem


def test_a_baseline_takes_the_link_of_the_model_beside_it():
    model = trained_for(sb.Link(relay_gain="agc", effects="relay_saturation=3"))
    ours, soft, hard = sb.simulate([model, "qpsk:loop", "qpsk:hard"], **QUICK)
    for result in (soft, hard):
        assert (result.relay_gain, result.effects) == ("agc", "relay_saturation=3")
    assert (ours.csi, soft.csi, hard.csi) == ("fading", "fading", "fading")

    faded = trained_for(sb.Link("rayleigh", fading="block"))
    assert sb.simulate(["qpsk", faded], **QUICK)[0].fading == "block"


def test_what_the_models_do_not_share_is_named_in_the_table():
    models = [trained_for(sb.Link(effects=effect)) for effect in ("rician=3", "rician=9")]
    results = sb.simulate([*models, "qpsk:loop"], **QUICK)
    assert [result.effects for result in results] == ["rician=3", "rician=9", None]
    assert "rician=9" in repr(results)


def test_a_modem_that_only_has_llrs_is_not_said_to_decide_codewords():
    class Signs(sb.Modem):
        def encode(self, bits):
            return torch.complex(1 - 2 * bits, 0 * bits)

        def decode(self, y, csi):
            return -4 * y.real

    results = sb.simulate([Signs(2, 2), "qpsk"], decision="codeword", **QUICK)
    assert [result.decision for result in results] == ["bit", "codeword"]


def test_a_changed_constant_in_a_users_channel_gives_a_new_point(tmp_path):
    (tmp_path / "bursty.py").write_text(CHANNEL)
    options = {"channel": f"{tmp_path}/bursty.py:Bursty", "ebn0": 9, "output": tmp_path / "r.csv"}
    for rate in (0.001, 0.002, 0.001):
        (tmp_path / "config.py").write_text(f"BURSTS = {rate}\n")
        assert sb.simulate("bpsk", **options, precision=0.1)[0].ber == pytest.approx(rate, rel=0.2)
    assert len(sb.read_results(tmp_path / "r.csv")) == 2


def test_the_peak_to_average_power_is_a_column():
    results = sb.simulate(["qpsk", "16qam", "64qam"], **QUICK)
    assert [result.papr_db for result in results] == pytest.approx([0, 2.553, 3.680], abs=1e-3)
    assert "PAPR" in repr(results)


def test_two_curves_never_share_a_name():
    first, second = sb.load("qpsk"), sb.load(torch.tensor([1, -1, 2j, -2j]))
    second.name = "qpsk"
    assert "qpsk:exact #2" in repr(sb.simulate([first, second], **QUICK))


def test_results_stay_results():
    results = sb.simulate("bpsk", ebn0=[0, 1, 2], max_blocks=1000)
    assert repr(results[:1] + results[1:]) == repr(results)
