"""Cutting a batch of blocks into runs, and giving each core runs of its own."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor

# Each worker holds the interpreter lock for about a fifth of its time.
_MAX_WORKERS = 4
_worker = threading.local()


def tiles(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `count` rows. An exported graph takes them at once."""
    if torch.compiler.is_exporting() or count <= size:
        return [slice(None)]
    return [slice(start, start + size) for start in range(0, count, size)]


def in_runs(work: Callable[[slice], Tensor], batch: Tensor, size: int) -> Tensor:
    """`work` on runs of at most `size` rows of `batch`, joined along the first axis.

    Receivers make many short passes over data in cache. torch's own threads split each pass, so
    the data moves between cores and two run no faster than one. Whole runs do not have that cost.
    """
    count = batch.shape[0]
    if torch.compiler.is_exporting() or count <= (size // 4 if batch.is_cpu else size):
        return work(slice(None))
    pairs = -(-count // (2 * size))
    runs = tiles(count, -(-count // (2 * pairs)))
    threads = torch.get_num_threads()
    if not batch.is_cpu or threads == 1 or hasattr(_worker, "ready"):
        return torch.cat([work(run) for run in runs])

    gradients = torch.is_grad_enabled()

    def in_callers_mode(run: slice) -> Tensor:
        with torch.set_grad_enabled(gradients):
            return work(run)

    return torch.cat(list(_pool(threads, os.getpid()).map(in_callers_mode, runs)))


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
    # Once glibc has freed a block this large it keeps smaller ones for reuse. Otherwise each
    # run's memory goes back to the system, and comes back a page fault at a time.
    torch.empty(2**25 - 2**16, dtype=torch.uint8, device="cpu")
    return pool
