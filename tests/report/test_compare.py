import json
import math
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.optimize import brentq

import shortblock as sb
from shortblock.simulation.comparison import compare, rate_table


def awgn(db):
    return stats.norm.sf(math.sqrt(2 * 10 ** (db / 10)))


def rayleigh(db):
    return (1 - (1 + 10 ** (-db / 10)) ** -0.5) / 2


def needed(rate, target):
    return brentq(lambda db: math.log(rate(db) + 1e-300) - math.log(target), -5, 60)


@pytest.fixture(scope="module")
def curve():
    """Points that follow `rate`, `shift` dB late, within a share `error`."""
    [point] = sb.simulate("bpsk", ebn0=0, max_blocks=1000)

    def make(name, levels=range(12), rate=awgn, shift=0.0, error=1e-6, **changes):
        points = []
        for db in levels:
            ber, identity = rate(db - shift), f"{name}{shift}{changes}"
            rates = {"ber": ber, "ber_low": ber * (1 - error), "ber_high": ber * (1 + error)}
            names = {"modem": name, "curve": identity, "point": f"{identity}{db}"}
            points.append(replace(point, ebn0_db=db, esn0_db=db, **rates | names | changes))
        return points

    return make


def test_simulated_curves_agree_with_the_closed_forms(cli):
    cli("simulate bpsk --ebn0 0:2:8 -o r.csv")
    cli("simulate bpsk --channel rayleigh --ebn0 5:5:25 -o r.csv")
    plain, faded = compare("r.csv", ber=5e-3)
    for need, rate in ((plain, awgn), (faded, rayleigh)):
        assert need.ebn0_low < needed(rate, 5e-3) < need.ebn0_high < need.ebn0_low + 0.5
    assert faded.gain_low < needed(awgn, 5e-3) - needed(rayleigh, 5e-3) < faded.gain_high < 0
    assert (plain.reference, faded.reference) == (None, plain.name)


@pytest.mark.parametrize("target", [3e-2, 1e-3, 2e-5])
@pytest.mark.parametrize(
    ("rate", "step", "within"), [(awgn, 1, 0.01), (awgn, 2, 0.04), (rayleigh, 5, 0.05)]
)
def test_the_interval_allows_for_interpolation(curve, rate, step, within, target):
    truth = needed(rate, target)
    levels = np.arange(-6, truth + 3 * step, step)
    [need] = compare(curve("a", levels, rate), ber=target)
    assert need.ebn0_db == pytest.approx(truth, abs=within)
    [coarse] = compare(
        curve("a", [db for db in levels if abs(db - truth) < step], rate), ber=target
    )
    for at in (need, coarse):
        assert at.ebn0_low - 1e-3 < truth < at.ebn0_high + 1e-3


def test_nothing_is_extrapolated(curve):
    waterfall = curve("waterfall", [3]) + curve("waterfall", [9])
    waterfall[1] = replace(waterfall[1], upper_bound=True, ber_low=0.0)
    points = curve("a") + curve("poor", [0, 2]) + curve("good", [9, 10]) + waterfall
    a, poor, good, steep = found = compare(points, ber=1e-3)
    assert (poor.ebn0_db, poor.ebn0_low, poor.ebn0_high) == (None, 2, None)
    assert (poor.gain_db, poor.gain_low, poor.gain_high) == (None, None, a.ebn0_high - 2)
    assert (good.ebn0_db, good.ebn0_low, good.ebn0_high) == (None, None, 9)
    assert (steep.ebn0_db, steep.ebn0_low) == (None, 3)
    assert 3 < steep.ebn0_high <= 9
    assert ">2.00" in str(found)
    json.dumps(found.rows(), allow_nan=False)


def test_gains_are_taken_at_the_same_rsi(curve):
    points = [
        point
        for name, shift, rsi in [("a", 0, 0), ("a", 2, 10), ("b", 1, 0), ("b", 2.5, 10)]
        for point in curve(name, shift=shift, rsi_db=rsi)
    ]
    gains = [need.gain_db for need in compare(points, ber=1e-2, reference="b")]
    assert gains == [pytest.approx(1, abs=0.02), pytest.approx(0.5, abs=0.02), None, None]


def test_seeds_pool_with_students_interval(curve):
    shifts = [0, 1, 2]
    points = [point for at in shifts for point in curve(f"m-seed{at}", shift=at)]
    other, pooled = compare(curve("matched-8") + points, ber=1e-2, pool=True)
    assert (pooled.name, pooled.seeds) == ("m:exact (mean of 3 seeds)", 3)
    assert pooled.ebn0_deviation == pytest.approx(1)
    expected = stats.t.interval(0.95, 2, other.ebn0_db + 1, stats.sem(shifts))
    assert (pooled.ebn0_low, pooled.ebn0_high) == pytest.approx(expected)
    with pytest.raises(sb.InputError, match="no two curves are seeds"):
        compare(curve("m-4") + curve("m-8", shift=1), ber=1e-2, pool=True)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_pool_is_drawn_as_its_mean_in_a_band_that_spans_it(curve):
    points = curve("first", [0, 1, 2]) + curve("second", [0, 1], shift=3)
    ax = sb.plot(points, names={"*": "ours"}, pool=True, ax=Figure().add_subplot())
    assert legend(ax) == ["ours (mean of 2 seeds)"]
    means = [[db, (awgn(db) + awgn(db - 3)) / 2] for db in (0, 1)]
    np.testing.assert_allclose(ax.lines[0].get_xydata(), means)
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((awgn(1), awgn(-3)), rel=1e-4)


def test_different_curves_never_share_a_name(curve):
    def drawn(points, ax=None, **options):
        return sb.plot(points, ax=ax or Figure().add_subplot(), **options)

    retrained = curve("m", [0, 1]) + curve("m", [0, 1], shift=1)
    assert legend(drawn(retrained)) == ["m:exact #1", "m:exact #2"]
    assert legend(drawn(retrained[2:], drawn(retrained[:2]))) == ["m:exact", "m:exact #2"]
    assert legend(drawn(retrained, names={"*#2": "new", "m": "old"})) == ["old", "new"]
    close = curve("m", [0, 1], rsi_db=1.00001) + curve("m", [0, 1], rsi_db=1.00002)
    assert len(set(legend(drawn(close, x="ebn0")))) == 2
    sizes = curve("a", [0, 1]) + curve("b", [0, 1], k=2)
    assert legend(drawn(sizes, names={"*": "x"})) == ["x (a:exact, k=1)", "x (b:exact, k=2)"]


def test_a_users_text_stays_text_in_latex(curve):
    points = curve("a", [0, 1]) + curve("b", [1], upper_bound=True)
    table = rate_table(points, names={"a": r"[x_1] & 5% $\y"}, latex=True).splitlines()
    assert table[1:] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"$E_b/N_0$, dB & 0 & 1 \\",
        r"\midrule",
        r"{[}x\_1] \& 5\% \$\textbackslash{}y & $7.86\times10^{-2}$ & $5.63\times10^{-2}$ \\",
        r"b:exact & -- & ${<}5.6\times10^{-2}$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
