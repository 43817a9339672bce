"""The one Monte Carlo loop: add chunks to points until their limits are met.

Workers may run a point's chunks ahead, and in any order. Chunks count in order and one at a time,
and those past the stop are dropped, so the counts do not depend on the number of workers.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from shortblock.compute.workers import Workers
from shortblock.core.errors import InputError, RunError
from shortblock.simulation.chunks import chunk_blocks, simulate_chunks
from shortblock.simulation.counts import Run, Stream, Sums
from shortblock.simulation.limits import Limits
from shortblock.simulation.point import Point
from shortblock.simulation.results import Result

JOB_SECONDS = 0.2
"""A job is long beside the cost of sending it, and short beside a point's."""


@dataclass(frozen=True, eq=False)
class Target:
    """A point, and how far to sample it. Several may name one point, each with its own limits."""

    point: Point
    limits: Limits
    seed: int
    counts_stored_seconds: bool = False
    """Whether `max_seconds` is for all runs together, as in a study, or for this one."""

    def is_met_by(self, stored: Result | None) -> bool:
        return self.stored_stop(stored) is not None

    def stored_stop(self, stored: Result | None) -> str | None:
        """Why `stored` is enough for the kind of device that it was sampled on, if it is."""
        on_gpu = stored is not None and Stream(self.seed, gpu=True) in stored.tally
        return self.stop(stored, on_gpu)

    def stop(self, stored: Result | None, gpu: bool, seconds: float = 0.0) -> str | None:
        """Why `stored` is enough, if it is, after `seconds` in this run."""
        if stored is None:
            return None
        chunks = stored.tally.get(Stream(self.seed, gpu), Run()).chunks
        spent = stored.seconds if self.counts_stored_seconds else seconds
        return self.limits.reason_to_stop(
            stored, chunk_blocks(self.point.curve, gpu, chunks), spent
        )


OnResult: TypeAlias = Callable[[Target, Result], object]
OnFailure: TypeAlias = Callable[[Target, InputError | RunError], object]


def sample(
    targets: Iterable[Target],
    known: MutableMapping[str, Result],
    workers: Workers,
    on_result: OnResult,
    on_failure: OnFailure | None = None,
) -> None:
    """Sample `targets` in order, adding to the `known` results of their points.

    `on_result` is called after each chunk. All but a target's last have the stop `interrupted`.
    Without `on_failure`, the first error ends the run.
    """
    waiting, started = deque(targets), time.perf_counter()
    active: dict[str, _Sampler] = {}
    while waiting or active:
        room = (2 * workers.count if workers.count > 1 else 1) - sum(
            sampler.jobs for sampler in active.values()
        )
        sampler = next((one for one in active.values() if one.wants_more()), None)
        if room > 0 and sampler is not None:
            sampler.submit()
        elif room > 0 and waiting and waiting[0].point.identity not in active:
            target = waiting.popleft()
            active[target.point.identity] = _Sampler(target, known, workers, on_result, on_failure)
        else:
            workers.wait()
            workers.expect(time.perf_counter() - started)
        active = {point: sampler for point, sampler in active.items() if not sampler.is_over}


class _Sampler:
    def __init__(
        self,
        target: Target,
        known: MutableMapping[str, Result],
        workers: Workers,
        on_result: OnResult,
        on_failure: OnFailure | None,
    ) -> None:
        self.target, self.known, self.workers = target, known, workers
        self.on_result, self.on_failure = on_result, on_failure
        self.stream = Stream(target.seed, workers.device.type != "cpu")
        self.result = stored = known.get(target.point.identity)
        self.tally, self.before = (stored.tally, stored.seconds) if stored else ({}, 0.0)
        self.submitted = self.tally.get(self.stream, Run()).chunks
        self.blocks_submitted = stored.blocks if stored else 0
        self.arrived: dict[int, Sums] = {}
        self.jobs, self.block_seconds, self.is_over = 0, math.inf, False
        self.started = time.perf_counter()
        if stored:
            self._report(0.0)

    def wants_more(self) -> bool:
        return not self.jobs or self._blocks_wanted() > 0

    def submit(self) -> None:
        """Queue one chunk, or for other processes as many as take `JOB_SECONDS`."""
        point, count = self.target.point, self.workers.count
        blocks = min(self._blocks_wanted(), JOB_SECONDS / self.block_seconds) if count > 1 else 0
        first, before = self.submitted, self.blocks_submitted
        while self.submitted == first or self.blocks_submitted - before < blocks:
            self.blocks_submitted += chunk_blocks(point.curve, self.stream.gpu, self.submitted)
            self.submitted += 1
        chunks = point.chunks(self.stream, range(first, self.submitted))
        done = partial(self._take, first, self.blocks_submitted - before)
        self.workers.submit(done, simulate_chunks, point.curve, chunks, self.workers.device)
        self.jobs += 1

    def _blocks_wanted(self) -> float:
        if self.result is None:
            return 0
        return self.target.limits.blocks_likely_needed(self.result) - self.blocks_submitted

    def _take(
        self, first: int, blocks: int, outcome: Callable[[], tuple[list[Sums], float]]
    ) -> None:
        self.jobs -= 1
        if self.is_over:
            return
        try:
            sums, seconds = outcome()
            if any(math.isnan(chunk.entropy) for chunk in sums):
                setting = self.target.point.setting
                raise RunError(f"{setting.modem} gave NaN LLRs at Eb/N0 {setting.ebn0_db:g} dB")
        except (InputError, RunError) as error:
            if self.on_failure is None:
                raise
            self.is_over = True
            self.on_failure(self.target, error)
            return
        self.block_seconds = max(seconds, 1e-9) / blocks
        self.arrived |= dict(enumerate(sums, first))
        while (
            not self.is_over and (run := self.tally.get(self.stream, Run())).chunks in self.arrived
        ):
            self.tally[self.stream] = Run(
                run.chunks + 1, run.sums.plus(self.arrived.pop(run.chunks))
            )
            self._report(time.perf_counter() - self.started)

    def _report(self, seconds: float) -> None:
        setting = self.target.point.setting
        result = Result.of(setting, self.tally, "interrupted", round(self.before + seconds, 4))
        if reason := self.target.stop(result, self.stream.gpu, seconds):
            result, self.is_over = replace(result, stop=reason), True
        self.result = self.known[result.point] = result
        self.on_result(self.target, result)
