"""Verdicts on tables whose answers are known by arithmetic."""

import pytest

from shortblock.studies.charts import chart_of
from shortblock.studies.claims import finding_on
from shortblock.studies.schema import Claim, Figure
from shortblock.studies.tables import Tables

RIVALS = {"of": {"name": "a"}, "than": {"name": "b"}}


def curve(name, rates, x="ebn0_db", step=10, **labels):
    """Points with intervals of ±10%. A rate of 0 is a point without errors."""
    rows = []
    for index, rate in enumerate(rates):
        band = {"ber": rate or 0.3, "ber_low": 0.9 * rate, "ber_high": 1.1 * rate or 0.3}
        rows.append({"name": name, x: index * step, "upper_bound": not rate, **band, **labels})
    return rows


def tables_of(rows, missing=()):
    tables = Tables()
    tables.by_seed["points"], tables.missing["points"] = rows, list(missing)
    return tables


def finding(rows, missing=(), **claim):
    return finding_on(Claim(says="", **claim), tables_of(rows, missing))


@pytest.mark.parametrize(
    ("ours", "below", "above"),
    [
        ([0.01, 0.001], "holds", "does not hold"),
        ([0.01, 0.1], "holds in part", "holds in part"),
        ([0.01, 0.0095], "holds in part", "does not hold"),
        ([0.095, 0.0095], "too close to call", "too close to call"),
    ],
)
def test_an_order_needs_intervals_that_do_not_overlap(ours, below, above):
    rows = curve("a", ours) + curve("b", [0.1, 0.01])
    assert finding(rows, kind="below", **RIVALS).verdict == below
    assert finding(rows, kind="above", **RIVALS).verdict == above


def test_two_points_without_errors_are_no_evidence():
    rows = curve("a", [0.01, 0]) + curve("b", [0.1, 0])
    assert len(finding(rows, kind="below", **RIVALS).checks) == 1


def test_half_duplex_is_the_rival_at_every_level():
    rows = curve("a", [1e-3, 1e-2, 1e-1], x="rsi_db") + curve("b", [3e-2], rsi_db=None)
    found = finding(rows, kind="below", **RIVALS)
    assert [passed for passed, _ in found.checks] == [True, True, False]
    assert "RSI 20 dB" in found.evidence


def test_spread_between_seeds_counts_against_a_claim():
    rows = [*curve("a", [0.01], seed=0), *curve("a", [0.05], seed=1), *curve("b", [0.06])]
    assert finding(rows, kind="below", **RIVALS).verdict == "too close to call"


def test_missing_points_give_no_verdict():
    rows = curve("a", [0.01]) + curve("b", [0.1])
    assert finding(rows, [{"name": "b"}], kind="below", **RIVALS).verdict == "not measured"
    assert finding(rows, [{"name": "c"}], kind="below", **RIVALS).verdict == "holds"


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ({"kind": "falls", "x": "ebn0"}, "holds"),
        ({"kind": "rises", "x": "ebn0"}, "does not hold"),
        ({"kind": "within", "max": 0.05}, "holds in part"),
        ({"kind": "within", "max": 0.05, "take": "lowest"}, "holds"),
        ({"kind": "within", "max": 0.05, "take": "highest"}, "does not hold"),
        ({"kind": "flat", "tolerance": 9.1}, "holds"),
        ({"kind": "flat", "tolerance": 8.9}, "does not hold"),
        ({"kind": "crosses", "x": "ebn0", "level": 10**-2.5, "min": 14.99, "max": 15.01}, "holds"),
        ({"kind": "crosses", "x": "ebn0", "level": 1e-5, "max": 19}, "does not hold"),
        ({"kind": "crosses", "x": "ebn0", "level": 1e-5, "max": 25}, "too close to call"),
    ],
)
def test_claims_on_one_curve(claim, verdict):
    assert finding(curve("a", [0.1, 0.01, 0.001]), **claim).verdict == verdict


def test_equal_allows_the_intervals_or_the_tolerance():
    rows = curve("a", [0.1, 0.01]) + curve("b", [0.11, 0.014])
    assert finding(rows, kind="equal", **RIVALS).verdict == "holds in part"
    assert finding(rows, kind="equal", tolerance=0.3, **RIVALS).verdict == "holds"


def test_a_gain_is_positive_for_the_better_curve_on_either_axis():
    better, worse = [0.01, 0.001, 1e-4], [0.1, 0.01, 0.001]
    for x, order in (("ebn0_db", 1), ("rsi_db", -1)):
        rows = curve("a", better[::order], x) + curve("b", worse[::order], x)
        found = finding(rows, kind="gains", x=x, level=3e-3, min=9.9, max=10.1, **RIVALS)
        assert (found.verdict, found.evidence[:11]) == ("holds", "gains 10 dB")


def test_a_waterfall_into_no_errors_is_known_only_to_its_step():
    found = finding(curve("a", [0.1, 0]), kind="crosses", x="ebn0", level=1e-4, max=5)
    assert (found.verdict, "0 to 10 dB" in found.evidence) == ("too close to call", True)


def test_a_point_without_errors_is_the_lowest_whatever_its_bound():
    rows = curve("a", [0.2, 0])
    assert finding(rows, kind="within", take="lowest", min=1e-4).verdict == "too close to call"


def test_rows_that_differ_are_never_drawn_as_one_line():
    rows = curve("a", [0.1, 0.01], k=4) + curve("a", [0.2, 0.02], k=8) + curve("b", [0.3, 0.2], k=4)
    chart = chart_of(Figure(), tables_of(rows))
    assert [series.name for series in chart.series] == ["a, k=4", "a, k=8", "b"]
