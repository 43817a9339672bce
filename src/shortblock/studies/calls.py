"""A study's arguments for one call, with the files that they name found and hashed."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from shortblock.core.errors import InputError
from shortblock.io.sizes import ARRAY_BYTES, check_bytes
from shortblock.io.user_code import seen_from, sources_of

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
        for key in sorted(arguments.keys() & NAMING_FILES):
            if isinstance(arguments[key], str):
                found[key] = hashed[key] = ""
                for text, path in self._parts(arguments[key]):
                    found[key] += str(path or text)
                    if path is not None:
                        folder = folders.setdefault(path, f"{prefix}{len(folders)}")
                        digests |= {f"{folder}/{at}": d for at, d in self._digests(path).items()}
                        text = f"{folder}/{path.name}"
                    hashed[key] += text
        return Call(found, hashed, digests)

    def _parts(self, text: str) -> Iterator[tuple[str, Path | None]]:
        """`text` in pieces, each with the file that it names, if any.

        A file may stand in `net.py:Net@weights.safetensors:loop` or `4xqpsk+mine.alist`, and may
        have those marks in its own name. So it is the longest piece between them that exists.
        """
        starts = [0, *(mark.end() for mark in re.finditer(r"[@+]|^\d+x", text))]
        ends = [len(text), *reversed([mark.start() for mark in re.finditer(":", text)])]
        for start, end in product(starts, ends):
            if Path(name := text[start:end]).suffix and self._path(name).is_file():
                yield from [(text[:start], None), (name, self._existing(name))]
                rest, at, weights = text[end:].partition("@")
                yield rest + at, None
                yield from self._parts(weights) if weights else ()
                return
        if re.search(r"\.[A-Za-z]", text):
            self._existing(text)
        yield text, None

    def _path(self, name: str) -> Path:
        return self.base / Path(name).expanduser()

    def _existing(self, name: str) -> Path:
        if not (path := self._path(name)).is_file():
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
