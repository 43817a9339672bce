"""A study's arguments for one call, with the files that they name found and hashed."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from shortblock.core.errors import InputError
from shortblock.io.sizes import ARRAY_BYTES, check_bytes
from shortblock.io.user_code import seen_from, sources_of
from shortblock.modems.names import with_files

NAMING_FILES = ("modem", "design", "start", "channel", "labels", "recording", "loss", "outer")
# Stored folders name their files by hashes that began with this.
_KEY_FORMAT = "0.1.0"


@dataclass(frozen=True, eq=False)
class Call:
    arguments: dict[str, Any]
    """With absolute paths."""
    hashed: dict[str, Any]
    """The same, with each file under its name in `digests`, which does not say where it lies."""
    digests: dict[str, str] = field(default_factory=dict)

    @cached_property
    def key(self) -> str:
        return hash_of([_KEY_FORMAT, self.hashed, self.digests])

    def key_without(self, names: Iterable[str]) -> str:
        """A hash that tells whether `names` are given, and not their values."""
        return hash_of([self.hashed | dict.fromkeys(self.hashed.keys() & names), self.digests])


def hash_of(facts: object) -> str:
    return digest_of(json.dumps(facts, sort_keys=True, default=str).encode())[:20]


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class StudyFiles:
    """Files whose paths start at `base`. `data_files` go wherever a user's code goes."""

    def __init__(self, base: Path, data_files: Iterable[str]) -> None:
        self.base, self.known = base.absolute(), dict[Path, dict[str, str]]()
        self.data = {path: path.read_bytes() for path in map(self._existing, data_files)}

    def call(self, arguments: dict[str, Any], prefix: str) -> Call:
        """For its hash, each file that is named is in a folder called `prefix` and a number."""
        found, hashed = dict(arguments), dict(arguments)
        digests, folders = dict[str, str](), dict[Path, str]()

        def hashed_name(name: str) -> str:
            path = self._existing(name)
            folder = folders.setdefault(path, f"{prefix}{len(folders)}")
            digests.update({f"{folder}/{at}": d for at, d in self._digests(path).items()})
            return f"{folder}/{path.name}"

        for key in sorted(arguments.keys() & NAMING_FILES):
            if isinstance(text := arguments[key], str):
                found[key] = with_files(text, self.base, lambda name: str(self._existing(name)))
                hashed[key] = with_files(text, self.base, hashed_name)
        return Call(found, hashed, digests)

    def _existing(self, name: str) -> Path:
        if not (path := self.base / Path(name).expanduser()).is_file():
            raise InputError(f"no such file: {path} (paths start at the study file's folder)")
        check_bytes(path, ARRAY_BYTES, "a study sends each file to its workers")
        return path

    def _digests(self, path: Path) -> dict[str, str]:
        if path not in self.known:
            files = {path.name: path.read_bytes()}
            if path.suffix == ".py":
                files |= {seen_from(path.parent, at): data for at, data in self.data.items()}
                files |= sources_of(path)
            self.known[path] = {name: digest_of(data) for name, data in files.items()}
        return self.known[path]
