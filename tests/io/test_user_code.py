import importlib
import pickle
import shutil
import subprocess
import sys

import pytest

import shortblock as sb
from shortblock.io.user_code import load_class, load_function, pickled
from shortblock.io.user_identity import code_digest

NET = """
import shortblock as sb
import config
from parts.sizes import N

class Net(sb.Modem):
    def __init__(self):
        super().__init__(config.K, N)

    def late(self):
        from parts import late
        return late.TEXT
"""


def folder_with(folder, k):
    (folder / "parts").mkdir(parents=True)
    (folder / "net.py").write_text(NET)
    (folder / "config.py").write_text(f"K = {k}\n")
    (folder / "parts/sizes.py").write_text("from .base import N\n")
    (folder / "parts/base.py").write_text("N = 5\n")
    late = "from pathlib import Path\nTEXT = (Path(__file__).parent / 'data.txt').read_text()"
    (folder / "parts/late.py").write_text(late)
    (folder / "parts/data.txt").write_text("here")
    return f"{folder}/net.py:Net"


def test_each_folder_has_its_own_neighbours_and_an_edit_is_seen_at_once(tmp_path):
    first, second = folder_with(tmp_path / "a", 2), folder_with(tmp_path / "b", 3)
    old = load_class(first, sb.Modem)
    assert (old().k, old().n, old().late(), load_class(second, sb.Modem)().k) == (2, 5, "here", 3)
    assert "config" not in sys.modules
    assert code_digest(old()) == code_digest(load_class(first, sb.Modem)())
    (tmp_path / "a/config.py").write_text("K = 4\n")
    new = load_class(first, sb.Modem)
    assert (old().k, new().k) == (2, 4)
    assert code_digest(old) != code_digest(new)


def test_a_hash_is_of_the_code_that_runs_and_not_of_its_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "digest_levels.py").write_text("RARE = 0.001\n")
    (tmp_path / "digest_user.py").write_text(
        "from digest_levels import RARE\ndef burst(x):\n    return [RARE * one for one in x]\n"
    )
    module = importlib.import_module("digest_user")
    before = code_digest(module.burst)
    (tmp_path / "digest_levels.py").write_text("RARE = 0.02\n")
    assert code_digest(module.burst) == before
    module.RARE = 0.02
    assert code_digest(module.burst) != before


def test_a_class_reaches_a_process_that_lacks_its_folder(tmp_path):
    modem = load_class(folder_with(tmp_path / "a", 2), sb.Modem)()
    data = pickled(modem, {tmp_path / "a/parts/data.txt": b"sent"})
    assert type(pickle.loads(data)) is type(modem)
    shutil.rmtree(tmp_path / "a")
    script = "import pickle, sys; m = pickle.load(sys.stdin.buffer); print(m.k, m.late())"
    done = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert done.stdout.split() == [b"2", b"sent"], done.stderr


def test_a_missing_name_lists_what_the_file_has(tmp_path):
    (tmp_path / "losses.py").write_text("def focal(llr, bits): return 7\n")
    assert load_function(f"{tmp_path}/losses.py:focal")(0, 0) == 7
    with pytest.raises(sb.InputError, match="no function named 'hinge'; it has focal"):
        load_function(f"{tmp_path}/losses.py:hinge")
