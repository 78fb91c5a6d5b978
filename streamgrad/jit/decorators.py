"""How functions become kernels."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.core import event
from numba.extending import intrinsic as _intrinsic
from numba.extending import overload

from streamgrad.jit.cache import KernelCache
from streamgrad.jit.helpers import Helper

Array = npt.NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
# Casts for use in kernels. An unsigned index spares the test for a negative one.
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]
# Kernels allocate nothing, so they need none of the reference counting that slows array calls.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return cast(Function, Helper(function, forceinline=True, **_OPTIONS))


def subroutine(function: Function) -> Function:
    """Compile a helper that is too rare or too long to inline."""
    return cast(Function, Helper(function, forceinline=False, **_OPTIONS))  # else it is inherited


def implements(generic: Callable[..., Any], owner: type) -> Callable[[Function], Function]:
    """Inline this for `generic`, where a kernel calls that with an `owner`, a NamedTuple, first."""

    def register(function: Function) -> Function:
        def choose(first: Any, *_: Any) -> Function | None:
            return function if getattr(first, "instance_class", None) is owner else None

        overload(generic, strict=False, jit_options=_OPTIONS | {"forceinline": True})(choose)
        return function

    return register


def entry_point(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """A kernel's machine code for arguments like these. Calling it spares typing each of them."""
    return function.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[attr-defined,no-any-return]


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], _intrinsic(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            logging.getLogger(__name__).warning("Compiling kernels; later runs reuse them")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
