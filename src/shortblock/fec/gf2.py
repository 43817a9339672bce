"""Matrices and polynomials over GF(2)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shortblock.compute.products import matmul

Matrix = NDArray[np.uint8]


def product(bits: Tensor, matrix: Tensor) -> Tensor:
    """Zeros and ones `[rows, k]` times a float32 `matrix` `[k, n]`, modulo 2, as uint8."""
    return matmul(bits.float(), matrix).to(torch.int16).to(torch.uint8).bitwise_and_(1)


def row_reduce(matrix: Matrix) -> tuple[Matrix, list[int]]:
    """The independent rows of the reduced echelon form, and the column of each one's pivot.

    >>> row_reduce(np.array([[1, 1, 0], [0, 1, 1], [1, 0, 1]], np.uint8))
    (array([[1, 0, 1],
           [0, 1, 1]], dtype=uint8), [0, 1])
    """
    rows = np.packbits(matrix, axis=1)
    pivots: list[int] = []
    for column in range(matrix.shape[1]):
        ones, top = np.flatnonzero(rows[:, column >> 3] & (128 >> column % 8)), len(pivots)
        if len(ones) and ones[-1] >= top:
            rows[ones[:-1]] ^= rows[ones[-1]]
            rows[[top, ones[-1]]] = rows[[ones[-1], top]]
            pivots.append(column)
    return np.unpackbits(rows[: len(pivots)], axis=1, count=matrix.shape[1]), pivots


def null_space(matrix: Matrix) -> tuple[Matrix, NDArray[np.intp]]:
    """A basis of the words orthogonal to every row, and the columns where it is the identity.

    Those are the earliest that will do, so that H = [P | I] gives G = [I | Pᵀ].
    """
    n = matrix.shape[1]
    reduced, pivots = row_reduce(matrix[:, ::-1])
    bound = n - 1 - np.array(pivots, np.intp)
    free = np.setdiff1d(np.arange(n), bound)
    basis = np.zeros((len(free), n), np.uint8)
    basis[np.arange(len(free)), free] = 1
    basis[:, bound] = reduced[:, n - 1 - free].T
    return basis, free


def cyclic_generator(polynomial: int, k: int) -> Matrix:
    """`[k, k + degree]`: the data bits, then their remainder, highest power first.

    Bit i of `polynomial` is its coefficient of xⁱ. This is a cyclic code's encoder, and a CRC's.

    >>> cyclic_generator(0b1011, 2).tolist()
    [[1, 0, 1, 1, 0], [0, 1, 0, 1, 1]]
    """
    degree = polynomial.bit_length() - 1
    remainder, rows = 1 << degree - 1, []
    for _ in range(k):
        remainder = min(remainder << 1, remainder << 1 ^ polynomial)
        rows.append([remainder >> power & 1 for power in reversed(range(degree))])
    return np.hstack([np.eye(k, dtype=np.uint8), np.array(rows[::-1], np.uint8)])


def extended(generator: Matrix) -> Matrix:
    """`generator` with one more coded bit, which makes every word's weight even."""
    return np.hstack([generator, np.bitwise_xor.reduce(generator, 1, keepdims=True)])
