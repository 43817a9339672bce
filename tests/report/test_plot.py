from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread

import shortblock as sb


@pytest.fixture(scope="module")
def results():
    options = {"ebn0": 30, "rsi": [0, -20], "max_blocks": 5000}
    modems = ["qpsk+hamming:hard", "dqpsk+hamming:hard"]
    return sb.simulate(modems, **options) + sb.simulate(modems[0], duplex="half", **options)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_curves_bands_and_legend(results):
    ax = Figure().add_subplot()
    assert sb.plot(results, ax=ax) is ax
    assert ax.get_yscale() == "log"
    assert "self-interference" in ax.get_xlabel()
    first, second, half = ax.get_lines()
    np.testing.assert_array_equal(first.get_xydata(), [[-20, results[1].ber], [0, results[0].ber]])
    assert first.get_marker() != second.get_marker()
    assert half.get_ydata()[0] == results[4].ber
    assert len(ax.collections) == 2
    assert "CSI none, fixed gain" in legend(ax)[1]
    assert "half duplex" in legend(ax)[2]


def test_other_axes(results):
    ax = sb.plot(results[:2], x="sinr", y="bler", ax=Figure().add_subplot())
    assert ax.get_lines()[0].get_xydata().tolist() == [[r.sinr_db, r.bler] for r in results[:2]]


def test_a_bound_is_not_drawn_as_a_measurement():
    ax = sb.plot(sb.simulate("bpsk", ebn0=[0, 20], max_blocks=1000), ax=Figure().add_subplot())
    assert [line.get_xdata().tolist() for line in ax.get_lines()] == [[0], [20]]
    assert "upper bound" in legend(ax)[-1]


@pytest.mark.parametrize(
    ("kind", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_formats_and_literal_names(tmp_path, kind, start):
    modem = sb.load("bpsk")
    modem.name = r"_a$\oops$"
    ax = sb.plot(sb.simulate(modem, ebn0=[0, 1]), output=tmp_path / f"a.{kind}")
    assert (tmp_path / f"a.{kind}").read_bytes().startswith(start)
    assert len(legend(ax)) == 1


def test_drawing_twice_keeps_the_legend_and_changes_style(results):
    ax = sb.plot(results[2:4], ax=sb.plot(results[:2], ax=Figure().add_subplot()))
    first, second = ax.get_lines()
    assert first.get_marker() != second.get_marker()
    assert legend(ax) == ["qpsk+hamming:hard", "dqpsk+hamming:hard"]


def test_a_crowded_legend_goes_below_and_grey_has_no_colour(results, tmp_path):
    many = [
        replace(point, modem=f"code {index}", point=f"{point.point}{index}")
        for index in range(12)
        for point in results[:2]
    ]
    ax = sb.plot(many, grey=True, size="3.5x2.8", output=tmp_path / "a.png")
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0
    assert len({(line.get_marker(), line.get_color()) for line in ax.get_lines()}) == 12
    pixels = imread(tmp_path / "a.png")
    assert np.ptp(pixels[..., :3], axis=-1).max() == 0
    assert pixels.shape[1] == pytest.approx(3.5 * 200, rel=0.05)


def test_a_model_plots_its_history(cli, refused, tmp_path):
    modem = sb.train(channel="awgn", k=2, n=1, objective="distance", steps=8, restarts=1)
    ax = sb.plot(modem, ax=Figure().add_subplot())
    assert ax.get_xlabel() == "Epoch"
    modem.save("m.safetensors")
    assert cli("plot m.safetensors -o h.svg").status == 0
    assert "Epoch" in (tmp_path / "h.svg").read_text()
    assert "--modem" in refused("plot r.csv m.safetensors -o h.png")
    assert "theory is for results" in refused("plot m.safetensors -o h.png --theory all")
    assert "3.5x2.8" in refused("plot m.safetensors -o h.png --size big")
