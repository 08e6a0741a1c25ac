import contextlib

import pytest

from tests.chaos.cluster import Cluster


def pytest_addoption(parser):
    parser.addoption("--chaos-tasks", type=int, default=400, help="tasks in the chaos run; 20000 is the long form")
    parser.addoption("--chaos-seed", type=int, default=1, help="decides the chaos run's faults and tasks")


@pytest.fixture
def cluster(postgresql):
    with contextlib.closing(Cluster()) as cluster:
        cluster.start()
        yield cluster
