"""Finding a direct path whose gain is not told."""

import cmath
import math
from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.detection.frames.receiver import FrameReceiver, with_every_axis
from shortblock.detection.frames.start import is_coherent, strongest_direction
from shortblock.detection.stages import in_doubt
from shortblock.modulation.power import energy

_PHASES = 6
# A path that nobody promised is believed only if it leaves less than this share of the noise.
_WORTH_BELIEVING = 0.7


def decoded(receiver: FrameReceiver, y: Tensor, csi: CSI, direct_path: bool | None) -> Tensor:
    """The LLRs of frames with a direct path, without one, or if None, with whichever fits better.

    A direct path that is weaker than the relay's is found from the decoded symbols. A stronger one
    keeps them from being decoded, so frames in doubt are tried again with it at several phases.
    """
    if csi.h is not None or csi.h_sd is not None or direct_path is False:
        return receiver(y, csi).llr
    first = replace(receiver, direct_path=bool(direct_path))(y, csi)
    llr = first.llr
    doubt = in_doubt(llr.flatten(1)).cpu()
    if csi.noise_power is not None and not direct_path:
        doubt &= _WORTH_BELIEVING * first.noise_power > csi.noise_power
    rows = doubt.nonzero()[:, 0]
    if not (is_coherent(csi) and len(rows)):
        return llr

    y, csi = y[rows], with_every_axis(csi[rows], y.shape[1])
    size = (y.shape[1] * first.noise_power[rows] + energy(first.gain[rows]).sum(1)).sqrt()
    h_sd = torch.zeros_like(csi.need("h_rd"))
    h_sd[..., 0] = size[:, None] * strongest_direction(y.mT)
    turns = [0, *(cmath.rect(1, 2 * math.pi * step / _PHASES) for step in range(_PHASES))]
    copies = torch.arange(len(rows), device=rows.device).repeat(len(turns))
    guessed = replace(csi[copies], h_sd=torch.cat([turn * h_sd for turn in turns]))
    tried = replace(receiver, direct_path=True)(y[copies], guessed)
    noise, best = tried.noise_power.unflatten(0, (len(turns), -1)).min(0)
    better = noise < (1 if direct_path else _WORTH_BELIEVING) * first.noise_power[rows]
    llr[rows[better]] = tried.llr[(best * len(rows) + copies[: len(rows)])[better]]
    return llr
