"""Write docs/claims.md and its pictures from the reports in a study folder.

python scripts/build_claims.py FOLDER

A study appears at the full scale if the folder has its whole report, and else at quick. One
that the folder lacks keeps the section that the page has.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
from PIL import Image

from shortblock import __version__
from shortblock.studies.catalogue import builtin_titles
from shortblock.studies.runner import checked_study

DOCS = Path(__file__).parents[1] / "docs"
INTRODUCTION = """\
# The papers' figures and claims

Each section is a built-in [study](studies.md), with its figures and the verdicts that it \
computed. Claims marked *added* are ours, not a paper's. [Studies](studies.md#claims) says how a \
verdict is reached, and a study's own report lists every check.

**Mind the scale.** At `full`, the papers' networks are trained as published. At `quick` they \
are trained far less, and often narrower, so a verdict on them shows that the study runs and is \
no judgement of the paper. Unless a study says otherwise, each curve is one training seed. \
The table says which release ran each study: in 0.1.0 a soft baseline has the receiver `loop`, \
which is weaker than `exact`.

```sh
shortblock study NAME -o out --scale SCALE
python scripts/build_claims.py out         # writes this page
```
"""


def best_report(folder, name):
    """The larger scale whose report measured every claim, and its findings."""
    for scale in ("full", "quick"):
        path = folder / f"{name}-{scale}" / "claims.json"
        findings = json.loads(path.read_text()) if path.exists() else []
        if findings and all(one["verdict"] != "not measured" for one in findings):
            return scale, findings
    return None


def collapsed_note(table, scale):
    models = pd.read_csv(table)
    failed = models[models.status == "collapsed"]
    if failed.empty:
        return []
    sizes = dict.fromkeys(f"{row.design} at k={row.k}, n={row.n}" for row in failed.itertuples())
    return [
        "",
        f"At `{scale}`, {len(failed)} of the {len(models)} models "
        f"[collapsed](training.md#verdict): {'; '.join(sizes)}. The figures include them.",
    ]


def section(folder, study, scale, findings):
    lines = [f"## {study.name}", "", f"**{study.title}.** {study.source}."]
    for paragraph in study.about.strip().split("\n\n"):
        lines += ["", " ".join(paragraph.split())]
    lines += collapsed_note(folder / f"{study.name}-{scale}" / "models.csv", scale)
    lines += ["", "| Claim | Scale | Verdict | Measured |", "| --- | --- | --- | --- |"]
    for finding in findings:
        claim = finding["claim"] + " *(added)*" * (finding["origin"] != "paper")
        verdict = f"**{finding['verdict']}**" + ", by construction" * finding["by_construction"]
        lines.append(f"| {claim} | `{scale}` | {verdict} | {finding['evidence']} |")
    for number, figure in enumerate(study.figures, 1):
        picture = f"figures/claims/{study.name}-{number}.png"
        with Image.open(folder / f"{study.name}-{scale}" / f"figure-{number}.png") as image:
            few_colours = image.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
        few_colours.save(DOCS / picture, optimize=True)
        lines += ["", f"{figure.title} (`{scale}`):", "", f"![{figure.title}]({picture})"]
    return "\n".join(lines) + "\n"


def main(folder):
    (DOCS / "figures/claims").mkdir(parents=True, exist_ok=True)
    summary = ["| Study | Scale | Release | The paper's claims |", "| --- | --- | --- | --- |"]
    sections, before = [], (DOCS / "claims.md").read_text(encoding="utf-8")
    for name in builtin_titles():
        study = checked_study(name, "full")
        if not any(claim.origin == "paper" for claim in study.claims):
            continue
        if report := best_report(folder, name):
            scale, findings = report
            verdicts = Counter(one["verdict"] for one in findings if one["origin"] == "paper")
            counts = "; ".join(f"{verdict}: {count}" for verdict, count in verdicts.items())
            summary.append(f"| [{name}](#{name}) | `{scale}` | {__version__} | {counts} |")
            sections.append(section(folder, study, scale, findings))
        elif kept := re.search(rf"(?ms)^## {name}\n.*?(?=\n^## |\Z)", before):
            summary.append(re.search(rf"(?m)^\| \[{name}\].*", before)[0])
            sections.append(kept[0])
    page = "\n".join([INTRODUCTION, "\n".join(summary) + "\n", *sections])
    (DOCS / "claims.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
