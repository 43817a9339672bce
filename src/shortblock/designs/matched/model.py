"""The `matched` design on the relay: a free codebook, learned through the loop's likelihood."""

import copy
from typing import Any, TypedDict, Unpack

import torch
from torch import Tensor, nn

from shortblock.compute.products import matmul
from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import whole_number
from shortblock.core.identity import Identity
from shortblock.core.labels import label_table
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.designs.matched.decoding import Beliefs, LearnedDecoding
from shortblock.designs.matched.gain_network import GainNetwork
from shortblock.designs.matched.receiver import LearnedReceiver
from shortblock.detection.prepared import Prepared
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
    informed: bool
    gain_rule: str | None


class LearnedForRelay(LearnedDecoding):
    """A code with a receiver learned for the relay. On a direct link it is only a codebook.

    `power`, `peak` and `real` are its `Constraint`. With the relay's `gain_rule`, the network is
    a `GainNetwork`. An `informed` code that can be listed has the `exact` receiver wherever the
    CSI gives the levels that it needs.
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
        informed: bool = False,
        gain_rule: str | None = None,
    ) -> None:
        parts = {"correction": correction, "tempered": tempered, "scale_free": scale_free}
        super().__init__(k, whole_number("n", n, 1, MAX_USES), coherent=coherent, **parts)
        self.constraint = Constraint(power, peak, real)
        self.informed, self.gain_rule = informed, gain_rule
        self._listed: Prepared[Modem] = Prepared()

    @property
    def receiver_name(self) -> str:
        return "informed" if self.informed or self.gain_rule else super().receiver_name

    def for_link(self, link: Link) -> Modem:
        if link.channel != "relay":
            return self.listed(link)
        if not self.informed:
            return self
        bound = copy.deepcopy(self)
        bound.link = link
        return bound

    def listed(self, link: Link) -> Modem:
        """Its codewords under the untrained receiver of `link`."""
        return CodebookModem.from_modem(self, None).for_link(link)

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        exact = self._exact(csi)
        return super().decode(y, csi) if exact is None else exact.decode(y, csi)

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        exact = self._exact(csi)
        return super().decide(y, csi) if exact is None else exact.decide(y, csi)

    def _exact(self, csi: CSI) -> Modem | None:
        link = self.link
        if not self.informed or link is None or csi.noise_power is None:
            return None
        if link.has_loop and csi.rsi_power is None:
            return None
        return self._listed.get(lambda: self.listed(link), [*self.parameters()], link)

    def settings(self) -> dict[str, Any]:
        parts = {"correction": self.correction is not None, "tempered": self.tempering is not None}
        receiver = {key: getattr(self, key) for key in ("scale_free", "informed", "gain_rule")}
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
            informed=self.informed or None,
            gain_rule=self.gain_rule,
            **more,
        )


class MatchedModem(LearnedForRelay, TableModem):
    """Codewords are a linear map of the ±1 bits, plus a constant, plus a small free table.

    The linear map labels the codewords well from the first step. Without CSI the constant starts
    large, and becomes a pilot.
    """

    design = "matched"
    signs: Tensor
    receiver: LearnedReceiver | GainNetwork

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
        rule = self.gain_rule
        self.receiver = GainNetwork(rule) if rule else LearnedReceiver(n, self.coherent)

    @property
    def codebook(self) -> Tensor:
        rows = matmul(self.signs, self.linear) + self.free + self.constant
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
        return receiver if isinstance(receiver, GainNetwork) else receiver.network

    def search(self) -> Search:
        return TableSearch(torch.view_as_complex(self.expected(torch.view_as_real(self.codebook))))

    def declared_identity(self) -> Identity:
        return self._identity("MatchedModem")
