"""The `cattree` command, run as a user runs it."""

import os
import subprocess

from tests.support import forks
from tests.support.server import PATIENCE, PROGRAM


def cattree(*arguments, env=None, fresh=False):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "CATTREE_CACHE_DIR" or not name.startswith("CATTREE_")
    }
    with forks.start(
        [PROGRAM, *map(str, arguments)],
        env=inherited | {name: str(value) for name, value in (env or {}).items()},
        fresh=fresh,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        process_group=0,
    ) as process:
        try:
            output, errors = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def output_of(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def error_of(result):
    """The one line that a failed command prints."""
    assert result.returncode == 1
    (sentence,) = result.stderr.splitlines()
    assert sentence.startswith("Error: ")
    return sentence
