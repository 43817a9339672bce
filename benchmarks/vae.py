"""The `vae` design: how fast is it, and how do its error rates compare with its authors'?

python benchmarks/vae.py speed [--epochs 150]
python benchmarks/vae.py bler [--epochs 150] [--seed N]
"""

import argparse
import time

import torch
from direct_codes import AUTHORS
from torch import nn

import shortblock as sb
from shortblock.core.text import aligned
from shortblock.core.units import noise_power

EPOCHS, STEPS_PER_EPOCH = 150, 200


def literal_step_seconds(steps=40):
    """One update of the same network (k=4, n=2, awgn), written with torch's own layers."""
    front = nn.Sequential(nn.Conv1d(16, 256, 1), nn.BatchNorm1d(256), nn.ELU())
    heads = nn.Conv1d(256, 8, 1)
    back = nn.Sequential(
        nn.Conv1d(4, 256, 1), nn.BatchNorm1d(256), nn.ELU(), nn.Conv1d(256, 16, 1), nn.Softmax(1)
    )
    optimiser = torch.optim.Adam(nn.ModuleList([front, heads, back]).parameters(), 0.01, fused=True)
    deviation, times = (noise_power(9.01, 2) / 2) ** 0.5, []
    for _ in range(steps):
        started = time.perf_counter()
        one_hot = nn.functional.one_hot(torch.randint(16, (64, 100)), 16).transpose(1, 2).float()
        mean, log_variance = heads(front(one_hot)).chunk(2, 1)
        sent = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        y = sent * (2 * sent.square().mean()).rsqrt() + deviation * torch.randn_like(sent)
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        loss = nn.functional.binary_cross_entropy(back(y), one_hot) + 1e-4 * divergence
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        times.append(time.perf_counter() - started)
    return sorted(times)[steps // 2]


def speed(epochs, seed):
    modem = sb.train("vae", epochs=epochs, seed=seed)
    ours = modem.history[-1]["seconds"] * EPOCHS / epochs
    literal = literal_step_seconds() * EPOCHS * STEPS_PER_EPOCH
    started = time.perf_counter()
    [point] = sb.simulate(modem, ebn0=14, max_blocks=10**7)
    rate = point.blocks * modem.k / (time.perf_counter() - started)
    scaled = "" if epochs == EPOCHS else f", scaled from {epochs}"
    return [
        ["k=4, n=2, awgn", "measured"],
        [f"training, 150 epochs{scaled}", f"{ours:.0f} s"],
        ["the literal network, scaled from 40 steps", f"{literal:.0f} s"],
        ["simulate", f"{rate / 1e6:.1f} Mbit/s"],
    ]


def bler(epochs, seed):
    rows = [["channel", "k", "n", "Eb/N0", "BLER", "95% interval", "authors", "ratio"]]
    for (channel, k, n), theirs in AUTHORS.items():
        modem = sb.train("vae", channel=channel, k=k, n=n, epochs=epochs, seed=seed)
        points = sb.simulate(
            modem, ebn0=list(theirs), decision="codeword", precision=0.1, seed=seed + 1
        )
        for point, published in zip(points, theirs.values(), strict=True):
            interval = f"{point.bler_low:.2e} to {point.bler_high:.2e}"
            cells = [f"{point.bler:.2e}", interval, f"{published:.2e}"]
            where = [channel, str(k), str(n), f"{point.ebn0_db:g}"]
            rows.append([*where, *cells, f"{point.bler / published:.2f}"])
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", nargs="?", choices=["speed", "bler"], default="speed")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print(aligned({"speed": speed, "bler": bler}[given.part](given.epochs, given.seed)))
