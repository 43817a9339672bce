"""The Eb/N0 at which modems reach BER 1e-4 under the outer code, on the relay at RSI 0 dB.

    python benchmarks/outer_gap.py MODEM... [--csi LEVEL] [--seconds 120] [--seed N]

Each modem runs on its own default link, and gaps are to the first. BER 1e-4 is about one failed
frame in a thousand, too dear to bisect. So the search bisects on a few frames to the middle of
the waterfall, then walks down it, fitting FER = Q((Eb/N0 − middle)/width) as it goes, and spends
the rest of its time at the crossing itself. The interval assumes that shape; the last column is
the plain count, from all frames within 0.1 dB below the crossing or above it.
"""

import argparse
import itertools
import sys
import time

import numpy as np
from scipy.special import log_ndtr, ndtri

import shortblock as sb
from shortblock.core.text import aligned
from shortblock.simulation.naming import describe, modem_name

TARGET, HIGHEST = 1e-4, 40.0
# The frame error rates to visit before the crossing, each for about this many failures.
RUNGS, FAILURES = (0.2, 0.05, 0.012), 12
ENOUGH_DB = 0.05


class Search:
    def __init__(self, source, options):
        self.modem, self.options, self.points = sb.load(source), options, []
        self.seeds = itertools.count(1000 * options.seed)
        self.random = np.random.default_rng(options.seed)

    def measure(self, ebn0, frames, seconds=60.0):
        [point] = sb.simulate(
            self.modem,
            channel="relay",
            csi=self.options.csi,
            rsi=0,
            ebn0=round(min(ebn0, HIGHEST), 2),
            outer="ldpc",
            max_blocks=max(int(frames), 10),
            max_seconds=max(seconds, 0.1),
            seed=next(self.seeds),
        )
        self.points.append(point)
        counts = f"{point.block_errors} of {point.blocks} frames"
        print(f"{modem_name(point)} at {point.ebn0_db} dB: {counts}", file=sys.stderr)
        return point

    def middle(self):
        """Where half of the frames fail; None if they do so everywhere."""
        works = (db for db in (20.0, 30.0, HIGHEST) if self.measure(db, 10).block_errors < 5)
        low, high = 0.0, next(works, None)
        while high is not None and high - low > 0.2:
            level = (low + high) / 2
            low, high = (low, level) if self.measure(level, 10).block_errors < 5 else (level, high)
        return high

    def levels_at(self, middle, fer=None):
        """Posterior draws of the Eb/N0 at which the FER is `fer`, or the BER is the target."""
        widths = np.geomspace(0.03, 15, 150)[None]
        middles = middle + widths * np.linspace(-3, 3, 200)[:, None]
        fit = np.zeros_like(middles)
        for point in self.points:
            z = (point.ebn0_db - middles) / widths
            fit += point.block_errors * log_ndtr(-z)
            fit += (point.blocks - point.block_errors) * log_ndtr(z)
        weights = np.exp(fit - fit.max()).ravel()
        drawn = self.random.choice(weights.size, 4000, p=weights / weights.sum())
        if fer is None:
            # Failed frames are less wrong further down, so the lowest 20 or so set the share.
            failures = bit_errors = 0
            for point in sorted(self.points, key=lambda point: -point.ebn0_db):
                if failures < 20:
                    failures += point.block_errors
                    bit_errors += point.bit_errors
            share = bit_errors / failures / self.points[0].k
            fer = TARGET / share * self.random.lognormal(0, failures**-0.5, len(drawn))
        spread = np.broadcast_to(widths, middles.shape).ravel()[drawn]
        return middles.ravel()[drawn] - spread * ndtri(np.minimum(fer, 0.5))

    def crossing(self):
        """Draws of the crossing; None if the target is not reached."""
        deadline = time.monotonic() + self.options.seconds
        if (middle := self.middle()) is None:
            return None
        for fer in RUNGS:
            level = np.median(self.levels_at(middle, fer))
            self.measure(level, FAILURES / fer, (deadline - time.monotonic()) / 2)
        while True:
            draws = self.levels_at(middle)
            low, level, high = np.quantile(draws, [0.025, 0.5, 0.975])
            if low > HIGHEST:
                return None
            if (left := deadline - time.monotonic()) <= 0 or high - low < 2 * ENOUGH_DB:
                return draws if level <= HIGHEST else None
            self.measure(level, 1000, left)


def interval(draws):
    low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975])
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def evidence(points, lowest):
    near = [point for point in points if point.ebn0_db >= lowest]
    frames, errors = sum(p.blocks for p in near), sum(p.bit_errors for p in near)
    ber = errors / max(frames, 1) / points[0].k
    return f"{sum(p.block_errors for p in near)} of {frames:,} frames, BER {ber:.1e}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("modems", nargs="+")
    parser.add_argument("--csi", help="one CSI level for all; by default each modem's own")
    parser.add_argument("--seconds", type=float, default=120, help="for each modem")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    rows, found = [["modem", "link", "Eb/N0, dB (95%)", "gap, dB", "counted there"]], []
    for source in options.modems:
        search = Search(source, options)
        found.append(draws := search.crossing())
        point = search.points[0]
        row = [modem_name(point), describe(point, ["csi", "relay_gain"])]
        if draws is None:
            rows.append([*row, f"never up to {HIGHEST:g}", "-", evidence(search.points, HIGHEST)])
            continue
        compared = found[0] is not None and len(found) > 1
        gap = interval(draws - search.random.permutation(found[0])) if compared else "-"
        rows.append([*row, interval(draws), gap, evidence(search.points, np.median(draws) - 0.1)])
    print(aligned(rows))


if __name__ == "__main__":
    main()
