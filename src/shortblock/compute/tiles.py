"""Cutting a batch of blocks into runs, and giving each core runs of its own."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

Item = TypeVar("Item")
Done = TypeVar("Done")

# Each worker holds the interpreter lock for about a fifth of its time.
_MAX_WORKERS = 4
_worker = threading.local()


def tiles(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `count` rows. An exported graph takes them at once."""
    if torch.compiler.is_exporting() or count <= size:
        return [slice(None)]
    return [slice(start, start + size) for start in range(0, count, size)]


def in_batches(work: Callable[[slice], Tensor], batch: Tensor, size: int) -> Tensor:
    """`work` on runs of at most `size` rows of `batch`, joined along the first axis.

    Receivers make many short passes over data in cache. torch's own threads split each pass, so
    the data moves between cores and two run no faster than one. Whole runs do not have that cost.
    """
    count = batch.shape[0]
    if torch.compiler.is_exporting() or count <= (size // 4 if batch.is_cpu else size):
        return work(slice(None))
    pairs = -(-count // (2 * size))
    runs = tiles(count, -(-count // (2 * pairs)))
    return torch.cat(parallel_map(work, runs) if batch.is_cpu else [work(run) for run in runs])


def worker_count() -> int:
    """How many pieces of work `parallel_map` takes at once, within torch's thread count."""
    return 1 if hasattr(_worker, "ready") else min(_threads(), _MAX_WORKERS)


def parallel_map(work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
    """`work` on each item, on threads that each have their share of the cores."""
    if worker_count() == 1 or len(items) == 1:
        return [work(item) for item in items]
    gradients = torch.is_grad_enabled()

    def in_callers_mode(item: Item) -> Done:
        with torch.set_grad_enabled(gradients):
            return work(item)

    return list(_pool(_threads(), os.getpid()).map(in_callers_mode, items))


@contextmanager
def keeping_to_one_core() -> Iterator[None]:
    """Run torch's own passes on this thread alone, and leave the other cores to `parallel_map`.

    Between passes torch's threads spin, on the very cores that workers need.
    """
    threads = torch.get_num_threads()
    if worker_count() == 1 or hasattr(_worker, "allowed"):
        yield
        return
    _pool(threads, os.getpid())  # starting it resets the thread count
    _worker.allowed = threads
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        del _worker.allowed


def _threads() -> int:
    return getattr(_worker, "allowed", None) or torch.get_num_threads()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Workers that share `threads`. A forked child has another `process`, so gets its own."""
    workers = min(threads, _MAX_WORKERS)
    pool, everyone = ThreadPoolExecutor(workers, "shortblock"), threading.Barrier(workers)

    def start(_: int) -> None:
        torch.get_num_threads()  # sets this thread up, which would otherwise undo the next line
        torch.set_num_threads(threads // workers)
        _worker.ready = True
        everyone.wait()

    list(pool.map(start, range(workers)))
    # The count belongs to each thread, but the last one set is what new threads start with.
    torch.set_num_threads(threads)
    return pool
