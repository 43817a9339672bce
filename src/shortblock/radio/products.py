"""Matrix products of NumPy arrays, on torch's threads.

NumPy's BLAS has threads of its own, which spin after each product. Beside torch's, or beside a
radio's tool, that made decoding nine times slower.
"""

from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

Number = TypeVar("Number", bound=np.inexact)


def product(a: NDArray[Number], b: NDArray[Number]) -> NDArray[Number]:
    """`a @ b`, in the type of `b`."""
    return (torch.from_numpy(a.astype(b.dtype, copy=False)) @ torch.from_numpy(b)).numpy()
