"""A vector of float64 with one lane for each bit of an integer, as a type of Numba's.

Numba's own loops over a few dozen rows spend longer on their checks than on arithmetic. These become plain SIMD
instructions on any CPU, and a row's bit picks between two values without a branch.
"""

import operator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count):
        self.count = count
        super().__init__(f"Lanes({count})")


def _vector(count):
    return ir.VectorType(ir.DoubleType(), count)


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager, lanes):
        super().__init__(manager, lanes, _vector(lanes.count))


def _widened(builder, value, count):
    """A number in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), count), None))


def _address(context, builder, kind, array, index, count):
    start = cgutils.create_struct_proxy(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [builder.mul(index, index.type(count))]), _vector(count).as_pointer())


@intrinsic
def load(_, array, index, like):
    """Vector number `index` of a contiguous array, with as many lanes as the integer `like` has bits."""

    def build(context, builder, signature, values):
        return builder.load(_address(context, builder, array, values[0], values[1], like.bitwidth), align=8)

    return Lanes(like.bitwidth)(array, types.intp, like), build


@intrinsic
def store(_, array, index, lanes):
    def build(context, builder, signature, values):
        builder.store(values[2], _address(context, builder, array, values[0], values[1], lanes.count), align=8)

    return types.void(array, types.intp, lanes), build


@intrinsic
def choose(_, bits, where_set, elsewhere, like):
    """For each of the low bits, one of two numbers or lanes."""
    count = like.bitwidth

    def build(context, builder, signature, values):
        low = context.cast(builder, values[0], bits, like)
        flags = builder.bitcast(low, ir.VectorType(ir.IntType(1), count))
        return builder.select(flags, _widened(builder, values[1], count), _widened(builder, values[2], count))

    return Lanes(count)(bits, where_set, elsewhere, like), build


def _define(function, instruction):
    @intrinsic
    def apply(_, lanes, other):
        def build(context, builder, signature, values):
            return getattr(builder, instruction)(
                values[0], _widened(builder, values[1], lanes.count), flags=["contract"]
            )

        return lanes(lanes, other), build

    @overload(function)
    def _(lanes, other):
        return (lambda lanes, other: apply(lanes, other)) if isinstance(lanes, Lanes) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


WORDS = 4  # Of bits, in one vector.


def _words(context, builder, kind, array, first):
    start = cgutils.create_struct_proxy(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [first]), ir.VectorType(ir.IntType(64), WORDS).as_pointer())


@intrinsic
def send_left(_, reach, here, left, taken, taken_at, decisions, flips):
    """For one vector of words, move the rows that go left from `reach[here:]` to `reach[left:]`.

    A row's bit of `decisions` is changed by `flips` where it is set in `taken[taken_at:]`.
    """

    def build(context, builder, signature, values):
        source, target = (_words(context, builder, reach, values[0], first) for first in values[1:3])
        is_taken = builder.load(_words(context, builder, taken, values[3], values[4]), align=8)
        decided, flipped = (_widened(builder, word, WORDS) for word in values[5:])
        rows = builder.load(source, align=8)
        going_left = builder.and_(rows, builder.xor(decided, builder.and_(flipped, is_taken)))
        builder.store(going_left, target, align=8)
        builder.store(builder.xor(rows, going_left), source, align=8)

    return types.void(reach, types.intp, types.intp, taken, types.intp, types.uint64, types.uint64), build
