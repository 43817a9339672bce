"""The classes that a model file can rebuild by itself, by the `design` that it names."""

from pkgutil import resolve_name

from shortblock.core.errors import one_of
from shortblock.core.modem import Modem

# By name, as the designs stand above this layer, and a run needs only one of them.
_STORED = {
    "codebook": "shortblock.modems.table:CodebookModem",
    "matched": "shortblock.designs.matched.model:MatchedModem",
    "matched-trellis": "shortblock.designs.matched.trellis_model:TrellisModem",
    "matched-tail-biting": "shortblock.designs.matched.tail_biting:TailBitingModem",
    "matched-phases": "shortblock.designs.matched.phases:PhaseCodebook",
    "autoencoder": "shortblock.designs.autoencoder.model:AutoencoderModem",
    "vae": "shortblock.designs.vae.model:VaeModem",
    "onehot": "shortblock.designs.onehot.model:OneHotModem",
}


def stored_class(design: str, path: object) -> type[Modem]:
    kind: type[Modem] = resolve_name(_STORED[one_of(f"design in {path}", design, _STORED)])
    return kind


def is_stored(modem: Modem) -> bool:
    """Whether a model file can hold `modem`, and rebuild it."""
    return modem.design in _STORED
