"""numba settings and machine-level helpers that every kernel shares."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from llvmlite import ir
from numba.core import cgutils, event, types
from numba.extending import intrinsic as _intrinsic

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use in kernels. An unsigned index spares the test for a negative one.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]

# Kernels allocate nothing, so they need none of the reference counting that slows array calls.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk."""
    dispatcher = numba.njit(cache=True, **_OPTIONS)(function)
    if cache := getattr(dispatcher, "_cache", None):
        # Before it loads from disk, numba imports its whole compiler, and scipy with it. That
        # takes longer than most commands do, and kernels that allocate nothing need none of it.
        cache.load_overload = cache._load_overload
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return cast(Function, numba.njit(forceinline=True, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile a helper that is too rare or too long to inline."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], _intrinsic(function))


def address_of(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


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


@intrinsic
def strtod(_: Any, data: Any, position: Any) -> Any:
    """The C library's correctly rounded reading of the NUL-terminated number at `position`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        declared = ir.FunctionType(ir.DoubleType(), [cgutils.voidptr_t, cgutils.voidptr_t])
        function = cgutils.get_or_insert_function(builder.module, declared, "strtod")
        address = _address(context, builder, signature, arguments)
        return builder.call(function, [address, cgutils.voidptr_t(None)])

    return types.float64(data, position), emit


class _CompileNotice(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            logging.getLogger(__name__).warning("Compiling kernels; later runs reuse them")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
