"""Points sorted into curves, each with a name of its own, for plots and comparisons."""

import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from statistics import fmean
from typing import NamedTuple

from shortblock.core.errors import InputError
from shortblock.simulation.naming import LINK_FIELDS, describe, differing, modem_name
from shortblock.simulation.results import Result, Results
from shortblock.simulation.store import read_results

_Source = Result | str | PathLike[str]
Sources = _Source | Sequence[_Source | Sequence[_Source]]
"""Results, a result file, or lists of those."""

LEVELS = {"ebn0": "ebn0_db", "rsi": "rsi_db", "csi_quality": "csi_quality"}
_SEED = re.compile(r"(?:[-_. ]s|[-_. ]?seed[-_= ]?)\d+(?=$|[-_.:])", re.IGNORECASE)


class Value(NamedTuple):
    """A measure at one level of a curve."""

    point: Result
    y: float
    interval: tuple[float, float] | None
    """The 95% interval. Over several seeds, the span of all of theirs."""
    is_bound: bool


class Series(NamedTuple):
    name: str
    seeds: list[list[Result]]
    """The points of each training seed, a point a level. There is one list unless pooled."""
    along: str
    """The field that is swept."""

    @property
    def points(self) -> list[Result]:
        return [point for seed in self.seeds for point in seed]

    def values(self, y: str) -> list[Value]:
        """The mean of `y` over the seeds, at each level that all of them have."""
        by_level = [{getattr(point, self.along): point for point in seed} for seed in self.seeds]
        shared = [level for level in by_level[0] if all(level in seed for seed in by_level)]
        if not shared:
            raise InputError(f"the seeds of {self.name} share no level: simulate them alike")
        return [_mean([seed[level] for seed in by_level], y) for level in shared]


def _mean(points: list[Result], y: str) -> Value:
    if y == "mi":
        values = [point.mi for point in points if point.mi is not None]
        if len(values) < len(points):
            raise InputError(f"{modem_name(points[0])} was measured without MI: leave it out")
        return Value(
            points[0], fmean(values), (min(values), max(values)) if values[1:] else None, False
        )
    is_bound = all(point.upper_bound for point in points)
    rates = [0.0 if point.upper_bound and not is_bound else getattr(point, y) for point in points]
    low = min(getattr(point, f"{y}_low") for point in points)
    high = max(getattr(point, f"{y}_high") for point in points)
    return Value(points[0], fmean(rates), (low, high), is_bound)


def gather(source: Sources) -> Results:
    """The points in `source`, with the samples of the same point joined."""

    def leaves(part: object) -> list[Result]:
        if isinstance(part, list | tuple):
            return [point for each in part for point in leaves(each)]
        if not isinstance(part, Result | str | PathLike):
            raise InputError(
                f"a {type(part).__name__} holds no points: pass results or their files"
            )
        return [part] if isinstance(part, Result) else read_results(part)

    if not (points := Results().merged(leaves(source))):
        raise InputError("there are no points: simulate some first")
    return points


def swept(points: Sequence[Result]) -> str:
    """The level that takes the most values within one modem's points: a key of `LEVELS`."""

    def values(axis: str) -> int:
        seen: dict[tuple[object, ...], set[object]] = {}
        for point in points:
            key = (point.modem, point.receiver, point.k, point.n)
            seen.setdefault(key, set()).add(getattr(point, LEVELS[axis]))
        return max(map(len, seen.values()))

    return max(LEVELS, key=values)


def series_of(
    points: Sequence[Result], along: str, names: Mapping[str, str] | None = None, pool: bool = False
) -> tuple[list[Series], str]:
    """The curves in `points`, and a description of what they all share.

    Args:
        points: Any results.
        along: The swept level: `ebn0`, `esn0`, `rsi` or `csi_quality`.
        names: A label for the curves that each pattern matches. The first match counts.
        pool: Whether curves that differ in nothing but their weights and a seed in their names,
            or that `names` labels alike, are seeds of one design.
    """
    snr = min(("ebn0_db", "esn0_db"), key=lambda name: len({getattr(p, name) for p in points}))
    fixed = {"rsi": [snr, "csi_quality"], "csi_quality": [snr, "rsi_db"]}
    fields = ["k", "n", *LINK_FIELDS, *fixed.get(along, ["rsi_db", "csi_quality"])]
    varied, level = differing(points, fields), LEVELS.get(along, "ebn0_db")
    curves = _curves(points, varied, level)
    firsts = [curve[0] for curve in curves]
    plain = distinct(_title(modem_name(at), describe(at, varied)) for at in firsts)
    labels = labels_for([*map(aliases_of, firsts, plain)], names)

    groups: dict[object, tuple[str, bool, list[list[Result]]]] = {}
    for index, (curve, label) in enumerate(zip(curves, labels, strict=True)):
        own = modem_name(curve[0])
        design = label or _SEED.sub("", own) or own
        key = (design, curve[0].receiver, *_settings(curve[0], varied)) if pool else index
        seeds = groups[key][2] if key in groups else []
        groups[key] = label or (design if seeds else own), bool(label), [*seeds, curve]
    if pool and len(groups) == len(curves):
        raise InputError(
            "no two curves are seeds of one design: name their models as in m-seed1 and m-seed2, "
            "or give them one label with --name 'PATTERN=LABEL'"
        )

    titles = []
    for name, is_label, seeds in groups.values():
        # A user's label is left alone, unless it must be told from another of the same text.
        alike = [others[0][0] for text, _, others in groups.values() if text == name]
        about = [describe(seeds[0][0], differing(alike, fields) if is_label else varied)]
        if is_label and len({modem_name(point) for point in alike}) > 1 and len(seeds) == 1:
            about.insert(0, modem_name(seeds[0][0]))
        titles.append(_title(name, *about, f"mean of {len(seeds)} seeds" if seeds[1:] else ""))
    named = zip(distinct(titles), groups.values(), strict=True)

    shared = [name for name in fields if name not in varied]
    if points[0].decision == "bit" and "decision" in shared:
        shared.remove("decision")
    if all(point.channel == "awgn" for point in points) and "csi" in shared:
        shared.remove("csi")
    return [Series(name, group[2], level) for name, group in named], describe(points[0], shared)


def _settings(point: Result, fields: list[str]) -> tuple[object, ...]:
    return tuple(getattr(point, field) for field in fields)


def _curves(points: Sequence[Result], varied: list[str], level: str) -> list[list[Result]]:
    """A level that was measured both with and without importance sampling keeps the better."""
    curves: dict[object, dict[object, Result]] = {}
    for point in points:
        curve = curves.setdefault((point.modem, point.curve, *_settings(point, varied)), {})
        rivals = [point, curve.get(getattr(point, level), point)]
        curve[getattr(point, level)] = min(rivals, key=lambda at: at.ber_high - at.ber_low)
    return [list(curve.values()) for curve in curves.values()]


def _title(name: str, *about: str) -> str:
    return f"{name} ({', '.join(filter(None, about))})" if any(about) else name


def aliases_of(point: Result, title: str) -> tuple[str, ...]:
    """What a user may call the curve that has `point` and `title`."""
    return point.modem, f"{point.modem}:{point.receiver}", title


def matching(pattern: str, aliases: Sequence[tuple[str, ...]]) -> list[int]:
    """The places of the curves with an alias like `pattern`, in which * is any text."""
    regex = re.compile(".*".join(map(re.escape, str(pattern).split("*"))))
    if found := [place for place, texts in enumerate(aliases) if any(map(regex.fullmatch, texts))]:
        return found
    known = "; ".join(texts[-1] for texts in aliases[:12])
    raise InputError(f"no curve is called {pattern!r}: there are {known}")


def labels_for(aliases: Sequence[tuple[str, ...]], names: Mapping[str, str] | None) -> list[str]:
    """For each curve, the label of the first pattern that matches it, or empty text."""
    if not isinstance(names, Mapping | None):
        raise InputError(
            f"names must map curves to labels, as in {{'bpsk': 'ours'}}, not {names!r}"
        )
    labels = [""] * len(aliases)
    for pattern, label in (names or {}).items():
        for place in matching(pattern, aliases):
            labels[place] = labels[place] or str(label)
    return labels


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """`names`, numbered where they repeat, as that of a retrained model does.

    >>> distinct(["a", "b", "a", "c"], taken=["c"])
    ['a #1', 'b', 'a #2', 'c #2']
    """
    wanted, earlier, result = list(names), set(taken), list[str]()
    for name in wanted:
        text, number = name, int(name in earlier)
        if wanted.count(name) > 1 or name in earlier:
            while text in earlier or text in wanted or text in result:
                number += 1
                text = f"{name} #{number}"
        result.append(text)
    return result
