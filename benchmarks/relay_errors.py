"""Error rates of the catalogue's codes against the published network, as Markdown tables.

    python benchmarks/relay_errors.py FOLDER [--parts rsi snr floors] [--seed N]

FOLDER keeps the published networks, which are trained if they are missing, and the counts.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import shortblock as sb
from shortblock.designs.matched.model import MatchedModem
from shortblock.detection.relay import GenieReceiver
from shortblock.modems.loading import build_modem

RSI, EBN0 = [-60, -20, -10, 0, 10, 20], [0, 5, 10, 15, 20, 25, 30]
CASES = [(4, "fading"), (8, "fading"), (16, "fading"), (4, "none"), (8, "none"), (12, "none")]


def ours(k, csi):
    return f"matched-{k}" + ("-nocsi" if csi == "none" else "")


def stored(path, train):
    if not path.exists():
        train().save(path)
    return path


def published(folder, k, csi, recipe):
    path = folder / f"k{k}-{csi}{'' if recipe == 'rsi' else '-snr'}.safetensors"
    return stored(path, lambda: sb.train("autoencoder", k=k, n=7, csi=csi, recipe=recipe))


def genie_code():
    """A codebook learned through the genie receiver, for the lowest floor that we can find."""
    link = sb.Link("relay", "genie").resolve()
    modem = build_modem(MatchedModem, {"k": 8, "n": 7})
    modem.receiver = GenieReceiver(link)
    sb.train(modem, csi="genie", ebn0=30, rsi=RSI, steps=3000, learning_rate=5e-3)
    return sb.load(modem, receiver="genie")


def heading(*cells):
    print("\n| " + " | ".join(map(str, cells)) + " |\n|" + " --- |" * len(cells))


def line(label, points, rivals=None):
    rates = [f"{point.ber:.2e}" for point in points]
    gains = [rival.ber / point.ber for point, rival in zip(points, rivals or points, strict=True)]
    summary = f"{geometric_mean(gains):.2f} (least {min(gains):.2f})" if rivals else ""
    print("| " + " | ".join([label, *rates, summary]) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", default=["rsi", "snr", "floors"])
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(exist_ok=True)

    def run(modem, precision=0.02, **link):
        limits = {"precision": precision, "max_seconds": 600, "seed": options.seed}
        return sb.simulate(modem, output=folder / "errors.csv", **limits, **link)

    if "rsi" in options.parts:
        heading("RSI, dB", *RSI, "gain")
        for k, csi in CASES:
            rival = run(published(folder, k, csi, "rsi"), rsi=RSI)
            line(f"k={k} `{csi}` published", rival)
            line(f"`{ours(k, csi)}`", run(ours(k, csi), 0.01, rsi=RSI), rival)
            quick = stored(
                folder / f"default-{k}-{csi}.safetensors", partial(sb.train, k=k, csi=csi)
            )
            line("default training", run(quick, 0.01, rsi=RSI), rival)
            if k <= 8:
                line(f"`{ours(k, csi)}:exact`", run(f"{ours(k, csi)}:exact", rsi=RSI), rival)
        line("`matched-32` (n=16)", run("matched-32", rsi=RSI))
    if "snr" in options.parts:
        heading("Eb/N0, dB", *EBN0, "gain")
        for k, csi in CASES:
            rival = run(published(folder, k, csi, "snr"), ebn0=EBN0)
            line(f"k={k} `{csi}` published", rival)
            line(f"`{ours(k, csi)}`", run(ours(k, csi), ebn0=EBN0), rival)
    if "floors" in options.parts:
        heading("RSI, dB", *RSI, "ratio to the first of its group")
        exact = run("matched-8:exact", rsi=RSI, csi="gain")
        line("`matched-8:exact` at `gain`", exact)
        line("`matched-8:genie`", run("matched-8:genie", rsi=RSI, csi="genie"), exact)
        best = stored(folder / "genie-code.safetensors", genie_code)
        line("a code learned for `genie`", run(best, rsi=RSI, csi="genie"), exact)
        orthogonal = sb.load(np.eye(16), receiver="exact")
        bound = run(orthogonal, rsi=-60, csi="none", relay_gain="fixed")
        line("16 orthogonal codewords (k=4, n=16) at `none`", bound)
        textbook = run("16qam+hamming:loop", 0.1, rsi=RSI)
        line("`16qam+hamming:loop` at `gain`, ±10%", textbook)
        line("`matched-16` at `fading`", run("matched-16", 0.01, rsi=RSI), textbook)


if __name__ == "__main__":
    main()
