"""How far apart two codewords are, as the receiver of a direct link sees them.

Each measure rises with the Bhattacharyya distance between the two distributions of y, and is
scaled to act as a squared distance. Codewords are real: `[..., words, n, 2]`.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from shortblock.core.link import Link

Separation = Callable[[Tensor, Tensor, float], Tensor]
"""Two sets of codewords and N0 → `[..., words of the first, words of the second]`."""


def separation_on(link: Link) -> Separation:
    if link.channel != "awgn" and link.csi == "none":
        return _by_energy if is_per_use(link) else _by_direction
    return _by_product if is_per_use(link) else euclidean


def is_per_use(link: Link) -> bool:
    """Whether each use has a fade of its own."""
    return link.fading == "use"


def euclidean(a: Tensor, b: Tensor, noise: float) -> Tensor:
    """‖a − b‖²/n. It is also what counts under one known fade."""
    return _squared_distances(a.flatten(-2), b.flatten(-2)) / a.shape[-2]


def _by_product(a: Tensor, b: Tensor, noise: float) -> Tensor:
    """Under known fades in each use; at high SNR, the product distance to the power 2/n."""
    a, b = (words.transpose(-2, -3) * (4 * noise) ** -0.5 for words in (a, b))
    return 4 * noise * (_squared_distances(a, b).relu() + 1).log().mean(-3).expm1()


def _by_direction(a: Tensor, b: Tensor, noise: float) -> Tensor:
    """Under one unknown fade; at high SNR, the chordal distance between lines."""
    turned = torch.stack([-b[..., 1], b[..., 0]], -1).flatten(-2)
    a, b = a.flatten(-2), b.flatten(-2)
    first, second = a.square().sum(-1)[..., None], b.square().sum(-1)[..., None, :]
    overlap = (a @ b.mT).square() + (a @ turned.mT).square()
    mixed = (2 * noise + first) * (2 * noise + second) - overlap
    return mixed * (noise + first).rsqrt() * (noise + second).rsqrt() - 4 * noise


def _by_energy(a: Tensor, b: Tensor, noise: float) -> Tensor:
    """Under unknown fades in each use, which leave only the energies."""
    first, second = (words.square().sum(-1).mT + noise for words in (a, b))
    first, second = first[..., None], second[..., None, :]
    return ((first + second) * (4 * first).rsqrt() * second.rsqrt()).log().mean(-3).expm1()


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    first, second = a.square().sum(-1, keepdim=True), b.square().sum(-1, keepdim=True)
    left = torch.cat([a, first, torch.ones_like(first)], -1)
    return left @ torch.cat([-2 * b, torch.ones_like(second), second], -1).mT
