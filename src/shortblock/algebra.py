"""Arithmetic for the hot paths: a fast matrix product, and complex numbers as two real tensors."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

# torch's own float32 product goes to MKL, which runs at half of oneDNN's speed on AMD processors.
_ONEDNN = torch.backends.mkldnn.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")
_WORTH_ONEDNN = 2_000_000  # multiply-adds; below this its set-up costs more than it saves


def takes_onednn(tensor: Tensor) -> bool:
    """Whether oneDNN's kernels can run on `tensor` now. An exported graph cannot hold them."""
    return _ONEDNN and tensor.is_cpu and not torch.compiler.is_compiling()


def has_fast_bfloat16(device: torch.device) -> bool:
    return device.type == "cpu" and _ONEDNN and torch.cpu._is_avx512_bf16_supported()


def matmul(
    left: Tensor, right: Tensor, *, worth: int = _WORTH_ONEDNN, negative_part: bool = False
) -> Tensor:
    """`left @ right` for two matrices, or its minimum with 0, by the fastest route here.

    oneDNN takes products of at least `worth` multiply-adds.
    """
    fast = takes_onednn(left) and left.dtype == torch.float32
    if not fast or left.numel() * right.shape[1] < worth:
        product = left @ right
    elif torch.is_grad_enabled() and (left.requires_grad or right.requires_grad):
        product = _OneDnnProduct.apply(left, right)  # type: ignore[no-untyped-call]
    else:
        return _onednn_product(left, right, negative_part)
    return product.clamp_max(0) if negative_part else product


def _onednn_product(left: Tensor, right: Tensor, negative_part: bool = False) -> Tensor:
    # oneDNN falls back to a very slow kernel for any layout but these two.
    weight = right.T if right.T.is_contiguous() else right.contiguous().T
    after = ("hardtanh", [-3e38, 0.0]) if negative_part else ("none", [])
    product: Tensor = torch.ops.mkldnn._linear_pointwise.default(left, weight, None, *after, "")
    return product


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Any:
        ctx.save_for_backward(left, right)
        return _onednn_product(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        return (
            matmul(gradient, right.T) if ctx.needs_input_grad[0] else None,
            matmul(left.T, gradient) if ctx.needs_input_grad[1] else None,
        )


def quarter_turn(pairs: Tensor) -> Tensor:
    """j·z, for z as real pairs `[..., 2]`."""
    re, im = pairs.unbind(-1)
    return torch.stack([-im, re], -1)


class Split(NamedTuple):
    """A complex tensor as two real ones, which vectorise better and export to ONNX."""

    re: Tensor
    im: Tensor

    @classmethod
    def of(cls, z: Tensor) -> "Split":
        """Complex `[blocks]` or `[blocks, n]` → parts `[blocks]` or `[n, blocks]`."""
        pairs = torch.view_as_real(z)
        parts = pairs.flatten(1).T.contiguous().unflatten(0, pairs.shape[1:])
        return cls(parts.select(z.ndim - 1, 0), parts.select(z.ndim - 1, 1))

    def energy(self) -> Tensor:
        return (self.re * self.re).addcmul_(self.im, self.im)

    def scaled(self, factor: Tensor) -> "Split":
        return Split(self.re * factor, self.im * factor)

    def times(self, other: "Split") -> "Split":
        return Split(
            (self.re * other.re).addcmul_(self.im, other.im, value=-1),
            (self.im * other.re).addcmul_(self.re, other.im),
        )

    def times_conjugate(self, other: "Split") -> "Split":
        return Split(
            (self.re * other.re).addcmul_(self.im, other.im),
            (self.im * other.re).addcmul_(self.re, other.im, value=-1),
        )

    def plus(self, other: "Split") -> "Split":
        return Split(self.re + other.re, self.im + other.im)

    def minus(self, other: "Split") -> "Split":
        return Split(self.re - other.re, self.im - other.im)

    def total(self) -> "Split":
        """The sum over the first axis."""
        return Split(self.re.sum(0), self.im.sum(0))

    def at(self, index: Any) -> "Split":
        return Split(self.re[index], self.im[index])

    def delayed(self) -> "Split":
        """d[t] = self[t−1] along the first axis, with d[0] = 0."""
        return Split(*(torch.cat([torch.zeros_like(part[:1]), part[:-1]]) for part in self))

    def polar(self) -> tuple[Tensor, "Split"]:
        """The magnitude, and the phase as a unit number (1 where the magnitude is 0)."""
        nudged = Split(self.re + 1e-15, self.im)
        size = nudged.energy().clamp_min(1e-36).sqrt()
        return size, nudged.scaled(size.reciprocal())
