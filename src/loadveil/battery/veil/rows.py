"""A Numba type for one value per cell of stored energy, held in SIMD registers.

Numba leaves many loops of this length scalar, which makes Veil twice as slow. A ``Row`` is a few
LLVM vectors instead. It exists only inside compiled functions, where ``+ - * /`` and ``np.fmin``
combine it with another row or a number. Loads and stores check no bounds.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

type Float32s = NDArray[np.float32]
type Row = Any

CELLS = 48
_LANES = 16  # LLVM splits a vector into scalars unless its length is a power of two
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)
_PARTS = ir.ArrayType(_VECTOR, CELLS // _LANES)
_FAST = ("fast",)


class _RowType(types.Type):
    """Numba's type of a ``Row``."""


_ROW = _RowType("Row")
register_model(_RowType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _PARTS))


def _to_vectors(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Return a row's vectors, or those of a number repeated in every cell."""
    if kind == _ROW:
        return cgutils.unpack_tuple(builder, value)
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
    mask = ir.VectorType(ir.IntType(32), _LANES)(None)
    return [builder.shuffle_vector(first, first, mask)] * _PARTS.count


def _get_pointers(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, index_kind = signature.args[:2]
    if (kind.dtype, kind.layout) != (types.float32, "C"):
        raise TypeError(f"a row needs a contiguous float32 array, not {kind}")
    index = context.cast(builder, arguments[1], index_kind, types.intp)
    offset = builder.mul(index, index.type(CELLS if kind.ndim == 2 else 1))
    data = context.make_array(kind)(context, builder, arguments[0]).data
    first = builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())
    return [builder.gep(first, [index.type(part)]) for part in range(_PARTS.count)]


def _define_binary(emit: Callable[[Any, Any, Any], Any], *functions: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        operands = (_to_vectors(context, builder, *pair) for pair in pairs)
        return cgutils.pack_array(
            builder, list(map(partial(emit, builder), *operands, strict=True))
        )

    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _ROW if _ROW in (a, b) else None)
        for kinds in (_RowType, _RowType), (_RowType, types.Number), (types.Number, _RowType):
            lower_builtin(function, *kinds)(generate)


_define_binary(lambda builder, a, b: builder.fadd(a, b, flags=_FAST), operator.add, operator.iadd)
_define_binary(lambda builder, a, b: builder.fsub(a, b, flags=_FAST), operator.sub)
_define_binary(lambda builder, a, b: builder.fmul(a, b, flags=_FAST), operator.mul, operator.imul)
_define_binary(lambda builder, a, b: builder.fdiv(a, b), operator.truediv)
_define_binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), np.fmin)


def _load_row(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _get_pointers(context, builder, signature, arguments)
        return cgutils.pack_array(builder, [builder.load(item, align=4) for item in pointers])

    return _ROW(array, index), generate


def _store_row(_: Any, array: Any, index: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _to_vectors(context, builder, arguments[2], row)
        pointers = _get_pointers(context, builder, signature, arguments)
        for vector, pointer in zip(vectors, pointers, strict=True):
            builder.store(vector, pointer, align=4)
        return context.get_dummy_value()

    return types.none(array, index, row), generate


def _sum_row(_: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        name = f"llvm.vector.reduce.fadd.v{_LANES}f32"
        vector = reduce(builder.fadd, cgutils.unpack_tuple(builder, arguments[0]))
        add_lanes = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(add_lanes, [ir.FloatType()(0), vector], fastmath=_FAST)

    return types.float32(row), generate


load_row: Any = intrinsic(_load_row)
"""Return row ``index`` of a table, or the ``CELLS`` values from ``index`` on of a flat array."""
store_row: Any = intrinsic(_store_row)
"""The inverse of ``load_row``. A number fills the row."""
sum_row: Any = intrinsic(_sum_row)
