"""The tiny network that stands in for a prior in the `matched` receiver."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from shortblock.compute.products import matmul
from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.identity import Identity
from shortblock.detection.likelihood import Belief

TINY = 1e-18
_WIDTH = 32


class Perceptron(nn.Module):
    """A ReLU network on columns, `[features, blocks]`, whose output starts at 0."""

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        layers = [nn.Linear(*pair, dtype=torch.float32) for pair in pairwise(sizes)]
        nn.init.zeros_(layers[-1].weight)
        nn.init.zeros_(layers[-1].bias)
        self.weights = nn.ParameterList(layer.weight for layer in layers)
        self.biases = nn.ParameterList(layer.bias[:, None].detach() for layer in layers)

    def forward(self, hidden: Tensor) -> Tensor:
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = matmul(weight, hidden.relu_() if index else hidden).add_(bias)
        return hidden

    def declared_identity(self) -> Identity:
        return Identity("Perceptron")


def aligned(y: Tensor, csi: CSI, coherent: bool) -> tuple[SplitComplex, list[Tensor]]:
    """`y` as `[n, blocks]` with any known phase turned out of it, and any known hops' powers."""
    if not coherent:
        return SplitComplex.of(y), []
    h_sr, h_rd = SplitComplex.of(csi.need("h_sr")), SplitComplex.of(csi.need("h_rd"))
    phase = h_sr.times(h_rd).polar()[1]
    return SplitComplex.of(y).times_conjugate(phase), [h_sr.energy(), h_rd.energy()]


class BeliefNetwork(Perceptron):
    """Sets each block's `Belief` from a few summaries of it, so no noise or RSI level is needed.

    The summaries do not change with the phase of y, and the outputs scale with its size. The
    pole's phase comes from a learned lag-one correlation, which is enough to whiten the noise;
    what remains of the pole is integrated out for each codeword.
    """

    def __init__(self, n: int, coherent: bool) -> None:
        super().__init__([9 if coherent else 7, _WIDTH, _WIDTH, 7])
        self.coherent = coherent
        self.lag_weights = nn.Parameter(torch.stack([torch.ones(n), torch.zeros(n)]).float())

    def belief(self, y: Tensor, csi: CSI) -> tuple[SplitComplex, Belief]:
        """`y`, aligned, and its belief."""
        signal, hops = aligned(y, csi, self.coherent)

        # Fit a pole by least squares. The energy that it leaves is the block's natural scale.
        energies, d = signal.energy(), signal.delayed()
        lags = signal.times_conjugate(d).scaled(1 / (energies[:-1].sum(0) + TINY))
        pole = lags.total()
        scale = signal.plus_product(d, pole, -1).energy().mean(0) + TINY
        size = pole.polar()[0]
        real, imaginary = (matmul(self.lag_weights, part) for part in lags)
        phase = SplitComplex(real[0] - imaginary[1], imaginary[0] + real[1]).polar()[1]

        powers = torch.stack([scale, *hops, energies.mean(0), energies[0], energies[-1]])
        logs = (powers + TINY).log()
        levels = (logs[:-3] / 4 + 1).clamp(-4, 5)
        shape = (logs[-3:] - logs[0]).clamp(-6, 12) / 2
        pole_summary = torch.stack([2 * size.clamp_max(3) - 1, *phase])
        hidden = self(torch.cat([levels, shape, pole_summary]))

        # The constants are a fair belief to start from, when the outputs are still 0.
        factors = hidden[:5].clamp(-16, 16).exp2()
        return signal, Belief(
            noise=0.3 * scale * factors[0],
            relay_noise=0.3 * factors[1],
            radius=1.3 * size.clamp_max(8) * hidden[5].sigmoid(),
            angle=torch.atan2(phase.im, phase.re),
            pole_variance=0.1 * factors[2],
            gain=(0.7 if self.coherent else 0.0) * scale.sqrt() * factors[3],
            gain_variance=0.3 * scale * factors[4],
            phase_known=self.coherent,
            occam=0.5 + hidden[6],
        )

    def declared_identity(self) -> Identity:
        return Identity("BeliefNetwork", coherent=self.coherent)


class LearnedReceiver(nn.Module):
    """Holds a table's network, under the names that model files give its weights."""

    def __init__(self, n: int, coherent: bool) -> None:
        super().__init__()
        self.network = BeliefNetwork(n, coherent)

    def declared_identity(self) -> Identity:
        return Identity("LearnedReceiver")
