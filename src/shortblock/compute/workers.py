"""Where jobs run. Workers on this machine start as processes only once there is work for them."""

import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from concurrent.futures import ProcessPoolExecutor as ForkingExecutor
from contextlib import suppress
from functools import lru_cache, partial
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

import torch

from shortblock.compute.cores import allotted_cores
from shortblock.compute.devices import describe_device
from shortblock.compute.host import keep_freed_memory
from shortblock.core.errors import RunError
from shortblock.io.user_code import pickled

Outcome = TypeVar("Outcome")
Done: TypeAlias = Callable[[Callable[[], Any]], object]
"""Is given a function that returns the job's result, or raises its error."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_RESTARTS = 3


class Workers(ABC):
    """Runs jobs, each a function of a `subject` that many jobs share and that travels once."""

    device: torch.device

    @property
    @abstractmethod
    def count(self) -> int:
        """How many jobs can run at once, now."""

    @abstractmethod
    def describe(self) -> str:
        """Where they run, in words."""

    def expect(self, seconds: float) -> None:  # noqa: B027
        """Take note of about `seconds` of work on one core, which could be shared out."""

    @abstractmethod
    def submit(self, done: Done, job: Callable[..., Any], subject: object, *arguments: Any) -> None:
        """Queue `job(subject, *arguments)`."""

    @abstractmethod
    def wait(self) -> bool:
        """Finish a job, and call its `done` in this thread. False if no job is left."""

    @abstractmethod
    def close(self) -> None: ...

    def drain(self) -> None:
        while self.wait():
            pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def usable_cores() -> int:
    """torch's thread count, within what a scheduler allots. A daemon may start no process."""
    if multiprocessing.current_process().daemon:
        return 1
    return min(torch.get_num_threads(), allotted_cores())


class _Job(NamedTuple):
    done: Done
    function: Callable[..., Any]
    subject: object
    arguments: tuple[Any, ...]


class LocalWorkers(Workers):
    """This process at first, and then `most` one-thread processes if the work lasts.

    Two processes run 1.9 times as fast as one, where two threads, which share the interpreter
    lock, run 1.4 times.
    """

    def __init__(self, most: int | None = None, device: torch.device | None = None) -> None:
        self.device = device or torch.device("cpu")
        self.most = most or (usable_cores() if self.device.type == "cpu" else 1)
        self.queue: deque[_Job] = deque()
        self.running: dict[Future[Any], _Job] = {}
        self.pool: Executor | None = None
        self.deaths = 0
        self.processes: set[BaseProcess] = set()
        self.files: dict[int, tuple[object, Path | None]] = {}

    @property
    def count(self) -> int:
        return 1 if self.pool is None else self.most

    def describe(self) -> str:
        return describe_device(self.device) + f", in up to {self.most} processes" * (self.most > 1)

    def expect(self, seconds: float) -> None:
        if self.pool is None and self.most > 1 and seconds > (0.5 if _forks() else 4.0):
            self.folder = tempfile.TemporaryDirectory(prefix="shortblock-")
            self.others = set(multiprocessing.active_children())
            self.pool = _executor(self.most)

    def submit(self, done: Done, job: Callable[..., Any], subject: object, *arguments: Any) -> None:
        self.queue.append(_Job(done, job, subject, arguments))

    def wait(self) -> bool:
        while self.queue and len(self.running) < 2 * self.most:
            job = self.queue.popleft()
            if self.pool is None or (file := self._file_of(job.subject)) is None:
                job.done(partial(job.function, job.subject, *job.arguments))
                return True
            try:
                self.running[self.pool.submit(_run, job.function, file, *job.arguments)] = job
            except BrokenExecutor:
                self.queue.appendleft(job)
                self._restart()
            self.processes = set(multiprocessing.active_children()) - self.others
        if not self.running:
            return False
        finished = wait(self.running, return_when=FIRST_COMPLETED).done
        future = next(one for one in self.running if one in finished)
        if isinstance(future.exception(), BrokenExecutor):
            self._restart()
        else:
            self.running.pop(future).done(future.result)
        return True

    def close(self) -> None:
        if self.pool is None:
            return
        for process in self.processes if self.running else ():
            process.terminate()
        self.pool.shutdown()
        self.folder.cleanup()

    def _restart(self) -> None:
        """One dead process takes the pool with it, so every job under way runs again."""
        self.deaths += 1
        if self.deaths > _RESTARTS:
            raise OSError("worker processes keep dying: if they lack memory, lower --workers")
        self.queue.extendleft(reversed(self.running.values()))
        self.running.clear()
        self.pool = _executor(self.most)

    def _file_of(self, subject: object) -> Path | None:
        """Where the processes find `subject`; None if it must stay in this one."""
        if id(subject) not in self.files:
            file = None
            if getattr(subject, "travels", True):
                # A user's modem may hold a lock, a socket or an open file.
                with suppress(pickle.PicklingError, TypeError, ValueError, RuntimeError):
                    data = pickled(subject)
                    (file := Path(self.folder.name, str(len(self.files)))).write_bytes(data)
            self.files[id(subject)] = subject, file
        return self.files[id(subject)][1]


def _forks() -> bool:
    """A fork starts in milliseconds, with torch loaded. CUDA's threads do not survive one."""
    return sys.platform == "linux" and not torch.cuda.is_available()


def _executor(count: int) -> Executor:
    if _forks():
        return ForkingExecutor(count, multiprocessing.get_context("fork"), _start, (os.getpid(),))
    # Unlike multiprocessing's own spawn, loky does not run the caller's script again.
    from loky import ProcessPoolExecutor

    pool: Executor = ProcessPoolExecutor(
        count, initializer=_start, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    return pool


def _start(parent: int) -> None:
    torch.set_num_threads(1)
    keep_freed_memory()
    # Ctrl-C reaches every process of a terminal. The run that owns the workers ends them.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def _run(job: Callable[..., Outcome], file: Path, *arguments: Any) -> Outcome:
    try:
        # As an interrupt, the signal lets a training write its checkpoint.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        return job(_subject(file), *arguments)
    except KeyboardInterrupt:
        os._exit(130)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@lru_cache(maxsize=16)
def _subject(file: Path) -> object:
    return unpickled(file.read_bytes())


def unpickled(data: bytes) -> object:
    """What the run that owns this worker sent it."""
    try:
        return pickle.loads(data)
    except (ImportError, AttributeError) as error:
        raise RunError(
            f"a worker cannot rebuild its job ({error}): name your class as FILE.py:CLASS, or "
            "install its module there"
        ) from error
