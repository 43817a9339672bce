"""Users' arrays as tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from shortblock.core.errors import InputError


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
