"""Devices, random generators and array conversion, none of which touch global state."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortblock.errors import InputError, one_of, whole_number

# Where the 624 Mersenne Twister words lie in a CPU generator's state, as 64-bit integers.
_TWISTER_WORDS = slice(3, 3 + 624)


def pick_device(device: str | torch.device) -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N` as a device that exists."""
    kind, _, index = str(device).partition(":")
    kind = one_of("device", kind, ("auto", "cpu", "cuda"))
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if index not in ("", *map(str, range(torch.cuda.device_count()))) or (
        not torch.cuda.is_available()
    ):
        raise InputError(f"device {str(device)!r} is not available to torch here: use cpu")
    return torch.device("cuda", int(index or torch.cuda.current_device()))


def checked_seed(seed: object) -> int:
    return whole_number("seed", seed, 0, 2**63 - 1)


def keyed_generator(*key: object, device: str | torch.device = "cpu") -> torch.Generator:
    """A generator whose stream depends on all of `key`, and on nothing else."""
    digest = hashlib.sha256(repr(key).encode()).digest()
    generator = torch.Generator(device).manual_seed(int.from_bytes(digest[:8]))
    if generator.device.type == "cpu":
        # manual_seed keeps 32 bits, which would repeat a stream within some 65,000 keys.
        words = np.frombuffer(hashlib.shake_256(digest).digest(4 * 624), dtype="<u4")
        state = generator.get_state()
        state.numpy().view(np.uint64)[_TWISTER_WORDS] = words
        generator.set_state(state)
    return generator


@contextmanager
def private_global_seed(*key: object) -> Iterator[None]:
    """Seed torch's global generators, for layers that draw from them, and restore them after."""
    gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus):
        torch.set_rng_state(keyed_generator(*key).get_state())
        for gpu in gpus:
            torch.cuda.set_rng_state(keyed_generator(*key, device=f"cuda:{gpu}").get_state(), gpu)
        yield


def random_bits(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Fair bits as float32 zeros and ones."""
    return torch.empty(shape, dtype=torch.float32, device=generator.device).random_(
        2, generator=generator
    )


def complex_normal(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Samples of CN(0, 1)."""
    pairs = torch.empty((*shape, 2), dtype=torch.float32, device=generator.device)
    return torch.view_as_complex(pairs.normal_(std=0.5**0.5, generator=generator))


def uniform(shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Samples of U[0, 1)."""
    return torch.rand(shape, dtype=torch.float32, generator=generator, device=generator.device)


def as_tensor(what: str, value: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    """A tensor, array, list or number as a tensor of `dtype`. Gradients pass through."""
    if not isinstance(value, Tensor):
        array = np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise InputError(f"{what} must be numbers, not {array.dtype}")
        plain = np.complex64 if array.dtype.kind == "c" else np.float32
        value = torch.from_numpy(np.require(array, plain, ["C", "W"]))
    if value.is_complex() and not dtype.is_complex:
        raise InputError(f"{what} must be real, not complex")
    converted: Tensor = value.to(device, dtype).resolve_conj()
    return converted
