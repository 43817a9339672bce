"""Train the codes that ship in the package: those that are missing, or the ones named.

A released name keeps its codewords, so a new training of one is for comparison and not to commit.
"""

import argparse
import time

import shortblock as sb
from shortblock.designs.matched.phases import PhaseCodebook
from shortblock.modems.catalogue import FOLDER, catalogue

LONG = {"steps": 10_000, "batch_size": 768}
TRELLIS = {"steps": 4000}
CONSTANT = {"peak": 0, "steps": 2000}
CONTROL = {"channel": "rayleigh", "csi": "none", "n": 24, "peak": 0, "objective": "bler"}
RECIPES = {
    "matched-8": {"k": 8, "csi": "fading", **LONG},
    "matched-8-nocsi": {"k": 8, "csi": "none", **LONG},
    "matched-16": {"k": 16, "csi": "fading", **TRELLIS},
    "matched-12-nocsi": {"k": 12, "csi": "none", "memory": 5, **TRELLIS},
    "matched-4": {"k": 4, "csi": "fading", **LONG},
    "matched-4-nocsi": {"k": 4, "csi": "none", **LONG},
    "matched-32": {"k": 32, "n": 16, "csi": "fading"},
    "published-8": {"design": "autoencoder", "k": 8, "csi": "fading"},
    "published-8-nocsi": {"design": "autoencoder", "k": 8, "csi": "none"},
    **{f"matched-{k}-n24-nocsi": {"k": k, "restarts": 1, **CONTROL} for k in range(11, 2, -1)},
    "matched-8-frames": {"k": 8, "coherence": 16, "ebn0": 30, "rsi": [-10, 0, 10], "steps": 600},
    "matched-8-cm": {"k": 8, "csi": "fading", **CONSTANT},
    "matched-8-nocsi-cm": {"k": 8, "csi": "none", **CONSTANT},
    "matched-4-cm": {"k": 4, "csi": "fading", **CONSTANT},
    "matched-16-cm": {"k": 16, "csi": "fading", **CONSTANT},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RECIPES))
    for name in parser.parse_args().names or [name for name in RECIPES if name not in catalogue()]:
        started = time.process_time()
        modem = sb.train(**{"channel": "relay", "n": 7, **RECIPES[name]})
        rival = modem.recipe["verdict"]["findings"][-1]
        if modem.design == "autoencoder":
            modem.half()  # half the size on disk; it is loaded back into float32
        elif modem.link.channel == "rayleigh":
            modem = PhaseCodebook.rounded(modem)
        modem.save(FOLDER / f"{name}.safetensors", overwrite=True)
        print(f"{name}: {time.process_time() - started:.0f} s. {rival}", flush=True)
