"""A modem's graphs as a C file and its header, built and checked where there is a compiler."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

from shortblock.core.errors import InputError
from shortblock.export.graphs import CHECKED_BLOCKS, Graph, Graphs
from shortblock.io.atomic import replacing

NEEDS = "emx_onnx_cgen"

_HEADER = """\
/* {about}
 *
 * Written by shortblock. C99: link with -lm. Each call takes one block, allocates nothing and keeps
 * no state, so threads may share it. It needs about {stack} KiB of stack.
 *
 * A complex value is two floats, I then Q. A bit is 0 or 1. Powers are linear ratios.
 * An LLR is ln P(1)/P(0), so positive for a one: MATLAB's own have the opposite sign.
 */
#ifndef {guard}
#define {guard}

#define {macro}_K {k} /* bits in a block */
#define {macro}_N {n} /* complex symbols in a block */

#ifdef __cplusplus
extern "C" {{
#endif

{declarations}

#ifdef __cplusplus
}}
#endif

#endif
"""
# Reads the inputs of one block after another, and writes each output.
_DRIVER = """\
#include <stdio.h>
{prototype};
int main(void) {{
    static float in[{inputs}], out[{outputs}];
    FILE *from = fopen("in.f32", "rb"), *to = fopen("out.f32", "wb");
    while (fread(in, sizeof in, 1, from)) {{
        {name}({arguments}, out);
        fwrite(out, sizeof out, 1, to);
    }}
    return fclose(to);
}}
"""


def paths_for(path: Path) -> list[Path]:
    return [path, path.with_suffix(".h")]


def write(graphs: Graphs, paths: list[Path]) -> list[str]:
    """Write the source and the header, or neither. Return what each holds."""
    from shortblock.export.c_source import function_of

    prefix = re.sub(r"[^A-Za-z0-9]+", "_", paths[0].stem).strip("_")
    prefix = prefix if prefix[:1].isalpha() else f"modem_{prefix}".rstrip("_")
    both = {f"{prefix}_encode": graphs.encoder, f"{prefix}_decode": graphs.receiver}
    functions = [function_of(graph, name) for name, graph in both.items()]
    # A name that could end the comment, or continue its line, is not copied.
    about = re.sub(
        r"[^\w .,:=+()-]", "_", ", ".join(map(": ".join, graphs.about.items())), flags=re.A
    )
    header = _HEADER.format(
        about=about,
        stack=(max(function.stack for function in functions) >> 10) + 1,
        guard=f"SHORTBLOCK_{prefix.upper()}_H",
        macro=prefix.upper(),
        k=graphs.about["k"],
        n=graphs.about["n"],
        declarations="\n\n".join(
            f"/* {_sizes(graph)} */\n{function.prototype};"
            for graph, function in zip(both.values(), functions, strict=True)
        ),
    )
    source = "\n".join([header, *(function.source for function in functions)])
    with tempfile.TemporaryDirectory() as folder:
        compiler = _compiler(Path(folder))
        if compiler:
            Path(folder, "modem.c").write_text(source, "ascii")
            _run([compiler, "-std=c99", "-O2", "-c", "modem.c"], Path(folder))
            for (name, graph), function in zip(both.items(), functions, strict=True):
                _check(graph, name, function.prototype, compiler, Path(folder))
    with replacing(paths[0]) as first, replacing(paths[1]) as second:
        first.write_text(source, "ascii")
        second.write_text(header, "ascii")
    checked = "built, and equal to the modem" if compiler else "not checked: no C compiler is here"
    return [f"C99, {checked}", "; ".join(function.prototype for function in functions)]


def _sizes(graph: Graph) -> str:
    ports = graph.inputs | {graph.output: graph.expected}
    return "Floats: " + ", ".join(f"{name} {value[0].numel()}" for name, value in ports.items())


def _compiler(folder: Path) -> str | None:
    """One that builds programs. macOS has a `cc` even where none is installed."""
    (folder / "empty.c").write_text("int main(void) { return 0; }\n")
    for compiler in filter(None, map(shutil.which, ("cc", "gcc", "clang"))):
        built = subprocess.run([compiler, "empty.c"], cwd=folder, capture_output=True, check=False)
        if built.returncode == 0:
            return compiler
    return None


def _check(graph: Graph, name: str, prototype: str, compiler: str, folder: Path) -> None:
    inputs = [value.reshape(CHECKED_BLOCKS, -1) for value in graph.inputs.values()]
    starts = np.cumsum([0, *(value.shape[1] for value in inputs)])
    torch.cat(inputs, 1).numpy().tofile(folder / "in.f32")
    driver = _DRIVER.format(
        prototype=prototype,
        name=name,
        inputs=starts[-1],
        outputs=graph.expected[0].numel(),
        arguments=", ".join(f"in + {start}" for start in starts[:-1]),
    )
    (folder / "driver.c").write_text(driver)
    _run([compiler, "driver.c", "modem.o", "-lm", "-o", "driver.exe"], folder)
    _run([str(folder / "driver.exe")], folder)
    found = torch.from_numpy(np.fromfile(folder / "out.f32", np.float32))
    try:
        graph.check(found.view_as(graph.expected))
    except AssertionError as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{graph.source} is wrong in C ({reason}): use .onnx") from error


def _run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        reason = next((line for line in done.stderr.splitlines() if "error" in line), "")
        raise InputError(
            f"the C file failed its check: {Path(command[0]).name} ended with status "
            f"{done.returncode} {reason[:200]}: use .onnx"
        )
