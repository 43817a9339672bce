"""LLRs of unknown or wrong size, rescaled to what an outer decoder does best with."""

import math

import torch
from torch import Tensor, nn

_SAMPLE = 1024
# Clipping at this many times a hard decision's size tames wild LLRs, and costs good ones nothing.
_CLIP = 3.0


def threshold_information(k: int, n: int) -> float:
    """About the information, in bits for each coded bit, at which a 5G code starts to decode.

    It is the rate, plus a gap to capacity, plus the spread of a frame of `n` bits.

    >>> round(threshold_information(3872, 11616), 2)
    0.4
    """
    rate = k / n
    gap = (0.13 + 1 / math.sqrt(n)) * math.sqrt(rate * (1 - rate))
    return rate + min(gap, 0.8 * (1 - rate))


def rescaled(llr: Tensor, information: float) -> Tensor:
    """Each row of `llr`, scaled and clipped so that its sizes claim `information` for each bit.

    Sizes matter only to a frame near the decoder's threshold, and such a frame holds about the
    threshold's information. So this is the right size wherever there is one, with no knowledge of
    the channel. Hard decisions become ln((1 − p)/p), with p the error rate at the threshold:

    >>> rescaled(torch.tensor([[1.0, -1.0]]), 0.4).round(decimals=1)
    tensor([[ 1.8000, -1.8000]])
    """
    limit = _CLIP * float(_scale(torch.ones(1, 1, dtype=llr.dtype), information, math.inf))
    size = llr[:, :: max(llr.shape[1] // _SAMPLE, 1)].abs()
    return (llr * _scale(size, information, limit)).clamp_(-limit, limit)


def _scale(size: Tensor, information: float, limit: float) -> Tensor:
    """`[frames, 1]`: the factor at which LLRs of `size` would carry `information`, by bisection."""
    log_scale = -size.mean(1, keepdim=True).clamp_min(1e-20).log()
    for halving in range(12):
        scaled = (size * log_scale.exp()).clamp_max(limit)
        entropy = nn.functional.softplus(-scaled) + scaled * torch.sigmoid(-scaled)
        claimed = 1 - entropy.mean(1, keepdim=True) / math.log(2)
        log_scale += torch.sign(information - claimed) * 8 / 2**halving
    return log_scale.exp()
