"""The contract of a modem: bits to symbols, and received symbols to LLRs."""

import functools
import math
from collections.abc import Callable
from itertools import chain
from os import PathLike
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from shortblock.compute.allocator import keep_freed_memory
from shortblock.core.arrays import as_tensor
from shortblock.core.csi import COMPLEX_FIELDS, CSI
from shortblock.core.errors import InputError, whole_number
from shortblock.core.identity import Identity
from shortblock.core.labels import MAX_TABLE_BITS, label_table
from shortblock.core.link import Link
from shortblock.core.random_streams import keyed_generator, random_bits
from shortblock.io.model_file import write_model

_PROFILED_BITS = 12


class Modem(nn.Module):
    """Maps `k` bits to `n` complex symbols, and received symbols back to LLRs, ln P(1)/P(0).

    A subclass writes `encode` and `decode` for a flat batch of tensors. Callers may then pass
    any leading shape, and NumPy arrays or lists, for which they get NumPy back.
    """

    design: ClassVar[str | None] = None
    """The name under which a model file rebuilds this class; None for a user's class."""
    blocks: int = 1
    """How many blocks, each with its own fades, one codeword spans. Above 1, the CSI of a
    codeword has one more axis, of this length."""
    coherent: bool = True
    """Whether the paper would pair this modem with CSI. It only picks the default link."""
    gpu_pays: bool = True
    """False where the decoder runs on the CPU, so that `auto` keeps the whole run there."""

    def __init__(self, k: int, n: int) -> None:
        super().__init__()
        keep_freed_memory()
        self.k = whole_number("k", k, 1, 2**16)
        self.n = whole_number("n", n, 1, 2**20)
        self.name = type(self).__name__
        self.link: Link | None = None
        """The link that the modem was trained or loaded for."""
        self.recipe: dict[str, Any] = {}
        """How it was trained."""
        self.history: list[dict[str, float]] = []
        """A row for each epoch of its training."""

    def __init_subclass__(cls) -> None:
        for name, adapt in (("encode", _any_bits), ("decode", _any_y), ("decide", _any_y)):
            if name in vars(cls):
                setattr(cls, name, adapt(vars(cls)[name]))

    def encode(self, bits: Any) -> Any:
        """Zeros and ones `[..., k]` → complex symbols `[..., n]` of mean energy 1."""
        raise InputError(f"{type(self).__name__} must define encode(self, bits)")

    def decode(self, y: Any, csi: Any = None) -> Any:
        """Received symbols `[..., n]` and their `CSI` → LLRs `[..., k]`, positive for a one."""
        raise InputError(f"{type(self).__name__} must define decode(self, y, csi)")

    def decide(self, y: Any, csi: Any = None) -> Any:
        """The bits `[..., k]`, as booleans, of the most likely codeword."""
        return self.decode(y, csi) > 0

    @property
    def decides_by_its_llrs(self) -> bool:
        """Whether `decide` takes the peak of the very posterior that the LLRs are marginals of."""
        return False

    @property
    def codebook(self) -> Tensor:
        """Every codeword, `[2**k, n]`. Row i carries the bits of i, most significant first."""
        if self.k > MAX_TABLE_BITS:
            raise InputError(f"k={self.k} is too large to list: the limit is {MAX_TABLE_BITS}")
        codebook: Tensor = self.encode(label_table(self.k, self.device))
        return codebook

    def energy_profile(self) -> Tensor:
        """The mean energy of each use, `[n]`: over every codeword, or a large, fixed sample."""
        if self.k <= _PROFILED_BITS:
            bits = label_table(self.k, self.device)
        else:
            generator = keyed_generator("profile", device=self.device)
            bits = random_bits((max(2**18 // self.n, 8), self.k), generator)
        x: Tensor = self.encode(bits)
        if not x.is_complex():
            raise InputError(f"{self.name}.encode must return complex symbols, not {x.dtype}")
        return torch.view_as_real(x).square().sum(-1).mean(0)

    @property
    def device(self) -> torch.device:
        first = next(chain(self.parameters(), self.buffers()), None)
        return torch.device("cpu") if first is None else first.device

    @property
    def receiver_name(self) -> str:
        """What results call this modem's receiver."""
        return "own"

    def for_link(self, link: Link) -> "Modem":
        """This modem with the receiver that suits `link`. Most have only one."""
        return self

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON data, for the model file."""
        return {"k": self.k, "n": self.n}

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a model file, whole or not at all."""
        header = {
            "design": self.design,
            "class": type(self).__name__,
            "settings": self.settings(),
            "link": self.link and self.link.as_data(),
            "recipe": self.recipe,
            "history": self.history,
        }
        write_model(path, header, self.state_dict(), overwrite=overwrite)

    def declared_identity(self) -> Identity:
        """The data that defines its results, beside its tensors and its submodules' own."""
        return Identity(str(self.design), **self.settings())


def _any_bits(encode: Callable[[Any, Tensor], Tensor]) -> Callable[..., Any]:
    @functools.wraps(encode)
    def adapted(self: Modem, bits: Any) -> Any:
        flat, batch = _rows("bits", bits, self.k, torch.float32, self.device)
        if not torch.compiler.is_exporting() and not torch.equal(flat, flat * flat):
            raise InputError("bits must be zeros and ones")
        with torch.set_grad_enabled(torch.is_grad_enabled() and isinstance(bits, Tensor)):
            return _like(bits, encode(self, flat), batch, self.n, f"{self.name}.encode")

    return adapted


def _any_y(decode: Callable[[Any, Tensor, CSI], Tensor]) -> Callable[..., Any]:
    @functools.wraps(decode)
    def adapted(self: Modem, y: Any, csi: CSI | None = None) -> Any:
        flat, batch = _rows("y", y, self.n, torch.complex64, self.device)
        if not isinstance(csi, CSI | None):
            raise InputError(f"csi must be a shortblock.CSI, not a {type(csi).__name__}")
        known = csi.known() if csi else {}
        fields = {name: _csi_rows(self, name, known[name], batch, flat.device) for name in known}
        if not isinstance(y, Tensor):
            for name, values in {"y": flat, **fields}.items():
                if not values.sum().isfinite():
                    raise InputError(f"{name} holds NaN or infinity")
        with torch.set_grad_enabled(torch.is_grad_enabled() and isinstance(y, Tensor)):
            return _like(y, decode(self, flat, CSI(**fields)), batch, self.k, f"{self.name}.decode")

    return adapted


def _rows(
    what: str, value: Any, width: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, torch.Size]:
    tensor = as_tensor(what, value, dtype, device)
    if tensor.shape[-1:] != (width,):
        raise InputError(f"{what} must have shape [..., {width}], not {list(tensor.shape)}")
    return tensor.reshape(-1, width), tensor.shape[:-1]


def _csi_rows(
    modem: Modem, name: str, value: Any, batch: torch.Size, device: torch.device
) -> Tensor:
    dtype = torch.complex64 if name in COMPLEX_FIELDS else torch.float32
    tensor = as_tensor(name, value, dtype, device)
    tail = [modem.blocks] if modem.blocks > 1 else []
    if name == "h":
        per_use = tensor.ndim > 0 and tensor.shape[-1] != 1
        tail.append(modem.n // modem.blocks if per_use else 1)
    try:
        return tensor.expand([*batch, *tail]).reshape(math.prod(batch), *tail)
    except RuntimeError:
        raise InputError(
            f"{name} must have shape {[*batch, *tail]} or be a scalar, not {list(tensor.shape)}"
        ) from None


def _like(given: Any, result: Tensor, batch: torch.Size, width: int, source: str) -> Any:
    """`result` in the leading shape and the array type that the caller gave."""
    if not isinstance(result, Tensor) or result.shape != (math.prod(batch), width):
        found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise InputError(f"{source} must return a tensor of shape [batch, {width}], not {found}")
    result = result.reshape(*batch, width)
    return result if isinstance(given, Tensor) else result.numpy(force=True)
