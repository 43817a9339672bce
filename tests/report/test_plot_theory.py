from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import shortblock as sb
from shortblock.report.theory_lines import TheoryWarning
from shortblock.theory.outage import relay_outage

FEW = {"max_blocks": 1000, "decision": "codeword"}


def drawn(results, **options):
    ax = sb.plot(results, ax=Figure().add_subplot(), **options)
    return {line.get_label(): line for line in ax.get_lines()}


@pytest.fixture(scope="module")
def own():
    modem = sb.load(np.array([0, 1, 1j, -1 - 1j]))
    modem.name = "mine"
    return modem, sb.simulate(modem, ebn0=[0, 4], **FEW)


@pytest.mark.parametrize(("x", "shift"), [("ebn0", 1), ("esn0", 0.5)])
def test_a_reference_is_placed_at_its_own_rate(x, shift):
    results = sb.simulate("bpsk+hamming", ebn0=[0, 4], **FEW)
    levels, ber = drawn(results, x=x, theory="qpsk")["qpsk, closed form"].get_data()
    np.testing.assert_allclose(ber, stats.norm.sf(np.sqrt(2 * shift * 10 ** (levels / 10))), 1e-6)


def test_curves_share_a_bound():
    results = sb.simulate(["qpsk+hamming", "qpsk+hamming:hard"], ebn0=[2, 4], **FEW)
    lines = drawn(results, y="bler", theory="all")
    assert list(lines)[2:] == [
        "union bound (qpsk+hamming)",
        "Shannon 1959 bound",
        "converse, any codebook",
        "normal approximation",
    ]
    assert lines["Shannon 1959 bound"].get_xydata()[-1] == pytest.approx([4, 2.9691e-3], 1e-4)


def test_shannon_bound_is_kept_from_codes_of_unequal_energy():
    results = sb.simulate(["16qam", "8psk"], ebn0=[2, 4], **FEW)
    with pytest.raises(sb.InputError, match="differ in energy, so use converse"):
        drawn(results[:2], y="bler", theory="shannon")
    with pytest.warns(TheoryWarning, match="not drawn for 16qam"):
        lines = drawn(results, y="bler", theory="shannon")
    assert list(lines)[2:] == ["Shannon 1959 bound (k=3)"]


def test_the_union_bound_needs_the_very_modem(own):
    modem, results = own
    assert "union bound" in drawn(results, theory="union", modems=modem)
    with pytest.raises(sb.InputError, match="--modem"):
        drawn(results, theory="union")
    namesake = sb.load("qpsk")
    namesake.name = "mine"
    with pytest.raises(sb.InputError, match="not the one that was measured"):
        drawn(results, theory="union", modems=[namesake])
    with pytest.raises(sb.InputError, match="not the built-in one"):
        drawn([replace(point, modem="qpsk") for point in results], theory="closed-form")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"theory": "converse"}, "add --y bler"),
        ({}, {"theory": "outage", "y": "bler"}, "not awgn"),
        ({}, {"theory": "shanon"}, "did you mean 'shannon'"),
        ({"outer": "ldpc"}, {"theory": "normal", "y": "bler"}, "outer code"),
        ({"outer": "ldpc"}, {"theory": "all", "y": "bler"}, "no theory"),
        ({"channel": "MyChannel"}, {"theory": "converse", "y": "bler"}, "not MyChannel"),
        ({"channel": "rayleigh", "fading": "block"}, {"theory": "union"}, "perfect CSI"),
        ({"effects": "rician=3"}, {"theory": "converse", "y": "bler"}, "ideal link"),
        ({"receiver": "hard"}, {"theory": "union"}, "mine:exact"),
    ],
)
def test_theory_that_does_not_apply_is_refused(own, change, options, message):
    with pytest.raises(sb.InputError, match=message):
        drawn([replace(point, **change) for point in own[1]], **options)


def test_relay_outage_along_rsi_and_sinr():
    full = sb.simulate("qpsk+hamming", ebn0=10, rsi=[-10, 10], **FEW)
    half = sb.simulate("qpsk+hamming", ebn0=10, duplex="half", **FEW)
    lines = drawn(full + half, y="bler", theory="outage")
    worst, level = (relay_outage(8, 7, "variable", 7 / 80, rsi) for rsi in (10, 0))
    assert lines["outage, loop known (full duplex)"].get_xydata()[-1] == pytest.approx([10, worst])
    assert lines["outage (half duplex)"].get_ydata() == pytest.approx([level, level])
    line = drawn(full, x="sinr", y="bler", theory="outage")["outage, loop known"]
    assert line.get_xydata()[-1] == pytest.approx([full[1].sinr_db, worst])


def test_command_line(cli, own, tmp_path):
    own[0].save("mine.safetensors")
    sb.simulate(["mine.safetensors", "qpsk"], ebn0=[0, 4], output="r.csv", **FEW)
    done = cli("plot r.csv -o a.svg --theory union,closed-form --modem mine.safetensors")
    assert done.status == 0
    assert done.err.startswith("note: closed-form is not drawn for mine:exact")
    assert "union bound (mine)" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize("theory", ["outage", "closed-form", "qpsk"])
@pytest.mark.parametrize(
    ("link", "reason"), [({"antennas": 2}, "one antenna"), ({"coherence": 16}, "in frames")]
)
def test_theory_refuses_frames_and_antennas(theory, link, reason):
    [point] = sb.simulate("bpsk", channel="rayleigh", ebn0=0, max_blocks=1000)
    with pytest.raises(sb.InputError, match=reason):
        sb.plot(replace(point, **link), y="bler", theory=theory)
