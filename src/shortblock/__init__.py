"""Learn, measure and export short-block coded modulation for wireless links."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names resolve on first use, so that `shortblock --help` does not wait for torch.
_HOMES = {
    "CSI": "csi",
    "Channel": "protocols",
    "Conditions": "protocols",
    "InputError": "errors",
    "Link": "link",
    "Modem": "protocols",
    "Receiver": "protocols",
    "Reception": "protocols",
    "Results": "simulation.results",
    "SionnaDemapper": "export.sionna_blocks",
    "SionnaMapper": "export.sionna_blocks",
    "export_modem": "export.api",
    "inspect": "report.inspection",
    "load": "modems.loading",
    "plot": "report.curves",
    "simulate": "simulation.sweep",
    "train": "training.api",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from shortblock.csi import CSI as CSI
    from shortblock.errors import InputError as InputError
    from shortblock.export.api import export_modem as export_modem
    from shortblock.export.sionna_blocks import SionnaDemapper as SionnaDemapper
    from shortblock.export.sionna_blocks import SionnaMapper as SionnaMapper
    from shortblock.link import Link as Link
    from shortblock.modems.loading import load as load
    from shortblock.protocols import Channel as Channel
    from shortblock.protocols import Conditions as Conditions
    from shortblock.protocols import Modem as Modem
    from shortblock.protocols import Receiver as Receiver
    from shortblock.protocols import Reception as Reception
    from shortblock.report.curves import plot as plot
    from shortblock.report.inspection import inspect as inspect
    from shortblock.simulation.results import Results as Results
    from shortblock.simulation.sweep import simulate as simulate
    from shortblock.training.api import train as train


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shortblock' has no attribute {name!r}")
    return getattr(import_module(f"shortblock.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
