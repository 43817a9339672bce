"""The theory that `plot` draws beside measured curves, each line once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shortblock.core.errors import InputError, one_of
from shortblock.core.modem import Modem
from shortblock.core.units import to_db
from shortblock.links.gain_rules import GAIN_RULES
from shortblock.links.relay_power import mean_sinr_db
from shortblock.modems.loading import load
from shortblock.report.theory_choice import (
    REFERENCES,
    THEORIES,
    DoesNotApplyError,
    Subject,
    Theory,
    UnknownCodebookError,
)
from shortblock.simulation.naming import describe, differing, modem_name
from shortblock.simulation.results import Result
from shortblock.simulation.series import Series, distinct
from shortblock.theory.tails import Array

_POINTS = 33
_REACH_DB = 20


class TheoryWarning(UserWarning):
    """Theory that was asked for is left out for some of the curves."""


@dataclass(frozen=True)
class TheoryLine:
    label: str
    x: Array | None
    """None where the line does not change along this axis."""
    y: Array
    curves: list[int]
    """The measured curves that it is for."""


def theory_names(theory: str | Iterable[str] | None) -> list[str]:
    """Names in a list, or in text with commas between them.

    >>> theory_names("Union, closed_form")
    ['union', 'closed-form']
    """
    parts = [theory] if isinstance(theory, str) else theory or []
    if not isinstance(parts, Iterable):
        raise InputError(f"theory must be names, such as 'all' or 'union', not {theory!r}")
    words = [word for part in parts for word in str(part).replace(",", " ").split()]
    choices = ["all", *THEORIES, *REFERENCES]
    return list(dict.fromkeys(one_of("theory", word.replace("_", "-"), choices) for word in words))


def theory_lines(
    names: list[str], series: list[Series], modems: list[Modem], x: str, along: str, y: str
) -> tuple[list[TheoryLine], list[str]]:
    """The lines for `names` on the axes `x` and `y`, where `along` is the swept level.

    A name that fits no curve is refused, and one that misses some has a note among those returned.
    `all` is whatever fits.
    """
    given, curves = [load(each, collapsed=True) for each in modems], [s.points for s in series]
    subjects = [Subject(curve[0], y, given) for curve in curves]
    wanted = [kind for name in names for kind in (THEORIES if name == "all" else [name])]
    snr = min(("ebn0_db", "esn0_db"), key=lambda f: len({getattr(c[0], f) for c in curves}))
    fixed = {"rsi": [snr], "csi_quality": [snr, "rsi_db"]}.get(along, ["rsi_db"])
    groups: dict[tuple[object, ...], tuple[Theory, list[int]]] = {}
    notes = []
    for name in dict.fromkeys(wanted):
        misses: dict[int, DoesNotApplyError] = {}
        for index, subject in enumerate(subjects):
            try:
                theory = (THEORIES.get(name) or REFERENCES[name])(subject)
            except DoesNotApplyError as reason:
                misses[index] = reason
                continue
            key = (
                theory.label,
                *(getattr(subject.result, f) for f in [*theory.depends_on, *fixed]),
            )
            groups.setdefault(key, (theory, []))[1].append(index)
        said = [
            f"{name} is not drawn for {modem_name(curves[index][0])}: {reason}"
            for index, reason in misses.items()
            if name in names or isinstance(reason, UnknownCodebookError)
        ]
        if name in names and len(misses) == len(subjects):
            raise InputError(said[0])
        notes += said
    if not groups:
        hint = "leave --theory out" if y == "bler" else "try --y bler"
        raise InputError(notes[0] if notes else f"no theory gives the {y} of these curves: {hint}")

    firsts, lines = [curve[0] for curve in curves], []
    for theory, members in groups.values():
        owner = firsts[members[0]]
        fields = ["channel", "fading"] if "curve" in theory.depends_on else theory.depends_on
        about = describe(owner, differing(firsts, [*fields, *fixed]))
        if "curve" in theory.depends_on and (name := _owner_name(series, members[0])):
            about = ", ".join(filter(None, [name, about]))
        points = [point for index in members for point in curves[index]]
        label = theory.label + (f" ({about})" if about else "")
        lines.append(TheoryLine(label, *_evaluate(theory, points, x, along), members))
    labels = distinct(line.label for line in lines)
    lines = [replace(line, label=label) for line, label in zip(lines, labels, strict=True)]
    return lines, list(dict.fromkeys(notes))


def theory_needs(name: str, subject: Subject, target: float) -> tuple[str, float]:
    """The label of one theory, and the Eb/N0 at which it reaches `target` on the subject's link."""
    from scipy.optimize import brentq

    theory, result = (THEORIES.get(name) or REFERENCES[name])(subject), subject.result
    rsi = np.array([0.0 if result.rsi_db is None else 10 ** (result.rsi_db / 10)])

    def excess(ebn0_db: float) -> float:
        snr = np.array([10 ** (ebn0_db / 10) * (theory.rate or result.k / result.n)])
        return math.log(max(float(theory.values(snr, rsi)[0]), 1e-30) / target)

    low, high = result.ebn0_db - _REACH_DB, result.ebn0_db + _REACH_DB
    if not excess(low) > 0 > excess(high):
        raise DoesNotApplyError(f"it does not reach the target within {_REACH_DB} dB of the curve")
    return theory.label, float(brentq(excess, low, high, xtol=1e-3))


def _owner_name(series: list[Series], index: int) -> str:
    """Whose codewords a bound is for, if that is in doubt. Of pooled seeds, it is the first's."""
    name, seeds, _ = series[index]
    if seeds[1:] or (series[1:] and name.startswith(seeds[0][0].modem) and " #" not in name):
        return seeds[0][0].modem
    return name if series[1:] else ""


def _evaluate(
    theory: Theory, points: list[Result], x: str, along: str
) -> tuple[Array | None, Array]:
    """`theory` over the span of `points`."""
    first = points[0]
    levels = {"ebn0": first.ebn0_db, "rsi": -np.inf if first.rsi_db is None else first.rsi_db}
    swept = [at for point in points if (at := getattr(point, f"{along}_db", None)) is not None]
    grid = None
    if swept:
        margin = 0 if max(swept) > min(swept) else 2
        grid = np.linspace(min(swept) - margin, max(swept) + margin, _POINTS)
    at_db: dict[str, Any] = {**levels, along: grid} if swept else levels
    esn0 = at_db.get("esn0", at_db["ebn0"] + to_db(theory.rate or first.k / first.n))
    snr, rsi = 10 ** (np.array(np.broadcast_arrays(esn0, at_db["rsi"])).reshape(2, -1) / 10)
    if x == "sinr" and grid is not None:
        rule = GAIN_RULES[str(first.relay_gain)]
        places = zip(snr.tolist(), rsi.tolist(), strict=True)
        grid = np.array([mean_sinr_db(rule, 1 / ratio, loop) for ratio, loop in places])
    return grid, theory.values(snr, rsi)
