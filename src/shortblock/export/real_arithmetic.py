"""Complex operations rewritten as real ones while a graph is traced. ONNX has no complex numbers.

torch's exporter knows a few complex operations, and not indexing, `expand`, `where`, `sgn` or
`exp`, which nearly every receiver uses.
"""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from shortblock.compute.split_complex import SplitComplex

# f(a + jb) = f(a) + j·f(b), for operations that move or sum the elements of their first argument.
_LINEAR = {
    *("__getitem__", "index_select", "gather", "select", "narrow", "flip", "roll", "pad"),
    *("expand", "expand_as", "broadcast_to", "repeat", "repeat_interleave", "tile"),
    *("unsqueeze", "squeeze", "flatten", "unflatten", "cumsum", "sum", "mean"),
}


class RealArithmetic(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__rshift__":  # the exporter knows this one only by its other name
            return torch.bitwise_right_shift(*args)
        if not any(map(_is_complex, args)):
            return func(*args, **kwargs)
        if name in _LINEAR:
            return _joined(*(func(part, *args[1:], **kwargs) for part in _parts(args[0])))
        if name == "where" and func is torch.where and len(args) == 3:
            choices = zip(_parts(args[1]), _parts(args[2]), strict=True)
            return _joined(*(torch.where(args[0], *choice) for choice in choices))
        # 1j * z arrives as z.__rmul__(1j).
        operands = args[::-1] if name.startswith("__r") else args
        formula = _FORMULAS.get(re.sub(r"^__r?(\w+)__$", r"\1", name))
        if formula is None or kwargs:
            return func(*args, **kwargs)
        return _joined(*formula(*map(_parts, operands)))


def _is_complex(value: Any) -> bool:
    return isinstance(value, complex) or (isinstance(value, Tensor) and value.is_complex())


def _parts(value: Any) -> SplitComplex:
    if not isinstance(value, Tensor):
        return SplitComplex(torch.tensor(float(value.real)), torch.tensor(float(value.imag)))
    if value.is_complex():
        return SplitComplex(*torch.view_as_real(value).unbind(-1))
    return SplitComplex(value.float(), torch.zeros_like(value, dtype=torch.float32))


def _joined(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack([real, imaginary], -1))


def _divide(a: SplitComplex, b: SplitComplex) -> SplitComplex:
    return a.times_conjugate(b).scaled(b.energy().reciprocal())


_FORMULAS: dict[str, Callable[..., tuple[Tensor, Tensor]]] = {
    "add": lambda a, b: (a.re + b.re, a.im + b.im),
    "sub": SplitComplex.minus,
    "mul": SplitComplex.times,
    "div": _divide,
    "truediv": _divide,
    "matmul": lambda a, b: (a.re @ b.re - a.im @ b.im, a.re @ b.im + a.im @ b.re),
    "conj": lambda z: (z.re, -z.im),
    "square": lambda z: z.times(z),
    "sgn": lambda z: z.scaled(z.energy().clamp_min(1e-36).rsqrt()),
    "exp": lambda z: SplitComplex(z.im.cos(), z.im.sin()).scaled(z.re.exp()),
}
