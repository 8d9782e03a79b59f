"""Calling a kernel many times with the same tables, at little cost for each call.

numba looks at the type of every array in every call, and then converts it. For a model's tables and
one row, that takes longer than the kernel. Here they are converted once, and passed by address.
"""

# numba ships no type annotations, so its decorators are untyped.
# mypy: allow-untyped-decorators

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numba
import numpy as np
from numba.core.datamodel import default_manager
from numba.extending import NativeValue, unbox

from cattree.runtime.jit import Array
from cattree.runtime.references import Reference


def bind(function: Any, tables: tuple[Any, ...], *examples: Any) -> Callable[..., Array]:
    """A kernel whose first argument is fixed as `tables`, a named tuple of arrays and integers.

    The other arguments must have the types of `examples`, which no call checks.
    """
    kinds = Reference(numba.typeof(tables)), *map(numba.typeof, examples)
    return partial(function.compile(kinds), _Address(tables))


class _Address(int):
    """Where a named tuple lies in the form that kernels use. It keeps that memory alive."""

    _kept: tuple[Any, ...]

    def __new__(cls, tables: tuple[Any, ...]) -> Self:
        words = np.array([word for field in tables for word in _words_of(field)], np.int64)
        address = super().__new__(cls, words.ctypes.data)
        address._kept = tables, words
        return address

    def __reduce__(self) -> tuple[Any, ...]:
        return _Address, self._kept[:1]  # A copy's arrays lie elsewhere.


def _words_of(field: Any) -> list[int]:
    if type(field) is int:
        return [field]
    parts = {
        "meminfo": [0],  # With no owner, numba counts no references to the array.
        "parent": [0],
        "nitems": [field.size],
        "itemsize": [field.itemsize],
        "data": [field.ctypes.data],
        "shape": field.shape,
        "strides": field.strides,
    }
    return [word for name in default_manager[numba.typeof(field)]._fields for word in parts[name]]


@unbox(Reference)
def _from_address(_: Any, address: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.pyapi.long_as_voidptr(address))
