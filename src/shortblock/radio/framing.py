"""What both ends work out from a modem and the outer code's options."""

import copy
import logging
from dataclasses import dataclass
from os import PathLike
from typing import TypedDict

import torch

from shortblock.compute.devices import describe_device, pick_device
from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.fec.ldpc import LdpcCode
from shortblock.modems.loading import ModemSource, load
from shortblock.modems.outer import OuterCoded, inner_of, outer_size
from shortblock.modems.table import CodebookModem
from shortblock.radio.header import FORMAT, Header
from shortblock.radio.layout import FrameLayout
from shortblock.radio.pieces import PieceFormat

# How much of a recording is in memory at once.
BATCH_SYMBOLS = 2**20


class ModemOptions(TypedDict, total=False):
    """The keywords that say what is sent, and where it is worked out.

    Attributes:
        outer: `"ldpc"` puts the 5G code round the modem.
        outer_k: Its information bits.
        outer_n: Its coded bits.
        labels: The file of a codebook's labels, as in `load`.
        layout: How a codebook file is laid out, as in `load`.
        matrix: Whether a code's file is a `"parity"` or a `"generator"` matrix, as in `load`.
        device: `"auto"`, `"cpu"` or `"cuda"`, for the modem and the outer code.
    """

    outer: str | None
    outer_k: int | None
    outer_n: int | None
    labels: str | PathLike[str] | None
    layout: str | None
    matrix: str | None
    device: str


def check_keywords(given: object, allowed: type) -> None:
    """Python checks no keyword that a TypedDict describes."""
    for name in set(given) - allowed.__annotations__.keys():  # type: ignore[call-overload]
        raise TypeError(f"unexpected keyword argument {name!r}")


def modem_for(source: ModemSource, options: ModemOptions, *, long: bool = False) -> Modem:
    """The modem, in any outer code, on its device. A GPU is worth starting for a `long` job."""
    size = outer_size(options.get("outer"), options.get("outer_k"), options.get("outer_n"))
    modem = load(
        source,
        labels=options.get("labels"),
        layout=options.get("layout"),
        matrix=options.get("matrix"),
    )
    if isinstance(modem, CodebookModem) and modem.receiver == "frame":
        modem = CodebookModem.from_modem(modem, None)  # it is the default wherever there is an echo
    inner = inner_of(modem)
    if inner.blocks > 1 or max(inner.k, inner.n) > 256:
        raise InputError(
            f"the radio takes a modem of one block with k and n up to 256, not {inner.name} "
            f"(k={inner.k}, n={inner.n}, {inner.blocks} blocks)"
        )
    modem = OuterCoded(modem, *size) if size else modem
    # A user's own modem may have been written for the CPU alone.
    pays = long and modem.gpu_pays and type(inner).__module__.startswith("shortblock.")
    device = pick_device(options.get("device", "auto"), gpu_pays=pays)
    if device != torch.device("cpu"):
        logging.getLogger("shortblock").info(f"working on {describe_device(device)}")
    return modem if modem.device == device else copy.deepcopy(modem).to(device)


@dataclass(frozen=True, eq=False)
class Framing:
    modem: Modem
    """The inner modem."""
    outer: OuterCoded | None
    header: Header
    layout: FrameLayout
    pieces: PieceFormat

    @classmethod
    def of(cls, modem: Modem) -> "Framing":
        coded = modem if isinstance(modem, OuterCoded) else None
        if coded is not None and not isinstance(coded.code, LdpcCode):
            raise InputError(f"a frame's header can name only ldpc, not {coded.outer_name}")
        header = Header.of(inner_of(modem), None if coded is None else (coded.k, coded.code.n))
        frame = FrameLayout.of(header)
        return cls(inner_of(modem), coded, header, frame, PieceFormat(frame.bits))

    @property
    def description(self) -> str:
        outer = "none" if self.outer is None else self.outer.outer_name
        return (
            f"shortblock frames, format {FORMAT}; modem {self.modem.name} ({self.header}); "
            f"outer code {outer}"
        )


def frame_rate(layout: FrameLayout) -> float:
    """Bits of the file in each symbol of a full frame, with everything that it holds charged."""
    return 8 * PieceFormat(layout.bits).capacity / layout.symbols
