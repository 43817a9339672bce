"""Train the codes that ship in the package: `make catalogue`, or name the ones to rebuild."""

import argparse

import shortblock as sb
from shortblock.modems.catalogue import FOLDER

LONG = {"steps": 10_000, "batch_size": 768}
TRELLIS = {"steps": 4000}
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
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RECIPES))
    for name in parser.parse_args().names or RECIPES:
        modem = sb.train(channel="relay", **{"n": 7, **RECIPES[name]})
        if modem.design == "autoencoder":
            modem.half()  # half the size on disk; it is loaded back into float32
        modem.save(FOLDER / f"{name}.safetensors", overwrite=True)
        print(f"{name}: trained in {modem.history[-1]['seconds']:.0f} s", flush=True)
