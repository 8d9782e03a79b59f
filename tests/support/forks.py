"""Processes of the service that start at once, as forks of a template that has loaded it all.

A server's three processes spend some ten seconds of CPU on importing modules and loading kernels,
and the tests start about a hundred. A fork runs the same `__main__` with its own arguments,
environment and streams. It is the template's child, so it inherits no limits from its caller.
"""

import atexit
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import psutil

# Other variables may have been read as the template imported its modules.
READ_AFTER_IMPORT = ("CATTREE_", "AWS_", "PYTEST_")

_template_environment = None


def allow_forks():
    """Only the tests call this, so the benchmarks' servers always start afresh."""
    global _template_environment
    _template_environment = dict(os.environ)


def start(command, *, env, fresh=False, **options):
    """Like `subprocess.Popen`, but with a fork wherever one would behave the same."""
    if fresh or not _template_environment or _fixed(env) != _fixed(_template_environment):
        return subprocess.Popen(command, env=env, **options)
    return Fork(_template_address(), command, env=env, **options)


def _fixed(environment):
    return {
        name: value
        for name, value in environment.items()
        if name == "CATTREE_CACHE_DIR" or not name.startswith(READ_AFTER_IMPORT)
    }


@cache
def _template_address():
    folder = tempfile.mkdtemp(prefix="cattree-template-")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        template = subprocess.Popen(
            [sys.executable, "-m", "tests.support.template", str(listener.fileno())],
            cwd=Path(__file__).parents[2],
            env=_template_environment,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(template.communicate)  # It ends when its standard input does.
    return f"{folder}/socket"


class Fork(subprocess.Popen):
    """Keeps the pipes and signals of `Popen`, and asks the template to start the process."""

    def __init__(self, address, command, *, env=None, process_group=None, **options):
        self._address = address
        self._request = {
            "command": list(map(str, command)),
            "env": dict(os.environ if env is None else env),
            "cwd": str(options.get("cwd") or Path.cwd()),
            "group": os.getpgrp() if process_group is None else process_group,
        }
        self._ended = threading.Event()
        super().__init__(command, **options)

    def _execute_child(self, *arguments):
        pipes = arguments[10:16]  # Both ends of each standard stream.
        streams = [fd if fd != -1 else n for n, fd in enumerate([pipes[0], pipes[3], pipes[5]])]
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self._address)
            socket.send_fds(connection, [b"\n"], streams)
            connection.sendall(json.dumps(self._request).encode() + b"\n")
            answers = connection.makefile()
        self._close_pipe_fds(*pipes)
        self.pid = int(answers.readline())
        threading.Thread(target=self._await_status, args=(answers,), daemon=True).start()

    def _await_status(self, answers):
        with answers:
            self.returncode = int(answers.readline())
        self._ended.set()

    def poll(self):
        """A real child's end shows at once, so this waits for a status that is on its way."""
        try:
            is_running = psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            is_running = False
        self._ended.wait(0 if is_running else 10)
        return self.returncode

    def wait(self, timeout=None):
        if not self._ended.wait(timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode
