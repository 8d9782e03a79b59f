"""Fixtures that skip where a program is missing, and the option that forbids that."""

import pytest

from tests.support.postgres import running_postgres
from tests.support.s3 import running_s3


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with running_s3() as server:
        yield server


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("no_skips") and reporter.stats.get("skipped"):
        reporter.write_line("\n--no-skips: the skipped tests fail this run", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
