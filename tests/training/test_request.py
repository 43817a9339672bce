"""A request is a value: it is planned, hashed and sent without being run."""

import pickle
import re
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest
import torch

import shortblock as sb
from shortblock.designs.autoencoder import trainer as autoencoder
from shortblock.designs.request import TrainingRequest
from shortblock.training import end_to_end

NET = """
import torch, shortblock as sb
SIZE = 1.0
class Net(sb.Modem):
    def __init__(self, k=2, n=2):
        super().__init__(k, n)
        self.gain = torch.nn.Parameter(torch.ones(()))
    def encode(self, bits):
        return 2 * bits - 1 + 0j
    def decode(self, y, csi):
        return SIZE * self.gain * (y if csi.h is None else y * csi.h.conj()).real
"""


def planned(**keywords):
    return TrainingRequest.from_keywords(**keywords).plan("cpu")


def interrupt(at):
    if at.epoch == 3:
        raise KeyboardInterrupt


def test_a_plan_says_what_the_run_does():
    request = TrainingRequest.from_keywords(design="vae", k=2, length=4, epochs=2, fading="block")
    with pytest.raises(FrozenInstanceError):
        request.seed = 1
    plan, steps = pickle.loads(pickle.dumps(request)).plan("cpu"), []
    untrained = plan.modem.codebook.clone()
    assert (plan.link.channel, plan.link.csi, plan.settings["beta"]) == ("rayleigh", "fading", 1e-4)
    assert plan.seconds() > 0
    assert torch.equal(plan.modem.codebook, untrained)
    modem = plan.run(steps.append)
    assert (len(steps), modem.link) == (plan.steps, plan.link)
    assert modem.recipe["settings"] == plan.settings
    assert torch.equal(modem.codebook, request.plan("cpu").run().codebook)


def test_the_hash_is_of_the_run_and_not_of_its_spelling():
    plain = planned(design="autoencoder", samples=100).identity
    spelt = {"k": 8, "channel": "RELAY", "csi": "fading", "epochs": 15, "rsi": "-60,-20,0,20"}
    assert planned(design="autoencoder", samples=100, **spelt).identity == plain
    changes = [{"seed": 1}, {"n": 6}, {"rsi": 0}, {"epochs": 2}, {"real": True}, {"duplex": "half"}]
    changed = {planned(design="autoencoder", samples=100, **one).identity for one in changes}
    assert len(changed | {plain}) == len(changes) + 1


def test_the_hash_follows_defaults_and_not_the_processor(monkeypatch):
    def identity():
        return planned(design="autoencoder", samples=100).identity

    before = identity()
    for fast in (True, False):
        monkeypatch.setattr(autoencoder, "has_fast_bfloat16", lambda _, fast=fast: fast)
        assert identity() == before
    monkeypatch.setitem(autoencoder._RECIPES, "rsi", ([25.0], [0.0], None))
    assert identity() != before


def test_the_hash_follows_a_trainers_revision(examples, monkeypatch):
    before = planned(design=f"{examples}/mynet.py:MyNet").identity
    assert planned(design=f"{examples}/mynet.py:MyNet").identity == before
    monkeypatch.setattr(end_to_end.EndToEnd, "revision", 99)
    assert planned(design=f"{examples}/mynet.py:MyNet").identity != before


@pytest.mark.parametrize("changed", ["gains", "code", "weights", "nothing"])
def test_a_checkpoint_resumes_only_while_its_files_are_the_same(changed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gains = np.random.default_rng(0).normal(size=(40, 2)) @ [1, 1j]
    np.save("office.npy", gains)
    Path("net.py").write_text(NET)
    start = sb.load("net.py:Net")
    start.save("start.safetensors")
    run = {"channel": "office.npy", "steps": 5, "batch_size": 16, "checkpoint": "run.checkpoint"}
    with pytest.raises(KeyboardInterrupt):
        sb.train("net.py:Net@start.safetensors", **run, on_step=interrupt)
    kept, steps = Path("run.checkpoint").read_bytes(), []
    if changed == "nothing":
        sb.train("net.py:Net@start.safetensors", **run, on_step=steps.append)
        assert steps[0].epoch == 3
        return
    if changed == "gains":
        np.save("office.npy", gains[:30])
    elif changed == "code":
        Path("net.py").write_text(NET.replace("SIZE = 1.0", "SIZE = 2.0"))
    else:
        start.gain.data += 1
        start.save("start.safetensors", overwrite=True)
    with pytest.raises(sb.InputError, match="not a checkpoint of this run"):
        sb.train("net.py:Net@start.safetensors", **run)
    assert Path("run.checkpoint").read_bytes() == kept


def test_a_modem_that_was_interrupted_in_place_resumes(examples, tmp_path):
    modem, steps = sb.load(f"{examples}/mynet.py:MyNet"), []
    run = {"steps": 40, "batch_size": 64, "rsi": -20, "checkpoint": tmp_path / "c"}
    with pytest.raises(KeyboardInterrupt):
        sb.train(modem, **run, on_step=interrupt)
    sb.train(modem, **run, on_step=steps.append)
    assert steps[0].epoch == 3


def test_a_released_checkpoint_is_refused_once_the_users_code_differs(tmp_path):
    stored = Path(__file__).parents[1] / "golden" / "0.1.0"
    (tmp_path / "c").write_bytes((stored / "own.checkpoint").read_bytes())
    louder = "\n_decode = Net.decode\nNet.decode = lambda self, y, csi: 2 * _decode(self, y, csi)\n"
    (tmp_path / "own.py").write_text((stored / "own.py").read_text() + louder)
    run = {"channel": "awgn", "steps": 100, "learning_rate": 0.03, "checkpoint": tmp_path / "c"}
    with pytest.raises(sb.InputError, match="not a checkpoint of this run"):
        sb.train(f"{tmp_path}/own.py:Net", **run)


def test_the_command_has_a_flag_for_each_keyword(cli):
    flags = set(re.findall(r"--([a-z0-9-]+)", cli("train --help").out))
    renamed = {"start": "from", "effects": "effect"}
    assert {renamed.get(key, key).replace("_", "-") for key in TrainingRequest.keywords()} <= flags
