"""A study's trainings and geometries as jobs. They return plain data, so need no shared disk."""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shortblock.core.modem import Modem
from shortblock.designs.request import TrainingRequest
from shortblock.io.locks import BusyError
from shortblock.report.inspection import inspect
from shortblock.studies.folder import Folder
from shortblock.training.loop import Step
from shortblock.training.verdict import CollapseWarning


def train_model(
    request: TrainingRequest,
    key: str,
    device: str,
    folder: Folder | None,
    waits: bool,
    on_step: Callable[[Step], object] | None,
) -> bytes | None:
    """The model file. Where the `folder` is at hand, training resumes from a checkpoint in it.

    If another run is training the model there, this one `waits` for it, or else returns None.
    """

    def trained(checkpoint: Path | None) -> bytes:
        # A study keeps a collapsed model, and its report says so.
        with warnings.catch_warnings(action="ignore", category=CollapseWarning):
            modem = request.plan(device).run(on_step, checkpoint)
        with tempfile.TemporaryDirectory(prefix="shortblock-") as scratch:
            modem.save(path := Path(scratch, "trained.safetensors"))
            return path.read_bytes()

    if folder is None:
        return trained(None)
    try:
        with folder.training_lock(key, waits):
            if not folder.has_model(key):
                folder.add_model(key, trained(folder.checkpoint(key)))
    except BusyError:
        return None
    return folder.model_bytes(key)


def measure_geometry(modem: Modem, options: dict[str, Any]) -> dict[str, Any]:
    found = inspect(modem, **options)
    centred = found.nearest - found.nearest.mean()
    spread = centred.std() > 1e-6 * found.nearest.mean()
    skewness = float((centred**3).mean() / centred.std() ** 3) if spread else None
    return found.to_dict() | {"nearest_skewness": skewness}
