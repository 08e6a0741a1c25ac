"""`--no-skips`, for CI: a test that skips has failed. Tests that need PostgreSQL are left to the run on it."""

import os

import pytest


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail on any skipped test")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--no-skips") and not os.environ.get("REACH_TEST_DATABASE_URL"):
        config.hook.pytest_deselected(items=[item for item in items if "postgresql" in item.fixturenames])
        items[:] = [item for item in items if "postgresql" not in item.fixturenames]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nTests were skipped, and --no-skips is set.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
