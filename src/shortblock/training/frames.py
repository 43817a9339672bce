"""Training a receiver that decodes each block alone, for a link with frames.

Such a receiver cannot use that a frame's blocks share their gains, and a batch of whole frames has
few gains to learn from. So each block is sent in a frame of its own, among others of the batch.
"""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.channel import Channel, Conditions, Fades, Reception
from shortblock.core.modem import Modem
from shortblock.links.transmission import send
from shortblock.modems.framed import BlockByBlock


def send_among_others(
    x: Tensor,
    modem: Modem,
    channel: Channel,
    conditions: Conditions,
    fades: Fades,
    generator: torch.Generator,
) -> Reception:
    """Blocks `[blocks, n]` → what `modem.decode` takes of each, under gains of its own."""
    link, rows = channel.link, torch.arange(len(x), device=x.device)
    # A block's place matters only as the gains drift from their estimates. Otherwise one block
    # before it is enough, through which the code learns what its echo does to the next.
    length = (link.coherence or 1) if link.doppler else 2
    places = rows % length if link.doppler else torch.ones_like(rows)
    sent = torch.randint(len(x), (len(x), length), generator=generator, device=x.device)
    sent.scatter_(1, places[:, None], rows[:, None])
    pairs = torch.view_as_real(x).index_select(0, sent.flatten())
    frames = torch.view_as_complex(pairs).reshape(len(x), -1)
    link = replace(link, coherence=length)
    y, csi, weight = send(frames, channel.for_link(link), conditions, fades, generator)
    y, csi = BlockByBlock(modem, link).as_blocks(y, csi)
    own = rows * length + places
    return Reception(y[own], csi[own], weight)
