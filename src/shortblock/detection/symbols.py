"""From equalised symbols to the likelihood of each point or short word, and back to symbols."""

import torch
from torch import Tensor

from shortblock.modulation.power import energy


def word_metrics(words: Tensor, z: Tensor, precision: Tensor) -> Tensor:
    """The log-likelihoods `[sections, words, blocks]` of `words` `[words, span]` in each section.

    `z` is `[blocks, sections·span]`, and equals what was sent plus CN(0, 1/precision).
    """
    precision = precision.expand(z.shape)
    terms = torch.stack([z.real * precision, z.imag * precision, precision]).permute(2, 0, 1)
    table = torch.stack([2 * words.real, 2 * words.imag, -energy(words)], 2).flatten(1)
    return table @ terms.reshape(z.shape[1] // words.shape[1], table.shape[1], len(z))


def word_moments(words: Tensor, log_masses: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance `[blocks, sections·span]` of symbols, from each word's log mass."""
    shares = (log_masses - log_masses.amax(1, keepdim=True)).clamp_min_(-60).softmax(1)
    table = torch.stack([words.real.T, words.imag.T, energy(words).T])
    real, imaginary, power = ((part @ shares).flatten(0, 1).T for part in table)
    mean = torch.complex(real, imaginary)
    return mean, (power - energy(mean)).clamp_min_(0)
