"""What lets a modem, written for a flat batch of tensors, take any array of any leading shape."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from shortblock.core.arrays import as_tensor
from shortblock.core.csi import COMPLEX_FIELDS, CSI, NO_CSI
from shortblock.core.errors import InputError

if TYPE_CHECKING:
    from shortblock.core.modem import Modem

_DTYPES = {
    field.name: torch.complex64 if field.name in COMPLEX_FIELDS else torch.float32
    for field in fields(CSI)
}
_DOUBLES = {torch.float32: torch.float64, torch.complex64: torch.complex128}
_SINGLES = {double: single for single, double in _DOUBLES.items()}
_TRUSTED = ContextVar("trusted", default=False)


@contextmanager
def trusted() -> Iterator[None]:
    """For code that makes its own bits: `encode` does not check them, which would stall a GPU."""
    token = _TRUSTED.set(True)
    try:
        yield
    finally:
        _TRUSTED.reset(token)


def any_bits(encode: Callable[[Any, Tensor], Tensor]) -> Callable[..., Any]:
    @functools.wraps(encode)
    def adapted(self: "Modem", bits: Any) -> Any:
        flat, batch = _rows("bits", bits, (self.k,), torch.float32, self.device)
        checked = not (torch.compiler.is_compiling() or _TRUSTED.get())
        if checked and not torch.equal(flat, flat * flat):
            raise InputError("bits must be zeros and ones")
        x = _call(encode, bits, self, flat)
        return _like(bits, x, batch, self.n, f"{self.name}.encode")

    return adapted


def any_y(decode: Callable[[Any, Tensor, CSI], Tensor]) -> Callable[..., Any]:
    @functools.wraps(decode)
    def adapted(self: "Modem", y: Any, csi: CSI | None = None) -> Any:
        flat, batch = _rows("y", y, self.y_shape, torch.complex64, self.device)
        if not isinstance(csi, CSI | None):
            raise InputError(f"csi must be a shortblock.CSI, not a {type(csi).__name__}")
        csi = csi or NO_CSI
        rows = {key: _csi_rows(self, key, v, batch, flat.device) for key, v in csi.known().items()}
        if not isinstance(y, Tensor):
            for name, values in {"y": flat, **rows}.items():
                if not values.sum().isfinite():
                    raise InputError(f"{name} holds NaN or infinity")
        llr = _call(decode, y, self, flat, type(csi)(**rows))
        return _like(y, llr, batch, self.k, f"{self.name}.decode")

    return adapted


def _call(method: Callable[..., Tensor], given: Any, modem: "Modem", *inputs: Any) -> Tensor:
    """With gradients only for a tensor, and in float32 whatever the caller's autocast."""
    device = inputs[0].device.type
    if modem.design is None and next(modem.parameters(), inputs[0]).dtype == torch.float64:
        method = _in_double_precision(method)
    with torch.set_grad_enabled(torch.is_grad_enabled() and isinstance(given, Tensor)):
        if not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
            return method(modem, *inputs)
        with torch.autocast(device, enabled=False):
            return method(modem, *inputs)


def _in_double_precision(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """For a user's network that was built under a float64 default."""

    def widened(value: Tensor) -> Tensor:
        return value.to(_DOUBLES.get(value.dtype, value.dtype))

    def call(modem: "Modem", values: Tensor, *csi: CSI) -> Tensor:
        result = method(modem, widened(values), *(each.map(widened) for each in csi))
        return result.to(_SINGLES.get(result.dtype, result.dtype))

    return call


def _rows(
    what: str, value: Any, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, torch.Size]:
    tensor = as_tensor(what, value, dtype, device)
    if tensor.shape[-len(shape) :] != shape:
        wanted = ", ".join(map(str, shape))
        raise InputError(f"{what} must have shape [..., {wanted}], not {list(tensor.shape)}")
    return tensor.reshape(-1, *shape), tensor.shape[: -len(shape)]


def _csi_rows(
    modem: "Modem", name: str, value: Any, batch: torch.Size, device: torch.device
) -> Tensor:
    """A field with one row a block. Its other axes are checked wherever the link fixes them."""
    ours = name in _DTYPES
    tensor = as_tensor(name, value, _DTYPES[name], device) if ours else _own_field(value, device)
    tail = [modem.blocks] if modem.blocks > 1 else []
    leading = (*batch, *tail)
    free = not ours or name == "before" or (modem.link is not None and modem.link.coherence)
    if free and tensor.shape[: len(leading)] == leading:
        tail += tensor.shape[len(leading) :]
    elif name == "h":
        per_use = tensor.ndim > 0 and tensor.shape[-1] != 1
        tail += [*modem.y_shape[:-1], modem.y_shape[-1] // modem.blocks if per_use else 1]
    try:
        return tensor.expand([*batch, *tail]).reshape(math.prod(batch), *tail)
    except RuntimeError:
        raise InputError(
            f"{name} must have shape {[*batch, *tail]} or be a scalar, not {list(tensor.shape)}"
        ) from None


def _own_field(value: Any, device: torch.device) -> Tensor:
    """A field of a user's own keeps its kind of number, in single precision."""
    tensor = torch.as_tensor(value, device=device)
    if tensor.is_complex():
        return tensor.to(torch.complex64)
    return tensor.float() if tensor.is_floating_point() else tensor


def _like(given: Any, result: Tensor, batch: torch.Size, width: int, source: str) -> Any:
    """`result` in the leading shape and the array type that the caller gave."""
    if not isinstance(result, Tensor) or result.shape != (math.prod(batch), width):
        found = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
        raise InputError(f"{source} must return a tensor of shape [batch, {width}], not {found}")
    result = result.reshape(*batch, width)
    return result if isinstance(given, Tensor) else result.numpy(force=True)
