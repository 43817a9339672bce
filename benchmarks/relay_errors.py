"""Error rates of the catalogue's codes against their rivals, as Markdown tables.

    python benchmarks/relay_errors.py FOLDER [--parts rsi snr floors textbook frames] [--seed N]

FOLDER keeps the published networks, which are trained if they are missing, and the counts.
`textbook` with `frames` also draws the README's figure there.
"""

import argparse
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure

import shortblock as sb
from shortblock.designs.matched.refinement import LearnedCodebook
from shortblock.designs.matched.rivals import trellis_starts
from shortblock.modulation.power import Constraint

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
    modem = LearnedCodebook(8, 7, Constraint("block"))
    modem.adopt(sb.load("matched-8").codebook)
    modem.receiver = "genie"
    sb.train(modem, channel="relay", csi="genie", ebn0=30, rsi=RSI, steps=3000, learning_rate=5e-3)
    return sb.load(modem, receiver="genie")


def sparse_qpsk(k):
    """Uncoded QPSK on as few of the 7 uses as it needs, with the others silent."""
    [uncoded, *_] = trellis_starts(k, 7, sb.Link("relay", "fading").resolve(), Constraint())
    modem = sb.load(uncoded.codebook)
    modem.name = uncoded.name
    return modem


def against(run, modems, **link):
    """A line for each modem, with its peak, and its gain over the first."""
    curves = [run(modem, 0.03, **link) for modem in modems]
    for points in curves:
        first = points[0]
        line(f"`{first.modem}` ({first.receiver}) | {first.papr_db:.1f}", points, curves[0])
    return [point for points in curves for point in points]


def textbook(run):
    """Every textbook scheme has `exact`, which is told N0 and the RSI level."""
    heading("Code (receiver), by RSI in dB", "peak, dB", *RSI, "gain")
    link = {"channel": "relay", "csi": "fading", "rsi": RSI}
    ours = ["matched-8", "matched-8-cm", "published-8"]
    drawn = against(run, ["qpsk+hamming", sparse_qpsk(8), *ours], **link)
    against(run, ["bpsk+hamming", sparse_qpsk(4), "matched-4", "matched-4-cm"], **link)
    against(run, ["16qam+hamming", "matched-16", "matched-16-cm"], **link)
    blind = ["dqpsk+hamming", "matched-8-nocsi", "matched-8-nocsi-cm"]
    against(run, blind, channel="relay", rsi=RSI)
    return drawn


def frames(run, folder):
    levels = {"coherence": 16, "ebn0": 30, "rsi": [-10, 0, 10]}
    heading("Code (receiver), by RSI in dB", "peak, dB", *levels["rsi"], "gain")
    path = folder / "published-frames.safetensors"
    network = stored(path, partial(sb.train, "autoencoder", k=8, n=7, csi="fading", coherence=16))
    rivals = [network, f"{network}:frame", "qpsk+hamming", sparse_qpsk(8)]
    points = against(run, [*rivals, "matched-8-frames"], channel="relay", csi="fading", **levels)
    return [at for at in points if (at.modem, at.receiver) != (path.stem, "frame")]


def draw(emptied, running, path):
    names = {
        "published*": "the published network",
        "qpsk+hamming": "QPSK + Hamming, our receiver",
        "4xqpsk*": "QPSK with silent uses, our receiver",
        "matched*": "matched",
    }
    figure = Figure(figsize=(10, 4), layout="constrained")
    titles = "The papers' relay, emptied for each block", "A running relay, 16 blocks a frame"
    for ax, points, title in zip(figure.subplots(1, 2), (emptied, running), titles, strict=True):
        kept = [at for at in points if not at.modem.endswith("-cm")]
        kept.sort(key=lambda at: [fnmatch(at.modem, name) for name in names].index(True))
        sb.plot(kept, names=names, ax=ax, title=f"{title}: k=8, n=7, 30 dB")
    figure.savefig(path, dpi=130)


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
    parser.add_argument(
        "--parts", nargs="+", default=["rsi", "snr", "floors", "textbook", "frames"]
    )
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
    emptied = "textbook" in options.parts and textbook(run)
    running = "frames" in options.parts and frames(run, folder)
    if emptied and running:
        draw(emptied, running, folder / "relay.png")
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


if __name__ == "__main__":
    main()
