"""The main jobs on a GPU, beside every core of the same machine. It takes under five minutes.

python benchmarks/gpu.py [--devices cuda cpu] [--seconds 6]
"""

import argparse
import time

import torch

import shortblock as sb
from shortblock.compute.devices import describe_device, pick_device
from shortblock.core.text import aligned

SIMULATIONS = {
    "matched-8, blocks/s": ("matched-8", {"rsi": 0}),
    "matched-16, blocks/s": ("matched-16", {"rsi": 0}),
    "published-8, blocks/s": ("published-8", {"rsi": 0}),
    "16qam on awgn, blocks/s": ("16qam", {"ebn0": 8}),
    "qpsk under ldpc in the waterfall, frames/s": ("qpsk", {"ebn0": 0.2, "outer": "ldpc"}),
}
TRAININGS = {
    "matched at k=8, s": {"k": 8},
    "an epoch of autoencoder, s": {"design": "autoencoder", "epochs": 1},
    "three epochs of vae, s": {"design": "vae", "epochs": 3},
}


def simulated(modem, options, device, seconds):
    limits = {"precision": 1e-9, "max_blocks": 1e14, "device": device}
    sb.simulate(modem, **options, **limits, max_seconds=0.3)  # which starts CUDA
    [point] = sb.simulate(modem, **options, **limits, max_seconds=seconds)
    return f"{point.blocks / point.seconds:,.0f} (BER {point.ber:.2e})"


def trained(options, device):
    started = time.perf_counter()
    sb.train(**options, device=device)
    return f"{time.perf_counter() - started:.1f}"


def main(devices, seconds):
    rows = [["", *(describe_device(pick_device(device)) for device in devices)]]
    for name, (modem, options) in SIMULATIONS.items():
        rows.append([name, *(simulated(modem, options, device, seconds) for device in devices)])
    for name, options in TRAININGS.items():
        rows.append([name, *(trained(options, device) for device in devices)])
    print(aligned(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    present = ["cuda", "cpu"] if torch.cuda.is_available() else ["cpu"]
    parser.add_argument("--devices", nargs="+", default=present)
    parser.add_argument("--seconds", type=float, default=6)
    main(**vars(parser.parse_args()))
