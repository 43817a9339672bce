"""The speed of `decode_frames` on all cores, for qpsk+hamming at Eb/N0 30 dB and RSI 0 dB.

    python benchmarks/frames.py

No other Python toolkit has a receiver for this link to stand beside it.
"""

import time
from dataclasses import replace

import torch

import shortblock as sb
from shortblock.core.channel import Level
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.core.text import aligned
from shortblock.links.fades import PlainFades
from shortblock.links.transmission import channel_for, conditions_at, send

MODEM, BLOCKS = sb.load("qpsk+hamming"), 2**18
CASES = [
    ("16 blocks a frame", {}),
    ("128 blocks", {"coherence": 128}),
    ("1,024 blocks", {"coherence": 1024}),
    ("told only the hops", {"untold": ("noise_power", "rsi_power")}),
    ("Eb/N0 10 dB", {"ebn0": 10}),
    ("16 taps", {"loop": [1] * 16}),
    ("2 antennas, direct path", {"antennas": 2, "effects": "direct_path=-10"}),
    ("Doppler 1e-3", {"doppler": 1e-3}),
]


def blocks_a_second(coherence=16, ebn0=30, untold=(), **options):
    link = sb.Link("relay", coherence=coherence, **options).resolve()
    generator, frames = keyed_generator("frames"), BLOCKS // coherence // (4 if options else 1)
    x = MODEM.encode(random_bits((frames, coherence, MODEM.k), generator)).flatten(1)
    rows = torch.zeros(frames, dtype=torch.long)
    conditions = conditions_at([Level(ebn0, 0)], MODEM.k / MODEM.n, rows)
    y, csi, _ = send(x, channel_for(link), conditions, PlainFades(), generator)
    y, csi = y.unflatten(-1, (coherence, -1)), replace(csi, **dict.fromkeys(untold))
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        sb.decode_frames(MODEM, y, csi, taps=link.taps, doppler=link.doppler or 0)
        seconds.append(time.perf_counter() - started)
    return frames * coherence / min(seconds)


if __name__ == "__main__":
    rates = [[name, f"{blocks_a_second(**options):,.0f}"] for name, options in CASES]
    print(aligned([[f"{torch.get_num_threads()} threads", "blocks/s"], *rates]))
