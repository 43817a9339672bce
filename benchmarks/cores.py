"""`simulate` on one core against every core, each in a new process, with the same counts.

python benchmarks/cores.py [--modem matched-8] [--blocks 4e6]
"""

import argparse
import json
import os
import subprocess
import sys

from shortblock.compute.cores import allotted_cores
from shortblock.core.text import aligned

# No point reaches this precision, so each takes the same number of blocks.
RUN = """
import json, sys, time
import shortblock as sb
sb.simulate(sys.argv[1], rsi=0, max_blocks=1000, device="cpu")
started = time.perf_counter()
points = sb.simulate(
    sys.argv[1], rsi=[-20, 0, 20], precision=1e-6, max_blocks=float(sys.argv[2]), device="cpu"
)
rate = sum(point.blocks for point in points) / (time.perf_counter() - started)
print(json.dumps([rate, [(point.bit_errors, point.block_errors) for point in points]]))
"""


def main(modem, blocks):
    runs = {}
    for cores in dict.fromkeys([1, allotted_cores()]):
        environment = os.environ | {"OMP_NUM_THREADS": str(cores)}
        command = [sys.executable, "-c", RUN, modem, str(blocks)]
        runs[cores] = json.loads(subprocess.check_output(command, env=environment))
    rows = [["cores", "blocks/s", "over one core", "same counts"]]
    for cores, (rate, counts) in runs.items():
        rows.append(
            [str(cores), f"{rate:,.0f}", f"{rate / runs[1][0]:.2f}", str(counts == runs[1][1])]
        )
    print(aligned(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--modem", default="matched-8")
    parser.add_argument("--blocks", type=float, default=4e6)
    main(**vars(parser.parse_args()))
