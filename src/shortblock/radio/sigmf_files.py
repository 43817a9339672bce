"""SigMF recordings. One path is an archive; two are the metadata and the data of a pair."""

import tarfile
import warnings
from pathlib import Path
from typing import Any

from shortblock import __version__
from shortblock.core.errors import InputError, import_extra
from shortblock.radio.streams import writing


def open_sigmf(path: Path, data: Path | None = None) -> tuple[Any, bool]:
    """The `SigMFFile`, if it is one run of complex samples, and whether it ends inside one."""
    sigmf = import_extra("sigmf", "sigmf")
    from jsonschema import ValidationError  # type: ignore[import-untyped]

    faults = (sigmf.error.SigMFError, ValidationError, tarfile.TarError, ValueError, KeyError)
    if data is not None and data.is_file() and not data.stat().st_size:
        raise InputError(f"{data} is empty")
    try:
        recordings = 1 if data else _count_recordings(path)
        # Frames have their own CRCs, and a recording that fails its checksum may hold them all.
        with warnings.catch_warnings(action="ignore"):
            opened = sigmf.fromfile(path, skip_checksum=True)
    except (*faults, TypeError, AttributeError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is truncated or is not valid SigMF: {reason}") from error
    # SigMF allows these two, and the library would read the wrong bytes.
    if recordings > 1:
        raise InputError(f"{path} holds {recordings} recordings: unpack it with tar, and name one")
    headers = [capture.get("core:header_bytes", 0) for capture in opened.get_captures()]
    if any(headers[1:]):
        raise InputError(f"{path} has headers between its captures: save the samples alone")
    if opened.data_file is None:
        raise InputError(f"{path} has no samples: put {data} beside it")
    if not opened.is_complex_data or opened.num_channels != 1:
        raise InputError(
            f"{path} must hold one channel of complex samples, not {opened.num_channels} of "
            f"{opened.datatype}"
        )
    # `core:dataset` may name another file, with other bytes around the samples.
    others = sum(headers) + opened.get_global_field("core:trailing_bytes", 0)
    spare = (opened.data_file.stat().st_size - others) % opened.get_sample_size()
    return opened, data is not None and spare > 0


def _count_recordings(path: Path) -> int:
    with tarfile.open(path) as archive:
        return sum(name.endswith(".sigmf-meta") for name in archive.getnames())


def write_sigmf(
    samples: Path, about: str, sample_rate: float | None, path: Path, data: Path | None = None
) -> None:
    """Make a recording of the raw complex64 file `samples`, which a pair takes over."""
    facts = {
        "core:datatype": "cf32_le",
        "core:description": about,
        "core:recorder": f"shortblock {__version__}",
        **({"core:sample_rate": sample_rate} if sample_rate else {}),
    }
    recording = import_extra("sigmf", "sigmf").SigMFFile(data_file=samples, global_info=facts)
    recording.add_capture(0)
    recording.validate()
    with writing(path) as file:
        if data is None:
            recording.archive(name=path.stem, fileobj=file)
        else:
            file.write(f"{recording.dumps()}\n".encode())
            samples.replace(data)
