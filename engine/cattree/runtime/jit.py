"""Compiles kernels with numba."""

# numba ships no type annotations, so its base classes are `Any`.
# mypy: allow-subclassing-any

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from numpy.typing import NDArray

from cattree.runtime.compilers import InnerKernelCompiler, KernelCompiler, LargeKernelCompiler
from cattree.runtime.kernel_cache import KernelCache

Array = NDArray[Any]
Record = Any  # one element of a structured array, whose fields numba reads as attributes

# numba compiles a kernel anew for each width of integer. This gives it one.
as_int = cast(Callable[[Any], int], np.int64)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """A compiled function that allocates nothing, which spares it all reference counting."""
    return cast(_Function, _Kernel(function, allocates=False))


def large_kernel(function: _Function) -> _Function:
    """A `kernel` with so many loops that compile time matters more than their last few percent."""
    return cast(_Function, _Kernel(function, allocates=False, compiler=LargeKernelCompiler))


def allocating_kernel(function: _Function) -> _Function:
    """A compiled function that may make arrays."""
    return cast(_Function, _Kernel(function, allocates=True))


def inner_kernel(function: _Function) -> _Function:
    """A kernel that only kernels call, which makes it much quicker to compile."""
    return cast(_Function, _InnerKernel(function, is_inlined=False))


def inlined(function: _Function) -> _Function:
    """An inner kernel that is copied into its callers."""
    return cast(_Function, _InnerKernel(function, is_inlined=True))


def expanded(function: _Function) -> _Function:
    """Source that numba pastes into its callers. Unlike a kernel, it may return a slice."""
    return cast(_Function, numba.njit(inline="always")(function))


def with_first(function: Any, *fixed: Any) -> Callable[..., Any]:
    """A kernel with its first arguments fixed. The others must keep the types of the first call.

    numba would look at the type of every array in every call, which for one row is slower than
    the kernel.
    """
    entry = None

    def call(*others: Any) -> Any:
        nonlocal entry
        entry = entry or function.compile(tuple(map(numba.typeof, (*fixed, *others))))
        return entry(*fixed, *others)

    return call


class _Kernel(CPUDispatcher):
    def __init__(
        self, function: Callable[..., Any], *, allocates: bool, compiler: type = KernelCompiler
    ) -> None:
        options = {**_OPTIONS, "_nrt": allocates, "forceinline": False}
        super().__init__(function, {}, options, pipeline_class=compiler)
        self._cache = KernelCache(function, self.targetctx)

    def compile(self, signature: Any) -> Any:
        if signature in self.overloads:  # Do not wait while another thread compiles.
            return self.overloads[signature].entry_point
        # numba's lock comes first, so that no two processes can wait for each other.
        with global_compiler_lock, self._cache.reserve(signature):
            return super().compile(signature)


class _InnerKernel(CPUDispatcher):
    def __init__(self, function: Callable[..., Any], *, is_inlined: bool) -> None:
        # An option that is left out is inherited from the first caller.
        options = {**_OPTIONS, "_nrt": False, "forceinline": is_inlined, "no_cpython_wrapper": True}
        super().__init__(function, {}, options, pipeline_class=InnerKernelCompiler)

    def get_call_template(self, kinds: Any, named: Any) -> Any:
        """numba would compile the function again for each constant that it is called with."""
        return super().get_call_template([*map(unliteral, kinds)], named)
