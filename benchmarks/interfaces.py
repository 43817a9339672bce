"""Wall time of each command, and of encoding and decoding from one block to ten million.

python benchmarks/interfaces.py
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import shortblock as sb
from shortblock.core.text import aligned

COMMANDS = [
    "--help",
    "simulate qpsk --ebn0 4",
    "simulate matched-8 --rsi 0",
    "simulate qpsk+hamming:hard --ebn0 0:0.1:30 --rsi 0 -o many.csv",
    "plot many.csv -o many.png",
    "merge many.csv many.csv -o merged.csv",
    "train --k 5 --n 3 -o small.safetensors",
    "inspect matched-8 --esn0 0",
    "export matched-8 -o code.mat",
    "export matched-8 -o code.onnx",
    "encode matched-8 file.bin -o tx.cf32 --outer ldpc",
    "channel tx.cf32 -o rx.cf32 --ebn0 30 --effect rician=10",
    "decode matched-8 rx.cf32 -o copy.bin --outer ldpc",
]
CALLS = [("64qam", 10**7), ("matched-8", 10**7), ("matched-12-nocsi", 10**6)]


def timed(call, *arguments, **options):
    started = time.perf_counter()
    result = call(*arguments, **options)
    return result, time.perf_counter() - started


def commands(folder):
    Path(folder, "file.bin").write_bytes(os.urandom(200_000))
    runs = {"(importing torch)": ["-c", "import torch"]}
    runs |= {line: ["-m", "shortblock", *line.split()] for line in COMMANDS}
    for name, words in runs.items():
        run = [sys.executable, *words]
        yield [
            name,
            f"{timed(subprocess.run, run, cwd=folder, capture_output=True, check=True)[1]:.2f}",
        ]


def calls():
    csi = {"64qam": sb.CSI(noise_power=0.01), "matched-8": sb.CSI(h_sr=1, h_rd=1)}
    for name, most in CALLS:
        modem = sb.load(name)
        modem.decode(modem.encode(np.zeros(modem.k)), csi.get(name))
        for blocks in (1, 1000, most):
            bits = np.random.default_rng(0).integers(2, size=(blocks, modem.k), dtype=np.uint8)
            for kind, given in (("NumPy", bits), ("torch", torch.from_numpy(bits))):
                x, encoding = timed(modem.encode, given)
                _, decoding = timed(modem.decode, x, csi.get(name))
                yield [name, kind, f"{blocks:,}", f"{1e3 * encoding:.2f}", f"{1e3 * decoding:.2f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(aligned([["command", "seconds"], *commands(scratch)]), flush=True)
    print(aligned([["modem", "arrays", "blocks", "encode, ms", "decode, ms"], *calls()]))
