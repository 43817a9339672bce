"""Write docs/claims.md and its pictures from the reports in study folders.

python scripts/build_claims.py FOLDER...

A study appears at the full scale if a folder has its complete report, and otherwise at quick.
"""

import json
import sys
from pathlib import Path

from PIL import Image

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
no judgement of the paper. Unless a study says otherwise, each curve is one training seed.

```sh
shortblock study NAME -o out --scale SCALE
python scripts/build_claims.py out         # writes this page
```
"""


def best_report(name, folders):
    for scale in ("full", "quick"):
        for path in (Path(folder, f"{name}-{scale}", "claims.json") for folder in folders):
            findings = json.loads(path.read_text()) if path.exists() else []
            if findings and not any("missing" in finding["evidence"] for finding in findings):
                return scale, path.parent, findings
    sys.exit(f"no folder has a complete report of {name}")


def section(study, report, findings):
    lines = [f"## {study.name}", "", f"**{study.title}**, at `{study.scale}` scale."]
    lines[-1] += f" {study.source}." if study.source else ""
    for paragraph in study.about.strip().split("\n\n"):
        lines += ["", " ".join(paragraph.split())]
    lines += ["", "| Claim | Verdict | Measured |", "| --- | --- | --- |"]
    for finding in findings:
        claim = finding["claim"] + " *(added)*" * (finding["origin"] != "paper")
        verdict = f"**{finding['verdict']}**" + ", by construction" * finding["by_construction"]
        lines.append(f"| {claim} | {verdict} | {finding['evidence']} |")
    for number, figure in enumerate(study.figures, 1):
        picture = f"figures/claims/{study.name}-{number}.png"
        with Image.open(report / f"figure-{number}.png") as image:
            few_colours = image.convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
        few_colours.save(DOCS / picture, optimize=True)
        lines += ["", f"{figure.title}:", "", f"![{figure.title}]({picture})"]
    return "\n".join(lines) + "\n"


def main(folders):
    (DOCS / "figures/claims").mkdir(parents=True, exist_ok=True)
    summary = ["| Study | Scale | The paper's claims |", "| --- | --- | --- |"]
    sections = []
    for name in builtin_titles():
        study = checked_study(name, "full")
        if not any(claim.origin == "paper" for claim in study.claims):
            continue
        scale, report, findings = best_report(name, folders)
        verdicts = [finding["verdict"] for finding in findings if finding["origin"] == "paper"]
        counts = "; ".join(f"{one}: {verdicts.count(one)}" for one in dict.fromkeys(verdicts))
        summary.append(f"| [{name}](#{name}) | `{scale}` | {counts} |")
        sections.append(section(checked_study(name, scale), report, findings))
    page = "\n".join([INTRODUCTION, "\n".join(summary) + "\n", *sections])
    (DOCS / "claims.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
