"""Starting a Python process that ends when its parent does, however the parent ends."""

import errno
import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cattree.errors import CattreeError
from cattree_service.problems import Problem, disk_full

logger = logging.getLogger(__name__)


def spawn(module: str, *arguments: str, stdout: int | None = None) -> subprocess.Popen[bytes]:
    # -P keeps files in the working folder from standing in for modules.
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, bufsize=0)


def follow_parent(
    on_gone: Callable[[], object], on_line: Callable[[bytes], object] = lambda line: None
) -> None:
    """In a spawned process, read the parent's pipe in a thread. The kernel closes it on death."""

    def follow() -> None:
        with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
            for line in pipe:
                on_line(line)
        on_gone()

    threading.Thread(target=follow, name="parent", daemon=True).start()


def become_child(niceness: int) -> int:
    """In a spawned process, give way to the parent. Returns the descriptor for messages to it."""
    # A signal to the whole process group is for the parent to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.nice(niceness)
    with suppress(OSError):  # If the container runs out of memory, this process goes first.
        Path("/proc/self/oom_score_adj").write_text("1000")
    # Whatever a library prints must not reach the parent as a message.
    descriptor = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return descriptor


def problem_of(error: Exception) -> Problem:
    """What a child reports to its parent for an error."""
    if isinstance(error, Problem | CattreeError):
        return Problem.of(error)
    if isinstance(error, MemoryError):
        return Problem("memory_limit_exceeded", "The work needed more memory than the server has.")
    if os.strerror(errno.ENOSPC) in str(error):  # Libraries pass on the system's error as text.
        return disk_full()
    logger.error("A task failed", exc_info=error)
    kind = type(error).__name__
    return Problem("internal_error", f"The work failed with {kind}. The server's log has more.")
