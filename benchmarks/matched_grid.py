"""The default training on the relay against the best textbook scheme, over a grid of sizes.

    python benchmarks/matched_grid.py [K,N[,bler] ...] [--seed N]

Each cell is our error rate over that of the scheme that is best at that level, under its
strongest receiver, at Eb/N0 30 dB and on fresh samples.
"""

import argparse
import time

import shortblock as sb
from shortblock.designs.matched.rivals import textbook_schemes
from shortblock.modulation.power import Constraint

SIZES = "4,1 6,1 4,2 6,2 8,2 8,4 8,7 16,4 12,12 16,16 128,64 8,7,bler 12,12,bler 16,16,bler"
RSI = [-60, 0]


def row(size, seed):
    k, n, objective = (*size.split(","), "ber")[:3]
    started = time.process_time()
    modem = sb.train(k=int(k), n=int(n), objective=objective, seed=seed)
    seconds, verdict = time.process_time() - started, modem.recipe["verdict"]
    options = {"ebn0": 30, "rsi": RSI, "channel": modem.link, "seed": seed + 1, "precision": 0.05}
    options |= {"decision": "codeword"} if objective == "bler" else {}
    rivals = textbook_schemes(modem.k, modem.n, modem.link, Constraint())
    # A first look spares the schemes that are far behind a long run.
    looks = [sb.simulate(rival, **options, max_blocks=3000) for rival in rivals]
    cells = []
    for level, ours in enumerate(sb.simulate(modem, **options)):
        rates = [getattr(look[level], objective) for look in looks]
        close = [
            rival for rival, rate in zip(rivals, rates, strict=True) if rate < 1.3 * min(rates)
        ]
        points = sb.simulate(close, **options | {"rsi": RSI[level]})
        best = min(points, key=lambda point: getattr(point, objective))
        cells.append(f"{getattr(ours, objective) / getattr(best, objective):.2f} (`{best.modem}`)")
    overall = f"{verdict['rival']['ratio']:.2f}"
    print("", f"{k}, {n}", objective.upper(), *cells, overall, f"{seconds:.0f}", "", sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sizes", nargs="*", default=SIZES.split())
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    levels = [f"RSI {level} dB" for level in RSI]
    print("", "k, n", "Objective", *levels, "The verdict's ratio", "CPU s", "", sep=" | ")
    for size in arguments.sizes:
        row(size, arguments.seed)
