"""What both ends work out from a modem and the outer code's options."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from shortblock.core.modem import Modem
from shortblock.modems.loading import load
from shortblock.modems.outer import OuterCoded, inner_of, outer_size
from shortblock.radio.header import FORMAT, Header
from shortblock.radio.layout import Layout
from shortblock.radio.packets import PacketFormat

# How much of a recording is in memory at once.
BATCH_SYMBOLS = 2**20


@dataclass(frozen=True, eq=False)
class Framing:
    modem: Modem
    """The inner modem."""
    outer: OuterCoded | None
    header: Header
    layout: Layout
    packets: PacketFormat

    @classmethod
    def of(
        cls,
        source: Any,
        outer: str | None,
        outer_k: int | None,
        outer_n: int | None,
        labels: str | PathLike[str] | None,
        layout: str | None,
    ) -> "Framing":
        size = outer_size(outer, outer_k, outer_n)
        modem = load(source, labels=labels, layout=layout)
        modem = OuterCoded(modem, *size) if size else modem
        coded = modem if isinstance(modem, OuterCoded) else None
        header = Header.of(inner_of(modem), None if coded is None else (coded.k, coded.code.n))
        frame = Layout.of(header)
        return cls(inner_of(modem), coded, header, frame, PacketFormat(frame.bits))

    @property
    def rate(self) -> float:
        return frame_rate(self.layout)

    @property
    def description(self) -> str:
        outer = "none" if self.outer is None else self.outer.outer_name
        return (
            f"shortblock frames, format {FORMAT}, one sample a symbol; "
            f"modem {self.modem.name} ({self.header}); outer code {outer}"
        )


def frame_rate(layout: Layout) -> float:
    """Bits of the file in each symbol, with everything that a frame holds charged."""
    return 8 * PacketFormat(layout.bits).capacity / layout.symbols
