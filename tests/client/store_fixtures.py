import io
import sys
from dataclasses import dataclass

import pytest

from howdah.__main__ import main
from tests.blockstore.minicluster import MiniCluster
from tests.client.stores import HOME, TOKEN, write_cluster_file


@pytest.fixture(scope="package")
def shared_cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with MiniCluster(folder, nodes=3, token=TOKEN) as cluster:
        yield cluster


@pytest.fixture
def use_cluster(monkeypatch, tmp_path):
    """Makes a cluster the one that commands find, for the user "tester", in an empty folder."""

    def use(cluster):
        write_cluster_file(cluster)
        monkeypatch.setenv("HOWDAH_CLUSTER", str(cluster.folder))
        return cluster

    monkeypatch.setenv("HADOOP_USER_NAME", "tester")
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return use


@pytest.fixture
def cluster(shared_cluster, use_cluster):
    """Three nodes, and nothing in the store but an empty home."""
    admin = shared_cluster.admin
    for entry in list(admin.children("/")):
        admin.delete(entry.path, recursive=True)
    admin.make_folders(HOME)
    return use_cluster(shared_cluster)


@pytest.fixture
def store(cluster):
    return cluster.admin


@dataclass
class Ran:
    data: bytes
    err: str

    @property
    def out(self):
        return self.data.decode()

    @property
    def lines(self):
        return self.out.splitlines()


@pytest.fixture
def run(capfdbinary, monkeypatch):
    """Runs the command in this process, and checks its exit code."""

    def run(*args, code=0, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["howdah", *map(str, args)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capfdbinary.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capfdbinary.readouterr()
        assert ended.value.code == code, (out, err)
        return Ran(out, err.decode(errors="replace"))

    return run


@pytest.fixture
def fs(run, cluster):
    return lambda *args, **options: run("fs", *args, **options)
