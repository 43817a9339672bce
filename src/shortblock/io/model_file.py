"""The model file: safetensors, with one JSON header that holds a version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from os import PathLike
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from shortblock.core.errors import InputError
from shortblock.io.arrays import ARRAY_SUFFIXES
from shortblock.io.atomic import check_writable, replacing

FORMAT = 1
_KEY = "shortblock"


def content_hash(data: object, tensors: Mapping[str, Tensor]) -> str:
    """SHA-256 of JSON `data` and of the names, shapes and bytes of `tensors`."""
    digest = hashlib.sha256(json.dumps(data, sort_keys=True).encode())
    for name in sorted(tensors):
        tensor = _plain(tensors[name])
        digest.update(f"{name}{list(tensor.shape)}{tensor.dtype}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def check_model_path(path: str | PathLike[str], *, overwrite: bool) -> None:
    """Refuse a name that cannot be written, or that would be read back as a codebook."""
    if check_writable(path, overwrite=overwrite).suffix.lower() in ARRAY_SUFFIXES:
        raise InputError(
            f"{path} is named like a codebook file: end a model's name in .safetensors"
        )


def write_model(
    path: str | PathLike[str],
    header: Mapping[str, Any],
    tensors: Mapping[str, Tensor],
    *,
    overwrite: bool = False,
) -> None:
    """Store `header` and `tensors`. Complex tensors are stored as real pairs."""
    check_model_path(path, overwrite=overwrite)
    stored = {name: _plain(tensor) for name, tensor in tensors.items()}
    pairs = sorted(name for name, tensor in tensors.items() if tensor.is_complex())
    whole = json.loads(json.dumps({**header, "format": FORMAT, "complex": pairs}))
    whole["checksum"] = content_hash(whole, stored)
    data = safetensors.torch.save(stored, metadata={_KEY: json.dumps(whole, sort_keys=True)})
    with replacing(path, overwrite=overwrite) as draft:
        draft.write_bytes(data)


def read_model(path: str | PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The header and tensors of a model file, once its version and checksum are verified."""
    try:
        # For torch, opening takes as much memory as the file has, which may be anyone's.
        with safetensors.safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
        if text is None:
            raise InputError(f"{path} is a safetensors file, but not a shortblock model")
        header = json.loads(text)
        with safetensors.safe_open(path, framework="pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version, checksum = int(header["format"]), header.pop("checksum")
    except InputError:
        raise
    except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged or is not a model file ({error})") from error
    if version > FORMAT:
        raise InputError(f"{path} has model format {version}: upgrade shortblock to open it")
    if checksum != content_hash(header, tensors):
        raise InputError(f"{path} is damaged (its checksum is wrong): copy or train it again")
    for name in header["complex"]:
        tensors[name] = torch.view_as_complex(tensors[name])
    return header, tensors


def _plain(tensor: Tensor) -> Tensor:
    # safetensors would drop a lazy conjugation, and refuses tensors that share memory.
    tensor = tensor.detach().cpu().resolve_conj()
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return real.clone(memory_format=torch.contiguous_format)
