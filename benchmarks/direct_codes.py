"""How good are the `matched` codes on direct links?

    python benchmarks/direct_codes.py [bler] [packings] [ber] [control] [long] [--seed N]

Codes are measured on samples that they never saw. Those of `control` are the catalogue's, and the
others are trained afresh with default settings.
"""

import argparse
import math
import time
from statistics import geometric_mean

import numpy as np
import torch

import shortblock as sb
from shortblock.core.text import aligned
from shortblock.core.units import from_db
from shortblock.theory.limits import converse_bound

# BLER of the 4n model of "AEVB-Comm", from the result files published with its code, at the
# uses and the Eb/N0 that it really spends.
AUTHORS = {
    ("awgn", 4, 2): {7.01: 4.21e-3},
    ("awgn", 8, 2): {7.01: 9.28e-2, 11.01: 1.92e-3},
    ("awgn", 4, 4): {7.01: 1.38e-3},
    ("awgn", 8, 4): {7.01: 4.59e-3},
    ("rayleigh", 4, 2): {13.01: 8.73e-3, 23.01: 1.53e-4},
    ("rayleigh", 8, 2): {13.01: 6.32e-2, 23.01: 2.34e-3},
    ("rayleigh", 4, 4): {13.01: 5.91e-4},
    ("rayleigh", 8, 4): {13.01: 5.81e-3},
}
# The least distance of the best known packings of 16 and 256 points, at unit energy per use.
BEST_KNOWN = {
    ("block", 2): (1.565, 0.650),
    ("block", 3): (2.230, 1.331),
    ("block", 5): (3.162, 2.302),
    ("block", 7): (3.742, 3.054),
    ("average", 1): (0.676, 0.168),
    ("average", 2): (1.607, 0.770),
}
# Textbook schemes, under the exact receiver, and a code of the same rate.
RIVALS = [
    ("16qam", "awgn", 4, 1, 10),
    ("16qam", "awgn", 8, 2, 10),
    ("qpsk", "awgn", 8, 4, 6),
    ("qpsk+hamming", "awgn", 8, 7, 5),
    ("qpsk", "rayleigh", 4, 2, 20),
    ("qpsk+hamming", "rayleigh", 8, 7, 10),
    ("dqpsk+hamming", "rayleigh", 8, 8, 20),
]
# Without CSI: k, antennas, and a span of Eb/N0 in which the BLER passes 1e-2.
CONTROL = [(11, 1, (17, 23)), (11, 2, (7, 12)), (11, 4, (1, 5)), (7, 2, (7, 13)), (3, 2, (8, 16))]
# Long blocks: the link, k, n, such a span, and the best classical rival.
LONG = [
    ({"channel": "awgn"}, 64, 32, (3.5, 5), "16qam+tbcc-128-64"),
    ({"channel": "rayleigh"}, 64, 32, (6.5, 9.5), "16qam+tbcc-128-64"),
    ({"channel": "awgn", "effects": "source_saturation=1"}, 64, 32, (4, 7), "8psk+tbcc-96-64"),
    ({"channel": "awgn", "effects": "source_phase_noise=2"}, 64, 32, (4, 7), "16qam+tbcc-128-64"),
    ({"channel": "rayleigh", "csi": "none"}, 32, 32, (18, 24), "qpsk+tbcc-56-32+4pilots"),
]
MEASURE = {"precision": 0.03, "max_blocks": 100_000_000, "max_seconds": 600}


def trained(seed, **options):
    started = time.process_time()
    modem = sb.train("matched", seed=seed, **options)
    return modem, f"{time.process_time() - started:.0f}"


def with_interval(value, low, high):
    return f"{value:.2e} ±{(high - low) / (2 * value):.0%}"


def bler(seed):
    rows = [["channel", "k", "n", "Eb/N0", "authors", "matched", "gain", "converse", "CPU s"]]
    gains = []
    for (channel, k, n), cells in AUTHORS.items():
        modem, seconds = trained(seed, channel=channel, k=k, n=n, objective="bler")
        points = sb.simulate(modem, ebn0=list(cells), decision="codeword", seed=seed + 1, **MEASURE)
        for point, published in zip(points, cells.values(), strict=True):
            gains.append(published / point.bler)
            floor = converse_bound(k, n, from_db(point.esn0_db))
            cell = [channel, str(k), str(n), f"{point.ebn0_db:g}", f"{published:.2e}"]
            cell += [with_interval(point.bler, point.bler_low, point.bler_high), f"{gains[-1]:.2f}"]
            rows.append([*cell, f"{floor:.2e}" if channel == "awgn" else "-", seconds])
    print(aligned(rows))
    print(f"gain: least {min(gains):.2f}, geometric mean {geometric_mean(gains):.2f}\n")


def packings(seed):
    rows = [["power", "n", "points", "best known", "matched", "short by", "CPU s"]]
    for (power, n), records in BEST_KNOWN.items():
        for k, record in zip((4, 7), records, strict=True):
            options = {"channel": "awgn", "power": power, "objective": "distance"}
            modem, seconds = trained(seed, k=k, n=n, **options)
            points = torch.view_as_real(modem.codebook).flatten(1).double()
            assert math.isclose(points.square().sum(1).mean(), n, rel_tol=1e-5)
            least = float(torch.pdist(points).min())
            cell = [power, str(n), str(2**k), f"{record:.3f}", f"{least:.4f}"]
            rows.append([*cell, f"{1 - least / record:.2%}", seconds])
    print(aligned(rows), end="\n\n")


def ber(seed):
    rows = [["rival", "channel", "Eb/N0", "its BER", "k", "n", "matched", "gain", "CPU s"]]
    for rival, channel, k, n, ebn0 in RIVALS:
        [theirs] = sb.simulate(rival, channel=channel, ebn0=ebn0, seed=seed + 1, **MEASURE)
        modem, seconds = trained(seed, channel=channel, csi=theirs.csi, k=k, n=n)
        [ours] = sb.simulate(modem, ebn0=ebn0, seed=seed + 1, **MEASURE)
        rates = [with_interval(at.ber, at.ber_low, at.ber_high) for at in (theirs, ours)]
        cell = [rival, channel, str(ebn0), rates[0], str(k), str(n), rates[1]]
        rows.append([*cell, f"{theirs.ber / ours.ber:.2f}", seconds])
    print(aligned(rows), end="\n\n")


def needed(modem, seed, precision, span, **link):
    """The Eb/N0 for a BLER of 1e-2, from a coarse sweep over `span` and then two fine points."""
    options = {"decision": "codeword", "seed": seed + 1, "max_seconds": 600, **link}
    levels = torch.linspace(*span, 4).round(decimals=1).tolist()
    rates = [
        point.bler_high for point in sb.simulate(modem, ebn0=levels, max_blocks=5000, **options)
    ]
    near, reach = np.interp(2, -np.log10(rates), levels), (span[1] - span[0]) / 8
    levels = [round(float(near) + side, 1) for side in (-reach, reach)]
    low, high = sb.simulate(modem, ebn0=levels, precision=precision, **options)
    share = math.log(low.bler / 1e-2) / math.log(low.bler / high.bler)
    return levels[0] + share * (levels[1] - levels[0])


def control(seed):
    print("k, antennas; Eb/N0 of matched; of 5G by its pilots, gain; of 5G by joint ML, gain")
    for k, antennas, span in CONTROL:
        rival = f"qpsk+small-32-{k}+8pilots"
        modems = f"matched-{k}-n24-nocsi", f"{rival}:pilots", rival
        link = {"channel": "rayleigh", "antennas": antennas}
        ours, *others = (needed(modem, seed, 0.012 * antennas, span, **link) for modem in modems)
        cells = [f"{level:.2f}, {level - ours:.2f}" for level in others]
        print(f"{k}, {antennas}", f"{ours:.2f}", *cells, sep="; ", flush=True)


def long(seed):
    print("link, k, n; Eb/N0 of matched; the rival, its Eb/N0, gain; CPU s of training")
    for link, k, n, span, rival in LONG:
        at = {"ebn0": span[0] + 1} if "effects" in link else {}
        modem, seconds = trained(seed, k=k, n=n, objective="bler", **link, **at)
        ours, theirs = (needed(each, seed, 0.15, span, **link) for each in (modem, rival))
        case = f"{' '.join(link.values())}, {k}, {n}"
        print(
            f"{case}; {ours:.2f}; {rival}, {theirs:.2f}, {theirs - ours:.2f}; {seconds}", flush=True
        )


if __name__ == "__main__":
    tables = {"bler": bler, "packings": packings, "ber": ber, "control": control, "long": long}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)}")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"unknown table {unknown.pop()!r}")
    for name in arguments.tables or tables:
        tables[name](arguments.seed)
