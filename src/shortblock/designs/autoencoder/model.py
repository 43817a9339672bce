"""The bitwise autoencoder of Gupta, Sellathurai and Ratnarajah, as published."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from shortblock.compute.split_complex import quarter_turn
from shortblock.core.csi import CSI, NO_CSI
from shortblock.core.errors import InputError, one_of, whole_number
from shortblock.core.identity import Identity
from shortblock.core.labels import MAX_TABLE_BITS, label_table, to_index
from shortblock.core.link import CHOICES, Link
from shortblock.core.modem import Modem
from shortblock.designs.dense import TanhNetwork, as_pairs
from shortblock.modems.table import MAX_USES, CodebookModem
from shortblock.modulation.power import POWER_CONSTRAINTS

ENCODER_WIDTHS = (256, 128, 64)
DECODER_WIDTHS = (1024, 512, 256, 64)
_RTN_WIDTH = 16
RTN_TARGETS = ("equalised", "received")


class AutoencoderModem(Modem):
    """Two tanh networks: bits → codeword, and received block → the logit of each bit.

    If `coherent`, the block is first divided by the gains of its `channel`. With `rtn`, a small
    radio transformer network then reads it, and its output is added `rtn_onto` the `equalised`
    block or the `received` one. A `real` code keeps to the real axis.
    """

    design = "autoencoder"
    scale: Tensor
    labels: Tensor

    def __init__(
        self,
        k: int,
        n: int,
        channel: str = "relay",
        coherent: bool = True,
        rtn: bool | None = None,
        power: str = "block",
        encoder_widths: Sequence[int] | str = ENCODER_WIDTHS,
        decoder_widths: Sequence[int] | str = DECODER_WIDTHS,
        rtn_onto: str = "equalised",
        real: bool = False,
    ) -> None:
        super().__init__(whole_number("k", k, 1, MAX_TABLE_BITS), whole_number("n", n, 1, MAX_USES))
        self.channel, self.coherent = one_of("channel", channel, CHOICES["channel"]), coherent
        self.power = one_of("power", power, POWER_CONSTRAINTS)
        self.encoder_widths = _widths("encoder_widths", encoder_widths)
        self.decoder_widths = _widths("decoder_widths", decoder_widths)
        self.rtn_onto, self.real = one_of("rtn_onto", rtn_onto, RTN_TARGETS), real
        reals = 2 * self.n
        self.encoder = TanhNetwork([self.k, *self.encoder_widths, self.n if real else reals])
        self.decoder = TanhNetwork([reals, *self.decoder_widths, self.k])
        wanted = coherent if rtn is None else rtn
        self.rtn = TanhNetwork([reals, _RTN_WIDTH, reals]) if wanted else None
        # With zero biases the all-zero label has the codeword 0, which no scale can normalise.
        torch.nn.init.normal_(self.encoder.get_parameter("layers.0.bias"), std=0.01)
        self.register_buffer("scale", torch.ones((), dtype=torch.float32))
        self.register_buffer("labels", label_table(self.k), persistent=False)

    def encode(self, bits: Tensor) -> Tensor:
        return torch.view_as_complex(self.reals(bits).unflatten(1, (self.n, 2)))

    def decode(self, y: Tensor, csi: CSI = NO_CSI) -> Tensor:
        return self.logits(self.inputs(y, csi))

    def reals(self, bits: Tensor) -> Tensor:
        """Bits `[blocks, k]` → codewords `[blocks, 2n]`, as I/Q pairs in a row."""
        if not torch.compiler.is_exporting() and len(bits) >= 2**self.k:
            return self._codewords(self.labels).index_select(0, to_index(bits))
        return self._codewords(bits)

    def inputs(self, y: Tensor, csi: CSI) -> Tensor:
        """Received blocks `[blocks, n]` → equalised ones `[blocks, 2n]`.

        If the RTN's output goes onto the received block, that follows in 2n more columns.
        """
        received = pairs = torch.view_as_real(y)
        if self.coherent and self.channel != "awgn":
            pairs = _divided(pairs, self._gain(csi))
        if self.rtn is not None and self.rtn_onto == "received":
            pairs = torch.cat([pairs, received], 1)
        return pairs.flatten(1)

    def logits(self, signal: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """`inputs` → LLRs, with the decoder's products in `dtype`."""
        if self.rtn is not None:
            signal = signal[:, -2 * self.n :] + self.rtn.forward(signal[:, : 2 * self.n])
        return self.decoder.forward(signal, dtype)

    def train(self, mode: bool = True) -> Self:
        # Training meets `average` power in each batch; evaluation, once for the whole codebook.
        if self.training and not mode and self.power == "average":
            with torch.no_grad():
                self.scale.copy_(_unit_scale(self._unscaled(self.labels), None).squeeze())
        return super().train(mode)

    @property
    def receiver_name(self) -> str:
        return "autoencoder"

    def for_link(self, link: Link) -> Modem:
        if link.channel == self.channel:
            return self
        return CodebookModem.from_modem(self, None).for_link(link)

    def settings(self) -> dict[str, Any]:
        names = ("channel", "coherent", "power", "encoder_widths", "decoder_widths")
        own = {name: getattr(self, name) for name in (*names, "rtn_onto", "real")}
        return {**super().settings(), **own, "rtn": self.rtn is not None}

    def _unscaled(self, bits: Tensor) -> Tensor:
        reals = self.encoder.forward(bits)
        return as_pairs(reals, self.n).flatten(1) if self.real else reals

    def _codewords(self, bits: Tensor) -> Tensor:
        reals = self._unscaled(bits)
        if self.power == "average" and not self.training:
            return reals * self.scale
        return reals * _unit_scale(reals, 1 if self.power == "block" else None)

    def _gain(self, csi: CSI) -> Tensor:
        """What the equaliser divides by, as pairs `[blocks, n or 1, 2]`."""
        if self.channel == "rayleigh":
            return torch.view_as_real(csi.need("h"))
        h_sr, h_rd = (torch.view_as_real(csi.need(name)) for name in ("h_sr", "h_rd"))
        return (h_sr * h_rd[:, :1] + quarter_turn(h_sr) * h_rd[:, 1:])[:, None]

    def declared_identity(self) -> Identity:
        return Identity(
            "AutoencoderModem",
            k=self.k,
            n=self.n,
            channel=self.channel,
            coherent=self.coherent,
            power=self.power,
            rtn_onto=None if self.rtn_onto == "equalised" else self.rtn_onto,
        )


def _unit_scale(reals: Tensor, axis: int | None) -> Tensor:
    """What brings each real part to a mean energy of 1/2, along `axis` or over all."""
    return (reals * reals).mean(axis, keepdim=True).mul(2).add(1e-30).rsqrt()


def _divided(pairs: Tensor, gain: Tensor) -> Tensor:
    """y/g = y·conj(g)/|g|² on pairs, and 0 where g is 0."""
    inverse = gain / gain.square().sum(-1, keepdim=True).clamp_min(1e-30)
    return pairs * inverse[..., :1] - quarter_turn(pairs) * inverse[..., 1:]


def _widths(what: str, widths: Sequence[int] | str) -> list[int]:
    try:
        parts = widths.replace(",", " ").split() if isinstance(widths, str) else widths
        sizes = [float(part) for part in parts]
    except (TypeError, ValueError):
        sizes = []
    if not 1 <= len(sizes) <= 16:
        raise InputError(f"{what} must list 1 to 16 widths, such as 256,64, not {widths!r}")
    return [whole_number(f"each of {what}", size, 1, 4096) for size in sizes]
