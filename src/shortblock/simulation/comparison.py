"""Curves side by side: the Eb/N0 that each needs for an error rate, or the rates themselves."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from shortblock.core.errors import InputError, one_of, positive_number
from shortblock.core.text import aligned
from shortblock.simulation.latex import latex_table
from shortblock.simulation.results import Result
from shortblock.simulation.series import (
    Series,
    Sources,
    aliases_of,
    gather,
    matching,
    series_of,
    swept,
)


@dataclass(frozen=True)
class Need:
    """The Eb/N0 at which one curve falls to the target. Levels are in dB, and intervals 95%.

    Attributes:
        name: The curve, with whatever sets it apart from the others.
        modem: Its modem; of pooled seeds, the first.
        receiver: Its receiver.
        k: Its information bits a block.
        n: Its channel uses a block.
        ebn0_db: The level, or None if no measured errors lie on both sides of the target.
        ebn0_low: The interval's lower end, or None if the sweep does not bound it.
        ebn0_high: Its upper end, likewise.
        seeds: How many trainings are pooled.
        ebn0_deviation: The standard deviation of their levels.
        reference: The curve that the gain is over.
        gain_db: How much less Eb/N0 this curve needs than that one.
        gain_low: The lower end of the gain's interval.
        gain_high: Its upper end.
    """

    name: str
    modem: str
    receiver: str
    k: int
    n: int
    ebn0_db: float | None
    ebn0_low: float | None
    ebn0_high: float | None
    seeds: int
    ebn0_deviation: float | None
    reference: str | None = None
    gain_db: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None


class Comparison(list[Need]):
    """A `Need` for each curve. Printing it gives the table."""

    heading = ""

    def __repr__(self) -> str:
        return f"{self.heading}\n{aligned(self._cells())}"

    def rows(self) -> list[dict[str, str | float | None]]:
        """A dictionary for each curve, as `compare --json` prints them."""
        return [asdict(need) for need in self]

    def to_latex(self) -> str:
        """The table as a LaTeX `tabular`, which needs the package booktabs."""
        cells = self._cells()
        text = tuple(j for j, title in enumerate(cells[0]) if title in ("curve", "over"))
        return latex_table(self.heading, cells, text)

    def _cells(self) -> list[list[str]]:
        pooled, gains = any(at.seeds > 1 for at in self), any(at.reference for at in self)
        rows = [["curve", "Eb/N0", "95% interval"]]
        rows[0] += ["seed deviation"] * pooled + ["gain", "95% interval", "over"] * gains
        for at in self:
            spread = [_shown(at.ebn0_deviation)]
            gain = [
                _shown(at.gain_db, "+"),
                _span(at.gain_low, at.gain_high, "+"),
                at.reference or "-",
            ]
            level = [at.name, _shown(at.ebn0_db), _span(at.ebn0_low, at.ebn0_high)]
            rows.append(level + spread * pooled + gain * gains)
        if len({at.reference for at in self} - {None}) == 1:
            rows = [row[:-1] for row in rows]  # the heading names it
        return rows


def _shown(level: float | None, sign: str = "") -> str:
    return "-" if level is None else f"{level:{sign}z.2f}"


def _span(low: float | None, high: float | None, sign: str = "") -> str:
    if low is not None and high is not None:
        return f"{_shown(low, sign)} to {_shown(high, sign)}"
    return (
        "-"
        if low is high
        else f">{_shown(low, sign)}"
        if high is None
        else f"<{_shown(high, sign)}"
    )


class Estimate(NamedTuple):
    """A level, or NaN if it is not known, and its 95% interval, whose ends may be infinite."""

    value: float
    low: float
    high: float


def compare(
    results: Sources,
    *,
    ber: float | None = None,
    bler: float | None = None,
    reference: str | None = None,
    names: Mapping[str, str] | None = None,
    pool: bool = False,
) -> Comparison:
    """The Eb/N0 that each curve needs for an error rate, and the gains between the curves.

    Args:
        results: What `simulate` returned, a result file, or a list of those.
        ber: The bit error rate to reach.
        bler: The block error rate to reach, in place of `ber`.
        reference: The curve that gains are over, as a name in which `*` is any text. By default
            the first. Each curve is set against the first match at its own RSI and CSI quality.
        names: A label for the curves that each pattern matches, such as `{"m8-*": "ours"}`.
        pool: Whether to join the training seeds of a design: curves on one link whose names
            differ only as in `m-seed1` and `m-seed2`, or that have one label.

    >>> import shortblock as sb
    >>> [bpsk] = compare(sb.simulate("bpsk", ebn0=[2, 4, 6]), ber=1e-2)
    >>> round(bpsk.ebn0_db)
    4
    """
    if (ber is None) == (bler is None):
        raise InputError("give one error rate to reach, as in --ber 1e-4 or --bler 1e-3")
    y = "ber" if bler is None else "bler"
    target = positive_number(y, ber if bler is None else bler, 1)
    curves, shared = series_of(gather(results), "ebn0", names, pool)
    if all(len(seed) < 2 for curve in curves for seed in curve.seeds):
        raise InputError("no curve has two levels of Eb/N0: sweep it, as in --ebn0 0:1:10")
    firsts = [curve.points[0] for curve in curves]
    rivals = matching(
        reference or "*", [*map(aliases_of, firsts, (curve.name for curve in curves))]
    )
    levels = [[needed_ebn0(seed, y, target) for seed in curve.seeds] for curve in curves]
    means = list(map(_over_seeds, levels))

    found = Comparison()
    for index, (curve, at) in enumerate(zip(curves, firsts, strict=True)):
        values = [level.value for level in levels[index]]
        spread = stdev(values) if values[1:] and math.isfinite(sum(values)) else None
        facts = curve.name, at.modem, at.receiver, at.k, at.n
        value, low, high = map(_finite, means[index])
        need = Need(*facts, value, low, high, len(values), spread)
        rival = next((other for other in rivals if _same_levels(at, firsts[other])), index)
        if rival != index:
            value, low, high = map(_finite, _difference(means[rival], means[index]))
            name = curves[rival].name
            need = replace(need, reference=name, gain_db=value, gain_low=low, gain_high=high)
        found.append(need)
    over = {need.reference for need in found if need.reference}
    found.heading = f"Eb/N0 in dB for {y.upper()} {target:g}" + (shared and f"; {shared}")
    found.heading += f"; gains over {min(over)}" if len(over) == 1 else ""
    return found


def _finite(level: float) -> float | None:
    return level if math.isfinite(level) else None


def _same_levels(one: Result, other: Result) -> bool:
    """A curve without an RSI, as in half duplex, stands beside every RSI."""
    rsi = one.rsi_db, other.rsi_db
    return one.csi_quality == other.csi_quality and (None in rsi or rsi[0] == rsi[1])


def needed_ebn0(points: list[Result], y: str, target: float) -> Estimate:
    """Where the rate falls to `target` for good, and where the ends of its intervals do."""
    points = sorted(points, key=lambda point: point.ebn0_db)
    x = [point.ebn0_db for point in points]
    seen = [0.0 if point.upper_bound else getattr(point, y) for point in points]
    lows, highs = ([getattr(point, f"{y}_{end}") for point in points] for end in ("low", "high"))
    sure = [high < 2 * low for low, high in zip(lows, highs, strict=True)]
    value, low, high = (_through(x, rates, sure, target) for rates in (seen, lows, highs))
    return Estimate(value.value, min(low.low, value.low), max(high.high, value.high))


def _through(x: list[float], rates: list[float], sure: list[bool], target: float) -> Estimate:
    """Interpolate the log of the rate, with ends that allow for the error of doing so."""
    from scipy.interpolate import PchipInterpolator

    above = max((index for index, rate in enumerate(rates) if rate > target), default=-1)
    under = above + 1
    if above < 0 or under == len(x) or rates[under] == 0:
        ends = [-math.inf, *x, math.inf]
        return Estimate(math.nan, ends[above + 1], ends[under + 1])
    start, end = x[above], x[under]
    share = math.log(rates[above] / target) / math.log(rates[above] / rates[under])
    straight = start + share * (end - start)
    beside = [j for j in (above - 1, under + 1) if 0 <= j < len(x) and sure[j]]
    if beside:
        near = sorted([above, under, *beside])
        cubic = PchipInterpolator([x[j] for j in near], np.log([rates[j] / target for j in near]))
        grid = np.linspace(end, start, 1001)
        value = float(np.interp(0, cubic(grid), grid))
        slack = abs(value - straight) / 2
    else:
        # Two points show no bend. The log is straight in dB under fading, and in SNR without it.
        bent = start + 10 * math.log10(1 + share * (10 ** ((end - start) / 10) - 1))
        value, slack = (straight + bent) / 2, bent - straight
    return Estimate(value, max(value - slack, start), min(value + slack, end))


def _over_seeds(levels: list[Estimate]) -> Estimate:
    """The mean, with its Monte Carlo interval or that of Student's t, whichever is wider."""
    values, lows, highs = zip(*levels, strict=True)
    mean, count = fmean(values), len(levels)
    if count == 1 or math.isnan(mean):
        return Estimate(mean, fmean(lows), fmean(highs))
    reach = float(stdtrit(count - 1, 0.975)) * stdev(values) / math.sqrt(count)
    below, above = (max(math.dist(values, ends) / count, reach) for ends in (lows, highs))
    return Estimate(mean, mean - below, mean + above)


def _difference(one: Estimate, other: Estimate) -> Estimate:
    """`one` − `other`. Their errors are independent, so they add in squares."""
    value = one.value - other.value
    if math.isnan(value):
        return Estimate(value, one.low - other.high, one.high - other.low)
    below = math.hypot(one.value - one.low, other.high - other.value)
    above = math.hypot(one.high - one.value, other.value - other.low)
    return Estimate(value, value - below, value + above)


def rate_table(
    results: Sources,
    y: str = "ber",
    *,
    names: Mapping[str, str] | None = None,
    pool: bool = False,
    latex: bool = False,
) -> str:
    """A table with a row for each curve, and a column for each value of the swept level.

    Args:
        results: What `simulate` returned, a result file, or a list of those.
        y: `ber`, `bler` or `mi`.
        names: A label for the curves that each pattern matches, as for `compare`.
        pool: Whether to give the mean over a design's training seeds, as for `compare`.
        latex: Whether to write a LaTeX `tabular` for booktabs, in place of plain text.

    >>> import shortblock as sb
    >>> print(rate_table(sb.simulate("bpsk", ebn0=[20, 30], max_blocks=1000)))
    BER; k=1, n=1, awgn
    Eb/N0, dB         20        30
    bpsk:exact  <3.0e-03  <3.0e-03
    """
    y, points = one_of("measure", y, ("ber", "bler", "mi")), gather(results)
    along = swept(points)
    curves, shared = series_of(points, along, names, pool)
    cells = [_cells_of(curve, y) for curve in curves]
    # A curve that the level does not apply to has one value, which holds in every column.
    levels = sorted({level for row in cells for level in row if level is not None})
    title = {"ebn0": "Eb/N0, dB", "rsi": "RSI, dB", "csi_quality": "CSI quality"}[along]
    rows = [[title, *(f"{level:.4g}" for level in levels)]]
    for curve, row in zip(curves, cells, strict=True):
        rows.append([curve.name, *(row.get(level, row.get(None, "-")) for level in levels)])
    heading = y.upper() + (shared and f"; {shared}")
    return latex_table(heading, rows) if latex else f"{heading}\n{aligned(rows)}"


def _cells_of(curve: Series, y: str) -> dict[float | None, str]:
    cells = {}
    for point, value, _, is_bound in curve.values(y):
        level = getattr(point, curve.along)
        perfect = curve.along == "csi_quality" and level is None and point.csi != "none"
        text = f"{value:.3f}" if y == "mi" else f"<{value:.1e}" if is_bound else f"{value:.2e}"
        cells[math.inf if perfect else level] = text
    return cells
