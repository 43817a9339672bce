"""What release 0.1.0 stored opens whole, and takes new work where that is the same work."""

import json
import shutil

import numpy as np
import pytest
import torch
from golden.cases import CHECKPOINTS, MESSAGE, MODELS, POINTS, STORED, model

import shortblock as sb

BLOCKS = np.load(STORED / "blocks.npz")
IDS = json.loads((STORED / "points.json").read_text())
# Points that now measure something else, so their stored samples must not be added to.
MOVED = {
    "matched-8": "its receiver was refitted to be free of scale",
    "model-own": "an id now covers all of a user's code, and the old one did not",
    "own-channel": "likewise",
}


def copied(name, folder):
    copy = shutil.copytree if (STORED / name).is_dir() else shutil.copy
    return copy(STORED / name, folder / name)


@pytest.mark.parametrize("name", sorted({key.split("/")[0] for key in BLOCKS}))
def test_a_model_keeps_its_codewords_and_decodes_them(name):
    modem = sb.load(model(name) if name in MODELS else name)
    bits, x, y, llr = (BLOCKS[f"{name}/{part}"] for part in ("bits", "x", "y", "llr"))
    np.testing.assert_allclose(modem.encode(bits), x, atol=2e-5)
    known = {"h_sr": 1, "h_rd": 0.8} if modem.link.channel == "relay" else {"h": 0.7}
    now = modem.decode(y, sb.CSI(**known, noise_power=0.02))
    if name.startswith("matched"):  # whose receiver may improve
        assert ((now > 0) != bits).sum() <= ((llr > 0) != bits).sum()
    else:
        np.testing.assert_allclose(now, llr, rtol=1e-3, atol=1e-3)
    assert modem.history
    assert modem.recipe["verdict"]["status"]


@pytest.mark.parametrize("name", POINTS)
def test_a_stored_point_keeps_its_id_and_counts_and_takes_new_samples(name, tmp_path):
    modem, options = POINTS[name]
    options = options | {"precision": 1e-3, "device": "cpu"}
    path = copied("results.csv", tmp_path)
    before = {result.point: result for result in sb.read_results(path)}
    stored = before[IDS[name]]
    [again] = sb.simulate(modem, **options, max_blocks=2000)
    [more] = sb.simulate(modem, **options, max_blocks=3000, seed=1, output=path)
    after = {result.point: result for result in sb.read_results(path)}
    if name in MOVED:
        assert again.point != stored.point
        assert after[stored.point] == stored
        return
    assert again.point == more.point == stored.point
    # Rounding may tip a decision or two.
    assert again.bit_errors == pytest.approx(stored.bit_errors, abs=3, rel=0.01)
    assert again.mi == pytest.approx(stored.mi, rel=0.01)
    assert after.keys() == before.keys()
    assert after[stored.point].tally[0, False] == stored.tally[0, False]
    assert after[stored.point].blocks == 3000


def test_result_files_merge(tmp_path):
    files = [STORED / "results.csv", STORED / "results.json"]
    merged = {result.point: result for result in sb.merge(files, tmp_path / "all.csv")}
    assert merged.keys() == set(IDS.values())
    assert merged[IDS["awgn"]].blocks == 3000


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_resumes(name, tmp_path):
    steps = []
    path = copied(f"{name}.checkpoint", tmp_path)
    resumed = sb.train(**MODELS[name], device="cpu", checkpoint=path, on_step=steps.append)
    assert 1 < steps[0].step <= CHECKPOINTS[name]
    torch.testing.assert_close(resumed.codebook, sb.load(model(name)).codebook, atol=0.02, rtol=0)


def test_a_study_folder_lacks_nothing(tmp_path):
    folder, said = copied("study", tmp_path), []
    report = sb.study(STORED / "study.toml", folder, device="cpu", on_estimate=said.append)
    assert "everything is stored already" in said[0]
    stored = sb.read_results(STORED / "study" / "points" / "study.csv")
    assert {at.samples for at in report.results} == {at.samples for at in stored}


@pytest.mark.parametrize("recording", ["sent.cf32", "relayed.sigmf", "plain.npy"])
def test_a_recording_decodes(recording, tmp_path):
    outer = {"outer": "ldpc", "outer_k": 400, "outer_n": 1200}
    modem, options = ("16qam", {}) if recording == "plain.npy" else ("matched-8", outer)
    sb.decode_file(modem, STORED / recording, tmp_path / "copy", **options)
    assert (tmp_path / "copy").read_bytes() == MESSAGE
