"""A belief for codes whose amplitudes carry bits, which must know the relay's gain closely."""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.compute.split_complex import SplitComplex
from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.designs.matched.receiver import TINY, Perceptron, aligned
from shortblock.detection.knowledge import RelayKnowledge
from shortblock.detection.likelihood import Belief
from shortblock.detection.relay import mean_belief
from shortblock.modulation.power import energy

_WIDTH = 32
# What stands in for N0 and σ_rr² where they are not given. The network moves them for each block.
_USUAL_NOISE, _USUAL_RSI = 1e-3, 0.1
_UNTOLD_EVERY = 4


class GainNetwork(Perceptron):
    """Corrects the `loop` receiver's belief, which follows from the hops, N0 and σ_rr².

    The hops fix α only if the RSI is weak, and a block of a few QAM symbols cannot show whether
    it is. So this network reads the two levels where the CSI has them. Training hides them from
    a quarter of the blocks, so that it also decodes without.
    """

    def __init__(self, relay_gain: str) -> None:
        super().__init__([12, _WIDTH, _WIDTH, 7])
        self.link = Link("relay", "fading", relay_gain).resolve()

    def belief(self, y: Tensor, csi: CSI) -> tuple[SplitComplex, Belief]:
        """`y`, aligned, and its belief."""
        told = torch.full_like(y[:, 0].real, csi.noise_power is not None, dtype=torch.bool)
        if self.training:
            told &= torch.arange(len(y), device=y.device) % _UNTOLD_EVERY > 0
        noise = torch.where(told, csi.known().get("noise_power", 0.0), _USUAL_NOISE)
        rsi = torch.where(told, csi.known().get("rsi_power", 0.0), _USUAL_RSI)
        # Without N0 there is no unit, so that the scale which y and h_rd share must not count.
        unit = torch.where(told, 1.0, (energy(csi.need("h_rd")) + TINY).rsqrt())
        y, csi = y * unit[:, None], replace(csi, h_rd=csi.need("h_rd") * unit)

        signal, (first, second) = aligned(y, csi, coherent=True)
        energies, d = signal.energy(), signal.delayed()
        pole = signal.times_conjugate(d).total().scaled(1 / (energies[:-1].sum(0) + TINY))
        size, phase = pole.polar()
        left = signal.minus(d.times(pole)).energy().mean(0)

        powers = [left, first, second, noise, rsi, energies.mean(0), energies[0], energies[-1]]
        logs = torch.stack(powers).add(TINY).log()
        levels = (torch.cat([logs[:1] - logs[2], logs[1:5]]) / 4 + 1).clamp(-4, 5)
        shape = (logs[5:] - logs[0]).clamp(-6, 12) / 2
        margins = torch.stack([logs[1] - logs[4], logs[1] + logs[2] - logs[3]]).clamp(-8, 8) / 4
        others = torch.stack([2 * size.clamp_max(3) - 1, told.to(size.dtype)])
        hidden = self(torch.cat([levels, shape, margins, others]))

        factors = hidden[:5].clamp(-16, 16).exp2()
        believed = replace(csi, noise_power=noise * factors[0], rsi_power=rsi * factors[1] ** 2)
        prior = mean_belief(RelayKnowledge.of(believed, self.link, y.shape[1]))
        radius = 2 * (prior.pole_variance + TINY).sqrt() * size.clamp_max(2) * hidden[5].sigmoid()
        doubt = 0 * size if prior.gain_variance is None else prior.gain_variance
        return signal, replace(
            prior,
            relay_noise=prior.relay_noise * factors[2],
            radius=radius,
            angle=torch.atan2(phase.im, phase.re),
            pole_variance=prior.pole_variance * factors[3],
            gain_variance=doubt * factors[4],
            phase_known=True,
            occam=(1 + hidden[6]) / 4,
        )
