"""A modem on a link with frames: one whose codeword is a whole frame of another's blocks."""

from dataclasses import replace
from os import PathLike

import torch
from torch import Tensor

from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError
from shortblock.core.identity import Identity
from shortblock.core.link import Link
from shortblock.core.modem import Modem
from shortblock.detection.frames import FrameReceiver, Layout, Received
from shortblock.detection.frames.decoders import SoftDecoding
from shortblock.links.pilots import pilot_block
from shortblock.modems.table import CodebookModem, TableModem

# Without CSI, the pilots that a frame gets for each tap that they must measure.
_PILOTS_A_TAP = 8


def on_link(modem: Modem, link: Link) -> Modem:
    """`modem` as the engines send it over the resolved `link`.

    In frames, a modem with a soft decoder gets the frame receiver. One with a receiver of its own,
    such as a trained network, decodes each block alone with that. Both share `modem`'s parameters.
    """
    if isinstance(modem, Framed):
        modem = modem.inner
    if not link.coherence:
        return modem.for_link(link)
    if not _takes_frames(modem):
        modem = modem.for_link(_for_one_block(link))
    # A table's own receiver is exact for one block under one flat fade.
    flat = link.channel == "rayleigh" and not (link.paths or link.doppler or _pilots(modem, link))
    if flat and link.coherence == 1 and isinstance(modem, CodebookModem) and not modem.receiver:
        return BlockByBlock(modem.for_link(_for_one_block(link)), link)
    return Equalising(modem, link) if _takes_frames(modem) else BlockByBlock(modem, link)


def frame_receiver(modem: Modem, layout: Layout, link: Link) -> FrameReceiver:
    """The receiver that allows for all that `link` may do."""
    unknown_path = "direct_path" in link.effect_values and link.csi == "none"
    taps = link.taps * link.has_loop
    return FrameReceiver(modem, layout, taps, _taps_between(link), unknown_path, link.doppler or 0)


class Framed(Modem):
    """`link.coherence` blocks of `inner`, after `pilots` known symbols, which the rate charges."""

    def __init__(self, inner: Modem, link: Link, pilots: int = 0) -> None:
        assert link.coherence
        super().__init__(link.coherence * inner.k, pilots + link.coherence * inner.n)
        self.inner, self.pilots, self.blocks_in_frame = inner, pilots, link.coherence
        self.name, self.link, self.coherent = inner.name, link, inner.coherent
        self.recipe, self.training = inner.recipe, inner.training
        self.has_soft_output, self.detects_errors = inner.has_soft_output, inner.detects_errors

    def encode(self, bits: Tensor) -> Tensor:
        x = self.inner.encode(bits.unflatten(1, (self.blocks_in_frame, -1))).flatten(1)
        return torch.cat([pilot_block(self.pilots, x[:, None])[:, 0], x], 1) if self.pilots else x

    def training_llrs(self, x: Tensor, y: Tensor, csi: CSI) -> Tensor:
        """`decode(y, csi)`, with a gradient that reaches the code and the frames `x` sent."""
        return self.decode(y, csi)

    def for_link(self, link: Link) -> Modem:
        return self if link == self.link else on_link(self.inner, link)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        raise InputError("a model file holds no frame: save the modem's `inner`")


class Equalising(Framed):
    """Frames under the frame receiver."""

    gpu_pays = False

    def __init__(self, inner: Modem, link: Link) -> None:
        super().__init__(inner, link, _pilots(inner, link))
        self.decides_fast = inner.decides_fast

    @property
    def receiver_name(self) -> str:
        return "frame"

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self._received(y, csi).llr.flatten(1).to(y.device)

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.decide_and_check(y, csi)[0]

    def decide_and_check(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        bits, passed = self._received(y, csi).decided
        return bits.flatten(1).to(y.device), passed.to(y.device)

    def training_llrs(self, x: Tensor, y: Tensor, csi: CSI) -> Tensor:
        # The equaliser passes no gradient. To it, each block is its codeword under fixed noise.
        blocks = x[:, self.pilots :].unflatten(1, (self.blocks_in_frame, -1))
        return self._received(y, csi).following(blocks).llr.flatten(1).to(y.device)

    def _received(self, y: Tensor, csi: CSI) -> Received:
        assert self.link is not None
        pilots = pilot_block(self.pilots, y[:1, None])[0, 0]
        layout = Layout.after(pilots, self.blocks_in_frame, self.inner.n)
        return frame_receiver(self.inner, layout, self.link)(y.reshape(len(y), -1, self.n), csi)

    def declared_identity(self) -> Identity:
        return Identity("Equalising", blocks=self.blocks_in_frame, pilots=self.pilots)


class BlockByBlock(Framed):
    """Frames under a receiver for single blocks. It is told the gains of the first paths."""

    def __init__(self, inner: Modem, link: Link) -> None:
        super().__init__(inner, link)
        self.gpu_pays = inner.gpu_pays
        reads_antennas = link.channel == "rayleigh" or not isinstance(inner, CodebookModem)
        if "pilots" in link.effect_values or (
            link.antennas and not (reads_antennas and inner.y_shape == (link.antennas, inner.n))
        ):
            raise InputError(
                f"the {inner.receiver_name} receiver of {inner.name} takes one block from one "
                f"antenna, with no pilots: use {inner.name}:frame"
            )

    @property
    def receiver_name(self) -> str:
        return self.inner.receiver_name

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.inner.decode(*self.as_blocks(y, csi)).reshape(len(y), self.k)

    def decide(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.inner.decide(*self.as_blocks(y, csi)).reshape(len(y), self.k)

    def decide_and_check(self, y: Tensor, csi: CSI) -> tuple[Tensor, Tensor]:
        bits, passed = self.inner.decide_and_check(*self.as_blocks(y, csi))
        return bits.reshape(len(y), self.k), passed.reshape(len(y), -1)

    @property
    def decides_codewords(self) -> bool:
        return self.inner.decides_codewords

    def as_blocks(self, y: Tensor, csi: CSI) -> tuple[Tensor, CSI]:
        """Frames → a flat batch of their blocks, as `inner.decode` takes them."""
        fields = {name: value for name, value in csi.known().items() if name != "before"}
        for name in fields.keys() & {"h", "h_sr", "h_rd", "h_sd", "h_rr"}:
            leading = y.shape[:1] if name in ("h_sr", "h_rr") else y.shape[:-1]
            first = fields[name].reshape(*leading, -1)[..., :1]
            fields[name] = first if name == "h" else first[..., 0]
        blocks = y.unflatten(-1, (self.blocks_in_frame, -1)).movedim(-2, 1).flatten(0, 1)
        return blocks, type(csi)(**fields).map(
            lambda value: value.repeat_interleave(self.blocks_in_frame, 0)
        )

    def declared_identity(self) -> Identity:
        return Identity("BlockByBlock", blocks=self.blocks_in_frame)


def _takes_frames(modem: Modem) -> bool:
    if isinstance(modem, CodebookModem):
        return modem.receiver in (None, "frame")
    return isinstance(modem, TableModem | SoftDecoding)


def _for_one_block(link: Link) -> Link:
    fading = "block" if link.channel == "rayleigh" else None
    return replace(link, coherence=None, loop=None, paths=None, doppler=None, fading=fading)


def _taps_between(link: Link) -> int:
    """From source to destination: the relay's two hops follow each other."""
    return (len(link.path_shares) - 1) * (2 if link.channel == "relay" else 1) + 1


def _pilots(modem: Modem, link: Link) -> int:
    """Those asked for. Else, without CSI, enough for what a code made for that cannot settle."""
    if "pilots" in link.effect_values:
        return int(link.effect_values["pilots"])
    taps = _taps_between(link) + len(link.path_shares) * ("direct_path" in link.effect_values)
    return _PILOTS_A_TAP * taps if link.csi == "none" and (modem.coherent or taps > 1) else 0
