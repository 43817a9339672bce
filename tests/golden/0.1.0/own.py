import torch

import shortblock as sb


class Net(sb.Modem):
    def __init__(self):
        super().__init__(k=2, n=1)
        self.detector = torch.nn.Linear(2, 2)

    def encode(self, bits):
        return torch.view_as_complex((1 - 2 * bits) / 2**0.5)[:, None]

    def decode(self, y, csi=None):
        return self.detector(torch.view_as_real(y).flatten(1))


class Echo(sb.Channel):
    def transmit(self, x, conditions, fades, generator):
        power = conditions.noise_power[:, None].expand(x.shape[:2])
        noise = torch.randn(x.shape, dtype=x.dtype, generator=generator, device=x.device)
        y = x + 0.2j * x.roll(1, 0) + power[..., None].sqrt() * noise
        return sb.Reception(y, sb.CSI(noise_power=power), torch.ones_like(power[:, 0]))
