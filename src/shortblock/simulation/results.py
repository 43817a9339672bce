"""Measured points, as flat rows that carry their own counts."""

import math
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any

from shortblock.simulation.counts import Run, Sums, Tally, error_rate, total, union

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Setting:
    """What was simulated. docs/results.md describes each field."""

    modem: str
    receiver: str
    k: int
    n: int
    outer: str | None = field(default=None, kw_only=True)
    """The outer code. With one, k, n and every count of blocks are those of its frames."""
    channel: str
    csi: str | None
    relay_gain: str | None
    duplex: str | None
    fading: str | None
    effects: str | None = field(default=None, kw_only=True)
    ebn0_db: float
    esn0_db: float
    rsi_db: float | None
    csi_quality: float | None
    sinr_db: float | None
    relay_power: float | None
    throughput: float
    decision: str
    max_weight: float
    curve: str
    point: str


@dataclass(frozen=True)
class Result(Setting):
    """A setting and what was measured. Every figure follows from `samples`."""

    blocks: int
    bit_errors: int
    block_errors: int
    effective_errors: float
    ber: float
    ber_low: float
    ber_high: float
    bler: float
    bler_low: float
    bler_high: float
    upper_bound: bool
    mi: float
    stop: str
    seconds: float
    samples: str

    @classmethod
    def of(cls, setting: Setting, tally: Tally, stop: str, seconds: float) -> "Result":
        sums, k = total(tally), setting.k
        ber = error_rate(sums.bits / k, sums.bits_squared / k**2, sums.trials, setting.max_weight)
        bler = error_rate(sums.blocks, sums.blocks_squared, sums.trials, setting.max_weight)
        # Hard decisions have no LLR size of their own, so they are given the best one.
        hard = setting.receiver == "hard" and setting.outer is None
        lost = k * _entropy(sums.bits / k / sums.trials) if hard else sums.entropy / sums.trials
        return cls(
            **{column.name: getattr(setting, column.name) for column in fields(Setting)},
            blocks=sums.trials,
            bit_errors=sums.bit_errors,
            block_errors=sums.block_errors,
            effective_errors=sums.effective_errors,
            ber=ber.value,
            ber_low=ber.low,
            ber_high=ber.high,
            bler=bler.value,
            bler_low=bler.low,
            bler_high=bler.high,
            upper_bound=sums.block_errors == 0,
            mi=k - lost,
            stop=stop,
            seconds=seconds,
            samples=format_samples(tally),
        )

    @property
    def tally(self) -> dict[int, Run]:
        return parse_samples(self.samples)

    @property
    def precision(self) -> float:
        """The half-width of the BER's interval, relative to the BER."""
        return math.inf if self.upper_bound else (self.ber_high - self.ber_low) / (2 * self.ber)

    def merged(self, newer: "Result") -> "Result":
        """The samples of both, each counted once, under the newer one's name."""
        mine, theirs = self.tally, newer.tally
        both = union(mine, theirs)
        if both == theirs:
            return newer
        shared = bool(mine.keys() & theirs.keys())
        seconds = max(self.seconds, newer.seconds) if shared else self.seconds + newer.seconds
        return Result.of(newer, both, self.stop if both == mine else newer.stop, seconds)


class Results(list[Result]):
    """Points in sweep order. Printing them gives the table."""

    def __repr__(self) -> str:
        from shortblock.simulation.table import format_table

        return format_table(self)

    def rows(self) -> list[dict[str, Any]]:
        return [asdict(result) for result in self]

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows(), columns=[column.name for column in fields(Result)])

    def merged(self, newer: list[Result]) -> "Results":
        """These points and `newer`, with the samples of the same point joined."""
        joined: dict[str, Result] = {}
        for result in [*self, *newer]:
            known = joined.get(result.point)
            joined[result.point] = known.merged(result) if known else result
        return Results(joined.values())


def format_samples(tally: Tally) -> str:
    """One text cell, which a spreadsheet will not round: `seed:chunks:sums…` for each seed."""
    runs = ([f"s{seed}", run.chunks, *run.sums] for seed, run in sorted(tally.items()))
    return " ".join(":".join(map(str, run)) for run in runs)


def parse_samples(text: str) -> dict[int, Run]:
    tally = {}
    for run in text.split():
        seed, chunks, trials, bit_errors, block_errors, *weighted = run.lstrip("s").split(":")
        sums = Sums._make([int(trials), int(bit_errors), int(block_errors), *map(float, weighted)])
        if sums.trials < 1 or not all(value >= 0 for value in sums):
            raise ValueError(f"impossible sums in {run!r}")
        tally[int(seed)] = Run(int(chunks), sums)
    if not tally:
        raise ValueError("no samples")
    return tally


def _entropy(p: float) -> float:
    return -p * math.log2(p) - (1 - p) * math.log2(1 - p) if 0 < p < 1 else 0.0
