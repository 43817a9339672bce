"""The one Monte Carlo loop: add chunks to a point until a limit is met."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from shortblock.core.errors import RunError, positive_number, whole_number
from shortblock.simulation.counts import Run, Sums
from shortblock.simulation.point import Point
from shortblock.simulation.results import Result, Setting

# With fewer errors, an interval can look narrow only because no heavy one has come up yet.
MIN_EFFECTIVE_ERRORS = 50
# A waterfall is so steep that 20% of its BER is a few hundredths of a dB, and frames are dear.
BLOCK_PRECISION, FRAME_PRECISION = 0.05, 0.2
MAX_BLOCKS, MAX_FRAME_BITS = 20_000_000, 40_000_000


@dataclass(frozen=True)
class Limits:
    """When a point stops. Precision and blocks count stored samples too; seconds do not.

    With an outer code, `max_blocks` counts frames. None is the default for blocks or for frames.
    """

    precision: float | None
    max_blocks: int | None
    max_seconds: float

    def __post_init__(self) -> None:
        if self.precision is not None:
            positive_number("precision", self.precision, 1.0)
        positive_number("max_seconds", self.max_seconds)

    def check(self, points: list[Point]) -> None:
        """Refuse a `max_blocks` that the first chunk of a point would pass."""
        if self.max_blocks is not None:
            least = max((point.chunk_trials(0) for point in points), default=1)
            whole_number("max_blocks", self.max_blocks, least, 10**15)

    def resolved(self, setting: Setting) -> tuple[float, int]:
        """The precision and the most blocks, with the defaults that suit `setting`."""
        if setting.outer:
            return self.precision or FRAME_PRECISION, self.max_blocks or MAX_FRAME_BITS // setting.k
        return self.precision or BLOCK_PRECISION, self.max_blocks or MAX_BLOCKS

    def reason_to_stop(self, result: Result, next_chunk: int, seconds: float) -> str | None:
        precision, most = self.resolved(result)
        if result.precision <= precision and result.effective_errors >= MIN_EFFECTIVE_ERRORS:
            return "precision"
        if result.blocks + next_chunk > most:
            return "max_blocks"
        return "max_seconds" if seconds >= self.max_seconds else None


def measure(point: Point, stored: Result | None, limits: Limits, seed: int) -> Iterator[Result]:
    """The point's result after each chunk. All but the last have the stop `interrupted`."""
    tally, before = (stored.tally, stored.seconds) if stored else ({}, 0.0)
    setting, started = point.setting, time.perf_counter()
    ahead: list[Sums] = []
    while True:
        run, seconds = tally.get(seed, Run()), time.perf_counter() - started
        if tally:
            result = Result.of(setting, tally, "interrupted", round(before + seconds, 4))
            if reason := limits.reason_to_stop(result, point.chunk_trials(run.chunks), seconds):
                yield replace(result, stop=reason)
                return
            yield result
        # Chunks that were run ahead count one at a time, so the cores do not move the stop.
        sums, *ahead = ahead or point.simulate_from(seed, run.chunks)
        if math.isnan(sums.entropy):
            raise RunError(f"{setting.modem} gave NaN LLRs at Eb/N0 {setting.ebn0_db:g} dB")
        tally[seed] = Run(run.chunks + 1, run.sums.plus(sums))
