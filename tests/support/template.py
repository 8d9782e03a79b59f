"""The process that `forks.py` forks: it loads the service once, and then takes requests."""

import gc
import json
import os
import pkgutil
import runpy
import select
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import SimpleNamespace

from setproctitle import setproctitle

import cattree_service
from cattree_service.jobs import processes
from tests.support.forks import Fork


def load_service():
    gc.disable()
    for module in pkgutil.walk_packages(cattree_service.__path__, "cattree_service."):
        if ".migrations." not in module.name:  # Alembic runs those.
            import_module(module.name)
    from cattree import warmup

    warmup.warm_prediction()
    warmup.warm_training()
    assert threading.active_count() == 1, "A fork would lack the other threads."
    gc.freeze()
    gc.enable()


def next_request(listener):
    """Returns in a new process for each connection. Exits when the tests do."""
    while select.select([listener, sys.stdin], [], [])[0] == [listener]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            return connection
        connection.close()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def fork_and_report(connection):
    """Returns the request in a fork. This process sends the fork's id, and later its status."""
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile() as lines:
        request = json.loads(lines.readline())
    pid = os.fork()
    for number, stream in enumerate(streams):
        if pid == 0:
            os.dup2(stream, number)
        os.close(stream)
    # In both processes, so that neither acts before the group is set. Its leader may have died.
    with suppress(OSError):
        os.setpgid(pid, request["group"])
    if pid == 0:
        connection.close()
        sys.stdout = os.fdopen(1, "w", closefd=False)  # The old object takes it to be seekable.
        return request
    with suppress(OSError):
        connection.sendall(b"%d\n" % pid)
        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def run(command, env, cwd, **_):
    """Runs a Python script, or the module that follows `python -m`."""
    setproctitle(" ".join(command))  # Tests find a process by its command line.
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    if command[0] == sys.executable:
        sys.argv = command[command.index("-m") + 1 :]
        sys.modules.pop(sys.argv[0], None)
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    listener = socket.socket(fileno=int(sys.argv[1]))
    # The processes that a fork starts are forks too.
    popen = partial(Fork, listener.getsockname())
    processes.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": popen})
    load_service()
    run(**fork_and_report(next_request(listener)))
