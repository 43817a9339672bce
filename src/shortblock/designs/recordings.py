"""The known blocks that `--recording` names: arrays in a file, or a radio's capture."""

from collections.abc import Mapping
from os import PathLike
from typing import TypeAlias

from numpy.typing import ArrayLike

from shortblock.core.errors import InputError
from shortblock.core.modem import Modem
from shortblock.io.arrays import read_arrays
from shortblock.io.readings import announce
from shortblock.radio.known_blocks import is_capture, known_blocks
from shortblock.radio.reading import CaptureOptions

Recording: TypeAlias = str | PathLike[str] | Mapping[str, ArrayLike]


def read_recording(
    recording: Recording | None, modem: object, capture: CaptureOptions
) -> Mapping[str, ArrayLike] | None:
    """Bits, y and CSI by name. `modem` decodes a capture, whose CRCs vouch for the bits."""
    if recording is not None and not isinstance(recording, Mapping):
        if is_capture(recording, capture.get("format")):
            if not isinstance(modem, Modem):
                raise InputError("a capture needs the model that sent it: give --from (start=)")
            found = known_blocks(modem, recording, **capture)
            announce(recording, found.description)
            return found.arrays
        arrays = {key.lower(): table.values for key, table in read_arrays(recording).items()}
        shapes = (f"{key} {list(values.shape)}" for key, values in arrays.items())
        announce(recording, f"known blocks: {', '.join(shapes)}")
        recording = arrays
    if given := [name for name, value in capture.items() if value is not None]:
        raise InputError(
            f"{given[0]} describes a capture, and --recording names none: leave it out"
        )
    return recording
