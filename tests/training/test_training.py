import contextlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

import shortblock as sb
from shortblock.core import progress
from shortblock.core.errors import RunError
from shortblock.report.history import plot_history
from shortblock.training import checkpoint
from shortblock.training.end_to_end import EndToEnd
from shortblock.training.loop import _Run
from shortblock.training.trainer import Comparison
from shortblock.training.verdict import CollapseWarning

TINY = {
    "matched": {"k": 2, "n": 3, "steps": 12, "batch_size": 64},
    "autoencoder": {
        "k": 2,
        "n": 3,
        "samples": 1000,
        "epochs": 6,
        "patience": 3,
        "learning_rate": 1e-2,
        "encoder_widths": "16",
        "decoder_widths": "32",
    },
    "vae": {
        "k": 2,
        "channel": "rayleigh",
        "samples": 640,
        "validation_samples": 50,
        "length": 4,
        "epochs": 6,
        "width": 32,
    },
}


def flags(design):
    return " ".join(f"--{key.replace('_', '-')} {value}" for key, value in TINY[design].items())


class Uncoded(sb.Modem):
    """BPSK with a learned LLR size, whose last `ignored` bits repeat the first."""

    def __init__(self, k=4, ignored=0, size=0.0):
        super().__init__(k, k)
        self.ignored, self.size = ignored, torch.nn.Parameter(torch.tensor(size))

    def encode(self, bits):
        sent = torch.cat([bits[:, : self.k - self.ignored], *[bits[:, :1]] * self.ignored], 1)
        return 2 * sent - 1 + 0j

    def decode(self, y, csi):
        return self.size.exp() * y.real


def interrupt_at(step):
    def on_step(at):
        if at.step == step:
            raise KeyboardInterrupt

    return on_step


def test_matched_beats_the_hard_baseline_and_its_own_start(small_model):
    start = sb.train(k=4, n=4, steps=1, learning_rate=1e-9)
    modems = [small_model, start, "qpsk+hamming:hard"]
    trained, untrained, hard = sb.simulate(modems, ebn0=30, rsi=0)
    assert trained.ber_high < untrained.ber_low
    assert trained.ber < hard.ber / 5
    torch.testing.assert_close(small_model.codebook.abs().square().sum(1), torch.full((16,), 4.0))


def test_without_csi_it_decodes_from_y_alone():
    modem = sb.train(k=3, n=4, csi="none", steps=150, batch_size=256)
    assert modem.link == sb.Link("relay", "none", "fixed", "full")
    bits = torch.tensor([[0, 1, 1], [1, 0, 0]])
    assert torch.equal(modem.decode(-0.5j * modem.encode(bits)) > 0, bits > 0)


def test_the_seed_alone_decides_and_global_state_is_untouched():
    state, threads, steps = torch.get_rng_state(), torch.get_num_threads(), []
    options = {"k": 2, "n": 2, "steps": 5, "on_step": steps.append}
    first, again, other = (sb.train(seed=seed, **options) for seed in (1, 1, 2))
    rates = [sb.simulate(first, rsi=0, seed=seed, max_blocks=2000)[0].ber for seed in (1, 1, 2)]
    assert torch.equal(first.codebook, again.codebook)
    assert not torch.equal(first.codebook, other.codebook)
    assert rates[0] == rates[1] != rates[2]
    assert [(at.step, at.steps) for at in steps[:5]] == [(step, 5) for step in range(1, 6)]
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()


def test_a_misspelt_setting_is_named():
    with pytest.raises(sb.InputError, match="did you mean 'batch_size'"):
        sb.train(batchsize=3)


def test_validation_matches_closed_forms():
    # At Eb/N0 0 dB the exact LLR of BPSK is 4y, its BER 0.0786 and its capacity 0.7215 bits.
    modem = sb.train(Uncoded(size=1.386), channel="awgn", ebn0=0, steps=200, learning_rate=1e-6)
    last = modem.history[-1]
    assert last["mi"] == pytest.approx(4 * 0.7215, abs=0.09)
    assert last["ber"] == pytest.approx(0.0786, abs=0.009)
    assert last["validation_loss"] == pytest.approx(0.2785 * 0.6931, abs=0.016)
    verdict = modem.recipe["verdict"]
    assert (verdict["status"], verdict["codewords"]) == ("converged", {"all": [16, 16]})


def test_a_short_run_is_not_called_converged(small_model):
    assert "too short to tell" in small_model.recipe["verdict"]["findings"][0]


def test_a_loss_that_still_falls_fails_c1():
    small = TINY["autoencoder"] | {"epochs": 4, "learning_rate": 3e-3}
    verdict = sb.train("autoencoder", **small).recipe["verdict"]
    assert (verdict["status"], verdict["c1"], verdict["c2"]) == ("unconverged", False, True)
    assert "Raise --epochs" in verdict["findings"][0]


@pytest.mark.parametrize(("k", "scope"), [(4, "all"), (32, "sample")])
def test_an_ignored_bit_is_dead_and_fails_c2(k, scope):
    with pytest.warns(CollapseWarning, match=f"Dead bits: {k - 1} "):
        verdict = sb.train(Uncoded(k, ignored=1), channel="awgn", steps=2).recipe["verdict"]
    assert (verdict["status"], verdict["c2"], verdict["dead_bits"]) == ("collapsed", False, [k - 1])
    formed, labels = verdict["codewords"][scope]
    assert formed == (8 if k == 4 else labels - labels // 2 // 32)


@pytest.mark.filterwarnings("ignore::shortblock.training.verdict.CollapseWarning")
def test_codewords_are_counted_on_each_set():
    modem = sb.train("autoencoder", **TINY["autoencoder"] | {"k": 10, "n": 7, "epochs": 1})
    counts = modem.recipe["verdict"]["codewords"]
    assert counts["all"] == [1024, 1024]
    for name, draws in {"training": 800, "validation": 200}.items():
        expected = 1024 * (1 - (1 - 1 / 1024) ** draws)
        assert counts[name][0] == counts[name][1] == pytest.approx(expected, rel=0.08)


def test_a_collapsed_run_never_takes_the_name_of_a_good_one(cli):
    Path("m.safetensors").write_text("a good model")
    command = f"train --design autoencoder {flags('autoencoder')} --k 10 --n 1 -o m.safetensors"
    done = cli(command, "--force")
    assert done.status == 1
    assert all(words in done.out for words in ("verdict: collapsed", "C2 fails"))
    assert Path("m.safetensors").read_text() == "a good model"
    assert (
        sb.load("m.collapsed.safetensors", collapsed=True).recipe["verdict"]["status"]
        == "collapsed"
    )


def test_a_diverged_run_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_WRITES", 0)

    def spoil(at):
        if at.step == 3:
            at.modem.size.data.fill_(torch.nan)

    with pytest.raises(RunError, match="diverged at step 3"):
        sb.train(Uncoded(), channel="awgn", steps=3, on_step=spoil, checkpoint=tmp_path / "c")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("design", TINY)
def test_a_resumed_run_equals_an_unbroken_one_with_imperfect_csi(design, tmp_path):
    options = TINY[design] | {"csi_quality": "1,inf", "checkpoint": tmp_path / "c"}
    whole, steps = sb.train(design, **options), []
    assert {level[2] for level in whole.recipe["levels"]} == {1, None}
    with pytest.raises(KeyboardInterrupt):
        sb.train(design, **options, on_step=interrupt_at(whole.history[2]["step"] + 1))
    with pytest.raises(sb.InputError, match="not a checkpoint of this run"):
        sb.train(design, **options, seed=1)
    resumed = sb.train(design, **options, on_step=steps.append)
    assert steps[0].epoch == 4
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    for ours, theirs in zip(resumed.history, whole.history, strict=True):
        assert ours | {"seconds": 0} == theirs | {"seconds": 0}


def test_the_command_resumes_after_ctrl_c(cli, monkeypatch):
    command, epoch = f"train --design vae {flags('vae')} -o m.safetensors", _Run._epoch
    epochs = []

    def interrupted(run):
        epochs.append(len(run.history) + 1)
        if len(epochs) == 3:
            raise KeyboardInterrupt
        return epoch(run)

    monkeypatch.setattr(_Run, "_epoch", interrupted)
    stopped = cli(command)
    assert stopped.status == 130
    assert "resume from m.safetensors.checkpoint" in stopped.err
    assert "verdict" in cli(command).out
    assert epochs == [1, 2, 3, 3, 4, 5, 6]
    assert [path.name for path in Path().iterdir()] == ["m.safetensors"]


def test_early_stopping_keeps_the_best_epoch():
    options, seen = TINY["autoencoder"] | {"epochs": 50, "patience": 2}, {}
    modem = sb.train(
        "autoencoder", **options, on_step=lambda at: seen.update({at.epoch: at.modem.codebook.data})
    )
    best = min(modem.history, key=lambda row: row["validation_loss"])["epoch"]
    assert len(modem.history) == best + 2 < 50
    assert torch.equal(modem.codebook, seen[best])


def test_the_history_is_drawn_from_a_modem_or_its_file(small_model, tmp_path):
    small_model.save(tmp_path / "a$b$.safetensors")
    ax = plot_history([small_model, tmp_path / "a$b$.safetensors"], output=tmp_path / "h.png")
    drawn = [list(line.get_ydata()) for line in ax.lines]
    keys = ("validation_loss", "loss") * 2
    assert drawn == [[row[key] for row in small_model.history] for key in keys]
    assert (tmp_path / "h.png").stat().st_size > 10_000
    with pytest.raises(sb.InputError, match="no training history"):
        plot_history([sb.load("qpsk")])


@pytest.mark.parametrize("name", ["matched-8", "matched-16"])
def test_tempering_keeps_every_decision_and_gains_information_in_noise(name):
    tempered, raw = sb.load(name), sb.load(name)
    raw.tempering = None
    y = torch.randn(500, 7, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    csi = sb.CSI(h_sr=y[:, 0].flip(0), h_rd=y[:, 1].flip(0))
    assert torch.equal(tempered.decode(y, csi).sign(), raw.decode(y, csi).sign())
    ours, before = sb.simulate([tempered, raw], ebn0=0, rsi=0, max_blocks=8000)
    assert ours.mi > max(before.mi, 0) + 0.3


@pytest.mark.filterwarnings("ignore:verdict")
def test_llrs_are_calibrated_at_named_levels_too(tmp_path):
    sb.train(k=4, steps=20).save(tmp_path / "mixed.safetensors")
    mixed = sb.load(tmp_path / "mixed.safetensors")
    assert mixed.tempering is not None
    assert sb.train(start=mixed, steps=20, ebn0=10).tempering is not None


@pytest.mark.parametrize(("low", "status"), [(0.9, "converged"), (1.2, "beaten")])
def test_the_verdict_says_when_a_textbook_scheme_is_better(low, status, monkeypatch):
    found = Comparison("16qam", "BER", 1.3, low, 1.7)
    monkeypatch.setattr(EndToEnd, "compare", lambda *_: found)
    run = {"channel": "awgn", "ebn0": 0, "steps": 200, "batch_size": 8, "learning_rate": 1e-6}
    verdict = sb.train(Uncoded(size=1.386), **run).recipe["verdict"]
    assert (verdict["status"], verdict["rival"]["ratio"]) == (status, 1.3)
    assert "times that of 16qam" in verdict["findings"][-1]


def test_a_finished_model_outlives_its_folder(cli, monkeypatch):
    Path("out").mkdir()
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_WRITES", 0)
    epoch = _Run._epoch

    def without_the_folder(run):
        shutil.rmtree("out", ignore_errors=True)
        return epoch(run)

    monkeypatch.setattr(_Run, "_epoch", without_the_folder)
    done = cli(f"train --design vae {flags('vae')} -o out/m.safetensors")
    assert done.status == 1
    assert "the model is in m.rescued.safetensors" in done.err
    assert done.err.count("checkpoint out/m.safetensors.checkpoint is not written") == 1
    assert len(sb.load("m.rescued.safetensors").history) == 6


def test_a_closed_pipe_loses_no_model(cli, monkeypatch):
    def broken(_):
        raise BrokenPipeError

    with monkeypatch.context() as patch, contextlib.suppress(BrokenPipeError):
        for stream in (sys.stdout, sys.stderr):
            patch.setattr(stream, "write", broken)
        cli(f"train --design vae {flags('vae')} -o m.safetensors")
    assert len(sb.load("m.safetensors").history) == 6


def test_a_notebook_shows_a_progress_bar(monkeypatch):
    shown = []
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    monkeypatch.setattr(progress, "_notebook_bar", lambda: lambda _, *counts: shown.append(counts))
    sb.train(Uncoded(), channel="awgn", steps=3, batch_size=8)
    assert shown == [(1, 3), (2, 3), (3, 3)]
