"""The one Monte Carlo loop: add chunks to points until their limits are met.

Workers may run a point's chunks ahead, and in any order. Chunks count in order and one at a time,
and those past the stop are dropped, so the counts do not depend on the number of workers.
"""

import math
import time
from collections import Counter, defaultdict, deque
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
    clock = _Clock()
    while waiting or active:
        room = (2 * workers.count if workers.count > 1 else 1) - sum(
            sampler.jobs for sampler in active.values()
        )
        sampler = next((one for one in active.values() if one.wants_more()), None)
        if room > 0 and sampler is not None:
            sampler.submit()
        elif room > 0 and waiting and waiting[0].point.identity not in active:
            target = waiting.popleft()
            active[target.point.identity] = _Sampler(
                target, known, workers, clock, on_result, on_failure
            )
        else:
            workers.wait()
            workers.expect(time.perf_counter() - started)
        active = {point: sampler for point, sampler in active.items() if not sampler.is_over}


class _Clock:
    """Shares the time that passes among the points under way, by the jobs that each has out."""

    def __init__(self) -> None:
        self.jobs, self.seconds = Counter[object](), defaultdict[object, float](float)
        self.then = time.perf_counter()

    def count(self, point: object, jobs: int) -> None:
        """From now on `point` has so many `jobs` more."""
        now, total = time.perf_counter(), self.jobs.total()
        for each, share in self.jobs.items():
            self.seconds[each] += (now - self.then) * share / total
        self.jobs, self.then = self.jobs + Counter({point: jobs}), now


class _Sampler:
    def __init__(
        self,
        target: Target,
        known: MutableMapping[str, Result],
        workers: Workers,
        clock: _Clock,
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
        self.block_seconds, self.is_over = math.inf, False
        self.clock = clock
        if stored:
            self._report(0.0)

    @property
    def jobs(self) -> int:
        return self.clock.jobs[self]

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
        self.clock.count(self, 1)

    def _blocks_wanted(self) -> float:
        if self.result is None:
            return 0
        limits, spent = self.target.limits, self.clock.seconds[self]
        left = limits.max_seconds - spent - self.before * self.target.counts_stored_seconds
        blocks = limits.blocks_likely_needed(self.result)
        if left < math.inf:
            blocks = min(
                blocks, self.result.blocks + left * self.workers.count / self.block_seconds
            )
        return blocks - self.blocks_submitted

    def _take(
        self, first: int, blocks: int, outcome: Callable[[], tuple[list[Sums], float]]
    ) -> None:
        if self.is_over:
            self.clock.count(self, -1)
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
        finally:
            self.clock.count(self, -1)
        self.block_seconds = max(seconds, 1e-9) / blocks
        self.arrived |= dict(enumerate(sums, first))
        while (
            not self.is_over and (run := self.tally.get(self.stream, Run())).chunks in self.arrived
        ):
            self.tally[self.stream] = Run(
                run.chunks + 1, run.sums.plus(self.arrived.pop(run.chunks))
            )
            self._report(self.clock.seconds[self])

    def _report(self, seconds: float) -> None:
        setting = self.target.point.setting
        result = Result.of(setting, self.tally, "interrupted", round(self.before + seconds, 4))
        reason = self.target.stop(result, self.stream.gpu, seconds)
        # What is under way when the time is up has been paid for, so it counts.
        if reason and not (reason == "max_seconds" and (self.jobs or self.arrived)):
            result, self.is_over = replace(result, stop=reason), True
        self.result = self.known[result.point] = result
        self.on_result(self.target, result)
