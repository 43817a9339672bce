"""The relay, drawn for many small batches at once.

On a small batch the channel costs a hundred torch calls, forward and back, and little arithmetic.
But once its fades and noise are drawn, the relay is a causal filter plus a constant. Sending
silence and an impulse through the same draw finds both, and leaves one product for each batch.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from shortblock.compute.split_complex import quarter_turn
from shortblock.core.channel import Channel
from shortblock.links.relay import Relay

Carrier = Callable[[Tensor, torch.Generator], Tensor]
"""What is sent `[blocks, 2n]` → one or more signals of n uses, all as I/Q pairs in a row."""


def responded(sent: Tensor, matrix: Tensor, noise: Tensor) -> Tensor:
    """What arrives of `sent` under these `relay_responses`."""
    return (sent[:, :, None] * matrix).sum(1) + noise


def is_linear_relay(channel: Channel) -> bool:
    return type(channel) is Relay and channel.is_ideal


def relay_responses(
    carry: Carrier, blocks: int, n: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """`carry`, a linear relay and any equaliser, as it is under the next draw of `generator`.

    That is a matrix `[blocks, 2n sent, received]`, and noise `[blocks, received]`.
    """
    sent = torch.zeros(blocks, 2 * n, dtype=torch.float32, device=generator.device)
    state = generator.get_state()
    noise = carry(sent, generator)
    generator.set_state(state)
    sent[:, 0].fill_(1)
    taps = (carry(sent, generator) - noise).unflatten(1, (-1, n, 2))
    # The response to j is j times the response to 1, and a later impulse delays both.
    both = torch.stack([taps, quarter_turn(taps)], 1)
    matrix = both.new_zeros(blocks, n, *both.shape[1:])
    for use in range(n):
        matrix[:, use, :, :, use:] = both[:, :, :, : n - use]
    return matrix.reshape(blocks, 2 * n, -1), noise
