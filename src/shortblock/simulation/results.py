"""Measured points, as flat rows that carry their own counts."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from shortblock.simulation.counts import (
    NOT_MEASURED,
    Run,
    Stream,
    Sums,
    Tally,
    error_rate,
    total,
    union,
)

if TYPE_CHECKING:
    import pandas as pd

    from shortblock.simulation.comparison import Comparison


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
    coherence: int | None = field(default=None, kw_only=True)
    loop: str | None = field(default=None, kw_only=True)
    paths: str | None = field(default=None, kw_only=True)
    antennas: int | None = field(default=None, kw_only=True)
    doppler: float | None = field(default=None, kw_only=True)
    relay_loop: str | None = field(default=None, kw_only=True)
    ebn0_db: float
    esn0_db: float
    rsi_db: float | None
    csi_quality: float | None
    sinr_db: float | None
    relay_power: float | None
    papr_db: float | None = field(default=None, kw_only=True)
    throughput: float
    decision: str
    max_weight: float
    curve: str
    point: str

    @property
    def trial_blocks(self) -> int:
        """The blocks in one independent trial: those of a frame share its gains."""
        return 1 if self.outer else self.coherence or 1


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
    undetected: float | None
    mi: float | None
    stop: str
    seconds: float
    samples: str

    @classmethod
    def of(cls, setting: Setting, tally: Tally, stop: str, seconds: float) -> "Result":
        sums, k, words = total(tally), setting.k, setting.trial_blocks
        size, blocks = (sums.trials, setting.max_weight), sums.trials * words
        ber = error_rate(sums.bits / (k * words), sums.bits_squared / (k * words) ** 2, *size)
        bler = error_rate(sums.blocks / words, sums.blocks_squared / words**2, *size)
        # Hard decisions have no LLR size of their own, so they are given the best one.
        hard = setting.receiver == "hard" and setting.outer is None
        lost = k * _entropy(sums.bits / k / blocks) if hard else sums.entropy / blocks
        return cls(
            **{column.name: getattr(setting, column.name) for column in fields(Setting)},
            blocks=blocks,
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
            undetected=None if sums.undetected == NOT_MEASURED else sums.undetected / blocks,
            mi=None if lost == NOT_MEASURED else k - lost,
            stop=stop,
            seconds=seconds,
            samples=format_samples(tally),
        )

    @property
    def tally(self) -> dict[Stream, Run]:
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

    @overload
    def __getitem__(self, index: SupportsIndex) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> "Results": ...
    def __getitem__(self, index: SupportsIndex | slice) -> "Result | Results":
        found = super().__getitem__(index)
        return Results(found) if isinstance(found, list) else found

    def __add__(self, other: list[Result]) -> "Results":  # type: ignore[override]
        return Results([*self, *other])

    def rows(self) -> list[dict[str, Any]]:
        """Each point as a dict of its columns."""
        return [asdict(result) for result in self]

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each point."""
        import pandas as pd

        return pd.DataFrame(self.rows(), columns=[column.name for column in fields(Result)])

    def compare(
        self,
        *,
        ber: float | None = None,
        bler: float | None = None,
        reference: str | None = None,
        names: Mapping[str, str] | None = None,
        pool: bool = False,
    ) -> "Comparison":
        """The Eb/N0 that each curve needs for an error rate, and the gains between the curves.

        Args:
            ber: The bit error rate to reach.
            bler: The block error rate to reach, in place of `ber`.
            reference: The curve that gains are over; by default the first.
            names: Labels for the curves, as for `shortblock.compare`.
            pool: Whether to join the training seeds of a design.
        """
        from shortblock.simulation.comparison import compare

        return compare(self, ber=ber, bler=bler, reference=reference, names=names, pool=pool)

    def merged(self, newer: list[Result]) -> "Results":
        """These points and `newer`, with the samples of the same point joined."""
        joined: dict[str, Result] = {}
        for result in [*self, *newer]:
            known = joined.get(result.point)
            joined[result.point] = known.merged(result) if known else result
        return Results(joined.values())


def format_samples(tally: Tally) -> str:
    """One text cell, which a spreadsheet will not round: `sSEED:chunks:sums…` for each stream.

    A GPU's has `g` for `s`. The sum of undetected errors is there only if it was measured.
    """
    runs = (
        [f"{'g' if gpu else 's'}{seed}", chunks, *sums[: -1 if sums[-1] == NOT_MEASURED else None]]
        for (seed, gpu), (chunks, sums) in sorted(tally.items())
    )
    return " ".join(":".join(map(str, run)) for run in runs)


def parse_samples(text: str) -> dict[Stream, Run]:
    tally = {}
    for run in text.split():
        seed, chunks, trials, bit_errors, block_errors, *weighted = run.lstrip("sg").split(":")
        numbers = [int(trials), int(bit_errors), int(block_errors), *map(float, weighted)]
        sums = Sums._make(numbers + [NOT_MEASURED] * (len(numbers) == len(Sums._fields) - 1))
        if sums.trials < 1 or not all(value >= 0 for value in sums):
            raise ValueError(f"impossible sums in {run!r}")
        tally[Stream(int(seed), run.startswith("g"))] = Run(int(chunks), sums)
    if not tally:
        raise ValueError("no samples")
    return tally


def _entropy(p: float) -> float:
    return -p * math.log2(p) - (1 - p) * math.log2(1 - p) if 0 < p < 1 else 0.0
