"""The `matched` receiver: the loop's likelihood, with a tiny network in place of a prior."""

import math

import torch
from torch import Tensor, nn

from shortblock.algebra import Split, matmul
from shortblock.csi import CSI
from shortblock.receivers.likelihood import Belief, gaussian_scorer
from shortblock.receivers.posterior import Scorer, ScoringReceiver

_TINY = 1e-12


class LearnedReceiver(ScoringReceiver):
    """Needs no noise or RSI level: a network sets the belief from summaries of each block."""

    name = "matched"

    def __init__(self, coherent: bool, width: int = 32) -> None:
        super().__init__()
        self.coherent = coherent
        sizes = [8 if coherent else 6, width, width, 7]
        layers = list(map(nn.Linear, sizes[:-1], sizes[1:]))
        nn.init.zeros_(layers[-1].weight)
        nn.init.zeros_(layers[-1].bias)
        self.weights = nn.ParameterList(layer.weight for layer in layers)
        self.biases = nn.ParameterList(layer.bias for layer in layers)

    def scorer(self, y: Tensor, csi: CSI, codebook: Tensor) -> Scorer:
        signal = Split.of(y)
        hops = []
        if self.coherent:
            h_sr, h_rd = Split.of(csi.need("h_sr")), Split.of(csi.need("h_rd"))
            signal = signal.times_conjugate(h_sr.times(h_rd).polar()[1])
            hops = [h_sr.energy(), h_rd.energy()]
        energies, d = signal.energy() + _TINY, signal.delayed()
        total, past = energies.mean(0), d.energy().sum(0) + _TINY
        size, phase = signal.times_conjugate(d).total().scaled(1 / past).polar()
        scale = signal.minus(d.times(phase.scaled(size))).energy().mean(0) + _TINY
        levels = torch.stack([scale, *hops]).add(_TINY).log() / 4 + 1
        ratios = torch.stack([total, energies[0], energies[-1]]).div(scale).log().clamp(-6, 12) / 2
        hidden = torch.cat([levels, ratios, 2 * size.clamp_max(3)[None] - 1, phase.re[None] * 0])
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = matmul(weight, hidden.relu_() if index else hidden).add_(bias[:, None])
        out = hidden.clamp(-12, 12).exp()
        belief = Belief(
            noise=scale * out[0] * 0.3,
            relay_noise=out[1] * 0.3,
            radius=size * hidden[2].sigmoid(),
            angle=torch.atan2(phase.im, phase.re),
            pole_variance=out[3] * 0.1,
            gain=scale.sqrt() * out[4] * (0.7 if self.coherent else 0.0),
            gain_variance=scale * out[5] * 0.3,
            phase_known=self.coherent,
            occam=hidden[6] + 0.5 + 0 * math.pi,
        )
        return gaussian_scorer(signal, belief, codebook)
