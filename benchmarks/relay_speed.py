"""Speed on the relay, beside the published network in the same run: `make bench`.

    python benchmarks/relay_speed.py [--keras PYTHON] [--fraction 0.2] [--device auto]

`--keras` is an interpreter that has TensorFlow. The published network's training is timed for
`--fraction` of its epochs and scaled up. Blocks are an even mix of the six RSI levels at 30 dB.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import torch

import shortblock as sb
from shortblock.compute.devices import pick_device
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.core.text import aligned
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import Level, channel_for, conditions_at, send

RSI = [-60, -20, -10, 0, 10, 20]
EPOCHS = {"fading": 15, "none": 60}
CASES = [(8, 7, "fading"), (8, 7, "none"), (4, 7, "fading"), (16, 7, "fading"), (12, 7, "none")]
CASES += [(32, 16, "fading")]


def seconds(call, budget=1.0):
    """The median time of `call`, after one to warm up."""
    times = []
    while len(times) < 4 or sum(times) < budget:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return median(times[1:])


def measure(modem, device, blocks=262_144):
    """Decoded blocks a second, seconds for one block, and simulated blocks a second."""
    modem, generator = modem.to(device), keyed_generator("bench", device=device)
    rows = torch.arange(blocks, device=device) % len(RSI)
    conditions = conditions_at([Level(30, rsi) for rsi in RSI], modem.k / modem.n, rows)
    x = modem.encode(random_bits((blocks, modem.k), generator))
    y, csi, _ = send(x, channel_for(modem.link), conditions, PlainFades(), generator)
    rate = blocks / seconds(lambda: modem.decode(y, csi).cpu())
    first = y[:1], csi[:1]
    latency = seconds(lambda: modem.decode(*first).cpu(), 0.2)
    started = time.perf_counter()
    limits = {"precision": 1e-6, "max_seconds": 0.4, "device": device}
    simulated = sum(point.blocks for point in sb.simulate(modem, rsi=RSI, **limits))
    return rate, latency, simulated / (time.perf_counter() - started)


def keras_figures(options, k, csi):
    script = Path(__file__).with_name("keras_autoencoder.py")
    command = [options.keras, script, f"--k={k}", f"--csi={csi}", f"--fraction={options.fraction}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    report = json.loads(done.stdout.splitlines()[-1])
    names = ("training_seconds", "decoding_blocks_per_second", "latency_seconds")
    return *(report[name] for name in names), None


def row(name, training, rate, latency, simulated):
    cells = [(training, "{:.1f}"), (rate, "{:,.0f}"), (1e3 * latency, "{:.2f}")]
    cells += [(simulated, "{:,.0f}")]
    line = [name, *("-" if value is None else style.format(value) for value, style in cells)]
    print(*line, file=sys.stderr)
    return line


def weighted_fades_gain():
    """How many times fewer blocks the weighted fades need for the same interval."""
    options = {"ebn0": 50, "rsi": -60, "max_seconds": 600}
    [weighted] = sb.simulate("matched-8", precision=0.02, **options)
    [plain] = sb.simulate("matched-8", weighted=False, max_blocks=10**7, **options)
    gain = plain.blocks / plain.effective_errors / (weighted.blocks / weighted.effective_errors)
    return f"at BER {weighted.ber:.1e}, weighted fades need {gain:,.0f} times fewer blocks"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--keras", metavar="PYTHON")
    parser.add_argument("--fraction", type=float, default=0.2)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    device = pick_device(options.device)

    sb.train(k=2, n=2, steps=1)  # torch loads its optimisers on first use
    notes = [weighted_fades_gain()]
    notes += [
        f"peak memory by then: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB"
    ]
    rows = [["", "training, s", "decoded blocks/s", "one block, ms", "simulated blocks/s"]]
    for k, n, csi in CASES:
        case, link = f"k={k} {csi}", {"k": k, "n": n, "csi": csi, "device": device}
        if k == 8:  # the published decoder is the same size at every k
            if options.keras:
                rows.append(row(f"{case} published, Keras", *keras_figures(options, k, csi)))
            epochs = max(round(options.fraction * EPOCHS[csi]), 1)
            published = sb.train("autoencoder", epochs=epochs, **link)
            training = published.history[-1]["seconds"] * EPOCHS[csi] / epochs
            rows.append(row(f"{case} published", training, *measure(published, device, 65_536)))
        started = time.perf_counter()
        modem = sb.train(**link)
        rows.append(row(f"{case} matched", time.perf_counter() - started, *measure(modem, device)))
        if k <= 8:
            exact = sb.load(modem, receiver="exact")
            rows.append(row(f"{case} matched:exact", None, *measure(exact, device, 131_072)))
    print(f"{device}, {torch.get_num_threads()} threads", aligned(rows), *notes, sep="\n")


if __name__ == "__main__":
    main()
