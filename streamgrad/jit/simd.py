"""Sixteen float32 values as one, for kernels. LLVM maps them onto the processor's own vectors.

A row is too short for the loops that LLVM vectorises by itself: most of it would fall in their
scalar remainders. Nothing here checks bounds, so arrays need `VECTOR_FLOATS` elements to spare.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from streamgrad.jit.decorators import intrinsic
from streamgrad.jit.intrinsics import address_of, repeated

VECTOR_FLOATS = 16
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, VECTOR_FLOATS)


class _Vector(types.Type):
    def __init__(self, floats: int) -> None:
        self.floats = floats
        super().__init__(f"vector{floats}")


@register_model(_Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Any) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.floats))


_TYPE = _Vector(VECTOR_FLOATS)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT, len(order)), order)
    )


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any, count: int) -> Any:
    address = address_of(context, builder, array_type, array, at)
    return builder.bitcast(
        address, ir.VectorType(context.get_data_type(array_type.dtype), count).as_pointer()
    )


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    declared = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(
        builder.module, declared, f"llvm.{name}.v{result.count}f32"
    )
    return builder.call(function, arguments)


def _on_lanes(emit_vectors: Callable[..., Any], *operands: Any) -> Any:
    """An operand that is a scalar counts for every lane."""
    result = next(kind for kind in operands if isinstance(kind, _Vector))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if kind == result
            else repeated(builder, context.cast(builder, value, kind, types.float32), result.floats)
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return emit_vectors(builder, *vectors)

    return result(*operands), emit


def _lanewise(emit_vectors: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    return intrinsic(lambda _, left, right: _on_lanes(emit_vectors, left, right))


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return _on_lanes(
        lambda builder, *abc: _call(builder, "fmuladd", abc[0].type, list(abc)), a, b, c
    )


def _define(python_operator: Any, operation: Callable[..., Any]) -> None:
    def implement(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, _Vector) or isinstance(right, _Vector) else None

    overload(python_operator, strict=False, jit_options={"forceinline": True})(implement)


_define(operator.add, _lanewise(lambda builder, a, b: builder.fadd(a, b)))
_define(operator.sub, _lanewise(lambda builder, a, b: builder.fsub(a, b)))
_define(operator.mul, _lanewise(lambda builder, a, b: builder.fmul(a, b)))
_define(operator.truediv, _lanewise(lambda builder, a, b: builder.fdiv(a, b)))
least = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
most = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
if_positive = _lanewise(  # the second where the first is, and else 0
    lambda builder, a, b: builder.select(
        builder.fcmp_ordered(">", a, a.type(None)), b, a.type(None)
    )
)
over_root = _lanewise(lambda builder, a, b: builder.fdiv(a, _call(builder, "sqrt", b.type, [b])))


@intrinsic
def total_of(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Halved in a fixed order, so that every processor gives the same sum.
        vector, width = arguments[0], lanes.floats
        while width := width // 2:
            halves = (
                _shuffle(builder, vector, vector, list(range(at, at + width))) for at in (0, width)
            )
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, _INT(0))

    return types.float32(lanes), emit


@intrinsic
def load_first(_: Any, array: Any, at: Any, count: Any) -> Any:
    """`count` float64 values from `at`, and zeros in any further lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = builder.load(
            _pointer(context, builder, array, arguments[0], arguments[1], VECTOR_FLOATS), align=8
        )
        positions = ir.Constant(ir.VectorType(_INT, VECTOR_FLOATS), list(range(VECTOR_FLOATS)))
        counted = builder.icmp_signed(
            "<", positions, repeated(builder, builder.trunc(arguments[2], _INT), VECTOR_FLOATS)
        )
        return builder.select(counted, builder.fptrunc(wide, _VECTOR), _VECTOR(None))

    return _TYPE(array, types.int64, types.int64), emit


def _loader(width: int) -> Callable[..., Any]:
    def load(_: Any, array: Any, record: Any) -> Any:
        result = types.containers.UniTuple(_TYPE, width)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            at = builder.mul(arguments[1], arguments[1].type(width))
            mixed = builder.load(
                _pointer(context, builder, array, arguments[0], at, width * VECTOR_FLOATS), align=4
            )
            orders = (list(range(first, width * VECTOR_FLOATS, width)) for first in range(width))
            return context.make_tuple(
                builder, result, [_shuffle(builder, mixed, mixed, o) for o in orders]
            )

        return result(array, types.int64), emit

    return intrinsic(load)


# The columns of `VECTOR_FLOATS` records of 1, 2 or 4 floats, from a record on.
load_singles, load_pairs, load_fours = map(_loader, (1, 2, 4))


@intrinsic
def store(_: Any, array: Any, record: Any, columns: Any) -> Any:
    """The reverse of a load: `columns` is a tuple of 1, 2 or 4."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, width = cgutils.unpack_tuple(builder, arguments[2]), len(columns)
        while len(parts) > 1:
            whole = list(range(2 * parts[0].type.count))
            parts = [
                _shuffle(builder, parts[at], parts[at + 1], whole) for at in range(0, len(parts), 2)
            ]
        order = [
            column * VECTOR_FLOATS + lane
            for lane in range(VECTOR_FLOATS)
            for column in range(width)
        ]
        at = builder.mul(arguments[1], arguments[1].type(width))
        target = _pointer(context, builder, array, arguments[0], at, width * VECTOR_FLOATS)
        builder.store(_shuffle(builder, parts[0], parts[0], order), target, align=4)

    return types.void(array, types.int64, columns), emit


def _mover(width: int, adds: bool) -> Callable[..., Any]:
    def move(_: Any, source: Any, source_record: Any, target: Any, target_record: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            origin, destination = (
                _pointer(
                    context, builder, source, array, builder.mul(record, record.type(width)), width
                )
                for array, record in (arguments[:2], arguments[2:])
            )
            moved = builder.load(origin, align=4)
            if adds:
                moved = builder.fadd(moved, builder.load(destination, align=4))
            builder.store(moved, destination, align=4)

        return types.void(source, types.int64, target, types.int64), emit

    return intrinsic(move)


# One record of four floats, in one instruction.
copy_four, add_four = _mover(4, adds=False), _mover(4, adds=True)


def _plain(floats: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def load(_: Any, array: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_pointer(context, builder, array, *arguments, floats), align=4)  # type: ignore[call-arg]

        return _Vector(floats)(array, types.int64), emit

    def zeros(_: Any) -> Any:
        return _Vector(floats)(), lambda *_: ir.VectorType(_FLOAT, floats)(None)

    return intrinsic(load), intrinsic(zeros)


# Floats that lie side by side, from a flat index on.
(load_eight, eight_zeros), (load_vector, zero_vector) = _plain(8), _plain(VECTOR_FLOATS)


@intrinsic
def save(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target = _pointer(context, builder, array, arguments[0], arguments[1], lanes.floats)
        builder.store(arguments[2], target, align=4)

    return types.void(array, types.int64, lanes), emit


@intrinsic
def transpose_eight(
    _: Any, source: Any, at: Any, stride: Any, target: Any, to: Any, to_stride: Any
) -> Any:
    """Eight rows of eight floats, which lie `stride` apart from a flat index on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def rows(array: Any, first: Any, step: Any) -> list[Any]:
            places = (builder.add(first, builder.mul(step, step.type(row))) for row in range(8))
            return [_pointer(context, builder, source, array, place, 8) for place in places]

        parts = [builder.load(row, align=4) for row in rows(*arguments[:3])]
        for size in (1, 2, 4):  # swap the corners of squares of 2, 4 and 8
            low = [lane if not lane & size else 8 + lane - size for lane in range(8)]
            high = [lane + size if not lane & size else 8 + lane for lane in range(8)]
            for row in (row for row in range(8) if not row & size):
                pair = parts[row], parts[row + size]
                parts[row], parts[row + size] = (
                    _shuffle(builder, *pair, order) for order in (low, high)
                )
        for part, row in zip(parts, rows(*arguments[3:]), strict=True):
            builder.store(part, row, align=4)

    whole = types.int64
    return types.void(source, whole, whole, target, whole, whole), emit
