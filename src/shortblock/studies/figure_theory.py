"""The lines of theory in the panels of a study's figure."""

from typing import NamedTuple

import numpy as np

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.report.theory_choice import THEORIES, DoesNotApplyError, Subject
from shortblock.report.theory_lines import TheoryLine, theory_lines, theory_names, theory_needs
from shortblock.simulation.results import Result
from shortblock.simulation.series import Series, swept
from shortblock.studies.plans import Plans
from shortblock.studies.schema import Figure, Target
from shortblock.studies.selection import grouped, matches
from shortblock.studies.tables import Origin, Tables
from shortblock.studies.wording import described


class Overlay(NamedTuple):
    lines: dict[str, list[TheoryLine]]
    """By the panel's title."""
    notes: list[str]
    """Why any is left out. A run of hours must not fail over a bound."""


def overlay_of(figure: Figure, x: str, tables: Tables, plans: Plans) -> Overlay:
    overlay, names = Overlay({}, []), theory_names(figure.theory)
    panels: dict[str, list[Origin]] = {}
    for origin in tables.origins[figure.table] if names else []:
        # Theory for one block does not hold for several that count as one.
        if matches(origin.row, figure.where) and origin.curve.together == 1:
            panels.setdefault(described(origin.row, figure.panels), []).append(origin)
    for title, origins in panels.items():
        modems = [plans.modem(curve) for curve in dict.fromkeys(at.curve for at in origins)]
        if figure.table == "needed" and (target := plans.study.target):
            lines, notes = _needed(names, origins, modems, x, target)
        else:
            lines, notes = _against_a_level(names, origins, modems, x, figure.y[0])
        overlay.lines[title] = lines
        overlay.notes.extend(note for note in dict.fromkeys(notes) if note not in overlay.notes)
    return overlay


def _against_a_level(
    names: list[str], origins: list[Origin], modems: list[Modem], x: str, y: str
) -> tuple[list[TheoryLine], list[str]]:
    x = x.removesuffix("_db")
    along = swept([at.result for at in origins]) if x == "sinr" else x
    fixed = {"rsi": ["ebn0_db"], "csi_quality": ["ebn0_db", "rsi_db"]}.get(along, ["rsi_db"])
    curves: dict[tuple[object, ...], tuple[str, list[Result]]] = {}
    for row, result, curve in origins:
        key = curve, *(row[name] for name in fixed)
        curves.setdefault(key, (curve.title, []))[1].append(result)
    series = [Series(title, [points], x) for title, points in curves.values()]
    lines, notes = [], []
    for name in names:  # apart, so that one which fits no curve does not cost the others
        try:
            found, missed = theory_lines([name], series, modems, x, along, y)
        except InputError as reason:
            found, missed = [], [str(reason)]
        lines += found
        notes += missed
    return lines, notes


def _needed(
    names: list[str], origins: list[Origin], modems: list[Modem], x: str, target: Target
) -> tuple[list[TheoryLine], list[str]]:
    """The Eb/N0 that theory needs at the size, and on the link, of each row."""
    rows, notes = [], []
    for name in dict.fromkeys(kind for at in names for kind in (THEORIES if at == "all" else [at])):
        for row, result, curve in origins:
            try:
                label, level = theory_needs(name, Subject(result, target.y, modems), target.rate)
            except DoesNotApplyError as reason:
                notes += [f"{name} is not drawn for {curve.title}: {reason}"] * (name in names)
            else:
                rows += [row | {"theory": label, "ebn0_db": level}] * isinstance(
                    row[x], int | float
                )
    lines = []
    for group in grouped(rows, ["theory"]):
        # Levels that would share a place on one line belong to different lines.
        for apart in ([], ["rate"], ["n"], ["name"]):
            places = grouped(group, [*apart, x])
            if all(np.ptp([row["ebn0_db"] for row in place]) < 0.01 for place in places):
                break
        for line in grouped([place[0] for place in places], apart):
            about = described(line[0], apart)
            xs, levels = np.array(sorted((row[x], row["ebn0_db"]) for row in line)).T
            lines.append(TheoryLine(line[0]["theory"] + (about and f" ({about})"), xs, levels, []))
    return lines, notes
