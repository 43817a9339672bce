import json
from pathlib import Path

import numpy as np
import pytest
import safetensors

import shortblock as sb
from shortblock.io import sizes
from shortblock.simulation import store


@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("inspect big.csv", 128),
        ("inspect big.mat", 256),
        ("simulate qpsk --channel big.npy", 256),
        ("plot big.json -o ber.png", 64),
        ("simulate qpsk -o big.csv", 32),
        ("study big.toml -o out", 1),
    ],
)
def test_a_file_past_its_limit_is_refused_unread(refused, command, limit):
    with Path(next(word for word in command.split() if word.startswith("big."))).open("wb") as file:
        file.truncate(limit * 2**20 + 1)
    assert f"the limit is {limit}:" in refused(command)


def test_narrow_numbers_count_as_many_as_wide_ones(refused):
    np.lib.format.open_memmap("bytes.npy", "w+", np.uint8, (2**25 + 1,))
    assert "33,554,433 numbers" in refused("inspect bytes.npy")


def test_numbers_in_text_are_counted_before_they_are_parsed(refused, monkeypatch):
    monkeypatch.setattr(sizes, "TEXT_NUMBERS", 100)
    Path("wide.csv").write_text("x\n" + "-1.5e-3, " * 101)
    assert "101 numbers" in refused("inspect wide.csv")


def test_a_merge_never_makes_a_file_too_large_to_read(tmp_path, monkeypatch):
    files = [tmp_path / name for name in ("a.csv", "b.csv")]
    for path, modem in zip(files, ("bpsk", "qpsk"), strict=True):
        sb.simulate(modem, ebn0="0:1:5", max_blocks=1000, output=path)
    monkeypatch.setattr(store, "RESULT_BYTES", max(path.stat().st_size for path in files))
    with pytest.raises(sb.InputError, match="fewer files"):
        sb.merge(files, tmp_path / "both.csv")
    assert not (tmp_path / "both.csv").exists()


def test_a_models_header_is_strict_json(small_model, tmp_path):
    small_model.save(tmp_path / "model.safetensors")
    with safetensors.safe_open(tmp_path / "model.safetensors", "numpy") as file:
        header = json.loads(file.metadata()["shortblock"], parse_constant=pytest.fail)
    assert header["recipe"]["levels"][0][2] is None
