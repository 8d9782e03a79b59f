"""The order in which the test files start, and the sample of tests that `--fast` runs."""

import pytest

# Longest first, so that no process is left with a long file at the end. `--fast` leaves them out.
SLOW_FILES = [
    "tests/deployment/test_replicas.py",
    "tests/service/test_outages.py",
    "tests/service/test_schema.py",
    "tests/pages/test_reference.py",
    "tests/service/test_recovery.py",
    "tests/service/test_job_limits.py",
    "tests/service/test_databases.py",
    "tests/service/test_storage.py",
    "tests/deployment/test_install.py",
    "tests/service/test_limits.py",
    "tests/client/test_commands.py",
    "tests/service/test_batches.py",
    "tests/data/test_sklearn.py",
    "tests/data/test_every_source.py",
    "tests/test_readme.py",
    "tests/deployment/test_backup.py",
    "tests/deployment/test_checkout.py",
    "tests/service/test_heavy_requests.py",
    "tests/service/test_slow_clients.py",
    "tests/service/test_scheduling.py",
    "tests/service/test_registry.py",
    "tests/data/test_over_http.py",
    "tests/service/test_promotion.py",
    "tests/engine/test_comparison.py",
    "tests/client/test_intervals_over_http.py",
    "tests/client/test_transfer.py",
    "tests/service/test_comparing.py",
    "tests/service/test_stored_forms.py",
    "tests/service/test_examples.py",
    "tests/service/test_starting.py",
    "tests/service/test_live_drift.py",
    "tests/client/test_predict_without_workers.py",
]
SLOW_FIXTURES = {"browser", "postgres", "s3", "test_data"}


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="run a quick sample of the tests")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("fast"):
        sample = _sample(items)
        config.hook.pytest_deselected(items=list(set(items) - set(sample)))
        items[:] = sample
    ranks = {file: rank for rank, file in enumerate(SLOW_FILES)}
    items.sort(key=lambda item: ranks.get(_file_of(item), len(ranks)))


def _sample(items):
    """The first and the last case of each test that is not slow."""
    first, last = {}, {}
    for item in items:
        if _file_of(item) not in SLOW_FILES and SLOW_FIXTURES.isdisjoint(item.fixturenames):
            test = item.nodeid.partition("[")[0]
            first.setdefault(test, item)
            last[test] = item
    chosen = {*first.values(), *last.values()}
    return [item for item in items if item in chosen]


def _file_of(item):
    return item.nodeid.partition("::")[0]
