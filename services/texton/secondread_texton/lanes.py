"""Sixteen float32 values side by side, for numba kernels.

Numba vectorises long loops, but cannot keep a short vector in a register across a branch. These
are LLVM's portable vectors: one register with AVX-512, two with AVX2, four with NEON or SSE.
Nothing here checks bounds.
"""

# mypy: disable-error-code="untyped-decorator"

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from secondread.arrays import FloatArray

WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


register_model(_Lanes)(_Model)
_LANES = _Lanes()


def aligned(array: FloatArray) -> FloatArray:
    """A contiguous float32 copy that starts on a cache line, so that no `load` straddles two."""
    room = np.empty(array.size + WIDTH, np.float32)
    start = -room.ctypes.data // room.itemsize % WIDTH
    copy = room[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(data, [offset])


def _call(builder: Any, name: str, result: Any, *values: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values, **options)


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The sixteen values from `offset` of a contiguous float32 array, counted flat."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _LANES(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The inverse of `load`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _LANES), build


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """One value in every lane."""
    return _LANES(types.float32), lambda _, builder, __, values: _repeat(builder, *values)


@intrinsic
def reverse(_: Any, lanes: Any) -> Any:
    """Last lane first."""
    order = ir.VectorType(ir.IntType(32), WIDTH)(list(reversed(range(WIDTH))))
    return _LANES(lanes), lambda _, builder, __, values: builder.shuffle_vector(
        values[0], values[0], order
    )


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    """a + b."""
    return _LANES(a, b), lambda _, builder, __, values: builder.fadd(*values)


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    """a - b."""
    return _LANES(a, b), lambda _, builder, __, values: builder.fsub(*values)


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{WIDTH}f32", _VECTOR, *values)

    return _LANES(a, b, c), build


@intrinsic
def clip(_: Any, a: Any, low: Any, high: Any) -> Any:
    """`a`, brought within `low` and `high`. It is NaN where they are."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        raised = builder.select(builder.fcmp_ordered(">", *values[:2]), *values[:2])
        return builder.select(builder.fcmp_ordered("<", raised, values[2]), raised, values[2])

    return _LANES(a, low, high), build


@intrinsic
def smallest(_: Any, lanes: Any) -> Any:
    """The least of the sixteen."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fmin.v{WIDTH}f32"
        return _call(builder, name, ir.FloatType(), *values, fastmath=("nnan", "nsz"))

    return types.float32(lanes), build


@intrinsic
def at_most(_: Any, lanes: Any, limit: Any) -> Any:
    """An integer whose bit i says whether lane i is at most `limit`."""

    def build(_: Any, builder: Any, __: Any, values: Any) -> Any:
        within = builder.fcmp_ordered("<=", values[0], _repeat(builder, values[1]))
        return builder.zext(builder.bitcast(within, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(lanes, types.float32), build
