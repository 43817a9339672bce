"""The `matched` design on the relay: a free codebook, learned through the loop's likelihood."""

from typing import Any, TypedDict, Unpack

import torch
from torch import Tensor, nn

from shortblock.core.errors import whole_number
from shortblock.core.identity import Identity
from shortblock.core.labels import label_table
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.designs.matched.decoding import Beliefs, LearnedDecoding
from shortblock.designs.matched.informed import InformedNetwork
from shortblock.designs.matched.receiver import LearnedReceiver
from shortblock.detection.search import Search, TableSearch
from shortblock.modems.table import MAX_USES, CodebookModem, TableModem
from shortblock.modulation.power import Constraint

MAX_LEARNED_BITS = 12
"""The largest k of a table whose every codeword is learned."""


class Options(TypedDict, total=False):
    """The keywords of `LearnedForRelay`."""

    coherent: bool
    power: str
    peak: float | None
    real: bool
    correction: bool
    tempered: bool
    scale_free: bool
    informed: str | None


class LearnedForRelay(LearnedDecoding):
    """A code with a receiver learned for the relay. On a direct link it is only a codebook.

    `power`, `peak` and `real` are its `Constraint`. `informed` is the relay's gain rule, for a
    receiver that is an `InformedNetwork`.
    """

    def __init__(
        self,
        k: int,
        n: int,
        *,
        coherent: bool = True,
        power: str = "block",
        peak: float | None = None,
        real: bool = False,
        correction: bool = False,
        tempered: bool = False,
        scale_free: bool = False,
        informed: str | None = None,
    ) -> None:
        parts = {"correction": correction, "tempered": tempered, "scale_free": scale_free}
        super().__init__(k, whole_number("n", n, 1, MAX_USES), coherent=coherent, **parts)
        self.constraint, self.informed = Constraint(power, peak, real), informed

    @property
    def receiver_name(self) -> str:
        return "informed" if self.informed else super().receiver_name

    def for_link(self, link: Link) -> Modem:
        if link.channel == "relay":
            return self
        return CodebookModem.from_modem(self, None).for_link(link)

    def settings(self) -> dict[str, Any]:
        parts = {"correction": self.correction is not None, "tempered": self.tempering is not None}
        receiver = {"scale_free": self.scale_free, "informed": self.informed}
        code = {"coherent": self.coherent, **vars(self.constraint)}
        return {**super().settings(), **code, **parts, **receiver}

    def _identity(self, kind: str, **more: object) -> Identity:
        return Identity(
            kind,
            k=self.k,
            n=self.n,
            coherent=self.coherent,
            power=self.constraint.power,
            peak=self.constraint.peak,
            real=self.constraint.real or None,
            scale_free=self.scale_free or None,
            informed=self.informed,
            **more,
        )


class MatchedModem(LearnedForRelay, TableModem):
    """Codewords are a linear map of the ±1 bits, plus a constant, plus a small free table.

    The linear map labels the codewords well from the first step. Without CSI the constant starts
    large, and becomes a pilot.
    """

    design = "matched"
    signs: Tensor
    receiver: LearnedReceiver | InformedNetwork

    def __init__(self, k: int, n: int, **options: Unpack[Options]) -> None:
        super().__init__(whole_number("k", k, 1, MAX_LEARNED_BITS), n, **options)
        k, n = self.k, self.n
        self.register_buffer("signs", 1 - 2 * label_table(k), persistent=False)
        linear = nn.init.orthogonal_(torch.empty(k, 2 * n, dtype=torch.float32))
        if self.constraint.real:
            linear[:, ::2] = nn.init.orthogonal_(linear.new_empty(k, n))
        self.linear = nn.Parameter(linear * (n / k) ** 0.5)
        self.constant = nn.Parameter(torch.randn_like(linear[0]) * (0.1 if self.coherent else 0.6))
        self.free = nn.Parameter(0.02 * torch.randn(2**k, 2 * n, dtype=torch.float32))
        rule = self.informed
        self.receiver = InformedNetwork(rule) if rule else LearnedReceiver(n, self.coherent)

    @property
    def codebook(self) -> Tensor:
        rows = torch.addmm(self.free + self.constant, self.signs, self.linear)
        return self.constraint.applied(torch.view_as_complex(rows.reshape(-1, self.n, 2)))

    @torch.no_grad()
    def adopt(self, codebook: Tensor) -> None:
        """Take these codewords, `[2**k, n]`."""
        rows = torch.view_as_real(codebook).flatten(1).to(self.free)
        self.constant.copy_(rows.mean(0))
        self.linear.copy_(self.signs.T @ rows / len(rows))
        self.free.copy_(rows - self.constant - self.signs @ self.linear)

    @property
    def beliefs(self) -> Beliefs:
        receiver = self.receiver
        return receiver if isinstance(receiver, InformedNetwork) else receiver.network

    def search(self) -> Search:
        return TableSearch(torch.view_as_complex(self.expected(torch.view_as_real(self.codebook))))

    def declared_identity(self) -> Identity:
        return self._identity("MatchedModem")
