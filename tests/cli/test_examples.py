"""What the manual tells a newcomer to run."""

import json
import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from oracles import assert_agrees

import shortblock as sb
from shortblock.modems.catalogue import catalogue

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_tutorial(cli):
    for line in "".join(blocks("docs/tutorial.md", "sh")).splitlines():
        done = cli(
            line.removeprefix("shortblock"), "--steps 100" * line.startswith("shortblock train")
        )
        assert done.status == 0, (line, done.err)
    assert Path("copy.csv").read_bytes() == Path("results.csv").read_bytes()


def test_the_python_in_the_page_on_modems():
    names = {}
    exec(blocks("docs/modems.md", "python")[0], names)
    assert names["llr"].shape == (1000, 8)


def test_the_notebook(examples):
    matplotlib.use("agg")
    names = {}
    for cell in json.loads((examples / "constellation.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    learned, qam = (point for point in names["results"] if point.ebn0_db == 4)
    assert len(names["snapshots"]) == 4
    assert learned.ber < 1.5 * qam.ber


def test_the_example_network(examples, capsys):
    runpy.run_path(str(examples / "mynet.py"), run_name="__main__")
    assert capsys.readouterr().out.count("MyNet") == 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


# The published network's BER at RSI −60, 0 and 20 dB, as rebuilt in Keras.
PUBLISHED = {
    "4": [7.2e-4, 3.66e-3, 6.33e-2],
    "8": [8.0e-4, 4.05e-3, 7.53e-2],
    "16": [1.66e-3, 9.88e-3, 0.106],
    "4-nocsi": [4.66e-3, 1.18e-2, 0.150],
    "8-nocsi": [4.78e-3, 1.50e-2, 0.162],
    "12-nocsi": [5.21e-3, 2.26e-2, 0.178],
}


@pytest.mark.parametrize("case", PUBLISHED)
def test_the_catalogue_beats_the_published_network(case):
    points = sb.simulate(f"matched-{case}", rsi=[-60, 0, 20])
    assert all(point.ber_high < ber for point, ber in zip(points, PUBLISHED[case], strict=True))
    if f"published-{case}" in catalogue():
        points = sb.simulate(f"published-{case}", rsi=[-60, 0, 20], precision=0.1)
        for point, ber in zip(points, PUBLISHED[case], strict=True):
            assert_agrees(point, ber, own_error=0.08)
