"""Modems that are a table of codewords and a receiver."""

import copy
from dataclasses import replace
from statistics import median
from typing import Any

import torch
from torch import Tensor

from shortblock.core.arrays import as_tensor
from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError, one_of
from shortblock.core.identity import Identity
from shortblock.core.labels import MAX_TABLE_BITS, bits_of_table, to_index
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.core.receiver import Receiver
from shortblock.core.units import noise_power
from shortblock.detection.choice import RECEIVERS, RELAY_ONLY, receiver_for, revision_of
from shortblock.detection.prepared import Prepared
from shortblock.detection.stored import StoredReceiver
from shortblock.modulation.power import normalise
from shortblock.modulation.textbook import SCHEMES

MAX_USES = 32


class TableModem(Modem):
    """A subclass supplies `codebook`."""

    def encode(self, bits: Tensor) -> Tensor:
        pairs = torch.view_as_real(self.codebook)
        return torch.view_as_complex(pairs.index_select(0, to_index(bits)))


class CodebookModem(TableModem):
    """A fixed codebook, with a receiver that works for any.

    Until the modem has a link, the fields of the CSI that `decode` is given tell which is meant.

    Args:
        k: The bits in a block.
        n: The complex uses in a block.
        scheme: The name of the baseline that the codebook is, if any.
        receiver: A name, a `Receiver`, or None for the strongest on the link.
        own_receiver: In a model file, the name of the user's receiver whose weights it holds.
    """

    design = "codebook"
    pairs: Tensor

    def __init__(
        self,
        k: int,
        n: int,
        scheme: str | None = None,
        receiver: str | Receiver | None = None,
        own_receiver: str | None = None,
    ) -> None:
        super().__init__(k, n)
        receiver = receiver if own_receiver is None else StoredReceiver(own_receiver)
        self.scheme = scheme
        self.coherent = scheme is None or not SCHEMES[scheme].differential
        named = isinstance(receiver, str)
        self.receiver = one_of("receiver", receiver, RECEIVERS) if named else receiver
        self.register_buffer("pairs", torch.zeros(2**k, n, 2, dtype=torch.float32))
        self._built: dict[tuple[Link, torch.device], Receiver[Any]] = {}
        self._prepared: Prepared[object] = Prepared()

    @classmethod
    def from_codewords(
        cls, codewords: Any, *, scheme: str | None = None, receiver: str | Receiver | None = None
    ) -> "CodebookModem":
        """A modem for complex `codewords` `[2**k, n]` of any scale."""
        table = as_tensor("a codebook", codewords, torch.complex64, torch.device("cpu")).detach()
        table = table[:, None] if table.ndim == 1 else table
        k = bits_of_table(len(table)) if table.ndim == 2 else 0
        if not 1 <= k <= MAX_TABLE_BITS or len(table) != 2**k or table.shape[1] > MAX_USES:
            raise InputError(
                f"a codebook must have shape [2**k, n] with k from 1 to {MAX_TABLE_BITS} and "
                f"n up to {MAX_USES}, not {list(table.shape)}"
            )
        modem = cls(k, table.shape[1], scheme, receiver)
        peak = table.abs().max()
        if not 0 < peak < torch.inf:
            raise InputError("a codebook must be finite and not all zero")
        modem.pairs.copy_(torch.view_as_real(normalise(table / peak, "average")))
        modem.name = scheme or "codebook"
        return modem.eval()

    @classmethod
    def from_modem(cls, modem: Modem, receiver: str | Receiver | None) -> "CodebookModem":
        """The codewords of `modem` under another receiver, with any weights stored for that."""
        stored = getattr(modem, "receiver", None)
        if isinstance(stored, StoredReceiver) and isinstance(receiver, Receiver):
            receiver = stored.restored(receiver, modem.name)
        with torch.no_grad():
            scheme = modem.scheme if isinstance(modem, CodebookModem) else None
            table = cls.from_codewords(modem.codebook, scheme=scheme, receiver=receiver)
        table.name, table.link, table.coherent = modem.name, modem.link, modem.coherent
        table.recipe, table.history = modem.recipe, modem.history
        return table.to(modem.device)

    @property
    def codebook(self) -> Tensor:
        return torch.view_as_complex(self.pairs)

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        receiver = self.active_receiver(csi)
        return receiver.forward(y, self._with_noise(csi, y), self._code_for(receiver))

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        receiver = self.active_receiver(csi)
        return receiver.decide(y, self._with_noise(csi, y), self._code_for(receiver))

    def _code_for(self, receiver: Receiver[Any]) -> object:
        sources = [*self.parameters(), *self.buffers()]
        return self._prepared.get(lambda: receiver.prepare(self.codebook), sources, receiver)

    def _with_noise(self, csi: CSI, y: Tensor) -> CSI:
        """Not told N0, a code trained on a direct link takes that of its middle training level."""
        levels = self.recipe.get("levels")
        if csi.noise_power is not None or not levels or not self.link or self.link.relay_gain:
            return csi
        noise = noise_power(median(level[0] for level in levels), self.k / self.n)
        return replace(csi, noise_power=y.real.new_full(y.shape[:1], noise))

    @property
    def decides_codewords(self) -> bool:
        return self.active_receiver(NO_CSI).decides_codewords

    @property
    def decides_by_its_llrs(self) -> bool:
        return not isinstance(self.receiver, Receiver)

    @property
    def receiver_name(self) -> str:
        return "frame" if self.receiver == "frame" else self.active_receiver(NO_CSI).name

    def active_receiver(self, csi: CSI) -> Receiver[Any]:
        if isinstance(self.receiver, Receiver):
            return self.receiver
        link = self.link or self._link_of(csi)
        if (link, self.device) not in self._built:
            scheme = SCHEMES[self.scheme] if self.scheme else None
            built = receiver_for(self.receiver, link, scheme)
            self._built[link, self.device] = built.to(self.device)
        return self._built[link, self.device]

    def _link_of(self, csi: CSI) -> Link:
        relay_fields = {"h_sr", "h_rd", "relay_gain", "h_rr", "rsi_power"} & set(csi.known())
        if relay_fields or self.receiver in RELAY_ONLY:
            return Link("relay").resolve(coherent=self.coherent)
        return Link("awgn" if csi.h is None else "rayleigh").resolve(coherent=self.coherent)

    def for_link(self, link: Link) -> Modem:
        bound = copy.deepcopy(self)
        bound.link = link
        bound.active_receiver(NO_CSI)
        return bound

    def settings(self) -> dict[str, Any]:
        own = isinstance(self.receiver, Receiver)
        receiver = {"own_receiver": self.receiver_name} if own else {"receiver": self.receiver}
        return {**super().settings(), "scheme": self.scheme, **receiver}

    def declared_identity(self) -> Identity:
        named = self.receiver if isinstance(self.receiver, str) else None
        own = isinstance(self.receiver, Receiver)
        return Identity(
            "CodebookModem",
            k=self.k,
            n=self.n,
            scheme=self.scheme,
            coherent=self.coherent,
            receiver=named,
            revision=None if own else revision_of(named, self.link, self.k),
        )
