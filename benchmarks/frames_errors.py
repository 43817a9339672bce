"""The frame receiver's error rates, against the same receiver told the loop.

    python benchmarks/frames_errors.py [loops] [rivals] [diversity] [limits] [emptied]

Unless a row says otherwise: qpsk+hamming, Eb/N0 30 dB, RSI 0 dB, 16 blocks a frame, and importance
sampling. The columns of a row see the same gains, so their ratios are surer than each rate.
"""

import argparse
from dataclasses import replace
from statistics import geometric_mean

import torch

import shortblock as sb
from shortblock.core.channel import Level
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.core.text import aligned
from shortblock.fec.names import load_code
from shortblock.links.fades import ImportanceSampledFades, PlainFades
from shortblock.links.transmission import channel_for, conditions_at, send
from shortblock.modems.coded import CodedModem
from shortblock.modems.framed import on_link

LOOPS = ("1", "0,1", "0,0,1", "0,0,0,1", "0.4,0.3,0.2,0.1")
SCALES = torch.logspace(-0.3, 0.3, 13)


def received(name, trials, ebn0=30, rsi=0, **options):
    modem = sb.load(name) if isinstance(name, str) else name
    link = sb.Link(**{"channel": "relay", "coherence": 16} | options)
    link = link.resolve(modem.link, coherent=modem.coherent)
    modem, generator = on_link(modem, link), keyed_generator("frames", rsi, link.loop)
    rows = torch.zeros(trials, dtype=torch.long)
    level = Level(ebn0, rsi if link.has_loop else None)
    conditions = conditions_at([level], modem.k / modem.n, rows)
    bits = random_bits((trials, modem.k), keyed_generator("bits"))
    fades = PlainFades() if link.doppler or ebn0 > 50 else ImportanceSampledFades()
    return modem, bits, *send(modem.encode(bits), channel_for(link), conditions, fades, generator)


def measured(name="qpsk+hamming", trials=10_000, untold=(), **options):
    """The BER, its relative standard error, and the share of MI that rescaling the LLRs gains."""
    modem, bits, y, csi, weight = received(name, trials, **options)
    signed = modem.decode(y, replace(csi, **dict.fromkeys(untold))) * (2 * bits - 1)
    errors = (signed <= 0).float().mean(1) * weight
    losses = [torch.nn.functional.softplus(-scale * signed).mean(1) @ weight for scale in SCALES]
    information = 1 - torch.stack(losses) / weight.sum() / 0.693147
    gain = information.max() / information[len(SCALES) // 2] - 1
    return float(errors.mean()), float(errors.std() / errors.mean() / trials**0.5), float(gain)


def cell(*arguments, **options):
    ber, error, _ = measured(*arguments, **options)
    return f"{ber:.2e} ±{200 * error:.0f}%" if ber else "0"


def loops():
    yield ["loop", "RSI", "BER", "±95%", "told", "÷ told", "no N0", "no CSI ÷ BER", "MI to gain"]
    ratios = []
    for loop in LOOPS:
        for rsi in (-10, 0, 10):
            ber, error, gain = measured(loop=loop, rsi=rsi)
            told, blind = (measured(loop=loop, rsi=rsi, csi=csi)[0] for csi in ("genie", "none"))
            bare = measured(loop=loop, rsi=rsi, untold=("noise_power", "rsi_power"))[0]
            ratios.append([ber / told, bare / told, blind / ber])
            rates = [f"{ber:.2e}", f"{2 * error:.0%}", f"{told:.2e}"]
            yield [loop, rsi, *rates, *(f"{ratio:.2f}" for ratio in ratios[-1]), f"{gain:.3%}"]
    means = (f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    yield ["mean", "", "", "", "", *means, ""]


def rivals():
    yield ["modem", "RSI -10", "0", "10"]
    for name in ("qpsk+hamming", "matched-8", "published-8:frame", "matched-8-nocsi"):
        yield [name, *(cell(name, rsi=rsi) for rsi in (-10, 0, 10))]


def diversity():
    levels = (15, 20, 25, 30)
    yield ["link", *(f"Eb/N0 {level}" for level in levels)]
    direct = {"effects": "direct_path=-10"}
    for options in ({}, direct, direct | {"csi": "genie"}, {"antennas": 2}, {"paths": "1,1"}):
        yield [str(options), *(cell(trials=20_000, ebn0=level, **options) for level in levels)]


def limits():
    yield ["link", "BER", "told the loop"]
    cases = [
        *({"coherence": blocks, "trials": 10_000} for blocks in (1, 4)),
        {"coherence": 64, "trials": 4000},
        {"name": "qpsk+tbcc-64-32-m6", "coherence": 4, "trials": 3000},
        *({"doppler": shift, "trials": 4000} for shift in (1e-5, 1e-4, 1e-3)),
        *(
            {"name": "64qam", "coherence": blocks, "ebn0": 60, "trials": 4000}
            for blocks in (112, 448)
        ),
    ]
    for options in cases:
        shown = {key: value for key, value in options.items() if key != "trials"}
        yield [str(shown), cell(**options), cell(csi="genie", **options)]


def emptied():
    """The papers' relay: a code's own decoder under the equaliser, over exhaustive scoring."""
    yield ["code", "CSI", "RSI", "BER", "÷ exact", "BLER ÷ exact"]
    for code, trials in (("golay", 5000), ("rm-32-16", 3000)):
        coded = CodedModem("qpsk", load_code(code))
        for csi, rsi in (("gain", 0), ("gain", 10), ("fading", 10)):
            rates = []
            for modem in (coded, sb.load(coded.codebook)):
                modem, bits, y, state, weight = received(
                    modem, trials, 30, rsi, csi=csi, coherence=0
                )
                wrong = (modem.decode(y, state) > 0) != bits, modem.decide(y, state) != bits
                rates.append(torch.stack([wrong[0].float().mean(1), wrong[1].any(1)]) @ weight)
            ratios = (f"{ratio:.2f}" for ratio in rates[0] / rates[1])
            yield [code, csi, rsi, f"{rates[0][0] / trials:.2e}", *ratios]


TABLES = {table.__name__: table for table in (loops, rivals, diversity, limits, emptied)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", choices=[[], *TABLES])
    with torch.no_grad():
        for name in parser.parse_args().tables or TABLES:
            print(aligned([[str(value) for value in row] for row in TABLES[name]()]), "\n")
