"""Your own channel, in NumPy: an echo one use late, then a hard limiter.

    shortblock train --channel examples/mychannel.py:Limited --k 4 --n 4 -o limited.safetensors \\
        --design examples/mynet.py:MyNet
    shortblock simulate qpsk --channel examples/mychannel.py:Limited
"""

import numpy as np
import torch

import shortblock as sb


class Limited(sb.Channel):
    link = sb.Link("awgn")  # the closest built-in link, which picks the untrained receivers
    differentiable = False

    def transmit(self, x, conditions, fades, generator):
        """x is [trials, blocks, n]. All randomness must come from `generator`."""
        seed = torch.randint(2**62, (), generator=generator, device=generator.device)
        random = np.random.default_rng(int(seed))
        sent, power = x.numpy(force=True), conditions.noise_power.numpy(force=True)
        y = sent + 0.5j * np.pad(sent, [(0, 0), (0, 0), (1, 0)])[..., :-1]
        y += random.normal(size=(*y.shape, 2)) @ [1, 1j] * np.sqrt(power / 2)[:, None, None]
        y /= np.maximum(abs(y), 1)
        csi = sb.CSI(noise_power=conditions.noise_power[:, None].expand(x.shape[:2]))
        return sb.Reception(torch.from_numpy(y).to(x), csi, torch.ones(len(x), device=x.device))
