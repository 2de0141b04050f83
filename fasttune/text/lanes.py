"""Eight numbers that compiled code handles as one, with Python's own operators.

A query's loops have a dozen turns each, too few for the compiler to vectorise with profit. LLVM
maps these vectors onto whatever registers the processor has.
"""

import operator
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from fasttune.compiling import inlined

LANES = 8


class Lanes(types.Type):
    """Numba's type for `LANES` numbers, or truth values, of one `dtype`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        one = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(one, LANES))


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, wanted: Lanes) -> Any:
    if kind == wanted:
        return value
    blank = context.get_value_type(wanted)(None)
    number = context.cast(builder, value, kind, wanted.dtype)
    first = builder.insert_element(blank, number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(cgutils.int32_t, LANES)(None))


def _common_lanes(*kinds: Any) -> Any:
    """The one type of lanes among these, to which plain numbers are widened; or else None."""
    others = {kind for kind in kinds if not isinstance(kind, types.Number)}
    return others.pop() if [*map(type, others)] == [Lanes] else None


def _operator(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """`emit(builder, is_float, left, right)` writes the instruction."""

    def typer(left: Any, right: Any) -> Any:
        kind = _common_lanes(left, right)
        return kind and (result or kind)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, pairs = _common_lanes(*signature.args), zip(values, signature.args, strict=True)
        operands = [_as_lanes(context, builder, *pair, kind) for pair in pairs]
        return emit(builder, isinstance(kind.dtype, types.Float), *operands)

    type_callable(function)(lambda _: typer)
    for kinds in list(product([Lanes, types.Number], repeat=2))[:-1]:
        lower_builtin(function, *kinds)(build)


def _instruction(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, is_float, *values: getattr(
        builder, on_floats if is_float else on_integers
    )(*values)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, is_float, *values: (
        builder.fcmp_ordered if is_float else builder.icmp_signed
    )(sign, *values)


def _library_call(name: str, builder: Any, *values: Any) -> Any:
    kind = values[0].type
    full_name = f"llvm.{name}.{f'v{LANES}' * isinstance(kind, ir.VectorType)}f64"
    prototype = ir.FunctionType(kind, [kind] * len(values))
    return builder.call(
        cgutils.get_or_insert_function(builder.module, prototype, full_name), values
    )


for _name, _instructions in {
    "add": ("fadd", "add"),
    "iadd": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and_": ("", "and_"),
    "or_": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr"),
}.items():
    _operator(getattr(operator, _name), _instruction(*_instructions))
for _name, _sign in {"gt": ">", "ge": ">=", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}.items():
    _operator(getattr(operator, _name), _comparison(_sign), Lanes(types.boolean))
_operator(operator.pow, lambda builder, _, *values: _library_call("pow", builder, *values))


def convert(value: Any, dtype: Any) -> Any:
    """A number, an array or lanes as another type of its own kind, whole or floating."""
    return dtype(value)


def reinterpret(value: Any, dtype: Any) -> Any:
    """The same bits, read as another type."""
    return value.view(dtype)


def rint(value: Any) -> Any:
    """The nearest whole number to a float64."""
    return np.rint(value)


@type_callable(convert)
@type_callable(reinterpret)
def _type_conversion(_: Any) -> Any:
    return lambda value, dtype: Lanes(dtype.dtype) if isinstance(value, Lanes) else dtype.dtype


@lower_builtin(convert, types.Any, types.NumberClass)
def _convert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    before, after = signature.args[0], signature.return_type
    if before == after or not isinstance(before, Lanes):
        return context.cast(builder, values[0], before, after)
    widens = after.dtype.bitwidth > before.dtype.bitwidth
    emit = _instruction("fpext", "sext") if widens else _instruction("fptrunc", "trunc")
    is_float = isinstance(after.dtype, types.Float)
    return emit(builder, is_float, values[0], context.get_value_type(after))


@lower_builtin(reinterpret, types.Any, types.NumberClass)
def _reinterpret(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


type_callable(rint)(lambda _: lambda value: value)
lower_builtin(rint, types.Any)(lambda _, builder, __, v: _library_call("rint", builder, *v))


@intrinsic
def repeated(typing: Any, number: Any) -> Any:
    """The number in every lane."""
    kind = Lanes(number)
    return kind(number), lambda context, builder, _, v: _as_lanes(
        context, builder, v[0], number, kind
    )


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    vector = context.get_value_type(Lanes(kind.dtype))
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    """`array.reshape(-1, LANES)[row]`, for a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return Lanes(array.dtype)(array, types.int64), build


@intrinsic
def store(typing: Any, array: Any, row: Any, value: Any) -> Any:
    """`array.reshape(-1, LANES)[row] = value`, for a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = _as_lanes(context, builder, values[2], value, Lanes(array.dtype))
        builder.store(lanes, _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.int64, value), build


@intrinsic
def where(typing: Any, condition: Any, first: Any, second: Any) -> Any:
    """As `np.where`."""
    kind = _common_lanes(first, second)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values[1:], (first, second), strict=True)
        return builder.select(values[0], *(_as_lanes(context, builder, *p, kind) for p in pairs))

    return kind(condition, first, second), build


@intrinsic
def lane_bits(typing: Any, condition: Any) -> Any:
    """An integer with a bit set for each lane that is true, so 0 if none is."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(condition), build


@intrinsic
def lane(typing: Any, lanes: Any, place: Any) -> Any:
    """The number in one lane."""
    return lanes.dtype(lanes, types.int32), lambda _, builder, __, v: builder.extract_element(*v)


# For each value of `lane_bits`, the lanes that are true, and how many.
_TRUE_LANES = np.array(
    [sorted(range(LANES), key=lambda i: not bits >> i & 1) for bits in range(2**LANES)], np.uint32
)
_HOW_MANY = np.array([bits.bit_count() for bits in range(2**LANES)], np.uint8)


@inlined
def note_lanes(condition: Any, first: int, out: np.ndarray, size: int) -> int:
    """Append `first` plus each true lane to `out`, which needs room for all. Returns its size."""
    bits = lane_bits(condition)
    store(out[size:], 0, load(_TRUE_LANES, bits) + first)
    return size + _HOW_MANY[np.uint64(bits)]


def _merging(places: list[int]) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even network: the pairs to put in order, so as to merge two sorted halves."""
    if len(places) == 2:
        yield places[0], places[1]
    else:
        yield from _merging(places[::2])
        yield from _merging(places[1::2])
        yield from zip(places[1:-1:2], places[2::2], strict=True)


def _sorting(places: list[int]) -> Iterator[tuple[int, int]]:
    if half := len(places) // 2:
        yield from _sorting(places[:half])
        yield from _sorting(places[half:])
        yield from _merging(places)


def _ordered(builder: Any, rows: list[Any], network: Callable[..., Any]) -> list[Any]:
    for i, j in network(list(range(len(rows)))):
        first, second = rows[i], rows[j]
        rows[i], rows[j] = (
            builder.select(builder.icmp_signed(sign, first, second), first, second) for sign in "><"
        )
    return rows


@intrinsic
def sort_rows(typing: Any, rows: Any) -> Any:
    """A tuple of integer lanes, with each lane in falling order. It takes no branch."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = cgutils.unpack_tuple(builder, values[0])
        return context.make_tuple(builder, rows, _ordered(builder, given, _sorting))

    return rows(rows), build


@intrinsic
def merge_rows(typing: Any, first: Any, second: Any) -> Any:
    """The upper and the lower half of two such sorted tuples."""
    halves = types.UniTuple(first, 2)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = [row for half in values for row in cgutils.unpack_tuple(builder, half)]
        rows = _ordered(builder, given, _merging)
        both = [rows[: first.count], rows[first.count :]]
        return context.make_tuple(
            builder, halves, [context.make_tuple(builder, first, half) for half in both]
        )

    return halves(first, second), build
