"""One block of a receiver as generated C, beside onnxruntime and Python, on one core.

python benchmarks/c_receiver.py [MODEM]
"""

import argparse
import ctypes
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import shortblock as sb
from shortblock.core.channel import Level
from shortblock.core.text import aligned
from shortblock.links.transmission import channel_for
from shortblock.modems.checks import probe

BLOCKS = 256
FLAGS = ["-O2", "-O3 -march=native -ffast-math"]
LOOP = """
#include "m.c"
void each({parameters}, float *llr) {{
    for (int i = 0; i < {blocks}; ++i) m_decode({arguments}, llr + i * M_K);
}}
"""


def microseconds(call):
    """For each block, in the fastest of several passes over them all."""
    times = []
    while len(times) < 3 or sum(times) < 0.5:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return f"{1e6 * min(times) / BLOCKS:.1f}"


def in_c(folder, flags, inputs, k):
    (folder / "loop.c").write_text(
        LOOP.format(
            parameters=", ".join(f"const float *{name}" for name in inputs),
            arguments=", ".join(f"{name} + i * {value[0].size}" for name, value in inputs.items()),
            blocks=BLOCKS,
        )
    )
    library = folder / f"{len(flags)}.so"
    command = ["cc", *flags.split(), "-shared", "-fPIC", folder / "loop.c", "-o", library, "-lm"]
    subprocess.run(command, check=True)
    each, llr = ctypes.CDLL(library).each, np.empty((BLOCKS, k), np.float32)
    arrays = [*inputs.values(), llr]
    return microseconds(lambda: each(*(at.ctypes.data_as(ctypes.c_void_p) for at in arrays)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modem", nargs="?", default="matched-8")
    modem = sb.load(parser.parse_args().modem, channel="relay")
    torch.set_num_threads(1)
    _, (y, csi, _) = probe(modem, channel_for(modem.link), Level(30, 0), BLOCKS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sb.export_modem(modem, folder / "m.c")
        _, graph = sb.export_modem(modem, folder / "m.onnx")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(graph, options)
        fields = {port.name: {"y": y, **csi.known()}[port.name] for port in session.get_inputs()}
        inputs = {
            name: (torch.view_as_real(at) if at.is_complex() else at).contiguous().numpy()
            for name, at in fields.items()
        }
        feeds = [{name: at[i : i + 1] for name, at in inputs.items()} for i in range(BLOCKS)]
        blocks = [(y[i : i + 1], csi[i : i + 1]) for i in range(BLOCKS)]
        rows = [
            ["", "one block, µs"],
            ["Python", microseconds(lambda: [modem.decode(*block) for block in blocks])],
            ["onnxruntime", microseconds(lambda: [session.run(None, feed) for feed in feeds])],
            *([f"C, {flags}", in_c(folder, flags, inputs, modem.k)] for flags in FLAGS),
        ]
    print(aligned(rows))


if __name__ == "__main__":
    main()
