"""The link's side of a modem with too many codewords to list: equalise, then decode."""

import copy
from collections.abc import Callable
from os import PathLike

import torch
from torch import Tensor

from shortblock.compute.tiles import tiles
from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.detection import one_tap
from shortblock.detection.frames import EmptiedLoop


class EqualisedModem(Modem):
    """Works on every link, given a decoder for z = x + CN(0, 1/precision).

    A subclass writes `encode`, `llrs`, `decisions` and `moments`. In those, `z` is complex
    `[blocks, n]`, and `precision` is `[blocks, n]` or `[blocks, 1]`. Until the modem has a link,
    the fields of the CSI that `decode` is given tell which is meant.
    """

    def llrs(self, z: Tensor, precision: Tensor) -> Tensor:
        """The LLRs `[blocks, k]`."""
        raise NotImplementedError

    def decisions(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        """The most likely codeword's bits `[blocks, k]`, and whether each block is accepted."""
        raise NotImplementedError

    def moments(self, z: Tensor, precision: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior mean and variance `[blocks, n]` of each symbol."""
        raise NotImplementedError

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        link = self._link_of(csi)
        if link.has_loop and self.has_soft_output:
            return EmptiedLoop(self, link).llrs(y, csi)
        return self.llrs(*self.equalised(y, csi))

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.decide_and_check(y, csi)[0]

    def decide_and_check(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        return self.decisions(*self.equalised(y, csi))

    def equalised(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        """z and its precision, for a flat batch of received blocks."""
        link = self._link_of(csi)
        if link.has_loop:
            return EmptiedLoop(self, link).equalised(y, csi)
        return one_tap.equalised(y, csi, link)

    def _link_of(self, csi: CSI) -> Link:
        relayed = csi.h_sr is not None or csi.rsi_power is not None
        channel = "relay" if relayed else "awgn" if csi.h is None else "rayleigh"
        return self.link or Link(channel).resolve(coherent=self.coherent)

    def for_link(self, link: Link) -> Modem:
        blind = link.csi == "none" and link.channel != "awgn"
        if blind and self.coherent and not link.coherence:
            raise InputError(
                f"{self.name} cannot find the phase without CSI: add --effect pilots=8, or give "
                "it a differential modulation such as dqpsk"
            )
        bound = copy.deepcopy(self)
        bound.link = link
        return bound


def row_tiles(blocks: Tensor, size: int) -> list[slice]:
    """Tiles of `blocks` that stay in cache, where each block has `size` metrics."""
    return tiles(blocks.shape[0], max((10**6 if blocks.is_cpu else 2**26) // size, 256))


def in_tiles(
    work: Callable[[Tensor, Tensor], tuple[Tensor, ...]], z: Tensor, precision: Tensor, size: int
) -> list[Tensor]:
    """Each result of `work`, joined over tiles of blocks that each have `size` metrics."""
    rows = row_tiles(z, size)
    parts = zip(*(work(z[tile], precision[tile]) for tile in rows), strict=True)
    return [torch.cat(part) for part in parts]


def refuse_to_save(modem: Modem, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    raise InputError(f"a model file cannot hold {modem.name}: load it again by that name")
