"""Fixtures for tests of real processes. docs/internals/testing.md describes the harness."""

from collections import Counter

import pytest
from harness import Cluster
from harness.damage import small_file_system

LOG_TAIL = 5000
CLUSTER = pytest.StashKey()


@pytest.fixture
def cluster(request, tmp_path):
    with Cluster(tmp_path) as made:
        request.node.stash[CLUSTER] = made
        yield made


@pytest.fixture
def nameserver(cluster):
    return cluster.nameservers[0] if cluster.nameservers else cluster.nameserver()


@pytest.fixture
def node(cluster):
    """One master with default settings, and its nameserver."""
    return cluster.node()


@pytest.fixture
def client(node):
    return node.connect()


@pytest.fixture
def small_disk(tmp_path):
    with small_file_system(tmp_path / "disk") as folder:
        yield folder


def pytest_collection_modifyitems(items):
    """The files that start JVMs are the slowest. They go first, so no worker ends long after the
    others."""
    jvm_tests = Counter(
        item.path
        for item in items
        if item.get_closest_marker("jvm") and not item.get_closest_marker("long")
    )
    items.sort(key=lambda item: -jvm_tests[item.path])


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """Adds the end of each process's output to a failed test's report."""
    report = (yield).get_result()
    if report.failed and CLUSTER in item.stash:
        for process in item.stash[CLUSTER].processes:
            if process.output_path.exists():
                report.sections.append((process.name, process.log(all_runs=True)[-LOG_TAIL:]))
