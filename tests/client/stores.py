"""What the tests of the store's interfaces share."""

from pathlib import Path

import requests

from howdah.cluster_file import ClusterFile

TOKEN = "the-secret-token"
HOME = "/user/tester"
ODD_NAMES = ["a+b", "a b", "a%20b", "9%", "day=3/p", "q?x#y", "grün", "12:30", "[1]", "{a,b}", "象"]


def write_cluster_file(cluster):
    file = ClusterFile(url=cluster.url, webhdfs=cluster.url, token=cluster.access.token, daemons=[])
    file.write(cluster.folder)


def fill(store, files):
    pairs = [(data, path) for path, data in files.items()]
    assert store.put_files(pairs, overwrite=True) == {}


def stored(store, folder="."):
    """The bytes of each file below `folder`, by relative path."""
    prefix = store.absolute(folder).rstrip("/") + "/"
    files = (entry for entry in store.walk(folder) if not entry.is_folder)
    return {file.path.removeprefix(prefix): store.read(file.path) for file in files}


def on_disk(folder="."):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def delegation_token(cluster, user):
    """What Hadoop's Java client takes as HADOOP_TOKEN."""
    issued = requests.get(
        f"{cluster.url}/webhdfs/v1/?op=GETDELEGATIONTOKEN&user.name={user}",
        headers={"Authorization": f"Bearer {TOKEN}"},
    )
    return issued.json()["Token"]["urlString"]
