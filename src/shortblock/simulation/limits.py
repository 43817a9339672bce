"""When a point has enough samples."""

from dataclasses import dataclass

from shortblock.core.errors import positive_number
from shortblock.simulation.results import Result, Setting

# With fewer errors, an interval can look narrow only because no heavy one has come up yet.
MIN_EFFECTIVE_ERRORS = 50
# A waterfall is so steep that 20% of its BER is a few hundredths of a dB, and frames are dear.
BLOCK_PRECISION, FRAME_PRECISION = 0.05, 0.2
MAX_BLOCKS, MAX_FRAME_BITS = 20_000_000, 40_000_000


@dataclass(frozen=True)
class Limits:
    """With an outer code, `max_blocks` counts frames. None is the default for blocks or frames."""

    precision: float | None
    max_blocks: int | None
    max_seconds: float

    def __post_init__(self) -> None:
        if self.precision is not None:
            positive_number("precision", self.precision, 1.0)
        positive_number("max_seconds", self.max_seconds)

    def resolved(self, setting: Setting) -> tuple[float, int]:
        """The precision and the most blocks, with the defaults that suit `setting`."""
        if setting.outer:
            return self.precision or FRAME_PRECISION, self.max_blocks or MAX_FRAME_BITS // setting.k
        return self.precision or BLOCK_PRECISION, self.max_blocks or MAX_BLOCKS

    def reason_to_stop(self, result: Result, next_blocks: int, seconds: float) -> str | None:
        precision, most = self.resolved(result)
        if result.precision <= precision and result.effective_errors >= MIN_EFFECTIVE_ERRORS:
            return "precision"
        if result.blocks + next_blocks > most:
            return "max_blocks"
        return "max_seconds" if seconds >= self.max_seconds else None

    def blocks_likely_needed(self, result: Result) -> float:
        """About how many blocks `result` will end with, looking at most eight times ahead."""
        precision, most = self.resolved(result)
        for_errors = MIN_EFFECTIVE_ERRORS / max(result.effective_errors, 1)
        growth = max((result.precision / precision) ** 2, for_errors)
        return min(result.blocks * min(growth, 8), most)
