"""Changes to numba's compiler that save compile time."""

# numba ships no type annotations, so its base classes are `Any`.
# mypy: allow-subclassing-any

import gc
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class KernelCompiler(Compiler):
    """Pauses the garbage collector, which would scan the compiler's many objects over and over."""

    def compile_extra(self, function: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


class LargeKernelCompiler(KernelCompiler):
    """Unrolls no loop of unknown length. Where most are short, that only doubles the code."""

    def __init__(self, typing_context: Any, context: Any, _library: Any, *others: Any) -> None:
        library = _CompactLibrary(context.codegen(), "large kernel")
        library.enable_object_caching()
        super().__init__(typing_context, context, library, *others)


class _CompactLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = True
        options.slp_vectorization = options.loop_unrolling = options.loop_interleaving = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class InnerKernelCompiler(Compiler):
    """Stops at LLVM's intermediate code, for a function that only kernels call.

    numba makes machine code of every function together with all that it calls, so a function that
    is five calls deep would be optimised and translated six times.
    """

    def __init__(self, typing_context: Any, context: Any, _library: Any, *others: Any) -> None:
        library = _LinkOnlyLibrary(context.codegen(), "inner kernel")
        super().__init__(typing_context, context, library, *others)


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is linked into its callers, and never loaded by itself."""

    codegen = SimpleNamespace(set_env=lambda _name, _environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, _name: str) -> int:
        return 0
