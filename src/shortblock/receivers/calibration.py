"""LLRs of unknown or wrong size, rescaled to what an outer decoder does best with."""

import math

import torch
from torch import Tensor, nn

_SAMPLE = 1024


def threshold_information(k: int, n: int) -> float:
    """About the information, in bits for each coded bit, at which a 5G code starts to decode.

    It is the rate, plus a gap to capacity, plus the spread of a frame of `n` bits.

    >>> round(threshold_information(3872, 11616), 2)
    0.4
    """
    rate = k / n
    gap = (0.13 + 1 / math.sqrt(n)) * math.sqrt(rate * (1 - rate))
    return rate + min(gap, 0.8 * (1 - rate))


def claimed_information(size: Tensor) -> Tensor:
    """The information of each row's bits, were LLRs of these sizes `[frames, n]` calibrated."""
    entropy = nn.functional.softplus(-size) + size * torch.sigmoid(-size)
    return 1 - entropy.mean(1) / math.log(2)


def rescaled(llr: Tensor, information: float, limit: float) -> Tensor:
    """Each row of `llr`, scaled and then clipped at ±`limit` so that it claims `information`.

    Sizes matter only to a frame near the decoder's threshold, and such a frame holds about the
    threshold's information. So this is the right size wherever there is one, with no knowledge of
    the channel. Hard decisions become ln((1 − p)/p), with p the error rate at the threshold:

    >>> rescaled(torch.tensor([[1.0, -1.0]]), 0.4, 8.0).round(decimals=1)
    tensor([[ 1.8000, -1.8000]])
    """
    size = llr[:, :: max(llr.shape[1] // _SAMPLE, 1)].abs()
    log_scale = -size.mean(1, keepdim=True).clamp_min(1e-20).log()
    for halving in range(12):
        claimed = claimed_information((size * log_scale.exp()).clamp_max(limit))
        log_scale += torch.sign(information - claimed)[:, None] * 8 / 2**halving
    return (llr * log_scale.exp()).clamp_(-limit, limit)
