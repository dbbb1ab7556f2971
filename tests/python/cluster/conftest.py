"""Fixtures: real clusters of three nodes. `launched.py` has what a test can do to one."""

import pytest

from .launched import launched


@pytest.fixture
def launch():
    """For a cluster of the test's own: `with launch(2, "--repair-after", 1) as cluster`."""
    return launched


@pytest.fixture
def cluster():
    """A new cluster, which the test may damage."""
    with launched() as new:
        yield new


@pytest.fixture
def shared_cluster(running_cluster):
    """An empty cluster that tests share. They must leave its processes alone."""
    yield running_cluster
    with running_cluster.connect() as db:
        for name in db.list():
            db.delete(name)
