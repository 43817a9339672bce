"""Random generators that are keyed by what they are for, and touch no global state."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from shortblock.core.errors import whole_number

# Where the 624 Mersenne Twister words lie in a CPU generator's state, as 64-bit integers.
_TWISTER_WORDS = slice(3, 3 + 624)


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
