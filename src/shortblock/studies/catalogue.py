"""The built-in studies, which are TOML files like any user's."""

import tomllib
from os import PathLike, fspath
from pathlib import Path

from shortblock.core.errors import InputError, one_of

_FOLDER = Path(__file__).with_name("builtin")


def builtin_titles() -> dict[str, str]:
    return {
        path.stem: tomllib.loads(path.read_text(encoding="utf-8"))["title"]
        for path in sorted(_FOLDER.glob("*.toml"))
    }


def study_path(source: str | PathLike[str]) -> Path:
    """The file of a built-in study's name, or `source` itself. An existing file wins."""
    path = Path(source)
    if path.is_file():
        return path
    if path.suffix or path.name != fspath(source):
        raise InputError(f"no such study file: {path}")
    return _FOLDER / f"{one_of('study', source, builtin_titles())}.toml"
