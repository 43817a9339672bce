"""Finding a direct path whose gain is not told."""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.csi import CSI
from shortblock.detection.frames.model import TINY
from shortblock.detection.frames.receiver import FrameReceiver, Received, with_every_axis
from shortblock.detection.frames.start import is_coherent, strongest_direction
from shortblock.modulation.power import energy

# The first guesses at h_sd, beside the size of all that arrives, and the rounds that try each.
_GUESSES = (0, 1, 1j, -1, -1j, 0.35 + 0.35j, 0.35 - 0.35j, -0.35 + 0.35j, -0.35 - 0.35j)
_TRIAL_ROUNDS = 3
# The BER, by a frame's own LLRs, above which a path that nobody promised is looked for.
_MANY_ERRORS = 1e-2
# Such a path is believed only if it leaves less than this share of the noise.
_WORTH_BELIEVING = 0.7


def decoded(receiver: FrameReceiver, y: Tensor, csi: CSI, direct_path: bool | None) -> Tensor:
    """The LLRs of frames with a direct path, without one, or if None, with whichever fits better.

    A direct path that is weaker than the relay's is found from the decoded symbols. A stronger one
    keeps them from being decoded, so frames are tried again from several guesses at it.
    """
    if csi.h is not None or csi.h_sd is not None or direct_path is False:
        return receiver(y, csi).llr
    first = replace(receiver, direct_path=bool(direct_path))(y, csi)
    llr = first.llr
    if not is_coherent(csi):
        return llr
    csi = with_every_axis(csi, y.shape[1])
    rows = (_suspect(first, llr, csi) | bool(direct_path)).nonzero()[:, 0]
    if not len(rows):
        return llr

    y, csi = y[rows], csi[rows]
    size = (y.shape[1] * first.noise_power[rows] + energy(first.gain[rows]).sum(1)).sqrt()
    h_sd = torch.zeros_like(csi.need("h_rd"))
    h_sd[..., 0] = size[:, None] * strongest_direction(y.mT)
    guesses = torch.stack([guess * h_sd for guess in _GUESSES])
    each = torch.arange(len(rows), device=rows.device)
    copies, seeking = each.repeat(len(guesses)), replace(receiver, direct_path=True)
    # Told N0, the first round would trust a rough guess too far.
    guessed = replace(csi[copies], noise_power=None, h_sd=guesses.flatten(0, 1))
    tried = replace(seeking, rounds=_TRIAL_ROUNDS)(y[copies], guessed)
    best = tried.residual.unflatten(0, guesses.shape[:2]).argmin(0)
    second = seeking(y, replace(csi, noise_power=None, h_sd=guesses[best, each]))
    better = second.residual < (1 if direct_path else _WORTH_BELIEVING) * first.residual[rows]
    llr[rows[better]] = second.llr[better]
    return llr


def _suspect(first: Received, llr: Tensor, csi: CSI) -> Tensor:
    """The frames that are lost, by their own LLRs, and not to the noise that is told."""
    lost = llr.abs().neg_().sigmoid_().mean((1, 2)).cpu() > _MANY_ERRORS
    if csi.noise_power is None:
        return lost
    relayed = energy(first.gain).mean(1) / (energy(csi.need("h_sr")[:, 0]) + TINY)
    return lost & (_WORTH_BELIEVING * first.noise_power > csi.noise_power * (1 + relayed))
