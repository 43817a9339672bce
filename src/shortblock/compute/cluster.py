"""Choosing a run's workers, and those of a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import torch

from shortblock import __version__
from shortblock.compute.devices import describe_device, pick_device
from shortblock.compute.host import keep_freed_memory
from shortblock.compute.workers import Done, LocalWorkers, Workers, unpickled
from shortblock.core.errors import InputError, RunError, import_extra, whole_number
from shortblock.io.user_code import pickled

if TYPE_CHECKING:
    from distributed import Client

Cluster: TypeAlias = "str | Client"

SECONDS_TO_ANSWER = 10.0
# Layers draw from torch's global generator, which two jobs in one process would share.
_one_at_a_time = threading.Lock()


def check_cluster(cluster: "Cluster | None", count: int | None) -> None:
    if count is not None:
        whole_number("workers", count, 1, 4096)
    if is_local(cluster):
        return
    if count is not None:
        raise InputError("workers counts processes on this machine: leave it or --cluster out")
    client = import_extra("distributed", "cluster").Client
    if not (isinstance(cluster, client) or ":" in str(cluster)):
        raise InputError(
            f"cluster {cluster!r} is not local, a Dask client or an address: write one such "
            "as tcp://scheduler:8786"
        )


def is_local(cluster: "Cluster | None") -> bool:
    return cluster is None or (isinstance(cluster, str) and cluster.strip().lower() == "local")


@contextmanager
def workers_on(
    cluster: "Cluster | None",
    count: int | None,
    device: str | torch.device,
    *,
    gpu_pays: bool,
    data_files: Mapping[Path, bytes] | None = None,
) -> Iterator[Workers]:
    """`cluster` is None, `local`, a scheduler's address, or a client, which stays open.

    `data_files` are what a user's code opens beside itself, for workers that have another disk.
    """
    with ExitStack() as stack:
        if is_local(cluster):
            chosen = pick_device(device, gpu_pays=gpu_pays)
            yield stack.enter_context(LocalWorkers(count, chosen))
            return
        client = stack.enter_context(_connected(cluster)) if isinstance(cluster, str) else cluster
        yield stack.enter_context(DaskWorkers(client, str(device), gpu_pays, data_files))


class DaskWorkers(Workers):
    def __init__(
        self, client: Any, device: str, gpu_pays: bool, data_files: Mapping[Path, bytes] | None
    ) -> None:
        self.data_files = data_files
        self.client, self.distributed = client, import_extra("distributed", "cluster")
        self.finishing = self.distributed.as_completed(loop=client.loop)
        self.waiting: dict[Any, Done] = {}
        self.subjects: dict[int, tuple[object, Any]] = {}
        # Workers come and go, and asking takes a round trip, so it is done once a second.
        self._counted = lru_cache(maxsize=1)(self._count)
        kind, self.described = self._greet(partial(_device_there, device, gpu_pays))
        # Each worker picks its own GPU, and one without takes the same chunks on its CPU.
        self.device = torch.device(kind)

    @property
    def count(self) -> int:
        return self._counted(int(time.monotonic()))

    def _count(self, second: int) -> int:
        return max(len(self.client.nthreads()), 1)

    def describe(self) -> str:
        return f"a cluster of {self.count} workers, each on {self.described}"

    def submit(self, done: Done, job: Callable[..., Any], subject: object, *arguments: Any) -> None:
        # As a task, unlike scattered data, a subject outlives the worker that holds it.
        if id(subject) not in self.subjects:
            sent = partial(bytes, pickled(subject, self.data_files))
            self.subjects[id(subject)] = subject, self.client.submit(sent, pure=False)
        task = partial(_run, __version__, os.getpid(), job, arguments)
        future = self.client.submit(task, self.subjects[id(subject)][1], pure=False)
        self.waiting[future] = done
        self.finishing.add(future)

    def wait(self) -> bool:
        if not self.waiting:
            return False
        future = next(self.finishing)
        self.waiting.pop(future)(partial(self._result, future))
        return True

    def close(self) -> None:
        if self.waiting and self.client.status == "running":
            self.client.cancel(list(self.waiting))

    def _greet(self, task: Callable[[], tuple[str, str]]) -> tuple[str, str]:
        """Run a first task, so that a cluster which cannot work says so at once."""
        future = self.client.submit(task, pure=False)
        given_up = time.monotonic() + SECONDS_TO_ANSWER
        while not future.done():
            # A cluster object knows of workers that wait in a batch queue.
            coming = self.client.cluster is not None and self.client.cluster.plan
            if time.monotonic() > given_up and not (coming or self.client.nthreads()):
                future.cancel()
                raise InputError("the Dask scheduler has no workers: start some, and run again")
            time.sleep(0.02)
        try:
            return self._result(future)  # type: ignore[no-any-return]
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"the Dask cluster cannot run a task of shortblock {__version__}: install that on "
                "its scheduler and on every worker"
            ) from error

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except self.distributed.KilledWorker as error:
            raise RunError("it killed several workers in turn: give them more memory") from error
        except self.distributed.CancelledError as error:
            raise OSError("the cluster is gone: repeat the command to resume") from error


def _device_there(device: str, gpu_pays: bool) -> tuple[str, str]:
    chosen = pick_device(device, gpu_pays=gpu_pays)
    return chosen.type, "a GPU" if chosen.type == "cuda" else describe_device(chosen)


_subject = lru_cache(maxsize=16)(unpickled)


def _run(
    version: str, caller: int, job: Callable[..., Any], arguments: tuple[Any, ...], subject: bytes
) -> Any:
    if version != __version__:
        raise RunError(
            f"a worker has shortblock {__version__} and this run {version}: make them the same"
        )
    if os.getpid() != caller:
        keep_freed_memory()
    with _one_at_a_time:
        return job(_subject(subject), *arguments)


def _connected(address: str) -> Any:
    distributed = import_extra("distributed", "cluster")
    if address.lower().startswith("tls://") and not distributed.Security().tls_ca_file:
        raise InputError(
            f"{address} needs certificates: set distributed.comm.tls in Dask's configuration, "
            "or pass a client of your own"
        )
    try:
        return distributed.Client(address, timeout=SECONDS_TO_ANSWER, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
