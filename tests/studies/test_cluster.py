"""Studies on real worker processes, and runs that are killed."""

import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from shortblock.studies.folder import Folder
from shortblock.studies.runner import study
from shortblock.studies.workers import local_client

# The first worker to decode this modem's full chunk dies in the middle of the point.
MODEM = """
import os, signal
from pathlib import Path
import torch
import shortblock as sb

class Fatal(sb.Modem):
    def __init__(self):
        super().__init__(1, 1)
        self.size = torch.nn.Parameter(torch.ones(()))

    def encode(self, bits):
        return (2 * bits - 1).to(torch.complex64)

    def decode(self, y, csi):
        fuse = Path({fuse!r})
        if len(y) == 3000 and fuse.exists():
            fuse.rename(fuse.with_suffix(".blown"))
            os.kill(os.getpid(), signal.SIGKILL)
        return self.size * y.real
"""
STUDY = """
[simulate]
precision = 0.1
ebn0 = [0, 2, 4]

[[model]]
name = "mine"
design = "fatal.py:Fatal"
channel = "awgn"
steps = 2

[[curve]]
modem = "qpsk"

[[curve]]
model = "mine"
"""


@pytest.fixture
def armed(tmp_path):
    """A study whose modem kills its process once. Afterwards it must equal an undisturbed run."""
    (tmp_path / "fatal.py").write_text(MODEM.format(fuse=str(tmp_path / "fuse")))
    (tmp_path / "mine.toml").write_text(STUDY)
    (tmp_path / "fuse").touch()

    def check():
        assert (tmp_path / "fuse.blown").exists()
        study(tmp_path / "mine.toml", tmp_path / "calm", shard="1/1")
        ours, calm = (Folder(tmp_path / name).points() for name in ("out", "calm"))
        assert len(calm) == 6
        assert {key: ours[key].samples for key in ours} == {key: calm[key].samples for key in calm}

    return check


def test_a_local_cluster_is_private_and_survives_a_killed_worker(tmp_path, armed):
    with local_client(2) as client:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [one for process in processes for one in process.net_connections()]
        assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}
        assert client.scheduler.address.startswith("tls://127.0.0.1")
        pages = client.cluster.scheduler.http_server
        with pytest.raises(HTTPError, match="404"):
            build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{pages.port}/health")
        study(tmp_path / "mine.toml", tmp_path / "out", shard="1/1", cluster=client)
        assert client.status == "running"
    armed()


def test_a_run_resumes_after_kill_9_without_dask(tmp_path, armed):
    script = "import sys; sys.modules['distributed'] = None; import shortblock.cli as c; c.main()"
    command = [sys.executable, "-c", script, "study", "mine.toml", "-o", "out"]
    killed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert killed.returncode == -9
    assert "roughly" in killed.stderr
    assert "\x1b" not in killed.stderr
    assert len(list(tmp_path.glob("out/models/*.safetensors"))) == 1
    assert Folder(tmp_path / "out").points()
    study(tmp_path / "mine.toml", tmp_path / "out", shard="1/1")
    armed()
