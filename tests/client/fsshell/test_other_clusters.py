"""A URL of another cluster never acts on this one."""

import socket
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
import pandas as pd
import pytest

from howdah_common.errors import UsageError
from howdah_common.fs.store_paths import store_path
from tests.blockstore.minicluster import MiniCluster
from tests.client.hadoop_cli.test_generic_options import write_conf
from tests.client.stores import fill, on_disk, stored

FILES = {"x/f": b"mine"}
OTHER = "hdfs://other.invalid:8020"
SETTING = "howdah.store.aliases"


@pytest.fixture
def files(store, monkeypatch):
    resolve, hosts = socket.getaddrinfo, set()
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: hosts.add(host) or resolve(host, *a, **k)
    )
    fill(store, {f"/{path}": data for path, data in FILES.items()})
    yield
    assert stored(store, "/") == FILES and not store.find("/backup")
    assert hosts <= {"127.0.0.1"}


@pytest.mark.parametrize(
    ("name", "own", "others"),
    [
        (
            "http://127.0.0.1:50070",
            "localhost localhost:8020 LOCALHOST:9000 127.0.0.1:50070 localhost:50070 [::1]",
            "localhost:50071 127.0.0.2 nn localhost:x localhost@nn nn#@localhost localhost?x [",
        ),
        (
            "https://nn.corp:50070",
            "nn.corp NN.corp.:8020 ada@nn.corp:50070",
            "localhost localhost:8020 nn nn.corp:1 nn.corp.other",
        ),
        ("name_service", "name_service", "name"),
    ],
)
def test_which_hosts_are_a_clusters(name, own, others):
    for host in own.split():
        assert store_path(f"hdfs://{host}/x", "u", [name]) == "/x"
    for host in others.split():
        with pytest.raises(UsageError, match=SETTING):
            store_path(f"hdfs://{host}/x", "u", [name])


@pytest.mark.parametrize(
    "line",
    [
        *(f"-{c} {OTHER}/x/f" for c in ("rm -f", "cat", "ls", "du", "touchz", "setrep 1", "get")),
        *(f"-{c} /x {OTHER}/backup" for c in ("cp", "mv")),
        f"-rm -r {OTHER}/x",
        f"-mkdir {OTHER}/backup",
        f"-put - {OTHER}/backup",
        f"-truncate 0 {OTHER}/x/f",
        f"-expunge -immediate -fs {OTHER}",
        "-rm -r webhdfs://other.invalid:9870/x",
        "-rm -r howdah://other.invalid:50070/x",
        "-rm -r hdfs://localhost:1/x",
        f"-fs {OTHER} -rm -r /x",
        f"-fs {OTHER} -rm -r {OTHER}/x",
        "-fs other.invalid:8020 -rm -r /x",
    ],
)
def test_fs_refuses_another_cluster(fs, files, line):
    is_per_path = not line.startswith(("-fs", "-cp", "-mv", "-expunge"))
    assert SETTING in fs(*line.split(), code=1 if is_per_path else 255).err
    assert on_disk() == {}


def test_the_other_commands_refuse_it_too(run, files):
    for line in [
        f"fs -test -e {OTHER}/x",  # An exit status of 1 would read as "no".
        f"fsck {OTHER}/x -delete",
        f"fsck -fs {OTHER} / -delete",
        f"dfsadmin -fs {OTHER} -safemode enter",
        f"balancer -fs {OTHER}",
    ]:
        assert SETTING in run(*line.split(), code=255).err
    for option in ("-fs s3a://bucket", "-D fs.defaultFS=s3a://bucket"):
        assert "not s3a://" in run("fs", *option.split(), "-rm", "-r", "/x", code=255).err


def test_another_machines_file_url_is_no_local_path(fs):
    Path("other").mkdir()
    Path("other/f").write_text("mine")
    assert "the machine other" in fs("-rm", "file://other/f", code=1).err
    fs("-fs", "file://other/", "-rm", "other/f", code=255)
    for start in ("file://.", f"file://localhost{Path.cwd()}"):
        assert fs("-cat", f"{start}/other/f").out == "mine"


def test_the_clusters_own_names_are_taken(fs, files, cluster, tmp_path, monkeypatch):
    own = urlsplit(cluster.url).netloc
    for line in [
        *(f"-cat {start}/x/f" for start in (f"webhdfs://{own}", "hdfs://localhost:9000")),
        f"-D {SETTING}=a,other.invalid -cat {OTHER}/x/f",
        f"-D fs.default.name={OTHER} -cat hdfs://other.invalid/x/f",
        "-D fs.defaultFS=file:/// -fs hdfs://localhost -cat /x/f",
    ]:
        assert fs(*line.split()).out == "mine"
    write_conf(tmp_path / "core-site.xml", **{"fs.defaultFS": OTHER})
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    assert fs("-fs", OTHER, "-cat", f"{OTHER}/x/f").out == "mine"
    assert fsspec.filesystem("howdah").cat(f"{OTHER}/x/f") == b"mine"


def test_a_name_that_the_namenode_is_given_holds_for_every_client(run, tmp_path, use_cluster):
    with MiniCluster(tmp_path / "store", nodes=0, conf={SETTING: "prod"}) as cluster:
        use_cluster(cluster)
        run("fs", "-mkdir", "hdfs://prod/d")
        assert cluster.client(conf={}).status("hdfs://prod:8020/d").path == "/d"


def test_python_refuses_another_cluster(files, store, cluster):
    fs, url = fsspec.filesystem("howdah"), "howdah://other.invalid:50070/x"
    own = f"howdah://{urlsplit(cluster.url).netloc}/x"
    for call in [
        lambda: fs.rm(url, recursive=True),
        lambda: fs.exists(f"{OTHER}/x"),
        lambda: fs.glob(f"{url}/*"),
        lambda: fs.mv("/x", f"{OTHER}/backup"),
        lambda: fs.copy("/x", f"{OTHER}/backup", recursive=True),
        lambda: fs.get(url, "copy", recursive=True),
        lambda: fs.pipe({f"{url}/f": b""}),
        lambda: fsspec.url_to_fs(url),
        lambda: pd.DataFrame().to_csv(f"{url}/f"),
        lambda: fsspec.open_files([f"{own}/f", f"{url}/f"])[1].open(),
        lambda: store.delete(f"{OTHER}/x", recursive=True),
        lambda: store.as_user("ada").read(f"{OTHER}/x/f"),
    ]:
        with pytest.raises(UsageError, match=SETTING):
            call()
    for path in ("s3://bucket/f", "file:///tmp/f", "HDFS://other.invalid/f"):
        with pytest.raises(UsageError, match="not in the block store"):
            store.write(path, b"")
    assert fsspec.url_to_fs(own)[1] == "/x" and fs.cat(f"{own}/f") == b"mine"
