"""Where jobs run: in this process, or on a Dask cluster."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

from shortblock.compute.cores import allotted_cores
from shortblock.core.errors import InputError, RunError, import_extra, whole_number
from shortblock.studies.calls import Call

Done = Callable[[Callable[[], Any]], object]
"""Is given a function that returns the job's result, or raises its error."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Dask opens an HTTP port even without a dashboard: with no routes it serves nothing. And each of
# its processes wakes 150 times a second to take the samples that a dashboard would show.
_NO_DASHBOARD = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    def submit(self, done: Done, job: Callable[..., Any], call: Call, *arguments: Any) -> None:
        """Queue `job(call, *arguments)`."""

    def drain(self) -> None:
        """Run until no job is left. `done` is called in this thread, and may submit more."""


class InProcess:
    count = 1

    def __init__(self) -> None:
        self.queue: deque[Callable[[], object]] = deque()
        self.follow_ups: list[Callable[[], object]] = []

    def submit(self, done: Done, job: Callable[..., Any], call: Call, *arguments: Any) -> None:
        self.follow_ups.append(lambda: done(lambda: job(call, *arguments)))

    def drain(self) -> None:
        while self.queue or self.follow_ups:
            # What a job leads to comes next, so a point is finished before another is begun.
            self.queue.extendleft(reversed(self.follow_ups))
            self.follow_ups.clear()
            self.queue.popleft()()


class OnDask:
    def __init__(self, client: Any) -> None:
        self.client, self.distributed = client, import_extra("distributed", "cluster")
        self.finishing = self.distributed.as_completed(loop=client.loop)
        self.waiting: dict[Any, Done] = {}
        self.calls: dict[str, Any] = {}

    @property
    def count(self) -> int:
        return max(len(self.client.nthreads()), 1)

    def submit(self, done: Done, job: Callable[..., Any], call: Call, *arguments: Any) -> None:
        # A call with its model travels once. As a task, unlike scattered data, it outlives the
        # worker that holds it.
        if call.key not in self.calls:
            self.calls[call.key] = self.client.submit(_Holder(call), pure=False)
        future = self.client.submit(
            _Bound(job, arguments), self.calls[call.key], pure=False, priority=-len(self.calls)
        )
        self.waiting[future] = done
        self.finishing.add(future)

    def drain(self) -> None:
        for future in self.finishing:
            self.waiting.pop(future)(lambda future=future: self._result(future))  # type: ignore[misc]
        self.calls.clear()

    def cancel(self) -> None:
        if self.waiting and self.client.status == "running":
            self.client.cancel(list(self.waiting))

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except self.distributed.KilledWorker as error:
            raise RunError("it killed several workers in turn: give them more memory") from error
        except self.distributed.CancelledError as error:
            raise OSError("the cluster is gone: repeat the command to resume") from error


class _Holder:
    """Keeps Dask from searching a call's arguments for tasks."""

    def __init__(self, call: Call) -> None:
        self.call = call

    def __call__(self) -> Call:
        return self.call


class _Bound:
    def __init__(self, job: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.job, self.arguments, self.__name__ = job, arguments, job.__name__

    def __call__(self, call: Call) -> Any:
        return self.job(call, *self.arguments)


def check_cluster(cluster: Any, count: int | None) -> None:
    if count is not None:
        whole_number("workers", count, 1, 4096)
        if not is_local(cluster):
            raise InputError("workers is the size of a local cluster: add --cluster local")
    if cluster is not None:
        client = import_extra("distributed", "cluster").Client
        if not (is_local(cluster) or isinstance(cluster, client) or ":" in str(cluster)):
            raise InputError(
                f"cluster {cluster!r} is not local, a Dask client or an address: write one such "
                "as tcp://scheduler:8786"
            )


def is_local(cluster: Any) -> bool:
    return isinstance(cluster, str) and cluster.strip().lower() == "local"


@contextmanager
def workers_on(cluster: Any, count: int | None) -> Iterator[Workers]:
    """`cluster` is None, `local`, a scheduler's address, or a client, which stays open."""
    if cluster is None:
        yield InProcess()
        return
    with ExitStack() as stack:
        if is_local(cluster):
            cluster = stack.enter_context(local_client(count))
        elif isinstance(cluster, str):
            cluster = stack.enter_context(_connected(cluster))
        workers = OnDask(cluster)
        stack.callback(workers.cancel)
        yield workers


@contextmanager
def local_client(count: int | None = None) -> Iterator[Any]:
    """A client of `count` one-thread worker processes, by default one for each allotted core.

    They listen on loopback only. Whoever reaches a scheduler can run code on its workers, so it
    also asks for a certificate that only this run has.
    """
    distributed = import_extra("distributed", "cluster")
    import_extra("cryptography", "cluster")
    quota = import_extra("dask.system", "cluster").CPU_COUNT
    with (
        import_extra("dask.config", "cluster").set(_NO_DASHBOARD),
        distributed.LocalCluster(
            n_workers=count or min(allotted_cores(), quota),
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            env=_ONE_THREAD,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _connected(address: str) -> Any:
    try:
        return import_extra("distributed", "cluster").Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
