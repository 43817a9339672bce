import base64
import csv
import errno
import io
import os
import re
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

import shortblock as sb
from shortblock.compute.cores import allotted_cores
from shortblock.core.errors import RunError
from shortblock.designs.plan import TrainingPlan
from shortblock.simulation.store import read_results
from shortblock.studies.catalogue import builtin_titles
from shortblock.studies.charts import render
from shortblock.studies.folder import Folder
from shortblock.studies.plans import Plans
from shortblock.studies.runner import checked_study, study
from shortblock.training.loop import DivergedError

TEXTBOOK = """
[simulate]
ebn0 = "0:2:4"
precision = 0.2

[[curve]]
vary = { modem = ["bpsk", "16qam"] }
"""
LEARNED = """
[train]
k = 2
n = 2
steps = 3
batch_size = 32

[simulate]
rsi = 0
max_blocks = 1000

[[model]]
name = "first"
seeds = 2

[[curve]]
model = "first"
"""


@pytest.fixture
def run(tmp_path):
    """Runs a study's text in one folder."""

    def call(text, **options):
        (tmp_path / "mine.toml").write_text(text, encoding="utf-8")
        return study(tmp_path / "mine.toml", tmp_path / "out", **options)

    return call


@pytest.fixture(autouse=True)
def blank_pictures(monkeypatch):
    """Drawing takes most of a small study's time."""
    monkeypatch.setattr("shortblock.studies.report.render", lambda _: {"png": b"", "pdf": b""})


@pytest.fixture
def real_pictures(blank_pictures, monkeypatch):
    monkeypatch.setattr("shortblock.studies.report.render", render)


@pytest.fixture
def stored(tmp_path):
    return lambda: {key: at.samples for key, at in Folder(tmp_path / "out").points().items()}


def samples_of(results):
    return {result.point: result.samples for result in results}


def test_a_study_measures_what_simulate_does_and_a_tighter_precision_adds_to_it(run, tmp_path):
    rough = run(TEXTBOOK).results
    assert samples_of(rough) == samples_of(
        sb.simulate(["bpsk", "16qam"], ebn0=[0, 2, 4], precision=0.2)
    )

    said, written = [], (tmp_path / "out/points/mine.csv").stat().st_mtime_ns
    assert run(TEXTBOOK, on_estimate=said.append).results == rough
    assert "stored already" in said[0]
    assert (tmp_path / "out/points/mine.csv").stat().st_mtime_ns == written

    fine = run(TEXTBOOK.replace("0.2", "0.05")).results
    assert samples_of(fine) == samples_of(sb.simulate(["bpsk", "16qam"], ebn0=[0, 2, 4]))


def test_a_file_may_have_any_marks_in_its_path(tmp_path, examples):
    (folder := tmp_path / "me@lab:2").mkdir()
    shutil.copy(examples / "mynet.py", folder / "net@v1.py")
    np.save(folder / "4x+a@b:c.npy", np.array([1, -1, 1j, -1j]))
    text = LEARNED.replace("seeds = 2", 'design = "net@v1.py:MyNet"')
    (folder / "mine.toml").write_text(text + '[[curve]]\nmodem = "4x+a@b:c.npy:loop"')
    results = study(folder / "mine.toml", tmp_path / "out").results
    assert [result.receiver for result in results] == ["own", "loop"]


def test_a_changed_default_trains_again(run, tmp_path, monkeypatch):
    text = '[[model]]\ndesign = "vae"\nk = 2\nn = 1\nepochs = 1\nsamples = 4'
    run(text, only="train")
    run(text, only="train")
    assert len(list(tmp_path.glob("out/models/*.safetensors"))) == 1
    monkeypatch.setattr("shortblock.training.trainer.Trainer.revision", 99)
    run(text, only="train")
    assert len(list(tmp_path.glob("out/models/*.safetensors"))) == 2


def test_a_baseline_joins_the_models_link_and_what_still_differs_is_named(run, tmp_path):
    text = (
        LEARNED.replace("seeds = 2", 'effects = "rician=3"')
        + '[[curve]]\nmodem = "qpsk:hard"\ncsi = "gain"\n'
    )
    text += '[[claim]]\nsays = "x"\nkind = "below"\nof.name = "first"\nthan.name = "qpsk:hard"'
    report = run(text)
    assert [result.effects for result in report.results] == ["rician=3"] * 2
    assert "CSI fading against CSI gain" in report.findings[0].evidence
    assert report.findings[0].origin != "paper"
    assert "qpsk:hard, CSI gain" in (tmp_path / "out/mine-quick/figure-1.csv").read_text()


def test_models_are_those_of_train_and_a_changed_one_reuses_nothing(run, tmp_path):
    report = run(LEARNED)
    direct = sb.train(k=2, n=2, steps=3, batch_size=32, seed=1)
    assert report.results[1].samples == sb.simulate(direct, rsi=0, max_blocks=1000)[0].samples

    renamed = run(
        LEARNED.replace('"first"', '"other"').replace(
            "steps = 3", 'STEPS = 3.0\ndesign = "Matched"'
        )
    )
    assert samples_of(renamed.results) == samples_of(report.results)
    assert len(list(tmp_path.glob("out/models/*.safetensors"))) == 2
    changed = run(LEARNED.replace("steps = 3", "steps = 4"))
    assert not samples_of(changed.results).keys() & samples_of(report.results).keys()


def test_the_spread_between_seeds_is_apart_from_the_interval(run, tmp_path):
    first, second = run(LEARNED).results
    [row] = csv.DictReader(io.StringIO((tmp_path / "out/mine-quick/figure-1.csv").read_text()))
    assert float(row["ber"]) == pytest.approx((first.ber + second.ber) / 2)
    assert float(row["seed deviation"]) == pytest.approx(statistics.stdev([first.ber, second.ber]))
    reach = ((first.ber_high - first.ber) ** 2 + (second.ber_high - second.ber) ** 2) ** 0.5 / 2
    assert float(row["95% high"]) - float(row["ber"]) == pytest.approx(reach)


def test_a_model_starts_from_the_one_of_its_seed(run):
    heir = '[[model]]\nname = "heir"\nstart = "first"\nseeds = 2\n[[curve]]\nmodel = "heir"'
    last = run(LEARNED + heir).tables["points"][-1]
    options = {"k": 2, "n": 2, "steps": 3, "batch_size": 32, "seed": 1}
    direct = sb.train(start=sb.train(**options), **options)
    assert last["ber"] == sb.simulate(direct, rsi=0, max_blocks=1000)[0].ber


def test_a_users_modem_travels_with_what_it_imports(run, tmp_path, examples):
    shutil.copy(examples / "mynet.py", tmp_path / "study_base.py")
    (tmp_path / "net.py").write_text("import study_base\nclass Net(study_base.MyNet): pass\n")
    text = LEARNED.replace("seeds = 2", 'design = "net.py:Net"')
    text += '[[model]]\nname = "heir"\nstart = "first"'
    assert [row["name"] for row in run(text).tables["models"]] == ["first", "heir"]

    before = checked_study(tmp_path / "mine.toml", "full").models
    assert sorted(before[0].call.digests) == ["train0/net.py", "train0/study_base.py"]
    with (tmp_path / "study_base.py").open("a") as file:
        file.write("WIDTH = 3\n")
    after = checked_study(tmp_path / "mine.toml", "full").models
    assert not {model.call.key for model in before} & {model.call.key for model in after}


def test_a_users_channel_travels_too(run, tmp_path):
    gains = np.random.default_rng(0).normal(size=(500, 2)) @ [1, 1j]
    np.save(tmp_path / "gains.npy", gains)
    text = '[train]\nchannel = "gains.npy"\nk = 2\nn = 2\n[[model]]\n'
    text += 'design = "vae"\nepochs = 1\nsamples = 4\n'
    text += '[[curve]]\nmodel = "vae"\nchannel = "gains.npy"\nebn0 = 5\nmax_blocks = 1000'
    [first] = run(text).results
    np.save(tmp_path / "gains.npy", gains[:400])
    assert run(text).results[0].point != first.point
    assert len(list(tmp_path.glob("out/models/*.safetensors"))) == 2


def test_shards_and_stages_add_up_to_the_whole(run, tmp_path, stored):
    text = LEARNED + '[[curve]]\nmodem = "bpsk"\nrsi = [-10, 0, 10]'
    with pytest.raises(sb.InputError, match="--only train first"):
        run(text, only="simulate")
    for number in (1, 2):
        assert run(text, only="train", shard=f"{number}/2") is None
        assert len(list(tmp_path.glob("out/models/*.safetensors"))) == number
    run(text, only="simulate", shard="1/2")
    assert not run(text, only="report").complete
    run(text, only="simulate", shard="2/2")
    assert [len(read_results(file)) for file in sorted(tmp_path.glob("out/points/*.csv"))] == [3, 2]
    report = run(text, only="report")
    assert report.complete
    assert stored() == samples_of(study(tmp_path / "mine.toml", tmp_path / "whole").results)


def test_two_runs_on_one_folder_train_each_model_once(tmp_path, monkeypatch):
    trained, train = [], TrainingPlan.run

    def counted(plan, *arguments):
        trained.append(plan.recipe)
        return train(plan, *arguments)

    monkeypatch.setattr(TrainingPlan, "run", counted)
    (tmp_path / "mine.toml").write_text(LEARNED)
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(study, tmp_path / "mine.toml", tmp_path / "out") for _ in range(2)]
    first, second = (samples_of(one.result().results) for one in runs)
    assert first == second
    assert sorted(given["seed"] for given in trained) == [0, 1]


def test_a_run_trains_other_models_before_it_waits_for_another_run(run, tmp_path):
    (tmp_path / "mine.toml").write_text(LEARNED)
    (folder := Folder(tmp_path / "out")).create()
    plans, busy = Plans(checked_study(tmp_path / "mine.toml", "full"), folder), ExitStack()
    busy.enter_context(folder.training_lock(plans.key(plans.study.models[0]), waits=False))
    order = []

    def watch(text, *_):
        if text.startswith("trained"):
            order.append(text[-1])
            busy.close()

    run(LEARNED, only="train", on_progress=watch)
    assert order == ["1", "0"]


def test_an_interrupted_training_resumes_to_the_same_model(run, tmp_path):
    seen = []

    def interrupt(text, done, total):
        if done > 0.9:
            raise KeyboardInterrupt

    text = LEARNED.replace("seeds = 2", "")
    with pytest.raises(KeyboardInterrupt):
        run(text, on_progress=interrupt)
    resumed = run(text, on_progress=lambda text, *_: seen.append(text))
    assert sum(text.startswith("training") for text in seen) == 1
    assert not list(tmp_path.glob("out/models/*.checkpoint"))
    assert samples_of(resumed.results) == samples_of(
        study(tmp_path / "mine.toml", tmp_path / "whole").results
    )


def test_a_full_disk_loses_nothing_that_was_stored(run, stored, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = samples_of(run(TEXTBOOK).results)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            run(TEXTBOOK.replace("0.2", "0.05"))
    assert stored() == before


def test_a_failed_training_leaves_the_rest_done(run, stored, monkeypatch):
    train = TrainingPlan.run

    def diverging(plan, *arguments):
        if plan.recipe["seed"] == 0:
            raise DivergedError(2)
        return train(plan, *arguments)

    monkeypatch.setattr(TrainingPlan, "run", diverging)
    with pytest.raises(RunError, match="seed=0: training diverged"):
        run(LEARNED)
    assert len(stored()) == 1


def test_accounting_keys_shift_and_group_as_closed_forms_say(run):
    text = '[[curve]]\nmodem = "bpsk"\nebn0 = 1\nuncharged_db = 3\ntogether = 4\nprecision = 0.02'
    [row] = run(text).tables["points"]
    assert (row["ebn0_db"], row["quoted_ebn0_db"], row["k"], row["n"]) == (4, 1, 4, 4)
    assert row["bler"] == pytest.approx(1 - (1 - 1.25e-2) ** 4, rel=0.04)


def test_quick_cuts_are_applied_and_listed(run):
    text = TEXTBOOK.replace("precision = 0.2", "precision = 0.2\nquick = { ebn0 = 0 }")
    quick, full = run(text), run(text, scale="full")
    assert (len(quick.results), len(full.results), full.cuts) == (2, 6, [])
    assert "ebn0 0 instead of 0:2:4" in quick.path.read_text()


def test_the_report_draws_stands_alone_and_keeps_names_as_text(run, real_pictures):
    name = "=<script>$x_{$"
    text = f'title = "<b>T</b>"\n[[curve]]\nname = "{name}"\nmodem = "qpsk"\nebn0 = [0, 20]\n'
    text += 'max_blocks = 1000\n[[geometry]]\nmodem = "16qam"'
    report = run(text)
    page = report.path.read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<b>" not in page
    assert all(link[:5] == "data:" for link in re.findall(r'(?:href|src)="([^#"]+)', page))
    files = dict(re.findall(r'download="mine-quick-(.*?)" href=".*?,(.*?)"', page))
    assert base64.b64decode(files["figure-1.pdf"]).startswith(b"%PDF")
    for table in ("results.csv", "points.csv", "figure-1.csv"):
        assert base64.b64decode(files[table]).decode().splitlines()[1].startswith(f"'{name}")
    assert report.tables["geometry"][0]["second_moment"] == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LEARNED.replace("steps", "stepz"), "train: unknown key 'stepz': did you mean 'steps'"),
        (LEARNED.replace("seeds", "seedz"), "model 1: unknown key 'seedz'"),
        (LEARNED.replace("seeds = 2", "quick.stepz = 2"), "model 1: unknown key 'stepz'"),
        (LEARNED.replace("seeds = 2", "epochs = 2"), "unknown setting of matched 'epochs'"),
        (LEARNED.replace("[[curve]]", "[[curves]]"), "did you mean 'curve'"),
        (LEARNED.replace('model = "first"', 'model = "frist"'), "unknown model 'frist'"),
        (LEARNED.replace("rsi = 0", "csi = 'perfect'"), "unknown csi 'perfect'"),
        (LEARNED.replace("k = 2", "k = 0"), "k must be a whole number"),
        (LEARNED + "[[model]]\nstart = 'first'\nseed = 7", "start 'first' fits 0 models"),
        (LEARNED + "modem = 'bpsk'", "give either model"),
        (TEXTBOOK + "output = 'elsewhere.csv'", "unknown key 'output'"),
        (TEXTBOOK.replace('"bpsk"', '"code.mat"'), "no such file"),
        (TEXTBOOK + "[[figure]]\ny = 'berr'", "figure 1: unknown column of points 'berr'"),
        (TEXTBOOK + "[[figure]]\nwhere.name = 'qam'", "no row with name = 'qam'"),
        (TEXTBOOK + "[[figure]]\nwhere.k = { mni = 1 }", "'mni'"),
        (TEXTBOOK + "[[claim]]\nsays = 'x'\nkind = 'below'", "claim 1: a claim of the kind below"),
        (TEXTBOOK + "[[claim]]\nkind = 'flat'", "the key 'says' is missing"),
        (TEXTBOOK + "vary = 3", "not valid TOML"),
        ("[[curve]]\nvary.modem = 'bpsk'", "vary.modem must be a list"),
        ("title = 'empty'", "nothing to do"),
    ],
)
def test_a_mistake_is_named_before_any_work(refused, tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    assert message in refused("study mine.toml -o out --scale full")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("relay-cis -o out", "did you mean 'relay-csi'"),
        ("relay-csi", "-o DIR"),
        ("relay-csi -o out --shard 0/4", "I from 1 to N"),
        ("relay-csi -o out --shard 1/4 --only report", "leave out --shard"),
        ("relay-csi -o out --workers 2 --cluster tcp://127.0.0.1:9", "leave it"),
        ("relay-csi -o out --cluster slurm", "tcp://"),
        ("vae-loss -o out --only report", "run it first"),
    ],
)
def test_bad_flags_are_refused(refused, flags, message):
    assert message in refused("study", flags)


@pytest.mark.parametrize("name", builtin_titles())
def test_a_built_in_study_is_a_file_like_any_other(cli, tmp_path, name):
    assert name in cli("study --list").out
    (tmp_path / "copy.toml").write_text(cli("study --show", name).out, encoding="utf-8")
    copied = checked_study("copy.toml", "full")
    assert copied.claims
    assert copied.figures
    assert "matched" in {model.labels["design"] for model in copied.models}


def test_built_in_studies_share_their_models():
    def keys(name):
        return {model.call.key for model in checked_study(name, "full").models}

    assert keys("relay-ldpc") < keys("relay-csi") | keys("relay-no-csi")
    shared = keys("vae-length") & (keys("vae-awgn") | keys("vae-rayleigh"))
    models = checked_study("vae-loss", "full").models
    assert {model.call.key for model in models if model.labels["seed"] == 0} <= shared


def test_a_schedulers_allotment_limits_the_cores(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allotted_cores() == 1
