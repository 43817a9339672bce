"""Wall time of each public function at a usual size and at ten times that size.

python benchmarks/functions.py [WORD]    # only the rows whose name has WORD

Sizes are not the papers'. Each case first runs at a tenth of its size, so imports are not timed.
"""

import os
import sys
import tempfile
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import torch
from interfaces import timed

import shortblock as sb
from shortblock.core.text import aligned

CASES = {}
RANDOM = np.random.default_rng(0)
FIXED = {"precision": 1e-6, "max_seconds": 600}


def case(name, size, **options):
    """Registers a function that prepares an input of some size, and returns the call to time."""

    def register(prepare):
        CASES[name] = size, partial(prepare, **options)
        return prepare

    return register


def normal(*shape):
    return (RANDOM.normal(size=(*shape, 2)) @ [1, 1j]).astype(np.complex64)


def codebook(words, n=5):
    """About that many: the nearest power of 2."""
    return normal(2 ** round(np.log2(words)), n)


def points(count, seed=0):
    ebn0 = np.linspace(0, 5, max(count // 10, 1))
    levels = {"ebn0": ebn0, "rsi": range(-20, 0, 2), "max_blocks": 1000, "seed": seed}
    return partial(sb.simulate, "8psk:nearest", **levels, output=f"{count}-{seed}.csv")


def result_file(count, seed=0):
    if not Path(name := f"{count}-{seed}.csv").exists():
        points(count, seed)()
    return name


@case("load, codewords as .csv", 6000, suffix=".csv")
@case("load, codewords as .mat", 6000, suffix=".mat")
def load(words, suffix):
    sb.export_modem(codebook(words), f"code{suffix}", overwrite=True)
    return partial(sb.load, f"code{suffix}")


@case("export_modem, codewords as .csv", 6000, suffix=".csv")
@case("export_modem, codewords as .py", 6000, suffix=".py")
@case("export_modem, codewords as .onnx", 100, suffix=".onnx")
def export(words, suffix):
    return partial(sb.export_modem, codebook(words), f"code{suffix}", overwrite=True)


@case("inspect with MI, codewords", 400)
def inspect(words):
    return partial(sb.inspect, codebook(words), esn0=3)


@case("train matched (6, 5) on the relay, steps", 100, k=6, n=5)
@case("train matched (20, 9) on the relay, steps", 40, k=20, n=9)
@case("train matched (6, 3) on awgn, steps", 100, k=6, n=3, channel="awgn")
def train(steps, **shape):
    return partial(sb.train, steps=steps, **shape)


@case("train autoencoder (6, 5), samples", 5000, design="autoencoder", n=5, epochs=2)
@case("train vae (6, 3), samples", 1000, design="vae", n=3, epochs=2)
def train_published(samples, **options):
    return partial(sb.train, k=6, samples=samples, **options)


@case("simulate (6, 5) on awgn, blocks", 10**6, channel="awgn")
@case("simulate (6, 5) on rayleigh, blocks", 10**5, channel="rayleigh")
@case("simulate (6, 5) on the relay, blocks", 10**5, rsi=0)
@case("simulate (6, 5) under agc, blocks", 10**5, rsi=0, relay_gain="agc")
@case("simulate (6, 5) with pilots, blocks", 10**5, rsi=0, effects="pilots=3")
@case("simulate (6, 5) for BLER, blocks", 10**5, rsi=0, decision="codeword")
def simulate(blocks, **link):
    return partial(sb.simulate, codebook(64), ebn0=9, max_blocks=blocks, **FIXED, **link)


@case("simulate with a file of gains, rows", 10**5)
def measured(rows):
    np.savetxt("gains.csv", RANDOM.normal(size=(rows, 4)), "%.6f", ",")
    return partial(sb.simulate, "qpsk", channel="gains.csv", rsi=0, max_blocks=1000)


@case("simulate into a file, points", 300)
def sweep(count):
    return points(count)


@case("read_results, points", 300)
def read(count):
    return partial(sb.read_results, result_file(count))


@case("Results.to_dataframe, points", 300)
def dataframe(count):
    return sb.read_results(result_file(count)).to_dataframe


@case("merge of two files, points", 300)
def merge(count):
    return partial(sb.merge, [result_file(count, seed) for seed in (0, 1)], f"merged-{count}.csv")


@case("plot, points", 300)
def plot(count):
    return partial(sb.plot, result_file(count), output="plot.png")


@case("plot with all theory, codewords", 100)
def theory(words):
    modem = sb.load(codebook(words))
    results = sb.simulate(modem, channel="awgn", ebn0="0:2:6", max_blocks=1000)
    return partial(sb.plot, results, y="bler", theory="all", modems=modem, output="plot.png")


@case("study with its report, points", 100)
def study(count):
    Path("mine.toml").write_text(
        f'[[curve]]\nmodem = "8psk"\nebn0 = "0:{5 / (count - 1)}:5"\nmax_blocks = 1000'
    )
    return partial(sb.study, "mine.toml", f"study-{count}")


@case("OuterCoded encode and decode, frames", 300)
def outer(frames):
    modem = sb.OuterCoded(sb.load("16qam"), 1000, 2000)
    bits = RANDOM.integers(2, size=(frames, modem.k))
    noise = normal(frames, modem.n) * 0.1**0.5
    return lambda: modem.decode(modem.encode(bits) + noise, sb.CSI(noise_power=0.2))


@case("SionnaMapper and SionnaDemapper, blocks", 10**5)
def sionna(blocks):
    modem = sb.load(codebook(64))
    bits = torch.from_numpy(RANDOM.integers(2, size=(10, blocks // 10 * modem.k))).float()
    return lambda: sb.SionnaDemapper(modem)(sb.SionnaMapper(modem)(bits), 0.1)


@case("decode_llrs, bytes", 10**5, stage=3)
@case("decode_file, bytes", 10**5, stage=2)
@case("apply_channel, bytes", 10**5, stage=1)
@case("encode_file, bytes", 10**5, stage=0)
def radio(size, stage):
    Path("file.bin").write_bytes(os.urandom(size))
    stages = [
        partial(sb.encode_file, "16qam", "file.bin", "tx.sigmf", overwrite=True),
        partial(sb.apply_channel, "tx.sigmf", "rx.sigmf", esn0=25, overwrite=True),
        partial(sb.decode_file, "16qam", "rx.sigmf", "copy.bin", csi="none", overwrite=True),
        partial(sb.decode_llrs, "16qam", "rx.sigmf", "llr.npy", overwrite=True),
    ]
    for earlier in stages[: min(stage, 2)]:
        earlier()
    return stages[stage]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "verdict")
    rows = [["", "size", "seconds", "at ten times"]]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, (size, prepare) in CASES.items():
            if all(word in name for word in sys.argv[1:]):
                _, *times = (timed(prepare(each))[1] for each in (size // 10, size, 10 * size))
                rows.append([name, f"{size:,}", *(f"{each:.2f}" for each in times)])
    print(aligned(rows))
