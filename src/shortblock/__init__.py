"""Learn, measure and export short-block coded modulation for wireless links."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names resolve on first use, so that `shortblock --help` does not wait for torch.
_HOMES = {
    "CSI": "core.csi",
    "Channel": "core.channel",
    "Code": "fec.code",
    "Conditions": "core.channel",
    "Decoder": "fec.code",
    "IncompleteFileError": "radio.receiver",
    "InputError": "core.errors",
    "LinearCode": "fec.linear",
    "Link": "core.link",
    "Modem": "core.modem",
    "OuterCoded": "modems.outer",
    "Packet": "radio.packet_reader",
    "Receiver": "core.receiver",
    "Reception": "core.channel",
    "Results": "simulation.results",
    "SionnaDemapper": "export.sionna_blocks",
    "SionnaMapper": "export.sionna_blocks",
    "apply_channel": "radio.propagation",
    "compare": "simulation.comparison",
    "decode_file": "radio.receiver",
    "decode_frames": "detection.frames",
    "decode_llrs": "radio.receiver",
    "decode_packets": "radio.packet_reader",
    "encode_file": "radio.sender",
    "export_modem": "export.api",
    "inspect": "report.inspection",
    "load": "modems.loading",
    "load_code": "fec.names",
    "merge": "simulation.store",
    "plot": "report.curves",
    "rate_table": "simulation.comparison",
    "read_results": "simulation.store",
    "simulate": "simulation.sweep",
    "study": "studies.runner",
    "train": "designs.train",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from shortblock.core.channel import Channel as Channel
    from shortblock.core.channel import Conditions as Conditions
    from shortblock.core.channel import Reception as Reception
    from shortblock.core.csi import CSI as CSI
    from shortblock.core.errors import InputError as InputError
    from shortblock.core.link import Link as Link
    from shortblock.core.modem import Modem as Modem
    from shortblock.core.receiver import Receiver as Receiver
    from shortblock.designs.train import train as train
    from shortblock.detection.frames import decode_frames as decode_frames
    from shortblock.export.api import export_modem as export_modem
    from shortblock.export.sionna_blocks import SionnaDemapper as SionnaDemapper
    from shortblock.export.sionna_blocks import SionnaMapper as SionnaMapper
    from shortblock.fec.code import Code as Code
    from shortblock.fec.code import Decoder as Decoder
    from shortblock.fec.linear import LinearCode as LinearCode
    from shortblock.fec.names import load_code as load_code
    from shortblock.modems.loading import load as load
    from shortblock.modems.outer import OuterCoded as OuterCoded
    from shortblock.radio.packet_reader import Packet as Packet
    from shortblock.radio.packet_reader import decode_packets as decode_packets
    from shortblock.radio.propagation import apply_channel as apply_channel
    from shortblock.radio.receiver import IncompleteFileError as IncompleteFileError
    from shortblock.radio.receiver import decode_file as decode_file
    from shortblock.radio.receiver import decode_llrs as decode_llrs
    from shortblock.radio.sender import encode_file as encode_file
    from shortblock.report.curves import plot as plot
    from shortblock.report.inspection import inspect as inspect
    from shortblock.simulation.comparison import compare as compare
    from shortblock.simulation.comparison import rate_table as rate_table
    from shortblock.simulation.results import Results as Results
    from shortblock.simulation.store import merge as merge
    from shortblock.simulation.store import read_results as read_results
    from shortblock.simulation.sweep import simulate as simulate
    from shortblock.studies.runner import study as study


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shortblock' has no attribute {name!r}")
    return getattr(import_module(f"shortblock.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
