"""Compiled kernels on disk, each in a file named after all that its machine code depends on.

numba's own cache misses an edit to a callee in another file, goes stale when the source is copied,
and fails for good on a truncated file. Its index can also mix up the entries of two processes.
"""

# numba ships no type annotations, so its base classes are `Any`.
# mypy: allow-subclassing-any

import hashlib
import logging
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

if sys.platform != "win32":
    import fcntl

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (cattree[\w.]+) import", re.MULTILINE)
_RUNTIME = "cattree.runtime."
_JIT = "cattree.runtime.jit"
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger("cattree")
_listeners: list[Callable[[bool], object]] = []
_reserved: list[Path] = []  # more than one while a kernel compiles a kernel that it calls


def on_compiling(listener: Callable[[bool], object]) -> None:
    """Call `listener(True)` when a kernel is not cached, and `listener(False)` once it is ready."""
    _listeners.append(listener)


class KernelCache(NullCache):
    """Takes the place of a numba dispatcher's cache. A folder that is read-only is still read."""

    def __init__(self, function: Callable[..., Any], context: Any) -> None:
        self._name, self._context = function.__qualname__, context
        self._folder = _cache_root() / _source_key(function.__module__)

    @contextmanager
    def reserve(self, signature: Any) -> Iterator[None]:
        """If a kernel is not cached, make other processes wait for it and not compile it too."""
        path = self._path(signature)
        with ExitStack() as on_exit:
            if _read(path) is None:
                on_exit.enter_context(_announced(path))
                with suppress(OSError):  # Without the lock, work is at worst done twice.
                    self._folder.mkdir(parents=True, exist_ok=True)
                    on_exit.enter_context(_locked(path.with_name(f"{path.name}.lock")))
            yield

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature)
        pickled = _read(path)
        if pickled is None:
            if os.access(path, os.R_OK):
                _log.warning("The cached kernel %s is damaged, so it is compiled again.", path)
            return None
        # numba's own cache sets up the whole compiler here, which takes a second.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(pickled))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"Kernel {self._name} holds an address, so it cannot be cached.")
        pickled = dumps(compiled._reduce())
        draft = self._folder / f"{uuid.uuid4().hex}.part"
        with suppress(OSError):  # On a full or read-only disk the kernel still runs.
            try:
                draft.write_bytes(hashlib.sha256(pickled).digest() + pickled)
                draft.replace(self._path(signature))
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any) -> Path:
        variant = repr((signature, self._context.codegen().magic_tuple()))
        return self._folder / f"{self._name}-{hashlib.sha256(variant.encode()).hexdigest()[:16]}"


def _read(path: Path) -> bytes | None:
    """None if the file is absent or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return pickled if hashlib.sha256(pickled).digest() == checksum else None


@contextmanager
def _announced(path: Path) -> Iterator[None]:
    listeners = [] if _reserved else list(_listeners)
    _reserved.append(path)
    try:
        for listener in listeners:
            listener(True)
        yield
    finally:
        _reserved.pop()
        for listener in listeners:
            listener(False)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system releases the lock of a process that dies."""
    if sys.platform == "win32":
        yield
        return
    with path.open("wb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A process forked meanwhile would keep it.
            with suppress(OSError):
                path.unlink()


@cache
def _cache_root() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folder = Path(os.environ.get("CATTREE_CACHE_DIR") or Path(user_cache, "cattree"))
    # The tilde stays when the user has no home. Nothing can be read or written under os.devnull.
    return Path(os.devnull) if folder.is_relative_to("~") else folder.absolute()


@cache
def _source_key(module: str) -> str:
    """A hash of a module that defines or imports kernels, and of those that it imports."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_text("utf-8") if path.exists() else ""
    imported = _IMPORT.findall(source)
    if not module.startswith(_RUNTIME) and _JIT not in imported:
        return ""
    compiler = numba.__version__, sys.implementation.cache_tag, numba.config.BOUNDSCHECK
    parts = [module, source, *map(_source_key, imported), repr(compiler)]
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:16]
