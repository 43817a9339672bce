"""The classes that a model file can rebuild by itself, by the `design` that it names."""

from shortblock.modems.autoencoder import AutoencoderModem
from shortblock.modems.matched import MatchedModem
from shortblock.modems.matched_trellis import TrellisModem
from shortblock.modems.table import CodebookModem
from shortblock.modems.vae import VaeModem
from shortblock.protocols import Modem

STORED: dict[str, type[Modem]] = {
    str(kind.design): kind
    for kind in (CodebookModem, MatchedModem, TrellisModem, AutoencoderModem, VaeModem)
}
