"""The pytest fixtures, which pytest finds by itself wherever howdah is installed."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from howdah.session.cluster import Cluster


@pytest.fixture(scope="session")
def howdah_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator["Cluster"]:
    """A real cluster of two nodes on free ports, as `howdah.connect()` gives it.

    The tests of a session share it, so each should use paths of its own.
    """
    from howdah.launch.lasting import start_cluster, stop_cluster
    from howdah.session.cluster import connect

    folder = tmp_path_factory.mktemp("howdah-cluster")
    start_cluster(folder, nodes=2, free_ports=True)
    try:
        with connect(folder) as cluster:
            yield cluster
    finally:
        stop_cluster(folder)


@pytest.fixture
def webhdfs_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The URL of a new, empty block store that speaks WebHDFS, runs no code and has no token."""
    from howdah.launch.throwaway import throwaway_store

    with throwaway_store(tmp_path_factory.mktemp("howdah-store")) as url:
        yield url
