import errno
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from shortblock.core.errors import InputError
from shortblock.io import locks
from shortblock.io.locks import BusyError, check_lockable, locked

KILLED = """
import os, pathlib, socket, sys
socket.gethostname = lambda name=socket.gethostname(): sys.argv[2] or name
from filelock import SoftFileLease
lease = SoftFileLease(sys.argv[1], lease_duration=0.3)
lease.acquire()
os._exit(9)
"""


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_writers_take_turns_where_flock_fails(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    path = tmp_path / "count"
    path.write_text("0")
    check_lockable(path)

    def add(_):
        with locked(path):
            path.write_text(str(int(path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(20)))
    assert path.read_text() == "20"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("host", ["", "another-node"])
def test_the_lock_of_a_killed_run_is_taken_over(tmp_path, monkeypatch, host):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.3)
    marker = tmp_path / ".r.csv.lease"
    subprocess.run([sys.executable, "-c", KILLED, marker, host], check=False)
    assert marker.exists()
    with locked(tmp_path / "r.csv", wait=10):
        pass
    assert not marker.exists()


def test_a_living_holder_keeps_its_lock_and_the_wait_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.9)

    def try_too():
        with locked(tmp_path / "r.csv", wait=1.2):
            pass

    with locked(tmp_path / "r.csv"), ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(try_too).exception(), BusyError)


def test_a_lock_that_cannot_be_made_is_refused_up_front(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot lock"):
        check_lockable(tmp_path / "file" / "r.csv")
