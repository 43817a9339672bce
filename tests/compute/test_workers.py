import operator
import os
import signal
import threading

import pytest
import torch

from shortblock.compute import workers
from shortblock.compute.workers import LocalWorkers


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


def test_each_job_gets_its_own_result_and_dying_workers_are_reported():
    def mapped(function, count):
        found = {}
        with LocalWorkers(2) as pool:
            pool.expect(60)
            for x in range(count):
                pool.submit(lambda got, x=x: found.update({x: got()}), operator.call, function, x)
            pool.drain()
        return [found[x] for x in range(count)]

    assert mapped(lambda x: x * x, 5) == [0, 1, 4, 9, 16]
    with pytest.raises(OSError, match="keep dying"):
        mapped(lambda _: os.kill(os.getpid(), signal.SIGKILL), 2)
