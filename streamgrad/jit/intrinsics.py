"""Machine-level helpers that kernels share."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba.core import cgutils, types

from streamgrad.jit.decorators import Array, inlined, intrinsic

Number = TypeVar("Number", int, float)

MASK_BYTES = 64
WEIGHED_BYTES = 16


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def repeated(builder: Any, scalar: Any, count: int) -> Any:
    int32 = ir.IntType(32)
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, int32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(int32, count)([0] * count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return address_of(context, builder, signature.args[0], arguments[0], index)


@intrinsic
def _load_word(_: Any, data: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, ir.IntType(64).as_pointer()), align=1)

    return types.int64(data, position), emit


@inlined
def load_word(data: Array, position: int) -> int:
    """Eight bytes, little-endian. Buffers are padded so that this may pass a value's end."""
    data[position + 7]  # free, except under NUMBA_BOUNDSCHECK, where it checks the load
    return _load_word(data, position)  # type: ignore[no-any-return]


@intrinsic
def _store_word(_: Any, data: Any, position: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, ir.IntType(64).as_pointer()), 1)

    return types.void(data, position, types.int64), emit


@inlined
def store_word(data: Array, position: int, word: int) -> None:
    data[position + 7]  # as in `load_word`
    _store_word(data, position, word)


@inlined
def copy_bytes(source: Array, start: int, length: int, target: Array, position: int) -> int:
    """Give the position after them. Whole words are copied, so both buffers need 7 to spare."""
    for done in range(0, length, 8):
        store_word(target, position + done, load_word(source, start + done))
    return position + length


@intrinsic
def _bytes_within(_: Any, data: Any, position: Any, low: Any, high: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), MASK_BYTES)
        address = _address(context, builder, signature, arguments)
        found = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
        least, most = (
            repeated(builder, builder.trunc(bound, vector.element), MASK_BYTES)
            for bound in arguments[2:]
        )
        is_within = builder.icmp_unsigned("<=", builder.sub(found, least), builder.sub(most, least))
        return builder.bitcast(is_within, ir.IntType(MASK_BYTES))

    return types.int64(data, position, types.int64, types.int64), emit


@inlined
def bytes_within(data: Array, position: int, low: int, high: int) -> int:
    """A bit for each of the next `MASK_BYTES` bytes: whether it lies from `low` to `high`."""
    data[position + MASK_BYTES - 1]  # as in `load_word`
    return _bytes_within(data, position, low, high)  # type: ignore[no-any-return]


@intrinsic
def _weigh_bytes(_: Any, data: Any, position: Any, bits: Any, factors: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(size), WEIGHED_BYTES) for size in (8, 64))
        found, weights = (
            builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
            for address, vector in (
                (address_of(context, builder, data, *arguments[:2]), narrow),
                (address_of(context, builder, factors, *arguments[3:]), wide),
            )
        )
        set_bits = repeated(builder, builder.trunc(arguments[2], narrow.element), WEIGHED_BYTES)
        products = builder.mul(builder.zext(builder.or_(found, set_bits), wide), weights)
        declared, name = ir.FunctionType(wide.element, [wide]), f"add.v{WEIGHED_BYTES}i64"
        add = cgutils.get_or_insert_function(builder.module, declared, f"llvm.vector.reduce.{name}")
        return builder.call(add, [products])

    return types.int64(data, types.int64, types.int64, factors, types.int64), emit


@inlined
def weigh_bytes(data: Array, position: int, bits: int, factors: Array, first: int) -> int:
    """The sum of the next `WEIGHED_BYTES` bytes, each with `bits` set and times its factor."""
    data[position + WEIGHED_BYTES - 1]  # as in `load_word`
    return _weigh_bytes(data, position, bits, factors, first)  # type: ignore[no-any-return]


@intrinsic
def _choose(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = types.float64 if types.float64 in (if_true, if_false) else types.int64
    return kind(types.boolean, kind, kind), emit


# `a if condition else b` with no branch, for a condition that the processor cannot predict.
choose: Callable[[Any, Number, Number], Number] = _choose


@intrinsic
def _fused(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


fused: Callable[[float, float, float], float] = _fused  # a * b + c, rounded once


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the element at a flat index into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature, arguments), cgutils.voidptr_t
        )
        int32 = ir.IntType(32)
        declared = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(array, index), emit


def _bit_cast(source: Any, target: Any) -> Callable[..., Any]:
    def reinterpret(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), emit

    return intrinsic(reinterpret)


float_from_bits = _bit_cast(types.int64, types.float64)
float32_from_bits = _bit_cast(types.int32, types.float32)
bits_of_float = _bit_cast(types.float64, types.int64)


@intrinsic
def shift_right(_: Any, value: Any, count: Any) -> Any:
    """Shift in zeros. Hashes stay int64 because numba turns int64 with uint64 into floats."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(*arguments)

    return types.int64(types.int64, types.int64), emit


@intrinsic
def trailing_zeros(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@inlined
def without_lowest(mask: int) -> int:
    """The mask without the lowest bit that is set."""
    return mask & mask - 1


@intrinsic
def strtod(_: Any, data: Any, position: Any, length: Any) -> Any:
    """The C library's correctly rounded reading of a number. Other threads may share `data`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def call(name: str, result: Any, *given: Any) -> Any:
            declared = ir.FunctionType(result, [argument.type for argument in given])
            return builder.call(
                cgutils.get_or_insert_function(builder.module, declared, name), given
            )

        address = _address(context, builder, signature, arguments)
        copy = call("strndup", cgutils.voidptr_t, address, arguments[2])
        # A host program may have set a locale that writes numbers with a comma.
        name, nothing = context.insert_const_string(builder.module, "C"), cgutils.voidptr_t(None)
        locale = call("newlocale", cgutils.voidptr_t, ir.IntType(32)(0), name, nothing)
        number = call("strtod_l", ir.DoubleType(), copy, nothing, locale)
        call("freelocale", ir.VoidType(), locale)
        call("free", ir.VoidType(), copy)
        return number

    return types.float64(data, position, types.int64), emit


@inlined
def low_half(word: int) -> int:
    """As a signed number of 32 bits."""
    return ((word + 2**31) & 0xFFFFFFFF) - 2**31
