import math

import pytest
from scipy import stats

import shortblock as sb
from shortblock.studies import report
from shortblock.studies.claims import finding_on
from shortblock.studies.schema import Claim
from shortblock.studies.tables import Tables

STUDY = """
target = { ber = 2e-2 }

[simulate]
ebn0 = "0:2:8"
max_blocks = 20_000

[[curve]]
name = "uncoded"
vary = { modem = ["bpsk", "16qam"] }

[[curve]]
modem = "64qam"
ebn0 = [0, 2]

[[figure]]
panels = "k"
theory = ["closed-form", "shannon"]

[[figure]]
panels = "k"
theory = "closed-form"

[[figure]]
table = "needed"
x = "k"
theory = ["closed-form"]

[[claim]]
says = "The level rises with k."
table = "needed"
kind = "rises"
of = { name = "uncoded" }
x = "k"

[[claim]]
says = "All need under 20 dB."
table = "needed"
kind = "within"
max = 20
"""


def test_needed_levels_and_theory_beside_them(tmp_path, monkeypatch):
    drawn, render = [], report.render
    monkeypatch.setattr(report, "render", lambda chart: drawn.append(chart.theory) or render(chart))
    (tmp_path / "s.toml").write_text(STUDY)
    done = sb.study(tmp_path / "s.toml", tmp_path / "out")

    bpsk, qam = done.tables["needed"]
    bound, _ = drawn[2][""]
    exact = 10 * math.log10(stats.norm.isf(2e-2) ** 2 / 2)
    assert (bound.x[0], bound.y[0]) == pytest.approx((1, exact), abs=0.01)
    assert bpsk["ebn0_db_low"] < exact < bpsk["ebn0_db_high"] < qam["ebn0_db_low"]
    [line] = drawn[1]["k=1"]
    assert line.y == pytest.approx(stats.norm.sf((2 * 10 ** (line.x / 10)) ** 0.5))
    assert [len(lines) for lines in drawn[0].values()] == [1, 1, 1]

    assert [finding.verdict for finding in done.findings] == ["holds", "not measured"]
    assert done.complete
    assert "both sides of it for 64qam" in (page := done.path.read_text())
    assert "shannon is not drawn" in page


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("target = { ber = 2e-2 }", "", "add target"),
        ("ber = 2e-2", "ber = 2e-2, bler = 0.1", "one error rate"),
        ('"shannon"', '"shanon"', "did you mean 'shannon'"),
        ('panels = "k"', 'x = "k"', "against a level"),
    ],
)
def test_mistakes_are_found_before_any_work(tmp_path, old, new, message):
    (tmp_path / "s.toml").write_text(STUDY.replace(old, new))
    with pytest.raises(sb.InputError, match=message):
        sb.study(tmp_path / "s.toml", tmp_path / "out")


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(5, "holds"), (2.5, "too close to call"), (1, "does not hold")]
)
def test_a_deviation_doubles_only_beyond_its_own_interval(ratio, verdict):
    tables = Tables()
    tables.by_seed["points"] = [
        {"rsi_db": rsi, "seed": seed, "ber": 0.1 + size * seed / 1e4}
        for rsi, size in [(0, 1), (20, ratio)]
        for seed in range(25)
    ]
    sides = {"of": {"rsi": 20}, "than": {"rsi": 0}, "at": []}
    claim = Claim(says="", kind="above", y="ber_deviation", factor=2, **sides)
    assert finding_on(claim, tables).verdict == verdict
