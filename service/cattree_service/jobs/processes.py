"""Starting a Python process that ends when its parent does, however the parent ends."""

import subprocess
import sys
import threading
from collections.abc import Callable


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
