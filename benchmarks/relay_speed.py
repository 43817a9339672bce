"""Speed on the relay, beside the published network in the same run: `make bench`.

    python benchmarks/relay_speed.py [decoding] [simulating] [shortlist] [training] [--keras PYTHON]

`--keras` is an interpreter that has TensorFlow. The published network's training is timed for
`--fraction` of its epochs and scaled up. Blocks are an even mix of the six RSI levels at 30 dB.
"""

import argparse
import json
import subprocess
import time
from functools import partial
from pathlib import Path
from statistics import mean, median

import torch

import shortblock as sb
from shortblock.compute.devices import pick_device
from shortblock.core.channel import Level
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.core.text import aligned
from shortblock.links.fades import ImportanceSampledFades, PlainFades
from shortblock.links.transmission import channel_for, conditions_at, send

RSI = [-60, -20, -10, 0, 10, 20]
EPOCHS = {"fading": 15, "none": 60}
# Each modem, and the blocks that it decodes at once on a CPU. A GPU gets 16 times as many.
MODEMS = {
    "published-8": 65_536,
    "matched-8": 262_144,
    "matched-8-nocsi": 262_144,
    "matched-4": 262_144,
    "matched-16": 65_536,
    "matched-12-nocsi": 65_536,
    "matched-32": 32_768,
    "qpsk+hamming:loop": 262_144,
    "qpsk+hamming:exact": 131_072,
    "16qam+hamming:exact": 4096,
}
TRAINED = [(8, 7, "fading"), (8, 7, "none"), (4, 7, "fading"), (16, 7, "fading"), (12, 7, "none")]
TRAINED += [(32, 16, "fading")]


def seconds(call, budget=0.0):
    """The median time of `call`, after one to warm up."""
    times = []
    while len(times) < 4 or sum(times) < budget:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return median(times[1:])


def received(modem, blocks, levels, fades):
    generator = keyed_generator("bench", device=modem.device)
    rows = torch.arange(blocks, device=modem.device) % len(levels)
    conditions = conditions_at([Level(30, rsi) for rsi in levels], modem.k / modem.n, rows)
    bits = random_bits((blocks, modem.k), generator)
    return bits, send(modem.encode(bits), channel_for(modem.link), conditions, fades, generator)


def keras_report(options, csi, fraction):
    script = Path(__file__).with_name("keras_autoencoder.py")
    command = [options.keras, script, f"--csi={csi}", f"--fraction={fraction}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def decoding(options):
    yield "", "decoded blocks/s", "one block, ms: mean", "slowest"
    if options.keras:
        report = keras_report(options, "fading", 0)
        latency = f"{1e3 * report['latency_seconds']:.2f}"
        yield "published, in Keras", f"{report['decoding_blocks_per_second']:,.0f}", *2 * [latency]
    for name, blocks in MODEMS.items():
        modem = sb.load(name, channel="relay").to(options.device)
        blocks *= 1 if options.device.type == "cpu" else 16
        _, (y, csi, _) = received(modem, blocks, RSI, PlainFades())

        def decode(y, csi, modem=modem):
            return modem.decode(y, csi)[-1].cpu()

        rate = blocks / seconds(partial(decode, y, csi), 0.8)
        ms = [1e3 * seconds(partial(decode, y[i : i + 1], csi[i : i + 1])) for i in range(36)]
        yield name, f"{rate:,.0f}", f"{mean(ms):.2f}", f"{max(ms):.2f}"


def simulating(options):
    yield "", "simulated blocks/s"
    for name in MODEMS:
        limits = {"precision": 1e-6, "max_seconds": 0.5, "device": options.device}
        started = time.perf_counter()
        points = sb.simulate(name, channel="relay", ebn0=30, rsi=RSI, **limits)
        yield name, f"{sum(at.blocks for at in points) / (time.perf_counter() - started):,.0f}"
    link = {"ebn0": 50, "rsi": -60, "max_seconds": 600, "device": options.device}
    [sampled] = sb.simulate("matched-8", precision=0.02, **link)
    [plain] = sb.simulate("matched-8", weighted=False, max_blocks=10**7, **link)
    gain = plain.blocks / plain.effective_errors / (sampled.blocks / sampled.effective_errors)
    yield f"importance sampling at BER {sampled.ber:.1e}", f"{gain:,.0f} times fewer blocks"


def shortlist(options):
    """Bit errors on the same blocks, over those of rescoring every codeword."""
    yield "16qam+hamming at RSI", "exact", "loop"
    modem = sb.load("16qam+hamming:exact", channel="relay").to(options.device)
    exact = modem.active_receiver(sb.CSI())
    code = exact.prepare(modem.codebook)
    for rsi in (-60, 0, 20):
        bits, (y, csi, weight) = received(modem, 5000, [rsi], ImportanceSampledFades())
        full, *others = (
            ((receiver(y, csi, code) > 0) != bits).sum(1).float() @ weight
            for receiver in (exact.mixture, exact, exact.loop)
        )
        yield f"{rsi} dB", *(f"{errors / full:.3f}" for errors in others)


def training(options):
    yield "", "training, s"
    sb.train(k=2, n=2, steps=1)  # torch loads its optimisers on first use
    for k, n, csi in TRAINED:
        case, link = f"k={k} {csi}", {"k": k, "n": n, "csi": csi, "device": options.device}
        if k == 8:  # the published decoder is the same size at every k
            if options.keras:
                report = keras_report(options, csi, options.fraction)
                yield f"{case} published, in Keras", f"{report['training_seconds']:.1f}"
            epochs = max(round(options.fraction * EPOCHS[csi]), 1)
            timed = sb.train("autoencoder", epochs=epochs, **link).history[-1]["seconds"]
            yield f"{case} published", f"{timed * EPOCHS[csi] / epochs:.1f}"
        started = time.perf_counter()
        sb.train(**link)
        yield f"{case} matched", f"{time.perf_counter() - started:.1f}"


def main():
    parts = {part.__name__: part for part in (decoding, simulating, shortlist, training)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default, all")
    parser.add_argument("--keras", metavar="PYTHON")
    parser.add_argument("--fraction", type=float, default=0.2)
    parser.add_argument("--device", default="auto", type=pick_device)
    options = parser.parse_args()
    print(f"{options.device}, {torch.get_num_threads()} threads")
    for name in options.parts or parts:
        print(aligned([list(row) for row in parts[name](options)]), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
