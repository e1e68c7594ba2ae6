"""WebHDFS as its real Python clients use it."""

import random
from pathlib import Path
from urllib.parse import urlsplit

import fsspec
import hdfs
import pandas as pd
import pytest

from tests.client.stores import HOME, ODD_NAMES, TOKEN, on_disk, stored
from tests.commandline import write_files


@pytest.fixture
def webhdfs(cluster):
    port = urlsplit(cluster.url).port
    return fsspec.filesystem("webhdfs", host="127.0.0.1", port=port, token=TOKEN)


@pytest.fixture
def hdfscli(cluster):
    return hdfs.TokenClient(cluster.url, TOKEN, proxy="tester")


def test_fsspec_keeps_odd_names(webhdfs, store):
    for name in ODD_NAMES:
        webhdfs.pipe_file(f"/n/{name}", name.encode())
    assert stored(store, "/n") == {name: name.encode() for name in ODD_NAMES}
    assert webhdfs.find("/n") == sorted(f"/n/{name}" for name in ODD_NAMES)
    for name in ODD_NAMES:
        webhdfs.mv(f"/n/{name}", f"/n/{name}+ %41")
        assert webhdfs.cat_file(f"/n/{name}+ %41") == name.encode()


def test_hdfscli_keeps_odd_names(hdfscli, store):
    for name in ODD_NAMES:
        hdfscli.write(f"n/{name}", name.encode())
    assert stored(store, "n") == {name: name.encode() for name in ODD_NAMES}
    assert hdfscli.list("n") == sorted(name.split("/")[0] for name in ODD_NAMES)
    for name in ODD_NAMES:
        hdfscli.rename(f"n/{name}", f"n/{name}+ %41")
        with hdfscli.read(f"n/{name}+ %41") as reader:
            assert reader.read() == name.encode()


def test_fsspecs_many_appends_store_each_byte_once(webhdfs, store):
    data = random.Random(1).randbytes(13 << 20)
    first_blocks = set()
    with webhdfs.open("/big", "wb", replication=1) as file:
        for offset in range(0, len(data), 4 << 20):
            file.write(data[offset : offset + (4 << 20)])
            first_blocks.add(store.locate(["/big"])[0].blocks[0].id)
    assert len(first_blocks) == 1
    assert webhdfs.cat_file("/big") == data
    assert webhdfs.cat_file("/big", 5 << 20, 9 << 20) == data[5 << 20 : 9 << 20]


def test_fsspecs_other_calls(webhdfs):
    webhdfs.pipe_file("/d/a", b"abc")
    webhdfs.cp_file("/d/a", "/d/b")
    webhdfs.chmod("/d/b", "600")
    assert webhdfs.info("/d/b")["permission"] == "600"
    assert webhdfs.ukey("/d/a") == webhdfs.ukey("/d/b") and webhdfs.ukey("/d/a")["length"] == 28
    assert webhdfs.content_summary("/d")["length"] == 6
    webhdfs.rm("/d", recursive=True)
    with pytest.raises(FileNotFoundError):
        webhdfs.cat_file("/d/a")


def test_hdfscli_moves_trees_appends_and_trashes(hdfscli, store):
    files = {"a": b"1", "sub/b": b"22"}
    write_files(Path("in"), files)
    hdfscli.upload("tree", "in", n_threads=2)
    hdfscli.download("tree", "out")
    assert on_disk("out") == files
    with hdfscli.write("tree/a", append=True) as writer:
        writer.write(b"2")
        writer.write(b"3")
    with pytest.raises(hdfs.HdfsError, match="already exists"):
        hdfscli.write("tree/a", bytes(8 << 20))
    assert store.read("tree/a") == b"123"
    assert hdfscli.status("nope", strict=False) is None
    assert hdfscli.delete("tree", recursive=True, skip_trash=False)
    assert all(path.startswith(".Trash/") for path in stored(store, HOME))


def test_the_fixture_is_an_empty_store_that_needs_no_token(webhdfs_url):
    client = hdfs.InsecureClient(webhdfs_url, user="ada")
    assert client.list("/") == []
    url = webhdfs_url.replace("http", "webhdfs") + "/user/ada/t.csv"
    frame = pd.DataFrame({"n": [1, 2]})
    frame.to_csv(url, index=False)
    assert pd.read_csv(url).equals(frame)
    assert client.status("t.csv")["replication"] == 1
