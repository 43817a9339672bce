"""Studies on real worker processes, and runs that are killed."""

import subprocess
import sys

import pytest
from distributed import Client, LocalCluster

import shortblock as sb
from shortblock.compute.workers import LocalWorkers
from shortblock.studies.folder import Folder
from shortblock.studies.runner import study

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}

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
        study(tmp_path / "mine.toml", tmp_path / "calm", shard="1/1", device="cpu")
        ours, calm = (Folder(tmp_path / name).points() for name in ("out", "calm"))
        assert len(calm) == 6
        assert {key: ours[key].samples for key in ours} == {key: calm[key].samples for key in calm}

    return check


def test_a_cluster_survives_a_killed_worker_and_simulates_as_one_process_does(tmp_path, armed):
    with LocalCluster(n_workers=1, **ON_LOOPBACK) as cluster, Client(cluster) as client:
        study(tmp_path / "mine.toml", tmp_path / "out", shard="1/1", cluster=client, device="cpu")
        assert client.status == "running"
        options = {"ebn0": [2, 6], "device": "cpu"}
        remote = sb.simulate("16qam", **options, cluster=cluster.scheduler_address)
    assert [r.samples for r in remote] == [r.samples for r in sb.simulate("16qam", **options)]
    armed()


def test_local_processes_survive_a_killed_worker(tmp_path, armed, monkeypatch):
    expect = LocalWorkers.expect
    monkeypatch.setattr(LocalWorkers, "expect", lambda self, _: expect(self, 60))
    study(tmp_path / "mine.toml", tmp_path / "out", shard="1/1", workers=2, device="cpu")
    armed()


def test_a_cluster_that_cannot_work_says_so_in_a_line(refused, monkeypatch):
    monkeypatch.setattr("shortblock.compute.cluster.SECONDS_TO_ANSWER", 0.3)
    with LocalCluster(n_workers=0, **ON_LOOPBACK) as cluster:
        address = cluster.scheduler_address
        assert "no workers" in refused("simulate bpsk --cluster", address)
        assert "certificates" in refused("simulate bpsk --cluster", address.replace("tcp", "tls"))
    assert "cannot reach" in refused("simulate bpsk --cluster", address)


def test_a_scheduler_without_shortblock_says_so_in_a_line(refused):
    script = """
import sys; sys.modules["shortblock"] = None
from distributed import LocalCluster
with LocalCluster(n_workers=1, processes=False, protocol="tcp", **%r) as cluster:
    print(cluster.scheduler_address, flush=True)
    sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script % ON_LOOPBACK], **pipes) as scheduler:
        address = scheduler.stdout.readline().decode().strip()
        assert "install that on its scheduler" in refused("simulate bpsk --cluster", address)


def test_a_run_resumes_after_kill_9_without_dask(tmp_path, armed):
    script = "import sys; sys.modules['distributed'] = None; import shortblock.cli as c; c.main()"
    command = [sys.executable, "-c", script, "study", "mine.toml", "-o", "out", "--workers", "1"]
    killed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert killed.returncode == -9
    assert "roughly" in killed.stderr
    assert "\x1b" not in killed.stderr
    assert len(list(tmp_path.glob("out/models/*.safetensors"))) == 1
    assert Folder(tmp_path / "out").points()
    study(tmp_path / "mine.toml", tmp_path / "out", shard="1/1", device="cpu")
    armed()
