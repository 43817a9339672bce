"""SigMF recordings: a pair of files, or an archive of one pair, which may be compressed.

Archives are read with `tarfile` and `zipfile`, which stream. The `sigmf` package unpacks a
compressed one into memory, and takes macOS's `._` entries for the recording.
"""

import hashlib
import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

import numpy as np

from shortblock import __version__
from shortblock.core.errors import InputError
from shortblock.io.atomic import replacing
from shortblock.radio.samples import Metadata
from shortblock.radio.streams import reading

META, DATA = ".sigmf-meta", ".sigmf-data"
_TAR_MODES: dict[str, Literal["w", "w:gz", "w:xz"]] = {".sigmf": "w", ".gz": "w:gz", ".xz": "w:xz"}
ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError)
"""What reading a damaged archive raises."""
_KEPT = ("core:sample_start", "core:frequency", "core:datetime")
_MAX_METADATA = 2**27

Members = tuple[dict[str, int], Callable[[str], IO[bytes]]]
"""The size of each file in an archive, and a function that opens one."""


def open_sigmf(path: Path, stack: ExitStack) -> tuple[IO[bytes], Metadata]:
    """The samples, open at the first, of the archive or the metadata file at `path`.

    The checksum is not compared: frames have their own, and a damaged recording may hold them all.
    """
    file = stack.enter_context(reading(path))
    try:
        if path.suffix.lower() == META:
            about, dataset, before, after = _parsed(file, path)
            data = path.with_name(dataset) if dataset else path.with_suffix(DATA)
            if not data.is_file():
                raise InputError(f"{path} has no samples: put {data} beside it")
            samples, size = stack.enter_context(reading(data)), data.stat().st_size
        else:
            sizes, member = _members(file, path, stack)
            names = [name for name in sizes if not PurePosixPath(name).name.startswith("._")]
            metas = [PurePosixPath(name) for name in names if name.endswith(META)]
            if len(metas) != 1:
                raise InputError(f"{path} holds {len(metas)} recordings: unpack it, and name one")
            stored = {PurePosixPath(name): name for name in names}
            about, dataset, before, after = _parsed(member(stored[metas[0]]), path)
            wanted = metas[0].with_name(dataset) if dataset else metas[0].with_suffix(DATA)
            name = stored.get(wanted) or stored[metas[0].with_suffix(DATA)]
            samples, size = stack.enter_context(member(name)), sizes[name]
        samples.seek(before)
    except InputError:
        raise
    except (*DAMAGE, OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise InputError(f"{path} is truncated or is not valid SigMF: {reason}") from error
    return samples, replace(about, size=max(size - before - after, 0))


def _members(file: IO[bytes], path: Path, stack: ExitStack) -> Members:
    if path.suffix.lower() == ".zip":
        zipped = stack.enter_context(zipfile.ZipFile(file))
        return {entry.filename: entry.file_size for entry in zipped.infolist()}, zipped.open
    tar = stack.enter_context(tarfile.open(fileobj=file))  # noqa: SIM115

    def member(name: str) -> IO[bytes]:
        opened = tar.extractfile(name)
        assert opened is not None
        return opened

    return {entry.name: entry.size for entry in tar if entry.isfile()}, member


def _parsed(file: IO[bytes], path: Path) -> tuple[Metadata, str | None, int, int]:
    """The metadata, the name of the dataset if it has one, and its bytes around the samples."""
    meta = json.loads(file.read(_MAX_METADATA))
    facts, captures = meta["global"], meta.get("captures", [])

    def number(fields: dict[str, Any], key: str) -> float | None:
        # Some writers quote their numbers.
        try:
            value = float(fields.get(key) or 0)
        except (ValueError, TypeError):
            value = np.nan
        if not (0 <= value < np.inf or (key == "core:frequency" and np.isfinite(value))):
            raise InputError(f"{key} in {path} is {fields[key]!r}: make it a positive number")
        return value or None

    def count(fields: dict[str, Any], key: str) -> int:
        return int(number(fields, key) or 0)

    kind = re.fullmatch(r"c(f(?:32|64)|[iu](?:8|16|32))(_le|_be)?", facts["core:datatype"])
    if not kind:
        raise InputError(f"{path} must hold complex samples, not {facts['core:datatype']}")
    order = ">" if kind[2] == "_be" else "<"
    headers = [count(capture, "core:header_bytes") for capture in captures]
    if any(headers[1:]):
        raise InputError(f"{path} has headers between its captures: save the samples alone")
    segments = []
    for capture in captures:
        start = count(capture, "core:sample_start")
        values = start, number(capture, "core:frequency"), capture.get("core:datetime")
        kept = zip(_KEPT, values, strict=True)
        segments.append({key: value for key, value in kept if value is not None})
    about = Metadata(
        np.dtype(f"{order}{kind[1][0]}{int(kind[1][1:]) // 8}"),
        count(facts, "core:num_channels") or 1,
        sample_rate=number(facts, "core:sample_rate"),
        sps=number(facts, "shortblock:sps"),
        roll_off=number(facts, "shortblock:roll_off"),
        captures=tuple(segments),
    )
    return about, facts.get("core:dataset"), sum(headers), count(facts, "core:trailing_bytes")


def write_sigmf(samples: Path, about: Metadata, path: Path) -> None:
    """Make the archive or the metadata file `path` of the raw, closed file `samples`.

    A pair takes that file over. The metadata is drafted beside it.
    """
    with samples.open("rb") as file:
        digest = hashlib.file_digest(file, "sha512").hexdigest()
    bits = 8 * about.component.itemsize
    extension = {"name": "shortblock", "version": "1.0.0", "optional": True}
    facts = {
        "core:datatype": f"c{about.component.kind}{bits}{'_le' * (bits > 8)}",
        "core:description": about.description,
        "core:extensions": about.sps and [extension],
        "core:num_channels": about.antennas,
        "core:recorder": f"shortblock {__version__}",
        "core:sample_rate": about.sample_rate,
        "core:sha512": digest,
        "core:version": "1.2.0",
        "shortblock:roll_off": about.roll_off,
        "shortblock:sps": about.sps,
    }
    meta = {
        "global": {key: value for key, value in facts.items() if value},
        "captures": about.captures or [{"core:sample_start": 0}],
        "annotations": [],
    }
    text, suffix = json.dumps(meta, indent=4) + "\n", path.suffix.lower()
    with replacing(path) as draft:
        if suffix == META:
            draft.write_text(text, "utf-8")
            samples.replace(path.with_suffix(DATA))
            return
        samples.with_suffix(META).write_text(text, "utf-8")
        name = path.name[: path.name.lower().rindex(".sigmf")]
        parts = {f"{name}/{name}{part}": samples.with_suffix(part) for part in (META, DATA)}
        if suffix == ".zip":
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as zipped:
                for member, part in parts.items():
                    zipped.write(part, member)
        else:
            with tarfile.open(draft, _TAR_MODES[suffix]) as tar:
                for member, part in parts.items():
                    tar.add(part, member)
