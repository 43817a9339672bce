import pytest
import torch
from purity import HostTraffic
from scipy.stats import norm

import shortblock as sb
from shortblock.core.adapters import trusted
from shortblock.core.random_streams import keyed_generator
from shortblock.designs.matched.comparison import standing
from shortblock.designs.matched.rivals import textbook_schemes
from shortblock.designs.request import TrainingRequest
from shortblock.modulation.power import Constraint

CLEAN = {"ebn0": 30, "rsi": -60, "precision": 0.04}


def trainer_of(**options):
    trainer = TrainingRequest.from_keywords(**options).plan("cpu")._trainer
    trainer.prepare()
    return trainer


def peak_db(modem):
    return float(10 * modem.sample_codewords().abs().square().max().log10())


def test_a_ratio_of_errors_agrees_with_closed_forms():
    trainer = trainer_of(channel="awgn", start="qpsk", ebn0=4)
    pam = sb.load([[-3], [-1], [3], [1]])
    found = standing(trainer, pam, sb.load("qpsk"), by_words=False)
    ebn0 = 10**0.4
    expected = 0.75 * norm.sf((0.8 * ebn0) ** 0.5) / norm.sf((2 * ebn0) ** 0.5)
    assert found.low < expected < found.high < 1.25 * found.low


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        (Constraint(), {"6xqpsk+6silent", "qpsk+tbcc-24-12-m6", "qpsk+golay"}),
        (Constraint(peak=0), {"12xbpsk", "qpsk+tbcc-24-12-m6", "qpsk+golay"}),
        (Constraint(real=True), {"12x2pam", "4pam+tbcc-24-12-m6"}),
    ],
)
def test_the_rivals_keep_to_the_limits_of_the_code(limits, expected):
    rivals = textbook_schemes(12, 12, sb.Link("relay", "fading").resolve(), limits)
    assert {rival.name for rival in rivals} == expected


def test_six_bits_in_one_use_match_64qam_without_rsi_and_beat_it_with():
    modem = sb.train(k=6, n=1)
    assert (modem.constraint.power, modem.receiver_name) == ("average", "informed")
    ours, qam = sb.simulate([modem, "64qam"], **CLEAN)
    assert ours.ber < 1.15 * qam.ber
    ours, qam = sb.simulate([modem, "64qam"], **CLEAN | {"rsi": 0})
    assert ours.ber < 0.85 * qam.ber
    # It still decodes from the hops alone.
    bits = torch.randint(2, (200, 6), generator=keyed_generator("bits")).float()
    decided = modem.decode(modem.encode(bits), sb.CSI(h_sr=1, h_rd=1)) > 0
    assert (decided != bits).float().mean() < 0.05


def test_a_start_that_training_spoils_is_kept():
    modem = sb.train(start="16qam", power="average", steps=20, learning_rate=1)
    torch.testing.assert_close(modem.codebook, sb.load("16qam").codebook)


def test_the_verdict_names_a_textbook_scheme_that_is_better():
    verdict = sb.train(k=4, n=1, power="block", steps=20).recipe["verdict"]
    assert verdict["rival"]["rival"] == "1x16psk"
    verdict = sb.train(k=8, n=7, steps=2, learning_rate=1e-6).recipe["verdict"]
    assert verdict["status"] == "beaten"


def test_a_code_for_bler_beats_hamming_on_the_relay(tmp_path):
    sb.train(k=8, n=7, objective="bler", steps=40).save(tmp_path / "m.safetensors")
    modems = [tmp_path / "m.safetensors", "qpsk+hamming"]
    ours, hamming = sb.simulate(modems, decision="codeword", **CLEAN)
    assert ours.bler_high < hamming.bler_low


def test_a_table_for_frames_keeps_its_peak_and_gets_the_frame_receiver():
    modem = sb.train(k=4, n=3, coherence=4, rsi=0, steps=4, batch_size=64)
    assert peak_db(modem) <= 3.001
    [point] = sb.simulate(modem, ebn0=30, rsi=0, max_blocks=2000)
    assert (point.receiver, point.coherence) == ("frame", 4)
    assert point.ber < 0.01


@pytest.mark.parametrize("channel", ["relay", "awgn"])
def test_real_codewords_stay_real_and_a_peak_holds(channel):
    quick = {"restarts": 0} if channel == "awgn" else {}
    modem = sb.train(channel=channel, k=3, n=4, real=True, peak=1, steps=10, **quick)
    assert not modem.codebook.imag.any()
    assert peak_db(modem) <= 1.001


@pytest.mark.parametrize(
    "options",
    [
        {"k": 4, "n": 4},
        {"k": 4, "n": 1},
        {"k": 4, "n": 3, "memory": 2, "objective": "bler", "peak": 2},
        {"channel": "awgn", "start": "16qam", "objective": "bler"},
        {"channel": "rayleigh", "k": 3, "n": 2, "objective": "distance", "peak": 2},
    ],
)
def test_a_step_neither_reads_back_nor_builds_tensors(options):
    trainer, generator = trainer_of(**options), keyed_generator("test")
    batches = trainer.batches(generator)
    trainer.modem.train()
    with trusted():
        trainer.loss(next(batches), generator)
        with HostTraffic() as traffic:
            trainer.loss(next(batches), generator).backward()
    assert traffic.reads == traffic.builds == []
