"""The one-tap equaliser, for a link on which each use carries one symbol under one gain."""

import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.core.link import Link
from shortblock.detection.knowledge import RelayKnowledge
from shortblock.detection.posterior import MIN_NOISE
from shortblock.detection.relay import mean_belief
from shortblock.modulation.power import energy

_LEAST_POWER = 1e-20


def equalised(y: Tensor, csi: CSI, link: Link) -> tuple[Tensor, Tensor]:
    """z = x + CN(0, 1/precision), from `y` `[blocks, (antennas,) n]`.

    Antennas are combined at the maximal ratio, and the gain's error counts as noise. Without CSI,
    z keeps each antenna, and its unknown gain at unit mean power. `precision` may have one column
    for all uses.
    """
    noise = csi.need("noise_power").clamp_min(MIN_NOISE)[:, None]
    if link.channel == "relay":
        known = RelayKnowledge.of(csi, link, y.shape[-1])
        belief = mean_belief(known)
        noise = noise * (1 + belief.relay_noise[:, None])
        if known.blind:
            assert belief.gain_variance is not None
            power = belief.gain_variance[:, None]
            return y * power.rsqrt(), power / noise
        h = torch.complex(*known.phase.scaled(belief.gain))[:, None]
        error = belief.gain_variance
    elif csi.h is None and link.csi == "none":
        return y, 1 / (noise[..., None] if y.ndim == 3 else noise)
    else:
        h, error = csi.need("h"), csi.estimation_error
    matched, power = h.conj() * y, energy(h)
    if y.ndim == 3:
        matched, power = matched.sum(1), power.sum(1)
    power = power.clamp_min(_LEAST_POWER)
    return matched / power, power / (noise if error is None else noise + error[:, None])
