"""The text that names a modem: `[COUNTx][MODULATION+]CORE[+Npilots][:collapsed][:RECEIVER]`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

from shortblock.core.errors import InputError
from shortblock.fec.names import exists, names_file, split_suffix
from shortblock.io.arrays import ARRAY_SUFFIXES
from shortblock.io.user_code import CLASS_REFERENCE
from shortblock.modulation.textbook import MODULATIONS

OWN_CLASS = re.compile(rf"(?P<reference>{CLASS_REFERENCE.pattern})(@(?P<weights>.+))?")
_WRAPPED = re.compile(r"((?P<count>\d{1,6})x)?(?P<inner>.+?)(\+(?P<pilots>\d{1,6})pilots)?")


@dataclass(frozen=True)
class ModemName:
    """Its parts. `core` is a built-in modem, a code, a file or a class, and begins at `start`."""

    core: str
    collapsed: bool
    receiver: str | None
    start: int = 0
    modulation: str | None = None
    count: int | None = None
    pilots: int | None = None

    @classmethod
    def of(cls, text: str, base: Path = Path()) -> "ModemName":
        """Read `text`. A path that exists, starting at `base`, is never taken apart."""
        suffixes: list[str] = []
        while not CLASS_REFERENCE.fullmatch(text) and (split := split_suffix(text, base))[1]:
            text, suffixes = split[0], [str(split[1]).lower(), *suffixes]
        chosen = [suffix for suffix in suffixes if suffix != "collapsed"]
        if len(chosen) > 1:
            raise InputError(f"{text} takes one receiver, not {' and '.join(chosen)}")
        ending = "collapsed" in suffixes, next(iter(chosen), None)
        own, parts = CLASS_REFERENCE.match(text), _WRAPPED.fullmatch(text)
        if not parts or exists(own["file"] if own else text, base):
            return cls(text, *ending)
        count, pilots = (int(part) if part else None for part in parts.group("count", "pilots"))
        inner, start = parts["inner"], parts.start("inner")
        head, _, code = inner.partition("+")
        modulation = head.strip().lower()
        coded = modulation in MODULATIONS and code.strip().lower() not in ("", "hamming")
        if coded and not exists(inner, base):
            return cls(code, *ending, start + len(head) + 1, modulation, count, pilots)
        return cls(inner, *ending, start, None, count, pilots)

    @property
    def file_kind(self) -> str | None:
        """`codebook` or `code`, if it names a file of one."""
        if self.modulation:
            return "code" if names_file(self.core) else None
        return "codebook" if Path(self.core).suffix.lower() in ARRAY_SUFFIXES else None


def file_kind(source: object) -> str | None:
    """`codebook` or `code`, if `source` is text that names a file of one."""
    return ModemName.of(fspath(source)).file_kind if isinstance(source, str | PathLike) else None


def with_files(text: str, base: Path, rename: Callable[[str], str]) -> str:
    """`text` with each path in it passed through `rename`, and the rest as typed.

    It names a modem, a code, a file or `FILE.py:NAME`. Relative paths start at `base`.

    >>> with_files("2xqpsk+h.alist:osd2", Path(), str.upper)
    '2xqpsk+H.ALIST:osd2'
    """
    name = ModemName.of(text, base)
    core, is_path = name.core, exists(name.core, base)
    if not is_path and (own := OWN_CLASS.fullmatch(core)):
        weights = f"@{rename(own['weights'])}" if own["weights"] else ""
        core = f"{rename(own['file'])}:{own['name']}{weights}"
    elif is_path or names_file(core):
        core = rename(core)
    return text[: name.start] + core + text[name.start + len(name.core) :]
