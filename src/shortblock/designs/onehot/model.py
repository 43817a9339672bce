"""The autoencoder of O'Shea and Hoydis, An Introduction to Deep Learning for the Physical Layer."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from shortblock.compute.tiles import tiles
from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import one_of, whole_number
from shortblock.core.labels import to_bits, to_index
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.designs.dense import as_pairs, glorot_linear, network_tile
from shortblock.detection.posterior import LOG2_E, label_sides, llrs_of, mass_of
from shortblock.modems.table import MAX_USES, CodebookModem
from shortblock.modulation.power import POWER_CONSTRAINTS, normalise

MAX_ONEHOT_BITS = 10


class OneHotModem(Modem):
    """One-hot message → ReLU layer → codeword. Back: ReLU layer → softmax over the messages.

    Both hidden layers have `width` units, by default 2**k. A `real` code keeps to the real axis.
    """

    design = "onehot"

    def __init__(
        self, k: int, n: int, real: bool = False, power: str = "block", width: int | None = None
    ) -> None:
        super().__init__(
            whole_number("k", k, 1, MAX_ONEHOT_BITS), whole_number("n", n, 1, MAX_USES)
        )
        self.real, self.power = real, one_of("power", power, POWER_CONSTRAINTS)
        self.width = whole_number("width", 2**self.k if width is None else width, 1, 4096)
        reals = self.n if real else 2 * self.n
        self.spread = glorot_linear(2**self.k, self.width)
        self.shape = glorot_linear(self.width, reals)
        self.classify = nn.Sequential(
            glorot_linear(reals, self.width), nn.ReLU(), glorot_linear(self.width, 2**self.k)
        )
        # With zero biases a message that wakes no unit has the codeword 0, and no gradient.
        nn.init.constant_(self.spread.bias, 0.1)

    @property
    def codebook(self) -> Tensor:
        reals = self.shape((self.spread.weight.T + self.spread.bias).relu())
        return normalise(torch.view_as_complex(as_pairs(reals, self.n)), self.power)

    def encode(self, bits: Tensor) -> Tensor:
        pairs = torch.view_as_real(self.codebook)
        return torch.view_as_complex(pairs.index_select(0, to_index(bits)))

    def logits(self, y: Tensor) -> Tensor:
        """Received blocks `[blocks, n]` → what the softmax takes, `[blocks, 2**k]`."""
        pairs = torch.view_as_real(y)
        logits: Tensor = self.classify(pairs[..., 0] if self.real else pairs.flatten(1))
        return logits

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        sides = label_sides(2**self.k, y.device)
        return torch.cat([llrs_of(sides @ mass_of(LOG2_E * part.T)) for part in self._tiles(y)])

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return to_bits(torch.cat([part.argmax(1) for part in self._tiles(y)]), self.k) > 0

    @property
    def decides_by_its_llrs(self) -> bool:
        return True

    @property
    def receiver_name(self) -> str:
        return "onehot"

    def for_link(self, link: Link) -> Modem:
        if link.channel == "awgn":
            return self
        return CodebookModem.from_modem(self, None).for_link(link)

    def settings(self) -> dict[str, object]:
        return {**super().settings(), "real": self.real, "power": self.power, "width": self.width}

    def _tiles(self, y: Tensor) -> Iterator[Tensor]:
        size = network_tile(max(self.width, 2**self.k), y.device)
        return (self.logits(y[rows]) for rows in tiles(y.shape[0], size))
