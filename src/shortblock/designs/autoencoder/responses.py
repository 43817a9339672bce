"""The relay, drawn for many small batches at once.

On a small batch the channel costs a hundred torch calls, forward and back, and little arithmetic.
But once its fades and noise are drawn, the relay is a causal filter plus a constant. Sending
silence and an impulse through the same draw finds both, and leaves one product for each batch.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from shortblock.core.channel import Channel
from shortblock.links.relay import Relay

Carrier = Callable[[Tensor, torch.Generator], Tensor]
"""What is sent → what arrives, both `[blocks, 2n]` with I/Q pairs in a row."""


class Response(NamedTuple):
    """A relay whose randomness is drawn already."""

    matrix: Tensor
    """`[blocks, 2n sent, 2n received]`."""
    noise: Tensor
    """`[blocks, 2n]`."""

    def carry(self, sent: Tensor, generator: torch.Generator) -> Tensor:
        return (sent[:, :, None] * self.matrix).sum(1) + self.noise


def is_linear_relay(channel: Channel) -> bool:
    return type(channel) is Relay and channel.is_ideal


def relay_responses(carry: Carrier, blocks: int, n: int, generator: torch.Generator) -> Response:
    """`carry`, a linear relay and any equaliser, as it is under the next draw of `generator`."""
    sent = torch.zeros(blocks, 2 * n, dtype=torch.float32, device=generator.device)
    state = generator.get_state()
    noise = carry(sent, generator)
    generator.set_state(state)
    sent[:, 0] = 1
    taps = carry(sent, generator) - noise
    re, im = taps.unflatten(1, (n, 2)).unbind(-1)
    # The response to j is j times the response to 1, and a later impulse delays both.
    both = torch.stack([taps, torch.stack([-im, re], -1).flatten(1)], 1)
    matrix = both.new_zeros(blocks, n, 2, 2 * n)
    for use in range(n):
        matrix[:, use, :, 2 * use :] = both[:, :, : 2 * (n - use)]
    return Response(matrix.flatten(1, 2), noise)
