"""Compiles kernels with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from cattree.runtime.kernel_cache import KernelCache

Array = NDArray[Any]
Record = Any  # one element of a structured array, whose fields numba reads as attributes

# numba compiles a kernel anew for each width of integer and for each literal. This gives it one.
as_int = cast(Callable[[Any], int], np.int64)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """A compiled function that allocates nothing, which spares it all reference counting."""
    return _compile(function, _nrt=False)


def inner_kernel(function: _Function) -> _Function:
    """A kernel that only kernels call. Leaving out its entry from Python saves compile time."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def inlined(function: _Function) -> _Function:
    """An inner kernel that is copied into its callers."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True)


def expanded(function: _Function) -> _Function:
    """Source that numba pastes into its callers, for a step of a long kernel.

    A call would have all that the step calls optimised once more, and could not return a slice.
    """
    return _compile(function, inline="always")


def allocating_kernel(function: _Function) -> _Function:
    """A compiled function that may make arrays."""
    return _compile(function, _nrt=True)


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


def _compile(function: _Function, **options: bool | str) -> _Function:
    compile_lazily = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    dispatcher = compile_lazily(function)
    dispatcher._cache = KernelCache(function)
    return cast(_Function, dispatcher)
