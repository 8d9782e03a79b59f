"""Compiled kernels are kept on disk, shared between processes, and compiled again if damaged."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cattree.runtime import kernel_cache
from cattree.runtime.jit import kernel

# Each process waits, once it has found the cache empty, until the test lets it go on.
COMPILING_PROCESS = """
from cattree.runtime.jit import kernel
from cattree.runtime.kernel_cache import on_compiling

@kernel
def double(number):
    return 2 * number

on_compiling(lambda is_compiling: is_compiling and input("missed\\n"))
print(double(21), len(double.stats.cache_misses))
"""


def double(number):
    return 2 * number


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_cache_root", lambda: tmp_path)
    return tmp_path


def is_compiled_anew():
    """As in a new process, which knows only what is on disk."""
    fresh = kernel(double)
    assert fresh(21) == 42
    return bool(fresh.stats.cache_misses)


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
def test_a_truncated_kernel_is_compiled_again_with_one_line_in_the_log(folder, caplog, kept):
    assert is_compiled_anew()
    (path,) = folder.iterdir()
    os.truncate(path, int(kept * path.stat().st_size))
    assert is_compiled_anew()
    assert not is_compiled_anew()
    (line,) = caplog.messages
    assert f"{path} is damaged" in line


def test_listeners_hear_of_compiling_and_not_of_loading(folder, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_listeners", [])
    kernel_cache.on_compiling((heard := []).append)
    assert [is_compiled_anew(), is_compiled_anew()] == [True, False]
    assert heard == [True, False]


def test_a_read_only_cache_is_read_and_what_it_lacks_still_runs(folder, monkeypatch):
    assert is_compiled_anew()
    before, open_path = list(folder.iterdir()), Path.open

    def open_read_only(path, mode="r", *others, **named):
        """Permissions would not bind root, which the tests may run as."""
        if "w" in mode:
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return open_path(path, mode, *others, **named)

    monkeypatch.setattr(Path, "open", open_read_only)
    assert not is_compiled_anew()
    assert kernel(double)(0.25) == 0.5
    assert list(folder.iterdir()) == before


def test_of_two_processes_that_lack_a_kernel_one_compiles_it(tmp_path):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    options["env"] = {**os.environ, "CATTREE_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-u", "-c", COMPILING_PROCESS]
    with subprocess.Popen(command, **options) as one, subprocess.Popen(command, **options) as other:
        assert [process.stdout.readline() for process in (one, other)] == ["missed\n"] * 2
        for process in (one, other):
            print(file=process.stdin, flush=True)
        assert sorted(process.stdout.read() for process in (one, other)) == ["42 0\n", "42 1\n"]
    assert len(list(tmp_path.iterdir())) == 1
