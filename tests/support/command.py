"""The `cattree` command, run as a user runs it."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.server import PATIENCE

PROGRAM = Path(sys.executable).with_name("cattree")


def cattree(*arguments, env=None):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "CATTREE_CACHE_DIR" or not name.startswith("CATTREE_")
    }
    return subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=inherited | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )


def output_of(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def error_of(result):
    """The one line that a failed command prints."""
    assert result.returncode == 1
    (sentence,) = result.stderr.splitlines()
    assert sentence.startswith("Error: ")
    return sentence
