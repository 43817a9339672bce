import os
import signal
import threading

import pytest
import torch

from shortblock.compute import workers
from shortblock.compute.workers import LocalWorkers, process_map


def places(pool, subject, count=4):
    seen = []
    for _ in range(count):
        pool.submit(lambda outcome: seen.append(outcome()), getattr, subject, "place")
    pool.drain()
    return seen


def witness():
    class Witness:  # a local class travels whole, as one from a notebook does
        place = property(lambda self: (os.getpid(), torch.get_num_threads()))

    return Witness()


@pytest.mark.parametrize("forks", [True, False])
def test_processes_start_only_for_work_that_repays_them(forks, monkeypatch):
    if forks and not workers._forks():
        pytest.skip("this machine does not fork")
    monkeypatch.setattr(workers, "_forks", lambda: forks)
    with LocalWorkers(2) as pool:
        assert {process for process, _ in places(pool, witness())} == {os.getpid()}
        pool.expect(60)
        assert all(process != os.getpid() and n == 1 for process, n in places(pool, witness()))
        locked = witness()
        locked.lock = threading.Lock()
        assert places(pool, locked, 1)[0][0] == os.getpid()
    assert not any(process.is_alive() for process in pool.processes)


def test_a_map_keeps_its_order_and_reports_a_dead_worker(monkeypatch):
    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    assert process_map(lambda x: x * x, range(5), seconds=60) == [0, 1, 4, 9, 16]
    with pytest.raises(OSError, match="keep dying"):
        process_map(lambda _: os.kill(os.getpid(), signal.SIGKILL), range(2), seconds=60)
