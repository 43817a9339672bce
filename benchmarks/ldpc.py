"""The LDPC decoder and encoder against Sionna's, at the paper's size, on BPSK over AWGN.

    python benchmarks/ldpc.py [--gap]

Both decoders get the same LLRs. --gap also finds the Eb/N0 at which each loses a frame in ten,
which takes some minutes of Sionna's time.
"""

import argparse
import time
from functools import partial

import numpy as np
import torch
from scipy.stats import binomtest, norm
from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder

from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.core.text import aligned
from shortblock.core.units import noise_power
from shortblock.fec.ldpc import LdpcCode

CODE = LdpcCode()
ENCODER = LDPC5GEncoder(CODE.k, CODE.n, device="cpu")
# Sionna's decoder is sum-product with a flooding schedule, and by default runs 20 iterations.
SIONNA = {count: LDPC5GDecoder(ENCODER, num_iter=count, device="cpu") for count in (20, 100)}


def received(ebn0, frames):
    generator = keyed_generator("ldpc", ebn0)
    bits, noise = random_bits((frames, CODE.k), generator), noise_power(ebn0, CODE.k / CODE.n)
    w = torch.randn(frames, CODE.n, generator=generator) * (noise / 2) ** 0.5
    return bits, 4 * (2 * CODE.encode(bits).float() - 1 + w) / noise


def ours(llr):
    return CODE.decide(llr)


def theirs(iterations, llr):
    return torch.cat([SIONNA[iterations](tile) for tile in llr.split(20)]) > 0


def bits_a_second(work, given):
    work(given[:4])
    started = time.perf_counter()
    work(given)
    return len(given) * CODE.k / (time.perf_counter() - started)


def speed():
    rows = [["information bits a second", "shortblock", "Sionna", "ratio"]]
    jobs = [("encode", CODE.encode, ENCODER, received(0, 400)[0], 100)]
    for ebn0, state in ((-1, "every frame fails"), (0.2, "in the waterfall"), (1.5, "above it")):
        name, llr = f"decode at {ebn0} dB, {state}", received(ebn0, 400)[1]
        jobs.append((name, ours, partial(theirs, 20), llr, 40))
    for name, fast, slow, given, few in jobs:
        rates = bits_a_second(fast, given), bits_a_second(slow, given[:few])
        rows.append([name, *(f"{rate:,.0f}" for rate in rates), f"{rates[0] / rates[1]:.0f}x"])
    print(f"{torch.get_num_threads()} threads", aligned(rows), sep="\n")


def gap(frames=150):
    rows = [["decoder", "Eb/N0 at FER 0.1", "from the FER (95%) at"]]
    for name, decode, levels in (
        ("shortblock", ours, (-0.05, 0.1)),
        ("Sionna, 100 iterations", partial(theirs, 100), (-0.05, 0.1)),
        ("Sionna, 20 iterations", partial(theirs, 20), (0.45, 0.6)),
    ):
        rates, notes = [], []
        for ebn0 in levels:
            bits, llr = received(ebn0, frames)
            failed = int((decode(llr) != bits.bool()).any(1).sum())
            low, high = binomtest(failed, frames).proportion_ci()
            rates.append((failed + 0.5) / (frames + 1))
            notes.append(f"{ebn0} dB: {failed / frames:.2f} ({low:.2f}-{high:.2f})")
        crossing = np.polyval(np.polyfit(norm.ppf(rates), levels, 1), norm.ppf(0.1))
        rows.append([name, f"{crossing:.2f} dB", ", ".join(notes)])
    print(aligned(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gap", action="store_true")
    wanted = parser.parse_args()
    speed()
    if wanted.gap:
        gap()
