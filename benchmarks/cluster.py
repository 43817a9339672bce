"""Simulation on one single-thread Dask worker against two, and against no cluster.

python benchmarks/cluster.py [--workers 2] [--blocks 1500000]
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import torch

from shortblock.core.text import aligned
from shortblock.studies.folder import Folder
from shortblock.studies.runner import study
from shortblock.studies.workers import local_client

# No point reaches this precision, so each takes the same number of blocks.
STUDY = """
[[curve]]
modem = "qpsk+hamming"
rsi = "-55:5:20"
precision = 1e-6
max_blocks = {blocks}
"""


def timed(cluster, blocks):
    """The blocks simulated and stored, and the seconds that took."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "scaling.toml")).write_text(STUDY.format(blocks=blocks))
        started = time.perf_counter()
        study(path, folder, only="simulate", cluster=cluster)
        seconds = time.perf_counter() - started
        return sum(point.blocks for point in Folder(folder).points().values()), seconds


def main(workers, blocks):
    torch.set_num_threads(1)
    rates = {}
    for count in (0, 1, workers):
        with local_client(count) if count else nullcontext() as client:
            timed(client, 1000)  # so that the workers have imported torch
            done, seconds = timed(client, blocks)
        rates[count] = done / seconds
    rows = [["workers", "blocks/s", "over one worker"]]
    for count, rate in rates.items():
        rows.append([str(count or "none"), f"{rate:,.0f}", f"{rate / rates[1]:.2f}"])
    print(aligned(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--blocks", type=int, default=1_500_000)
    main(**vars(parser.parse_args()))
