import secrets

import pytest

from tests.blockstore.minicluster import HASTY, MiniCluster


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Three nodes with the default timeouts, for tests that break nothing."""
    with MiniCluster(tmp_path_factory.mktemp("store")) as cluster:
        yield cluster


@pytest.fixture
def store(shared):
    """A client with a home of its own."""
    return shared.client(user=f"user{secrets.token_hex(4)}")


@pytest.fixture
def start(tmp_path):
    """Starts a cluster with short timeouts, for one test to break."""
    clusters = []

    def start(nodes=3, conf=None, **options):
        clusters.append(MiniCluster(tmp_path / "c", nodes, HASTY | (conf or {}), **options))
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.close()
