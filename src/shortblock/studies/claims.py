"""Verdicts on a study's claims, computed from its tables.

A claim is a set of checks. Each passes, fails, or is too close to call within the 95% intervals.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from scipy.special import chdtri, stdtrit

from shortblock.studies.schema import Claim
from shortblock.studies.selection import (
    Row,
    fits,
    grouped,
    may_match,
    select,
    unfair_columns,
    varying,
)
from shortblock.studies.tables import Tables, is_bound, selectors_of
from shortblock.studies.wording import described, value_text

Span = tuple[float, float]
_PLACES = ("name", "channel", "k", "n", "ebn0_db", "rsi_db", "csi_quality", "epoch")


class Check(NamedTuple):
    passed: bool | None
    text: str
    margin: float = 0.0
    """Larger is more in the claim's favour. The evidence quotes the least."""


@dataclass(frozen=True)
class Finding:
    claim: str
    origin: str
    verdict: str
    """`holds`, `holds in part`, `does not hold`, `too close to call` or `not measured`."""
    by_construction: bool
    evidence: str
    checks: list[tuple[bool | None, str]]


def finding_on(claim: Claim, tables: Tables) -> Finding:
    selectors = selectors_of(claim)
    lacking = any(may_match(row, one) for row in tables.missing[claim.table] for one in selectors)
    rows = [row for row in tables.rows(claim.table) if isinstance(row.get(claim.y), int | float)]
    ours, theirs = select(rows, selectors[0]), select(rows, selectors[-1])
    checks = [] if lacking else list(_KINDS[claim.kind](claim, ours, theirs))
    evidence = "Some of its models or points are missing." if lacking else _evidence(checks)
    if checks and claim.than is not None:
        evidence += _link_differences(claim, ours, theirs)
    listed = [(check.passed, check.text) for check in checks]
    verdict = _verdict({check.passed for check in checks})
    return Finding(claim.says, claim.origin, verdict, claim.by_construction, evidence, listed)


def _link_differences(claim: Claim, ours: list[Row], theirs: list[Row]) -> str:
    """What the two sides do not share, apart from what the claim itself sets apart."""
    differences = []
    for column in unfair_columns(ours + theirs, claim.y):
        sides = [{described(row, [column]) or f"no {column}" for row in s} for s in (ours, theirs)]
        if sides[0] != sides[1] and column not in {*claim.of, *(claim.than or ())}:
            differences.append(" against ".join(" or ".join(sorted(side)) for side in sides))
    return f" The sides differ: {'; '.join(differences)}." if differences else ""


def _verdict(outcomes: set[bool | None]) -> str:
    if True in outcomes:
        return "holds" if len(outcomes) == 1 else "holds in part"
    if False in outcomes:
        return "does not hold"
    return "too close to call" if outcomes else "not measured"


def _evidence(checks: list[Check]) -> str:
    if len(checks) <= 1:
        return f"{checks[0].text}." if checks else "No rows bear on it."
    words = {True: "pass", False: "fail", None: "too close to call"}
    counts = {word: sum(check.passed is kind for check in checks) for kind, word in words.items()}
    tally = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    worst = min(
        checks, key=lambda check: ({False: 0, None: 1, True: 2}[check.passed], check.margin)
    )
    return f"Checks: {tally}. Weakest: {worst.text}."


def _compare(claim: Claim, ours: list[Row], theirs: list[Row]) -> Iterator[Check]:
    place = _placer(ours, claim.at)
    for row in ours:
        # A level that does not apply to a row, as RSI in half duplex, pairs it with every level.
        at = {key: row[key] for key in claim.at if row.get(key) is not None}
        for rival in theirs:
            if all(rival.get(key) is None or fits(rival[key], at[key]) for key in at):
                if is_bound(row, claim.y) and is_bound(rival, claim.y):
                    continue
                passed, margin = _order(claim.kind, claim, row, rival)
                values = f"{_shown(row, claim.y)} against {_shown(rival, claim.y)}"
                yield Check(passed, place(row, values), margin)


def _order(kind: str, claim: Claim, row: Row, rival: Row) -> tuple[bool | None, float]:
    """Whether `row` is below, above or equal to `factor` times `rival`, and by what share."""
    value, (low, high) = row[claim.y], _span(row, claim.y)
    other, other_low, other_high = (
        claim.factor * y for y in (rival[claim.y], *_span(rival, claim.y))
    )
    size = max(abs(value), abs(other))
    lead = 0.0 if value == other else (other - value) / size if size < math.inf else other - value
    if kind == "equal":
        overlap = low <= other_high and other_low <= high
        return overlap or abs(lead) <= (claim.tolerance or 0), -abs(lead)
    below = True if high < other_low else False if other_high < low else None
    if below is None or abs(lead) <= (claim.tolerance or 0):
        return None, lead if kind == "below" else -lead
    return (below, lead) if kind == "below" else (not below, -lead)


def _within(claim: Claim, ours: list[Row], _: list[Row]) -> Iterator[Check]:
    if claim.take != "all":
        pick = max if claim.take == "highest" else min
        groups = grouped(ours, claim.each)
        ours = [pick(group, key=lambda row: _seen(row, claim.y)) for group in groups]
    place = _placer(ours if claim.take == "all" else [], claim.each)
    for row in ours:
        text = f"{claim.y} {_shown(row, claim.y)}"
        yield _bounded(claim, _span(row, claim.y), place(row, text))


def _flat(claim: Claim, ours: list[Row], _: list[Row]) -> Iterator[Check]:
    place = _placer([], claim.each)
    for group in grouped(ours, claim.each):
        values = [_seen(row, claim.y) for row in group]
        if len(values) < 2:
            continue
        middle = median(values)
        reach = max(abs(value - middle) for value in values) / (abs(middle) or 1)
        text = f"up to {reach:.0%} from its median, {value_text(middle)}"
        yield Check(reach <= (claim.tolerance or 0), place(group[0], text), -reach)


def _trend(claim: Claim, ours: list[Row], _: list[Row]) -> Iterator[Check]:
    x, place = str(claim.x), _placer([], claim.each)
    for group in grouped(ours, claim.each):
        steps = grouped(sorted(_having(group, x), key=lambda row: row[x]), [x])
        for before, after in ((a, b) for one, next_ in pairwise(steps) for a in one for b in next_):
            order = "above" if claim.kind == "rises" else "below"
            passed, margin = _order(order, claim, after, before)
            ends = (f"{_shown(row, claim.y)} at {described(row, [x])}" for row in (before, after))
            yield Check(passed, place(after, ", then ".join(ends)), margin)


def _crosses(claim: Claim, ours: list[Row], _: list[Row]) -> Iterator[Check]:
    place = _placer([], claim.each)
    for group in grouped(_having(ours, str(claim.x)), claim.each):
        low, high = sorted(_sign(claim) * end for end in _crossing(claim, group, claim.level or 0))
        text = f"reaches {value_text(claim.level)} at {_span_text((low, high), claim)}"
        yield _bounded(claim, (low, high), place(group[0], text))


def _gains(claim: Claim, ours: list[Row], theirs: list[Row]) -> Iterator[Check]:
    x, place = str(claim.x), _placer([], claim.each)
    for group in grouped(_having(ours, x), claim.each):
        rivals = select(_having(theirs, x), {key: group[0][key] for key in claim.each})
        if claim.level is None:
            counted = (row for row in rivals if not is_bound(row, claim.y))
            targets = [(row[claim.y], (_sign(claim) * row[x],) * 2) for row in counted]
        else:
            targets = [(claim.level, _crossing(claim, rivals, claim.level))] if rivals else []
        for level, (their_low, their_high) in targets:
            low, high = _crossing(claim, group, level)
            gain = their_low - high, their_high - low
            text = f"gains {_span_text(gain, claim)} at {value_text(level)}"
            yield _bounded(claim, gain, place(group[0], text))


def _sign(claim: Claim) -> int:
    """Error rates fall along x times this."""
    return -1 if claim.x == "rsi_db" else 1


def _crossing(claim: Claim, rows: list[Row], level: float) -> Span:
    """Where, along `_sign` times x, y falls to `level` for good. Its log is interpolated."""
    curve = sorted((_sign(claim) * row[str(claim.x)], _seen(row, claim.y)) for row in rows)
    last = max((index for index, (_, y) in enumerate(curve) if y > level), default=None)
    if last is None:
        return -math.inf, curve[0][0]
    if last == len(curve) - 1:
        return curve[-1][0], math.inf
    (start, above), (end, under) = curve[last : last + 2]
    if under <= 0:
        return start, end
    x = start + (end - start) * math.log(above / level) / math.log(above / under)
    return x, x


def _bounded(claim: Claim, span: Span, text: str) -> Check:
    low, high = span
    inside = claim.min <= low and high <= claim.max
    passed = True if inside else False if high < claim.min or low > claim.max else None
    margins = [gap for gap in (low - claim.min, claim.max - high) if not math.isnan(gap)]
    return Check(passed, text, min(margins, default=0.0))


def _span(row: Row, y: str) -> Span:
    """The Monte Carlo interval, or that of the mean over the training seeds if it is wider."""
    value, seeds = row[y], row.get("seeds", 1)
    if y.endswith("_deviation") and seeds > 1:  # its square has a chi-squared distribution
        low, high = value * ((seeds - 1) / chdtri(seeds - 1, [0.025, 0.975])) ** 0.5
        return float(low), float(high)
    deviation = row.get(f"{y}_deviation") if seeds > 1 else None
    reach = float(stdtrit(seeds - 1, 0.975)) * deviation / seeds**0.5 if deviation else 0.0
    low, high = (row[f"{y}_low"], row[f"{y}_high"]) if f"{y}_low" in row else (value, value)
    return min(low, value - reach), max(high, value + reach)


def _shown(row: Row, y: str) -> str:
    return "<" * is_bound(row, y) + value_text(row[y])


def _seen(row: Row, y: str) -> float:
    """The value as counted: 0 where a row holds the upper bound of a point without errors."""
    return 0.0 if is_bound(row, y) else row[y]


def _span_text(span: Span, claim: Claim) -> str:
    low, high = (value_text(round(end, 1) + 0.0) for end in span)
    unit = " dB" if str(claim.x).endswith("_db") else ""
    if math.isinf(span[0]) and math.isinf(span[1]):
        return "an amount that the sweep does not bound"
    if math.isinf(span[0]) or math.isinf(span[1]):
        return f"{high}{unit} or less" if math.isinf(span[0]) else f"{low}{unit} or more"
    return f"{low}{unit}" if low == high else f"{low} to {high}{unit}"


def _having(rows: list[Row], column: str) -> list[Row]:
    return [row for row in rows if isinstance(row.get(column), int | float)]


def _with(rows: list[Row], column: str) -> list[Row]:
    return [row for row in rows if row.get(column) is not None]


def _placer(rows: list[Row], columns: list[str]) -> Callable[[Row, str], str]:
    """Adds to a text what sets its row apart from the others."""
    names = varying(rows, dict.fromkeys([*columns, *_PLACES]))
    # A column that only applies to some of the rows says nothing that the others do not.
    apart = [name for name in names if varying(_with(rows, name), [name])] if rows else columns
    return lambda row, text: f"{text} ({at})" if (at := described(row, apart)) else text


_KINDS: dict[str, Callable[[Claim, list[Row], list[Row]], Iterator[Check]]] = {
    **dict.fromkeys(("below", "above", "equal"), _compare),
    **dict.fromkeys(("rises", "falls"), _trend),
    "within": _within,
    "flat": _flat,
    "crosses": _crosses,
    "gains": _gains,
}
