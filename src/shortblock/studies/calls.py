"""A call that can run anywhere: its arguments, with the bytes of every file that they name."""

import hashlib
import json
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from shortblock import __version__
from shortblock.core.errors import InputError
from shortblock.io.sizes import ARRAY_BYTES, check_bytes

# In `mynet.py:MyNet@weights.safetensors:loop`, the parts that have a suffix.
_FILE = re.compile(r"(?:(?<![^@])[A-Za-z]:[\\/])?[^@:]*\.[A-Za-z][\w-]*(?![^@:])")


@dataclass(frozen=True, eq=False)
class Call:
    arguments: dict[str, Any]
    """Files appear in them under their names in `files`."""
    files: dict[str, bytes] = field(default_factory=dict)
    version: str = __version__

    @cached_property
    def key(self) -> str:
        """A hash of what defines the call: what its files hold, and not where they lie."""
        digests = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}
        facts = json.dumps([self.version, self.arguments, digests], sort_keys=True, default=str)
        return hashlib.sha256(facts.encode()).hexdigest()[:20]


class Unpacked:
    """The arguments of a call, whose files lie in a folder for as long as this object lives."""

    def __init__(self, call: Call) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="shortblock-"))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        for name, data in call.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data)
        self.arguments: dict[str, Any] = _renamed(
            call.arguments, lambda name: str(self.folder / name) if name in call.files else name
        )

    @contextmanager
    def own_names(self) -> Iterator[None]:
        """Keep the folder out of messages."""
        try:
            yield
        except InputError as error:
            folder = re.escape(str(self.folder)) + r"[\\/]\w+[\\/]"
            raise InputError(re.sub(folder, "", str(error))) from error


class Packer:
    """Packs calls whose paths are relative to `base`. `extras` go wherever code goes."""

    def __init__(self, base: Path, extras: Iterable[str]) -> None:
        self.base, self.found = base, dict[Path, dict[Path, bytes]]()
        self.extras = {path: path.read_bytes() for path in map(self._existing, extras)}

    def pack(self, arguments: dict[str, Any], prefix: str) -> Call:
        """Each file that is named gets a folder, `prefix` and a number, with what it needs."""
        files: dict[str, bytes] = {}
        folders: dict[Path, str] = {}

        def attach(name: str) -> str:
            path = self._existing(name)
            folder = folders.setdefault(path, f"{prefix}{len(folders)}")
            for part, data in self._with_its_needs(path).items():
                near = part.is_relative_to(path.parent)
                inside = part.relative_to(path.parent).as_posix() if near else part.name
                files[f"{folder}/{inside}"] = data
            return f"{folder}/{path.name}"

        return Call(_renamed(dict(sorted(arguments.items())), attach), files)

    def _existing(self, name: str) -> Path:
        path = self.base / Path(name).expanduser()
        if not path.is_file():
            raise InputError(f"no such file: {path} (paths start at the study file's folder)")
        check_bytes(path, ARRAY_BYTES, "a study sends each file to its workers")
        return path.absolute()

    def _with_its_needs(self, path: Path) -> dict[Path, bytes]:
        if path not in self.found:
            self.found[path] = {path: path.read_bytes()}
            if path.suffix == ".py":
                self.found[path] |= self.extras | {at: at.read_bytes() for at in _imported(path)}
        return self.found[path]


def _imported(script: Path) -> list[Path]:
    """The modules beside `script` that it imports."""
    finder = ModuleFinder([str(script.parent)], excludes=["shortblock"])
    with suppress(SyntaxError):  # running the file reports it
        finder.run_script(str(script))
    return [Path(file) for module in finder.modules.values() if (file := vars(module)["__file__"])]


def _renamed(value: Any, rename: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(inner, rename) for key, inner in value.items()}
    if isinstance(value, list):
        return [_renamed(inner, rename) for inner in value]
    return _FILE.sub(lambda match: rename(match[0]), value) if isinstance(value, str) else value
