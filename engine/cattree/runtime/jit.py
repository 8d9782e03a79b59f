"""Compiles kernels with numba, and keeps the machine code between runs."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any  # one element of a structured array, whose fields numba reads as attributes

# numba compiles a kernel anew for each width of integer and for each literal. This gives it one.
as_int = cast(Callable[[Any], int], np.int64)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (cattree[\w.]+) import", re.MULTILINE)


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
    # numba reads this setting as it decorates. It is put back for the caller's own kernels.
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_root() / _source_key(function.__module__))
    try:
        compile_lazily = numba.njit(
            cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options
        )
        return cast(_Function, compile_lazily(function))
    finally:
        numba.config.CACHE_DIR = previous


@cache
def _cache_root() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder = Path(os.environ.get("CATTREE_CACHE_DIR") or Path(user_cache, "cattree"))
    try:
        if not folder.is_relative_to("~"):  # the tilde stays when the user has no home
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    except OSError:
        pass
    private = tempfile.mkdtemp(prefix="cattree-kernels-")
    atexit.register(shutil.rmtree, private, ignore_errors=True)
    return Path(private)


@cache
def _source_key(module: str) -> str:
    """A hash of a module and the kernels that it imports, as numba misses edits to other files."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text("utf-8") if path.exists() else ""
    if "from cattree.runtime.jit import" not in source:
        return ""
    imported = [_source_key(name) for name in _IMPORT.findall(source)]
    parts = [source, *imported, numba.__version__, str(numba.config.BOUNDSCHECK)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
