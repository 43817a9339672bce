"""The decoders beside Sionna's, on one core, at 128 coded and 64 information bits.

    python benchmarks/codes.py [speed] [curves] [gains] [control]

speed    Blocks a second for BPSK at 3 dB: the decoder, Sionna's, and `simulate`. The default.
curves   The BLERs that others have published.
gains    The Eb/N0 at which tail-biting and polar codes reach a BLER of 1e-3.
control  The Eb/N0 at which 5G's control channel reaches 1e-2 without CSI.

Sionna has no tail-biting code, so it decodes the same trellis from the zero state, in one pass.
"""

import sys
import time

import torch

import shortblock as sb
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.core.text import aligned
from shortblock.core.units import noise_power

EBN0 = 3
PUBLISHED = {
    "golay": {3: 1.11e-2, 4: 1.87e-3},
    "bch-63-36": {3: 3.92e-3, 4: 1.42e-4},
    "ebch-128-64": {2: 1e-2, 3: 1.3e-4},
    "tbcc-128-64": {2: 1.77e-2, 3: 8.55e-4},
    "polar-128-64": {3: 8.38e-3, 4: 1.88e-4},
}


def received(encode, blocks):
    generator = keyed_generator("codes")
    bits, noise = random_bits((blocks, 64), generator), noise_power(EBN0, 0.5)
    w = torch.randn(blocks, 128, generator=generator) * (noise / 2) ** 0.5
    return 4 * (2 * encode(bits) - 1 + w) / noise


def rate(decode, llr):
    decode(llr[:8])
    started = time.process_time()
    decode(llr)
    return len(llr) / (time.process_time() - started)


def simulated(modem, blocks, decision):
    options = {"ebn0": EBN0, "decision": decision, "precision": 1e-3, "device": "cpu"}
    sb.simulate(modem, **options, max_blocks=1000)
    started = time.process_time()
    [point] = sb.simulate(modem, **options, max_blocks=blocks)
    return point.blocks / (time.process_time() - started)


def speed():
    from sionna.phy.fec import conv, ldpc, linear, polar

    def convolutional(decoder, polynomials, **options):
        encoder = conv.ConvEncoder([f"{taps:b}" for taps in polynomials])
        return encoder, decoder(encoder=encoder, **options)

    m6, m8 = (0o133, 0o171), (0o515, 0o677)
    listed, sparse = polar.Polar5GEncoder(64, 128), ldpc.LDPC5GEncoder(64, 128)
    ebch = linear.LinearEncoder(sb.load_code("ebch-128-64").matrix)
    # Our code and its decision, our blocks, Sionna's encoder and decoder, and its blocks.
    cases = [
        ("tbcc-128-64-m6", "codeword", 400_000, convolutional(conv.ViterbiDecoder, m6), 2000),
        ("tbcc-128-64", "codeword", 200_000, convolutional(conv.ViterbiDecoder, m8), 500),
        (
            "tbcc-128-64-m6",
            "bit",
            60_000,
            convolutional(conv.BCJRDecoder, m6, hard_out=False),
            1000,
        ),
        ("polar-128-64", "codeword", 400_000, (listed, polar.Polar5GDecoder(listed, "SCL")), 1000),
        ("ebch-128-64:osd2", "codeword", 100_000, (ebch, linear.OSDecoder(encoder=ebch, t=2)), 50),
        ("ebch-128-64", "codeword", 10_000, None, 0),
        ("ldpc-128-64", "bit", 60_000, (sparse, ldpc.LDPC5GDecoder(sparse)), 1000),
    ]
    torch.set_num_threads(1)
    rows = [["blocks a second", "gives", "decoder", "Sionna", "ratio", "simulate", "share"]]
    for name, decision, blocks, peer, few in cases:
        code = sb.load_code(name)
        decode = code.decide if decision == "codeword" else code.decode
        ours = rate(decode, received(code.encode, blocks // 2))
        theirs = peer and rate(peer[1], received(peer[0], few))
        whole = simulated(f"qpsk+{name}", blocks, decision)
        beside = [f"{theirs:,.0f}", f"{ours / theirs:.0f}x"] if theirs else ["", ""]
        gives = "bits" if decision == "codeword" else "LLRs"
        rows.append(
            [repr(code), gives, f"{ours:,.0f}", *beside, f"{whole:,.0f}", f"{whole / ours:.0%}"]
        )
    print(aligned(rows))


def curves():
    rows = [["code", "Eb/N0", "BLER", "95%", "published"]]
    for name, published in PUBLISHED.items():
        # An odd word would pay for half a QPSK symbol that it does not use.
        modem = f"{'bpsk' if sb.load_code(name).n % 2 else 'qpsk'}+{name}"
        for ebn0, bler in published.items():
            [at] = sb.simulate(modem, ebn0=ebn0, decision="codeword", precision=0.25)
            interval = f"{at.bler_low:.2e} to {at.bler_high:.2e}"
            rows.append(
                [f"{name}:{at.receiver}", str(ebn0), f"{at.bler:.2e}", interval, f"{bler:.2e}"]
            )
    print(aligned(rows))


def gains():
    for modulation, size, tail_biting, polar in (
        ("qpsk", "64-32", "3.25,3.75", "4.5,5"),
        ("16qam", "128-64", "4.9,5.4", "6.1,6.6"),
        ("64qam", "120-60", "7.25,7.75", "9.3,9.8"),
    ):
        options = {"decision": "codeword", "precision": 0.15}
        results = sb.simulate(f"{modulation}+tbcc-{size}", ebn0=tail_biting, **options)
        results += sb.simulate(f"{modulation}+polar-{size}", ebn0=polar, **options)
        print(results.compare(bler=1e-3))


def control():
    name = "qpsk+small-32-11+8pilots"
    for antennas, ebn0 in ((1, "20,22"), (2, "9,11"), (4, "2.5,4.5")):
        link = {"channel": "rayleigh", "antennas": antennas, "ebn0": ebn0}
        results = sb.simulate([name, f"{name}:pilots"], decision="codeword", **link)
        print(f"{antennas} antennas", results.compare(bler=1e-2), sep="\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, curves, gains, control)}
    if not parts.keys() >= set(wanted := sys.argv[1:] or ["speed"]):
        sys.exit(__doc__)
    for part in wanted:
        parts[part]()
