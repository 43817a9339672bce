"""Your own network as a modem, trained and measured beside a textbook code.

Run this file, or:

    shortblock train --design examples/mynet.py:MyNet --csi fading -o mine.safetensors
    shortblock simulate examples/mynet.py:MyNet@mine.safetensors qpsk+hamming
"""

import torch
from torch import nn

import shortblock as sb


class MyNet(sb.Modem):
    def __init__(self, k: int = 8, n: int = 7) -> None:
        super().__init__(k, n)
        self.encoder = nn.Linear(k, 2 * n)
        self.decoder = nn.Sequential(
            nn.Linear(2 * n, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU(), nn.Linear(128, k)
        )

    def encode(self, bits: torch.Tensor) -> torch.Tensor:
        """[batch, k] zeros and ones → [batch, n] complex, with ‖x‖² = n."""
        pairs = nn.functional.normalize(self.encoder(2 * bits - 1)) * self.n**0.5
        return torch.view_as_complex(pairs.reshape(-1, self.n, 2))

    def decode(self, y: torch.Tensor, csi: sb.CSI) -> torch.Tensor:
        """[batch, n] complex → [batch, k] LLRs, positive for a one."""
        if csi.h_sr is not None:
            y = y * (csi.h_sr * csi.h_rd).conj().sgn()[:, None]
        return self.decoder(nn.functional.normalize(torch.view_as_real(y).flatten(1)) * 4)


if __name__ == "__main__":
    mine = sb.train(MyNet(k=8, n=7), channel="relay", csi="fading")
    results = sb.simulate([mine, "qpsk+hamming"], ebn0=30, rsi=range(-60, 21, 20))
    print(results.to_dataframe()[["modem", "rsi_db", "ber", "ber_low", "ber_high"]])
