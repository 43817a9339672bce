"""The `matched` design on the relay: a free codebook, learned through the loop's likelihood."""

from typing import Any

import torch
from torch import Tensor, nn

from shortblock.codebooks.power import POWER_CONSTRAINTS, normalise
from shortblock.csi import CSI
from shortblock.errors import one_of, whole_number
from shortblock.labels import label_table
from shortblock.link import Link
from shortblock.modems.table import MAX_USES, CodebookModem, TableModem
from shortblock.protocols import Modem, Receiver
from shortblock.receivers.learned import LearnedReceiver

MAX_MATCHED_BITS = 10


class LearnedForRelay(Modem):
    """A code with a receiver learned for the relay. On a direct link it is only a codebook."""

    power: str

    @property
    def receiver_name(self) -> str:
        return LearnedReceiver.name

    def for_link(self, link: Link) -> Modem:
        if link.channel == "relay":
            return self
        return CodebookModem.from_modem(self, None).for_link(link)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "coherent": self.coherent, "power": self.power}


class MatchedModem(LearnedForRelay, TableModem):
    """Codewords are a linear map of the ±1 bits, plus a constant, plus a small free table.

    The linear map labels the codewords well from the first step. Without CSI the constant starts
    large, and becomes a pilot.
    """

    design = "matched"
    signs: Tensor

    def __init__(self, k: int, n: int, coherent: bool = True, power: str = "block") -> None:
        super().__init__(
            whole_number("k", k, 1, MAX_MATCHED_BITS), whole_number("n", n, 1, MAX_USES)
        )
        k, n = self.k, self.n
        self.coherent, self.power = coherent, one_of("power", power, POWER_CONSTRAINTS)
        self.register_buffer("signs", 1 - 2 * label_table(k), persistent=False)
        self.linear = nn.Parameter(nn.init.orthogonal_(torch.empty(k, 2 * n)) * (n / k) ** 0.5)
        self.constant = nn.Parameter(torch.randn(2 * n) * (0.1 if coherent else 0.6))
        self.free = nn.Parameter(0.02 * torch.randn(2**k, 2 * n))
        self.receiver = LearnedReceiver(n, coherent)

    @property
    def codebook(self) -> Tensor:
        rows = torch.addmm(self.free + self.constant, self.signs, self.linear)
        return normalise(torch.view_as_complex(rows.reshape(-1, self.n, 2)), self.power)

    @torch.no_grad()
    def adopt(self, codebook: Tensor) -> None:
        """Take these codewords, `[2**k, n]`."""
        rows = torch.view_as_real(codebook).flatten(1).to(self.free)
        self.constant.copy_(rows.mean(0))
        self.linear.copy_(self.signs.T @ rows / len(rows))
        self.free.copy_(rows - self.constant - self.signs @ self.linear)

    def active_receiver(self, csi: CSI) -> Receiver:
        return self.receiver
