"""What `MODEM:RECEIVER` means for each kind of modem, and what a bare name gets."""

from typing import Any

from shortblock.core.errors import InputError
from shortblock.core.labels import MAX_TABLE_BITS
from shortblock.core.modem import Modem
from shortblock.core.receiver import Receiver
from shortblock.detection.choice import RECEIVERS
from shortblock.fec.enumeration import CHEAP_BITS
from shortblock.modems.coded import CodedModem
from shortblock.modems.equalised import EqualisedModem
from shortblock.modems.piloted import Piloted
from shortblock.modems.repeated import Repeated, has_plain_table, repeated
from shortblock.modems.table import MAX_USES, CodebookModem


def with_receiver(modem: Modem, receiver: str | Receiver[Any] | None) -> Modem:
    """`modem` under a receiver or decoder, or else under the strongest that it can have.

    A small code becomes a table, whose receivers score each codeword on the link's own likelihood.
    """
    receiver = receiver.strip().lower() if isinstance(receiver, str) else receiver
    if receiver is None:
        small = modem.k <= CHEAP_BITS and modem.n <= MAX_USES and _is_listed_by_default(modem)
        return CodebookModem.from_modem(modem, None) if small else modem
    if isinstance(modem, CodebookModem):
        return CodebookModem.from_modem(modem, receiver)
    listable = modem.k <= MAX_TABLE_BITS and modem.n <= MAX_USES
    if receiver == "ml" and listable and isinstance(modem, CodedModem):
        return CodebookModem.from_modem(modem, None)
    if receiver == modem.receiver_name or (
        receiver == "frame" and isinstance(modem, EqualisedModem)
    ):
        return modem
    for_tables = isinstance(receiver, Receiver) or (receiver in RECEIVERS and receiver != "hard")
    if isinstance(modem, CodedModem) and isinstance(receiver, str) and not for_tables:
        return CodedModem(modem.modulation, modem.code.with_decoder(receiver))
    if isinstance(modem, Repeated) and not for_tables:
        return repeated(with_receiver(modem.inner, receiver), modem.count)
    if isinstance(modem, Piloted) and not for_tables:
        return Piloted(with_receiver(modem.inner, receiver), modem.count)
    if for_tables and not listable:
        raise InputError(
            f"that receiver scores every codeword, up to k={MAX_TABLE_BITS} and n={MAX_USES}, and "
            f"{modem.name} has k={modem.k} and n={modem.n}: leave it out"
        )
    return CodebookModem.from_modem(modem, receiver)


def _is_listed_by_default(modem: Modem) -> bool:
    if isinstance(modem, Repeated | Piloted):
        return has_plain_table(modem.inner) or _is_listed_by_default(modem.inner)
    return isinstance(modem, CodedModem) and modem.receiver_name == "ml"
