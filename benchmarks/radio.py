"""The radio against the waveform simulation of the tests, which shares no code with it.

python benchmarks/radio.py [speed] [relay] [fades] [packets] [noise] [capture]
"""

import sys
import tempfile
import time
from contextlib import ExitStack, chdir, suppress
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import shortblock as sb
from shortblock.core.text import aligned
from shortblock.radio.front_end import FrontEnd
from shortblock.radio.packet_reader import PacketReader
from shortblock.radio.reading import open_capture

sys.path.append(str(Path(__file__).parents[1] / "tests" / "radio"))
import air

MODEM, PIECE = "matched-8", 466
OFFSETS = {"frequency": 0.013, "ppm": 60, "dc": 0.2 - 0.1j}
rng = np.random.default_rng(7)


def sent(size, sps, modem=MODEM, **options):
    sb.encode_file(modem, rng.bytes(size), "tx.cf32", sps=sps, overwrite=True, **options)
    return air.read("tx.cf32", np.float32)


def good_frames(y, sps, modem=MODEM, **options):
    air.quantised(y, np.int8).tofile("rx.cs8")
    with suppress(RuntimeError):
        return sb.decode_llrs(modem, "rx.cs8", "llr.npy", sps=sps, overwrite=True, **options).good
    return 0


def speed():
    """Millions of int8 samples a second, at 8 a symbol, once the process has started."""
    rows = [["recording", "echo", "M samples/s"]]
    for packet in (False, True):
        options = {"packet": True} if packet else {"outer": "ldpc"}
        x = sent(16, 8, repeat=1200, **options) if packet else sent(24 * PIECE, 8, **options)
        pole = 0.4j if packet else 0.95j
        for delay in (0, 1, 1.5):
            y = air.relayed(x, pole, round(8 * delay)) if delay else x
            samples = air.quantised(air.received(y, 8, 25, rng, **OFFSETS), np.int8)
            samples.tofile("warm.cs8")
            np.tile(samples, 4).tofile("rx.cs8")
            sb.decode_file(MODEM, "warm.cs8", "out", sps=8, overwrite=True, **options)
            start = time.perf_counter()
            got = sb.decode_file(MODEM, "rx.cs8", "out", sps=8, overwrite=True, **options)
            rate = 2 * len(samples) / (time.perf_counter() - start) / 1e6
            kind = f"{got.good:,} of {got.found:,} {'packets' if packet else 'frames'}"
            rows.append([kind, f"{abs(pole)} at {delay}" if delay else "none", f"{rate:.1f}"])
    return rows


def relay():
    """Frames lost through a pole of 0.95 at 25 dB, at 8 phases of the pole."""
    rows = [["modem", "outer code", "delay 1", "1.5", "4"]]
    for modem, outer in ((MODEM, "ldpc"), (MODEM, None), ("qpsk+hamming", None)):
        x, cells = sent(2 * PIECE, 4, modem, outer=outer), []
        for delay in (1, 1.5, 4):
            poles = 0.95 * np.exp(2j * np.pi * (np.arange(8) + rng.random()) / 8)
            ys = (
                air.received(air.relayed(x, a, round(4 * delay)), 4, 25, rng, **OFFSETS)
                for a in poles
            )
            cells.append(f"{16 - sum(good_frames(y, 4, modem, outer=outer) for y in ys)} of 16")
        rows.append([modem, outer or "none", *cells])
    return rows


def fades(frames=1000):
    """Frames lost on the running relay, with new fades in each, at Eb/N0 30 dB and RSI 0 dB."""
    x = sent(PIECE, 1, outer="ldpc")
    n0, y = len(x) / (8 * PIECE) / 1000, []
    for _ in range(frames):
        h_sr, h_rd, h_rr = air.noise(3, 1, rng)
        gain = (abs(h_sr) ** 2 + abs(h_rr) ** 2 + n0) ** -0.5
        z = lfilter([gain], [1, -gain * h_rr], h_sr * x + air.noise(len(x), n0, rng))
        y.append((h_rd * z + air.noise(len(x), n0, rng)).astype(np.complex64))
    np.concatenate(y).tofile("rx.cf32")
    good = sb.decode_file(MODEM, "rx.cf32", "out", outer="ldpc", overwrite=True).good
    return [["frames", "lost"], [f"{frames:,}", f"{frames - good} ({1 - good / frames:.1%})"]]


def packets(count=6000):
    """16-byte packets lost on awgn, beside their 16 bare codewords with perfect synchronisation."""
    modem, rows = sb.load(MODEM, channel="awgn"), [["Es/N0, dB", "perfect", "packets"]]
    kinds = [sent(16, 1, packet=True) for _ in range(100)]
    parts = []
    for index in range(count):
        x = kinds[index % len(kinds)]
        turns = rng.uniform(-0.01, 0.01) * np.arange(len(x)) + rng.random()
        parts += [x * np.exp(2j * np.pi * turns), np.zeros(rng.integers(60))]
    x = air.shaped(np.concatenate(parts), 2)
    for esn0 in (7.5, 8, 8.5):
        bits, n0 = rng.integers(2, size=(4 * count, 16, 8)), 10 ** (-esn0 / 10)
        y = modem.encode(bits) + air.noise(bits.size // 8 * 7, n0, rng).reshape(-1, 16, 7)
        perfect = (modem.decide(y, sb.CSI(noise_power=n0)) != bits).any((1, 2)).mean()
        air.received(x, 2, esn0, rng, ppm=40).astype(np.complex64).tofile("rx.cf32")
        lost = 1 - len(list(sb.decode_packets(MODEM, "rx.cf32", sps=2))) / count
        rows.append([str(esn0), f"{perfect:.2%}", f"{lost:.2%}"])
    return rows


def noise(symbols=10**8):
    """Packets in noise. One is false only if its CRC-32 holds, after all other tests."""
    with Path("noise.cs8").open("wb") as file:
        for _ in range(symbols // 10**6):
            file.write(np.rint(20 * rng.standard_normal(2 * 10**6, np.float32)).astype("i1").data)
    with ExitStack() as stack:
        reader = PacketReader(sb.load(MODEM), FrontEnd(*open_capture("noise.cs8", {}, stack)))
        false = len(list(reader.packets()))
    return [
        ["symbols", "reached the CRC", "false"],
        [f"{symbols:,}", str(reader.checked), str(false)],
    ]


def capture():
    """Frames of rate 5/6 lost through an amplifier that saturates at the mean power."""

    def through(frames, esn0, **options):
        x = sent(frames * PIECE, 2, **options)
        x = x / (1 + abs(x) ** 4) ** 0.25 * np.exp(0.6j * abs(x) ** 2 / (1 + abs(x) ** 2))
        return air.received(x / np.sqrt(np.mean(abs(x) ** 2)), 2, esn0, rng, **OFFSETS)

    air.quantised(through(40, 2, outer="ldpc"), np.int8).tofile("capture.cs8")
    adapted = sb.train(start=MODEM, recording="capture.cs8", sps=2)
    rows, code = (
        [["Es/N0, dB", MODEM, "adapted"]],
        {"outer": "ldpc", "outer_k": 3872, "outer_n": 4646},
    )
    for esn0 in (1.5, 2, 2.5, 3):
        y = through(40, esn0, **code)
        lost = (40 - good_frames(y, 2, modem, **code) for modem in (MODEM, adapted))
        rows.append([str(esn0), *(f"{each} of 40" for each in lost)])
    return rows


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, relay, fades, packets, noise, capture)}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in sys.argv[1:] or parts:
            print(parts[name].__doc__, aligned(parts[name]()), sep="\n", end="\n\n", flush=True)
