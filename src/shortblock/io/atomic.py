"""Files that are written whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from shortblock.core.errors import InputError


def check_writable(path: str | PathLike[str], *, overwrite: bool = True) -> Path:
    """Refuse, before any work is done, an output that could not be written afterwards."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists: choose another name, or pass --force (overwrite=True)")
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise InputError(f"cannot write {path}: it is read-only or not a plain file")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist")
    try:
        probe = _draft_of(path)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    return path


@contextmanager
def replacing(path: str | PathLike[str], *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a draft to write, which becomes `path` only if the block ends without an error."""
    target = check_writable(path, overwrite=overwrite).resolve()
    draft = _draft_of(target)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _draft_of(path: Path) -> Path:
    # The suffix stays, because writers pick their format by it.
    return path.with_name(f".{path.stem[:64]}-{secrets.token_hex(4)}{path.suffix}")
