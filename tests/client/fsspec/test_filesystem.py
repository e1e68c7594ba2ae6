import contextlib
import gc
import gzip
import multiprocessing
import pickle
import subprocess
import sys
from pathlib import Path

import duckdb
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from howdah.fsspec import HowdahFileSystem
from howdah_common.errors import Unauthorized, Unreachable
from tests.blockstore.minicluster import MiniCluster
from tests.client.stores import HOME, ODD_NAMES, TOKEN, fill, on_disk, stored
from tests.commandline import write_files
from tests.docs.pages import python_of

FRAME = pd.DataFrame({"day": ["a b", "a b", "9%"], "n": [1, 2, 3]})


@pytest.fixture
def fs(cluster):
    return fsspec.filesystem("howdah")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_pandas(store, name):
    kind = "parquet" if name.endswith("parquet") else "csv"
    getattr(FRAME, f"to_{kind}")(f"howdah:///data/{name}", index=False)
    assert list(stored(store, "/")) == [f"data/{name}"]
    assert getattr(pd, f"read_{kind}")(f"howdah://data/{name}").equals(FRAME)


def test_arrow_datasets(fs):
    table, layout = pa.Table.from_pandas(FRAME), {"format": "parquet", "filesystem": fs}
    for _ in range(2):
        ds.write_dataset(
            table,
            "/t",
            partitioning=["day"],
            partitioning_flavor="hive",
            existing_data_behavior="delete_matching",
            **layout,
        )
    dataset = ds.dataset("/t", partitioning="hive", **layout)
    assert dataset.to_table(filter=ds.field("day") == "a b")["n"].to_pylist() == [1, 2]
    assert sorted(pd.read_parquet("howdah:///t")["n"]) == [1, 2, 3]


def test_duckdb(fs, store):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.register_filesystem(fs)
        rows = "select range n, range % 2 odd from range(50000)"
        for _ in range(2):
            db.sql(f"copy ({rows}) to 'howdah:///one.csv'")
        db.sql(f"copy ({rows}) to 'howdah:///parts' (format parquet, partition_by odd)")
        for source in ("howdah:///one.csv", "howdah:///parts/*/*.parquet"):
            found = db.sql(f"select sum(n) from '{source}' where odd = 1").fetchall()
            assert found == [(sum(range(1, 50000, 2)),)]
    assert [entry.name for entry in store.children("/")] == ["one.csv", "parts", "user"]


def test_odd_names_are_no_globs(fs, store):
    files = {name: name.encode() for name in [*ODD_NAMES, "1", "qax#y"]}
    fs.pipe({f"n/{name}": data for name, data in files.items()})
    fs.get("n", "out", recursive=True)
    fs.put("out", "again", recursive=True)
    fs.copy("again", "copy", recursive=True)
    assert on_disk("out") == stored(store, "copy") == files
    for name in ODD_NAMES:
        assert fs.cat(f"howdah://{HOME}/n/{name}") == files[name]
        fs.mv(f"n/{name}", f"moved/{name}")
        fs.rm(f"copy/{name}")
    assert set(stored(store, "n")) == set(stored(store, "copy")) == {"1", "qax#y"}
    assert set(stored(store, "moved")) == set(ODD_NAMES)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(("mode", "data"), [("wb", b"new"), ("w", "new")])
def test_a_write_is_whole_or_absent(fs, store, mode, data, compression):
    store.write("f", b"old")
    with pytest.raises(KeyError), fs.open("f", mode, compression=compression) as file:
        file.write(data)
        file.flush()
        raise KeyError
    del file
    assert store.read("f") == b"old" and not store.open_files()
    with fs.open("f", mode, compression=compression) as file:
        file.write(data)
        assert store.read("f") == b"old"
    assert (gzip.decompress if compression else bytes)(store.read("f")) == b"new"


class Unprintable:
    def __str__(self):
        raise KeyError("midway")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.csv.zip", "t.pickle", "t.parquet"])
def test_a_write_that_pandas_fails_midway_keeps_the_old_file(store, name):
    store.write(f"/{name}", b"old")
    frame, url = pd.DataFrame({"n": [1] * 50 + [Unprintable()]}), f"howdah:///{name}"
    with pytest.raises(Exception, match="is left as it was"):
        if name == "t.parquet":  # Fails once its file is open, since it would lose nanoseconds.
            pd.DataFrame({"t": [pd.Timestamp(1)]}).to_parquet(url, coerce_timestamps="ms")
        elif name == "t.pickle":
            pd.DataFrame({"n": [lambda: 1]}).to_pickle(url)
        else:
            frame.to_csv(url, chunksize=10)
    gc.collect()
    assert store.read(f"/{name}") == b"old" and not store.open_files()


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_an_exception_that_leaves_fsspecs_open_keeps_the_old_file(store, compression):
    store.write("/f", b"old")
    with pytest.raises(KeyError), fsspec.open("howdah:///f", "w", compression=compression) as file:
        file.write("new")
        raise KeyError
    assert store.read("/f") == b"old" and not store.open_files()


def test_an_exception_that_is_no_failure_of_the_write_drops_nothing(fs, store):
    def sink():
        with contextlib.closing(fs.open("sink", "w")) as file:
            while True:
                file.write((yield))

    dropped = fs.open("dropped", "w")
    dropped.write("1")
    try:
        raise KeyError
    except KeyError:
        FRAME.to_csv(f"howdah://{HOME}/in-handler")
        del dropped
    lines = sink()
    next(lines)
    lines.send("2")
    lines.close()
    assert stored(store) == {"dropped": b"1", "sink": b"2", "in-handler": FRAME.to_csv().encode()}


def test_a_close_in_an_except_block_never_drops_a_write_in_silence(fs):
    file = fs.open("f", "wb")
    with pytest.raises(EOFError, match="close it after the `except` block"):
        try:
            raise EOFError
        except EOFError:
            file.close()


def test_a_file_that_is_dropped_unclosed_is_kept(fs):
    pickle.dump([1], fs.open("f", "wb"))
    assert pickle.load(fs.open("f")) == [1]


@pytest.mark.parametrize(("ending", "kept"), [("1 / 0", b"old"), ("pass", b"new")])
def test_a_script_that_crashes_with_a_file_open_keeps_the_old_one(store, ending, kept):
    store.write("/f", b"old")
    script = "import fsspec; f = fsspec.filesystem('howdah').open('/f', 'w'); f.write('new'); "
    ran = subprocess.run([sys.executable, "-c", script + ending], capture_output=True, check=False)
    assert store.read("/f") == kept and not store.open_files(), ran.stderr
    assert (b"is left as it was" in ran.stderr) == (kept == b"old")


def test_transactions(fs, store):
    with pytest.raises(KeyError), fs.transaction:
        fs.pipe({"a": b"1"})
        raise KeyError
    with fs.transaction:
        fs.pipe({"b": b"2", "c": b"3"})
        assert stored(store) == {}
    assert stored(store) == {"b": b"2", "c": b"3"}
    fs.start_transaction()
    fs.pipe({"d": b"4"})
    assert "d" not in stored(store)
    fs.end_transaction()
    assert stored(store)["d"] == b"4"


def test_appends_and_ranges(fs):
    for data in (b"012", b"345"):
        with fs.open("f", "ab") as file:
            file.write(data)
    assert [fs.cat_file("f", *r) for r in [(1, 3), (-2, None), (4, 99), (4, 2)]] == [
        b"12",
        b"45",
        b"45",
        b"",
    ]
    assert fs.read_block("f", 1, 2) == b"12" and fs.tail("f", 1) == b"5"


def test_errors_are_pythons(fs, store):
    fill(store, {"d/f": b""})
    for error, call in [
        (FileNotFoundError, lambda: fs.cat("nope")),
        (FileNotFoundError, lambda: fs.ls("d/f/below")),
        (FileNotFoundError, lambda: fs.rm("nope")),
        (FileNotFoundError, lambda: fs.mkdir("a/b", create_parents=False)),
        (FileExistsError, lambda: fs.open("d/f", "xb")),
        (FileExistsError, lambda: fs.mkdir("d")),
        (IsADirectoryError, lambda: fs.open("d")),
        (NotADirectoryError, lambda: fs.rmdir("d/f")),
        (OSError, lambda: fs.rm("d")),
        (ValueError, lambda: fs.rm("", recursive=True)),
    ]:
        with pytest.raises(error):
            call()
    assert stored(store) == {"d/f": b""}


def test_a_move_is_a_rename(fs, store):
    fill(store, {"d/a.txt": b"a", "d/b.txt": b"b", "e/a.txt": b"e", "old": b"old"})
    file_id = store.status("d/a.txt").file_id
    with pytest.raises(FileExistsError):
        fs.mv("*/a.txt", "both/")
    fs.mv("d", "new/d")
    fs.mv("new/d/*.txt", "texts")
    fs.mv("texts/a.txt", "old")
    assert stored(store) == {"old": b"a", "texts/b.txt": b"b", "e/a.txt": b"e"}
    assert store.status("old").file_id == file_id


def test_put_and_get_follow_fsspecs_rules(fs, store):
    write_files(Path("in"), {"a": "1", "sub/b": "22"})
    Path("in/hollow").mkdir()
    callback = fsspec.callbacks.Callback()
    fs.put("in", ".", recursive=True, callback=callback)
    assert callback.value == callback.size == 3 and fs.isdir("in/hollow")
    with pytest.raises(FileExistsError):
        fs.put_file("in/a", "in/sub/b", mode="create")
    fs.get("in/*/b", "flat/")
    fs.get(["in/a", "in/a"], ["x", "y"])
    assert on_disk("flat") == {"b": b"22"} and Path("x").read_text() == Path("y").read_text() == "1"


def test_it_travels_to_other_processes(fs, store, monkeypatch):
    fs.pipe("f", b"data")
    monkeypatch.delenv("HOWDAH_CLUSTER")
    assert pickle.loads(pickle.dumps(fs)).cat("f") == b"data"
    child = multiprocessing.get_context("spawn").Process(target=fs.pipe, args=["g", b"child"])
    child.start()
    child.join()
    assert fs.cat("g") == b"child"


def test_a_store_out_of_reach_is_no_missing_file_and_no_token_shows(tmp_path, use_cluster):
    with MiniCluster(tmp_path / "store", nodes=0, token=TOKEN) as cluster:
        use_cluster(cluster)
        fs = HowdahFileSystem(cluster.folder)
        with pytest.raises(Unauthorized) as refused:
            HowdahFileSystem(cluster.url, token=TOKEN + "x").exists("/")
    with pytest.raises(Unreachable, match="howdah cluster start") as down:
        fs.exists("/")
    assert TOKEN not in f"{fs!r} {fs.fsid} {down.value} {refused.value}"


def test_the_manuals_example(cluster, capsys):
    exec(python_of("docs/files.md")[0], {})
    assert capsys.readouterr().out == "3\n[(6,)]\n"
