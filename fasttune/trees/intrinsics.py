"""A few machine operations that Numba has no words for. LLVM has each on every processor."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16


@intrinsic
def pointers(typing: Any, group: Any) -> Any:
    """The same named tuple, with each flat array as a bare pointer, which fits in one register."""
    kinds = [types.CPointer(kind.dtype) if _is_flat(kind) else kind for kind in group]
    result = types.BaseTuple.from_types(kinds, group.instance_class)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = [
            context.make_array(kind)(context, builder, item).data if _is_flat(kind) else item
            for kind, item in zip(group, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        ]
        return context.make_tuple(builder, result, items)

    return result(group), build


def _is_flat(kind: Any) -> bool:
    return isinstance(kind, types.Array) and isinstance(kind.dtype, types.Number)


@intrinsic
def shifted(typing: Any, pointer: Any, places: Any) -> Any:
    """What `array[places:]` is to an array."""
    return pointer(pointer, types.intp), lambda _, builder, __, at: builder.gep(at[0], at[1:])


@intrinsic
def copy_over(typing: Any, target: Any, source: Any, count: Any) -> Any:
    """`target[:count] = source[:count]`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.raw_memcpy(builder, *arguments, target.dtype.bitwidth // 8)

    return types.void(target, target, types.intp), build


@intrinsic
def choose(typing: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, with no branch for the processor to guess wrongly."""
    kind = typing.unify_types(first, second)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return kind(types.boolean, kind, kind), build


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, words: builder.ctpop(words[0])


@intrinsic
def count_below(typing: Any, keys: Any, key: Any) -> Any:
    """How many of the first LANES 32-bit `keys` are less than `key`, in one comparison."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bound = _vector(builder, [arguments[1]] * LANES)
        lanes = builder.load(builder.bitcast(arguments[0], bound.type.as_pointer()), align=4)
        below = builder.bitcast(builder.icmp_signed("<", lanes, bound), ir.IntType(LANES))
        return builder.ctpop(builder.zext(below, ir.IntType(64)))

    return types.int64(keys, types.int32), build


@intrinsic
def count_leading(typing: Any, words: Any, upper: Any) -> Any:
    """How many `words` in a row, up to 8, have `upper` as their upper half."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wanted = _vector(builder, [arguments[1]] * 8)
        lanes = builder.load(builder.bitcast(arguments[0], wanted.type.as_pointer()), align=8)
        differ = builder.icmp_signed("!=", builder.ashr(lanes, wanted.type([32] * 8)), wanted)
        count = builder.cttz(builder.bitcast(differ, ir.IntType(8)), cgutils.false_bit)
        return builder.zext(count, ir.IntType(64))

    return types.int64(words, types.int64), build


@intrinsic
def divide_both(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """`a / b, c / d`, in the time of one division."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = builder.fdiv(_vector(builder, arguments[::2]), _vector(builder, arguments[1::2]))
        each = [builder.extract_element(both, cgutils.int32_t(lane)) for lane in range(2)]
        return context.make_tuple(builder, signature.return_type, each)

    return types.UniTuple(types.float64, 2)(*[types.float64] * 4), build


@intrinsic
def add_pair(typing: Any, totals: Any, first: Any, second: Any) -> Any:
    """`totals[:2] += first, second`, in one addition."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pair = _vector(builder, arguments[1:])
        place = builder.bitcast(arguments[0], pair.type.as_pointer())
        add = builder.fadd if isinstance(totals.dtype, types.Float) else builder.add
        builder.store(add(builder.load(place, align=8), pair), place, align=8)

    return types.void(totals, totals.dtype, totals.dtype), build


def _vector(builder: Any, items: Any) -> Any:
    vector = ir.Constant(ir.VectorType(items[0].type, len(items)), None)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, cgutils.int32_t(lane))
    return vector
