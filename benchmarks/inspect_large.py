"""Time and peak memory of `shortblock inspect` at k=16, beside SciPy's k-d tree.

The tree finds only the nearest neighbours, which is a part of what `inspect` reports.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TREE = """
import sys, numpy as np, scipy.spatial
c = np.load(sys.argv[1])
points = (c / np.mean(abs(c) ** 2) ** 0.5).view(float)
distances, _ = scipy.spatial.KDTree(points).query(points, 2, workers=-1)
print('{"d_min": %r}' % float(distances[:, 1].min()))
"""


def measure(name, *arguments):
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as child:
        found = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"{name:34}{seconds:8.1f}{cpu:8.1f}{usage.ru_maxrss / 1024:8.0f}{found['d_min']:10.5f}")


def main():
    rng = np.random.default_rng(0)
    print(f"{'':34}{'wall s':>8}{'CPU s':>8}{'MiB':>8}{'d_min':>10}")
    with tempfile.TemporaryDirectory() as folder:
        random, picture = Path(folder, "random.npy"), Path(folder, "picture.png")
        np.save(random, rng.normal(size=(2**16, 14)).view(complex))
        inspect = ("-m", "shortblock", "inspect", "--json")
        measure("random, n=7", *inspect, random)
        measure("16qam+hamming", *inspect, "16qam+hamming")
        measure(
            "the same, with MI and pictures", *inspect, "16qam+hamming", "--esn0=6", "-o", picture
        )
        measure("random, k-d tree, distances only", "-c", TREE, random)


if __name__ == "__main__":
    main()
