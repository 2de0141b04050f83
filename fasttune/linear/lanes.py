"""Sparse rows times the weights of sixteen classes, which fill one cache line and one vector.

Numba has no vectors of its own, and LLVM's are there on every processor.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CLASSES_AT_ONCE = 16
_VECTOR = ir.VectorType(ir.FloatType(), CLASSES_AT_ONCE)
_FUSED = ("contract",)


@intrinsic
def gather(typing: Any, sums: Any, weights: Any, columns: Any, values: Any) -> Any:
    """`sums[:] = values @ weights[columns]`"""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, weights, columns, values = _arrays(context, builder, signature, arguments)
        total = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))

        def add(column: Any, value: Any) -> None:
            _add_product(builder, total, value, _load(builder, _line(builder, weights, column)))

        _for_entries(builder, columns, values, add)
        builder.store(builder.load(total), _line(builder, sums), align=4)

    return types.void(sums, weights, columns, values), build


@intrinsic
def scatter(typing: Any, steps: Any, weights: Any, columns: Any, values: Any, scales: Any) -> Any:
    """`weights[columns] += outer(values, steps) * scales[columns]`, where `scales` may be None."""
    is_scaled = isinstance(scales, types.Array)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        steps, weights, columns, values, *scales = _arrays(context, builder, signature, arguments)
        step = _load(builder, _line(builder, steps))

        def add(column: Any, value: Any) -> None:
            if is_scaled:
                value = builder.fmul(value, _load(builder, _line(builder, scales[0], column)))
            _add_product(builder, _line(builder, weights, column), value, step)

        _for_entries(builder, columns, values, add)

    return types.void(steps, weights, columns, values, scales), build


def _arrays(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, argument)
        for kind, argument in zip(signature.args, arguments, strict=True)
        if isinstance(kind, types.Array)
    ]


def _for_entries(builder: Any, columns: Any, values: Any, visit: Callable[..., None]) -> None:
    """Visit each column of a row, with its value in every lane."""
    with cgutils.for_range(builder, columns.nitems) as loop:
        column, value = (builder.load(builder.gep(a.data, [loop.index])) for a in (columns, values))
        first = builder.insert_element(ir.Constant(_VECTOR, None), value, cgutils.int32_t(0))
        zeros = ir.Constant(ir.VectorType(cgutils.int32_t, CLASSES_AT_ONCE), None)
        visit(column, builder.shuffle_vector(first, first, zeros))


def _line(builder: Any, array: Any, row: Any = None) -> Any:
    lines = builder.bitcast(array.data, _VECTOR.as_pointer())
    return lines if row is None else builder.gep(lines, [row])


def _load(builder: Any, line: Any) -> Any:
    return builder.load(line, align=4)


def _add_product(builder: Any, line: Any, a: Any, b: Any) -> None:
    product = builder.fmul(a, b, flags=_FUSED)
    builder.store(builder.fadd(_load(builder, line), product, flags=_FUSED), line, align=4)
