"""Servers that tests share, and the option that forbids skipping one that is not installed."""

import pytest

from tests.support.churn import churn_rows
from tests.support.postgres import running_postgres
from tests.support.s3 import running_s3
from tests.support.server import Server


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with running_s3() as server:
        yield server


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A server with keys, a path prefix, a low limit on rows, and a model named churn."""
    with Server(
        tmp_path_factory.mktemp("guarded"),
        api_keys="first-api-key, second-api-key",
        predict_keys="the-predict-key",
        root_path="/ml/trees",
        max_prediction_rows=100,
    ) as server:
        server.http.headers["X-API-Key"] = "first-api-key"
        server.train("churn", churn_rows())
        yield server


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return  # pytest-xdist passes each worker's reports on to the main process.
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("no_skips") and reporter.stats.get("skipped"):
        reporter.write_line("\n--no-skips: the skipped tests fail this run", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
