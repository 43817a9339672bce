"""A study's folder. Models and points lie under the hash of what defines them, so any number of
studies, scales and runs can share it."""

import json
import math
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import Any

from shortblock.core.errors import InputError
from shortblock.io.atomic import check_writable, replacing
from shortblock.io.locks import check_lockable, locked
from shortblock.simulation.results import Result, Results
from shortblock.simulation.store import read_results


class Folder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)

    def create(self) -> None:
        try:
            for part in ("models", "points", "geometry"):
                (self.path / part).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the folder {self.path}: {error.strerror}") from error
        check_lockable(check_writable(self.model("probe")))

    def model(self, key: str) -> Path:
        return self.path / "models" / f"{key}.safetensors"

    def has_model(self, key: str) -> bool:
        return self.model(key).exists()

    def model_bytes(self, key: str) -> bytes:
        return self.model(key).read_bytes()

    def checkpoint(self, key: str) -> Path:
        return self.model(key).with_suffix(".checkpoint")

    def training_lock(self, key: str, waits: bool) -> AbstractContextManager[None]:
        """Held while the model is trained, so that a second run waits instead of repeating it."""
        return locked(self.checkpoint(key), wait=math.inf if waits else 0)

    def add_model(self, key: str, data: bytes) -> None:
        """The first model under a key stays: points may have been measured on it already."""
        with locked(self.model(key)):
            if not self.has_model(key):
                write_whole(self.model(key), data)
        self.checkpoint(key).unlink(missing_ok=True)

    def point_file(self, writer: str) -> Path:
        return self.path / "points" / f"{writer}.csv"

    def points(self) -> dict[str, Result]:
        """The union of all result files. Hidden ones are drafts that a killed run left."""
        files = sorted((self.path / "points").glob("[!.]*"))
        stored = [read_results(file) for file in files if file.suffix.lower() in (".csv", ".json")]
        joined = Results().merged([result for results in stored for result in results])
        return {result.point: result for result in joined}

    def geometry(self, key: str) -> dict[str, Any] | None:
        path = self.path / "geometry" / f"{key}.json"
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else None
        except ValueError as error:
            raise InputError(f"{path} is damaged: remove it") from error

    def add_geometry(self, key: str, figures: dict[str, Any]) -> None:
        write_whole(self.path / "geometry" / f"{key}.json", json.dumps(figures).encode())


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)
