"""Complex numbers as two real tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


def quarter_turn(pairs: Tensor) -> Tensor:
    """j·z, for z as real pairs `[..., 2]`."""
    re, im = pairs.unbind(-1)
    return torch.stack([-im, re], -1)


class SplitComplex(NamedTuple):
    """A complex tensor as two real ones, which vectorise better and export to ONNX."""

    re: Tensor
    im: Tensor

    @classmethod
    def of(cls, z: Tensor) -> "SplitComplex":
        """Complex `[blocks, ...]` → parts `[..., blocks]`."""
        pairs = torch.view_as_real(z)
        parts = pairs.flatten(1).T.contiguous().unflatten(0, pairs.shape[1:])
        return cls(parts.select(z.ndim - 1, 0), parts.select(z.ndim - 1, 1))

    def energy(self) -> Tensor:
        return (self.re * self.re).addcmul_(self.im, self.im)

    def scaled(self, factor: Tensor) -> "SplitComplex":
        return SplitComplex(self.re * factor, self.im * factor)

    def times(self, other: "SplitComplex") -> "SplitComplex":
        return SplitComplex(
            (self.re * other.re).addcmul_(self.im, other.im, value=-1),
            (self.im * other.re).addcmul_(self.re, other.im),
        )

    def times_conjugate(self, other: "SplitComplex") -> "SplitComplex":
        return SplitComplex(
            (self.re * other.re).addcmul_(self.im, other.im),
            (self.im * other.re).addcmul_(self.re, other.im, value=-1),
        )

    def plus(self, other: "SplitComplex") -> "SplitComplex":
        return SplitComplex(self.re + other.re, self.im + other.im)

    def plus_product(self, a: "SplitComplex", b: "SplitComplex", sign: int = 1) -> "SplitComplex":
        """self + sign·a·b."""
        return SplitComplex(
            self.re.addcmul(a.re, b.re, value=sign).addcmul_(a.im, b.im, value=-sign),
            self.im.addcmul(a.im, b.re, value=sign).addcmul_(a.re, b.im, value=sign),
        )

    def minus(self, other: "SplitComplex") -> "SplitComplex":
        return SplitComplex(self.re - other.re, self.im - other.im)

    def outer(self, onto: Tensor | None = None, factor: Tensor | None = None) -> Tensor:
        """Re + Im of each z[i]·z̄[j], `[n, n, ...]`: a Hermitian matrix in n² real numbers.

        The sum of the products of two such is the trace of the matrices' product, here |aᴴb|².
        The result may be scaled by `factor`, and added `onto` another in place.
        """
        left = self if factor is None else self.scaled(factor)
        first, second = (left.re + left.im)[:, None], (left.im - left.re)[:, None]
        products = first * self.re if onto is None else onto.addcmul_(first, self.re)
        return products.addcmul_(second, self.im)

    def total(self) -> "SplitComplex":
        """The sum over the first axis."""
        return SplitComplex(self.re.sum(0), self.im.sum(0))

    def at(self, index: Any) -> "SplitComplex":
        return SplitComplex(self.re[index], self.im[index])

    def delayed(self) -> "SplitComplex":
        """d[t] = self[t−1] along the first axis, with d[0] = 0."""
        return SplitComplex(*(torch.cat([torch.zeros_like(part[:1]), part[:-1]]) for part in self))

    def polar(self) -> tuple[Tensor, "SplitComplex"]:
        """The magnitude, and the phase as a unit number (1 where the magnitude is 0)."""
        nudged = SplitComplex(self.re + 1e-15, self.im)
        size = nudged.energy().clamp_min(1e-36).sqrt()
        return size, nudged.scaled(size.reciprocal())
