"""Finding and starting the programs that tests run on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest


def find_program(name, *folders):
    """The program's path. Skips the test if it is not installed."""
    path = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def running(command, log, *, stop=subprocess.Popen.kill, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options
        )
    try:
        yield process
    finally:
        stop(process)
        process.wait()
