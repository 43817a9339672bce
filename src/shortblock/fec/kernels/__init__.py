"""The sequential decoders' inner loops, compiled by Numba.

Importing Numba takes a while, so each decoder imports its kernel on first use. Indices are
unsigned in the hot loops: a signed one may be negative, and that check stops vectorisation. Numba
checks the types here, by rules for mixed integers that are not mypy's.
"""

from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Places = NDArray[np.int64]
Flags = NDArray[np.bool_]
Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """`function`, compiled on its first call and kept on disk."""
    return cast(
        Function, njit(function, cache=True, fastmath=True, error_model="numpy", nogil=True)
    )
