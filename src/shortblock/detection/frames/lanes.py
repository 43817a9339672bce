"""A Numba type that holds one complex number for each of eight frames.

A Kalman filter is sequential in time and its matrices are tiny, so the only parallel axis is the
frames. With this type a filter is written as for one frame, and each operator is a few SIMD
instructions. LLVM fits them to whatever vector width the processor has.
"""

# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
# mypy: disable-error-code="import-untyped, misc"

import operator

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model, typeof_impl
from torch import Tensor

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), 2 * WIDTH)
_FUSED = ("contract",)


class _Lanes(types.Type):
    def __init__(self):
        super().__init__("Lanes")


_LANES = _Lanes()


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager, kind):
        super().__init__(manager, kind, _VECTOR)


class LaneArray(np.ndarray):
    """An array whose items Numba takes for lanes."""

    @staticmethod
    def zeros(*shape: int) -> "LaneArray":
        """Lanes of this shape, in torch's memory, which is aligned to cache lines."""
        return LaneArray._over(torch.zeros(*shape, WIDTH, dtype=torch.complex128, device="cpu"))

    @staticmethod
    def of(frames: Tensor) -> "LaneArray":
        """`[frames, ...]` → lanes `[groups, ...]`. The last frame fills up the last group."""
        if missing := -len(frames) % WIDTH:
            frames = torch.cat([frames, frames[-1:].expand(missing, *frames.shape[1:])])
        grouped = frames.unflatten(0, (-1, WIDTH)).movedim(1, -1)
        return LaneArray._over(
            grouped.new_empty(grouped.shape, dtype=torch.complex128).copy_(grouped)
        )

    def frames(self, count: int, dtype: torch.dtype = torch.complex128) -> Tensor:
        """Lanes `[groups, ...]` → `[count, ...]`."""
        numbers = torch.from_numpy(np.asarray(self)[..., None].view(np.complex128)).movedim(-1, 1)
        return numbers.to(dtype, memory_format=torch.contiguous_format).flatten(0, 1)[:count]

    @staticmethod
    def _over(numbers: Tensor) -> "LaneArray":
        return numbers.numpy().view(f"V{16 * WIDTH}")[..., 0].view(LaneArray)


@typeof_impl.register(LaneArray)
def _type_of(array, _):
    return types.Array(_LANES, array.ndim, "C", aligned=False)


def _pairs(real, imaginary):
    return ir.Constant(_VECTOR, [real, imaginary] * WIDTH)


def _pick(builder, value, real, imaginary):
    """Each number with its parts taken from these places: 0 is the real one, 1 the imaginary."""
    places = [2 * lane + part for lane in range(WIDTH) for part in (real, imaginary)]
    order = ir.Constant(ir.VectorType(ir.IntType(32), 2 * WIDTH), places)
    return builder.shuffle_vector(value, value, order)


def _lanewise(count, emit):
    """A Numba function of `count` lanes, whose instructions `emit` gives."""
    signature = _LANES(*[_LANES] * count)

    def generate(context, builder, signature, values):
        return emit(builder, *values)

    if count == 1:
        return intrinsic(lambda context, a: (signature, generate))
    return intrinsic(lambda context, a, b: (signature, generate))


def _product(builder, a, b):
    turned = builder.fmul(_pick(builder, a, 1, 1), _pairs(-1.0, 1.0))
    cross = builder.fmul(turned, _pick(builder, b, 1, 0), flags=_FUSED)
    return builder.fadd(builder.fmul(_pick(builder, a, 0, 0), b, flags=_FUSED), cross, flags=_FUSED)


def _define(operators, emit):
    operation = _lanewise(2, emit)
    for each in operators:
        overload(each)(lambda a, b: (lambda a, b: operation(a, b)) if a == b == _LANES else None)


_define((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_FUSED))
_define((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_FUSED))
_define((operator.mul, operator.imul), _product)
conj = _lanewise(1, lambda builder, a: builder.fmul(a, _pairs(1.0, -1.0)))
real = _lanewise(1, lambda builder, a: builder.fmul(a, _pairs(1.0, 0.0)))
inverse = _lanewise(1, lambda builder, a: builder.fdiv(_pairs(1.0, 0.0), _pick(builder, a, 0, 0)))
"""1/Re(a)."""


@intrinsic
def constant(context, value):
    """A real number, the same in every lane."""

    def generate(context, builder, signature, values):
        first = builder.insert_element(_pairs(0.0, 0.0), values[0], ir.IntType(32)(0))
        order = ir.Constant(ir.VectorType(ir.IntType(32), 2 * WIDTH), [0, 1] * WIDTH)
        return builder.shuffle_vector(first, first, order)

    return _LANES(types.float64), generate
