"""Compiled kernels on disk, each in a file named after all that its machine code depends on.

numba's own cache misses an edit to a callee in another file, goes stale when the source is copied,
and fails for good on a truncated file. Its index can also mix up the entries of two processes.
"""

# numba ships no type annotations, so its base classes are `Any`.
# mypy: allow-subclassing-any

import atexit
import hashlib
import logging
import os
import pickle
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (cattree[\w.]+) import", re.MULTILINE)
_JIT = "cattree.runtime.jit"
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger("cattree")


class KernelCache(NullCache):
    """Takes the place of a numba dispatcher's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__qualname__
        self._folder = _cache_root() / _source_key(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        path = self._path(signature, context.codegen())
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(pickled).digest() != checksum:
            _log.warning("The cached kernel %s is damaged, so it is compiled again.", path)
            return None
        return CompileResult._rebuild(context, *pickle.loads(pickled))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"Kernel {self._name} holds an address, so it cannot be cached.")
        pickled = dumps(compiled._reduce())
        draft = self._folder / f"{uuid.uuid4().hex}.part"
        with suppress(OSError):  # On a full disk the kernel still runs.
            try:
                self._folder.mkdir(exist_ok=True)
                draft.write_bytes(hashlib.sha256(pickled).digest() + pickled)
                draft.replace(self._path(signature, compiled.codegen))
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        variant = repr((signature, codegen.magic_tuple()))
        return self._folder / f"{self._name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}"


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
    """A hash of a module that defines or imports kernels, and of those that it imports."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text("utf-8") if path.exists() else ""
    imported = _IMPORT.findall(source)
    if module != _JIT and _JIT not in imported:
        return ""
    compiler = numba.__version__, sys.implementation.cache_tag, numba.config.BOUNDSCHECK
    parts = [module, source, *map(_source_key, imported), repr(compiler)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
