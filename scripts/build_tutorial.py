"""Run the tutorial, and put what it prints and draws back into the page.

A `text` block that follows an `sh` or `python` block is replaced by that block's standard output.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"
STEP = re.compile(r"(```(sh|python)\n(.*?)```\n)(\n```text\n.*?```\n)?", re.DOTALL)
SHELLS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}


def main() -> None:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with TemporaryDirectory() as folder:

        def run(step: re.Match[str]) -> str:
            block, language, code, shown = step.groups()
            printed = subprocess.check_output(
                [*SHELLS[language], code], cwd=folder, env=os.environ | {"PATH": path}, text=True
            )
            return f"{block}\n```text\n{printed}```\n" if shown else block

        text = STEP.sub(run, PAGE.read_text("utf-8"))
        for picture in re.findall(r"\]\((figures/tutorial/.*?)\)", text):
            (PAGE.parent / picture).parent.mkdir(exist_ok=True)
            shutil.copy(Path(folder, Path(picture).name), PAGE.parent / picture)
    PAGE.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
