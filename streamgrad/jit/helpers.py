"""Compiles functions that only kernels call.

numba would optimise each one, with all its callees, and make machine code of it that never runs.
Leaving both to the kernel that links it in takes a fraction of the time.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

from numba.core import codegen, compiler, registry


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is only ever linked into another library."""

    is_inlined = False
    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not (self.is_inlined or function.is_declaration or function.linkage):
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Compiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.is_inlined = self.state.flags.forceinline
        return super().compile_extra(function)


class Helper(registry.CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        options |= {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        super().__init__(function, {}, options, _Compiler)

    def _insert(self, *_: Any, **__: Any) -> None:
        """There is no machine code for Python to call."""

    def _compile_for_args(self, *_: Any) -> NoReturn:
        raise TypeError(f"only a kernel can call {self.py_func.__name__}")
