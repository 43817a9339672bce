"""A block that carries its own pilots, as 5G's control channel does."""

from dataclasses import replace

import torch
from torch import Tensor

from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.identity import Identity
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.links.pilots import pilot_block
from shortblock.modems.equalised import refuse_to_save


class Piloted(Modem):
    """`count` pilots, then a block of `inner`, which takes the pilots' mean gain as the true one.

    It reads no gain from the CSI. Its default link has none, and one fade a block.
    """

    save = refuse_to_save
    coherent = False

    def __init__(self, inner: Modem, count: int) -> None:
        self.count = whole_number("the number of pilots", count, 1, 1024)
        super().__init__(inner.k, count + inner.n)
        self.inner, self.name = inner, f"{inner.name}+{count}pilots"
        self.has_soft_output, self.gpu_pays = inner.has_soft_output, inner.gpu_pays
        self.decides_fast, self.detects_errors = inner.decides_fast, inner.detects_errors
        self.training = inner.training

    @property
    def receiver_name(self) -> str:
        return "pilots"

    def encode(self, bits: Tensor) -> Tensor:
        x = self.inner.encode(bits)
        return torch.cat([pilot_block(self.count, x[:, None])[:, 0], x], 1)

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.inner.decode(*self._coherent(y, csi))

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.inner.decide(*self._coherent(y, csi))

    def decide_and_check(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        return self.inner.decide_and_check(*self._coherent(y, csi))

    def _coherent(self, y: Tensor, csi: CSI) -> tuple[Tensor, CSI]:
        heard, data = y.split([self.count, self.inner.n], -1)
        pilots = pilot_block(self.count, y.new_empty(1, 1))[0, 0]
        gain = (heard * pilots.conj()).mean(-1, keepdim=True)
        # The estimate's error is heard as more noise.
        return data, CSI(h=gain, noise_power=csi.need("noise_power") * (1 + 1 / self.count))

    def for_link(self, link: Link) -> Modem:
        if link.channel == "relay":
            raise InputError(
                f"on the relay, the link sends the pilots: use {self.inner.name} with --effect "
                f"pilots={self.count}"
            )
        told = replace(link, channel="rayleigh", csi="fading", fading="block", effects=None)
        bound = Piloted(self.inner.for_link(told), self.count)
        bound.link = link
        return bound

    def declared_identity(self) -> Identity:
        return Identity("Piloted", count=self.count)
