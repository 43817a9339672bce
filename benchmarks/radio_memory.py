"""Does memory stay flat as a file grows? `encode | channel | decode`, through pipes.

python benchmarks/radio_memory.py [MEGABYTES...]
"""

import filecmp
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from shortblock.core.text import aligned

CODE = ["--outer", "ldpc"]


def crossing(megabytes, folder):
    sent, back = folder / f"{megabytes}.bin", folder / f"{megabytes}.out"
    with sent.open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(1_000_000))
    stages, pipe = [], None
    for words in (
        ["encode", "qpsk", sent, "-o", "-", *CODE],
        ["channel", "-", "-o", "-", "--channel", "awgn", "--ebn0", "10"],
        ["decode", "qpsk", "-", "-o", back, *CODE],
    ):
        command = [sys.executable, "-m", "shortblock", *words]
        stages.append(subprocess.Popen(command, stdin=pipe, stdout=subprocess.PIPE))
        if pipe:
            pipe.close()
        pipe = stages[-1].stdout
    usages = [os.wait4(stage.pid, 0)[2] for stage in stages]
    cells = [
        f"{use.ru_maxrss / 1024:.0f} MiB, {use.ru_utime + use.ru_stime:.0f} s" for use in usages
    ]
    same = back.exists() and filecmp.cmp(sent, back, shallow=False)
    return [f"{megabytes} MB", *cells, "identical" if same else "DIFFERENT"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [crossing(int(size), Path(folder)) for size in sys.argv[1:] or (1, 20)]
    print("peak memory and CPU time")
    print(aligned([["file", "encode", "channel", "decode", "result"], *rows]))
