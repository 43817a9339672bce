"""The `matched` design on the relay: a free codebook, learned through the loop's likelihood."""

from typing import Any

import torch
from torch import Tensor, nn

from shortblock.core.csi import CSI
from shortblock.core.errors import whole_number
from shortblock.core.identity import Identity
from shortblock.core.labels import label_table
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.receiver import Receiver
from shortblock.designs.matched.calibration import LlrCalibration
from shortblock.designs.matched.correction import Correction
from shortblock.designs.matched.receiver import LearnedReceiver
from shortblock.modems.table import MAX_USES, CodebookModem, TableModem
from shortblock.modulation.power import Constraint

MAX_MATCHED_BITS = 10


class LearnedForRelay(Modem):
    """A code with a receiver learned for the relay. On a direct link it is only a codebook.

    `peak` limits |x|², in dB above its mean. A subclass supplies `metric_llrs`.
    """

    tempering: LlrCalibration | None

    def __init__(
        self,
        k: int,
        n: int,
        coherent: bool,
        power: str,
        peak: float | None,
        correction: bool,
        tempered: bool,
    ) -> None:
        super().__init__(k, whole_number("n", n, 1, MAX_USES))
        self.coherent, self.constraint = coherent, Constraint(power, peak)
        self.power, self.peak = self.constraint.power, peak
        self.correction = Correction(self.k, self.n, coherent) if correction else None
        # Registered even when absent, so that one added after training takes the same place.
        self.register_module("tempering", LlrCalibration(coherent) if tempered else None)

    def metric_llrs(self, y: Tensor, csi: CSI) -> Tensor:
        raise NotImplementedError

    def expected(self, pairs: Tensor) -> Tensor:
        """What the receiver takes symbols, as real pairs, to be on the air."""
        return pairs if self.correction is None else self.correction.sent(pairs)

    def decode(self, y: Tensor, csi: Any = None) -> Tensor:
        if self.correction is None:
            llr = self.metric_llrs(y, csi)
        else:
            undone = self.correction.received(y)
            llr = self.correction.forward(self.metric_llrs(undone, csi), undone, csi)
        return llr if self.tempering is None else self.tempering.tempered(llr, y, csi)

    @property
    def receiver_name(self) -> str:
        return LearnedReceiver.name

    def for_link(self, link: Link) -> Modem:
        if link.channel == "relay":
            return self
        return CodebookModem.from_modem(self, None).for_link(link)

    def settings(self) -> dict[str, Any]:
        chosen = {"coherent": self.coherent, "power": self.power, "peak": self.peak}
        parts = {"correction": self.correction is not None, "tempered": self.tempering is not None}
        return {**super().settings(), **chosen, **parts}


class MatchedModem(LearnedForRelay, TableModem):
    """Codewords are a linear map of the ±1 bits, plus a constant, plus a small free table.

    The linear map labels the codewords well from the first step. Without CSI the constant starts
    large, and becomes a pilot.
    """

    design = "matched"
    signs: Tensor

    def __init__(
        self,
        k: int,
        n: int,
        coherent: bool = True,
        power: str = "block",
        peak: float | None = None,
        correction: bool = False,
        tempered: bool = False,
    ) -> None:
        super().__init__(
            whole_number("k", k, 1, MAX_MATCHED_BITS),
            n,
            coherent,
            power,
            peak,
            correction,
            tempered,
        )
        k, n = self.k, self.n
        self.register_buffer("signs", 1 - 2 * label_table(k), persistent=False)
        self.linear = nn.Parameter(nn.init.orthogonal_(torch.empty(k, 2 * n)) * (n / k) ** 0.5)
        self.constant = nn.Parameter(torch.randn(2 * n) * (0.1 if coherent else 0.6))
        self.free = nn.Parameter(0.02 * torch.randn(2**k, 2 * n))
        self.receiver = LearnedReceiver(n, coherent)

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

    def active_receiver(self, csi: CSI) -> Receiver:
        return self.receiver

    def metric_llrs(self, y: Tensor, csi: CSI) -> Tensor:
        expected = self.expected(torch.view_as_real(self.codebook))
        return self.receiver.forward(y, csi, torch.view_as_complex(expected))

    def decide(self, y: Tensor, csi: Any = None) -> Tensor:
        # A correction works on bits, so with one no codeword is the most likely.
        if self.correction is None:
            return self.receiver.decide(y, csi, self.codebook)
        return self.decode(y, csi) > 0

    def declared_identity(self) -> Identity:
        return Identity(
            "MatchedModem",
            k=self.k,
            n=self.n,
            coherent=self.coherent,
            power=self.power,
            peak=self.peak,
        )
