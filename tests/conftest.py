import gc
import os
import signal
from pathlib import Path

import pytest

from tests.support.forks import allow_forks
from tests.support.server import Server

pytest_plugins = ["tests.support.fixtures", "tests.support.schedule"]

# Tests start hundreds of processes, and without bytecode each would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell's background jobs ignore SIGINT, and the tests of Ctrl-C would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection():
    gc.disable()


def pytest_collection_finish():
    # The libraries' objects live for good, and the collector would walk them again and again.
    gc.freeze()
    gc.enable()
    allow_forks()  # Only now, as some libraries set variables when a test file imports them.


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with default settings for all tests, so give each model a name of its own."""
    with Server(tmp_path_factory.mktemp("shared-server")) as running:
        yield running


@pytest.fixture(scope="session")
def test_data():
    """The folder of third-party tables, which are not in the repository."""
    folder = os.environ.get("CATTREE_TEST_DATA")
    if not folder:
        pytest.skip("CATTREE_TEST_DATA does not name the folder of real tables")
    return Path(folder)
