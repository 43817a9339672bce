"""The fast matrix product."""

from typing import Any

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
    """`left @ right`, or its minimum with 0, by the fastest route here and whatever autocast says.

    oneDNN takes float32 products of two matrices with at least `worth` multiply-adds.
    """
    if torch.is_autocast_enabled(device := "cuda" if left.is_cuda else "cpu"):
        with torch.autocast(device, enabled=False):
            return matmul(left, right, worth=worth, negative_part=negative_part)
    fast = takes_onednn(left) and left.dtype == torch.float32 and left.ndim == right.ndim == 2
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
