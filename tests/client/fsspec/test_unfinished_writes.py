"""However a writer ends, half a file never replaces a good one, and a dropped write is told of."""

import gc
import gzip
import io
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import fsspec
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from howdah.address import require_cluster
from howdah_blockstore.client import StoreClient
from tests.client.stores import HOME, stored
from tests.waiting import wait_until

OLD = b"old"
DROPPED = "is left as it was"
# Each opens /f, and is given with what it takes to write "new".
OPENERS = {
    "binary": ("fs.open('/f', 'wb')", b"new"),
    "text": ("fs.open('/f', 'w')", "new"),
    "gzip": ("fs.open('/f', 'w', compression='gzip')", "new"),
    "append": ("fs.open('/f', 'ab')", b"new"),
    "fsspec": ("fsspec.open('howdah:///f', 'w')", "new"),
    "fsspec gzip": ("fsspec.open('howdah:///f', 'w', compression='gzip')", "new"),
    "wrapped": ("io.TextIOWrapper(fs.open('/f', 'wb'))", "new"),
    "store": ("store.create('/f', overwrite=True)", b"new"),
    "store append": ("store.append('/f')", b"new"),
    "store wrapped": ("io.TextIOWrapper(store.create('/f', overwrite=True))", "new"),
}


@pytest.fixture
def fs(store):
    store.write("/f", OLD)
    return fsspec.filesystem("howdah")


@pytest.fixture(params=OPENERS)
def kind(request):
    return request.param


@pytest.fixture
def opener(kind, fs, store):
    code, data = OPENERS[kind]
    return lambda: eval(code, {"fs": fs, "fsspec": fsspec, "io": io, "store": store}), data


def is_new(kind, data):
    data = gzip.decompress(data) if "gzip" in kind else data
    return data == (b"oldnew" if "append" in kind else b"new")


def unwrap(opened):
    return opened.open() if isinstance(opened, fsspec.core.OpenFile) else opened


def run_script(body):
    # A function ties a script's globals into a cycle, which Python finalizes in any order.
    start = """
        import fsspec, io, os, signal, sys, threading
        fs = fsspec.filesystem('howdah')
        def unused(): pass
        """
    script = textwrap.dedent(start) + textwrap.dedent(body)
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr


@pytest.mark.parametrize("code", [0, None])
def test_a_successful_exit_inside_the_with_saves_the_file(kind, opener, store, code):
    open_file, data = opener
    with pytest.raises(SystemExit), open_file() as file:
        file.write(data)
        sys.exit(code)
    assert is_new(kind, store.read("/f"))


@pytest.mark.parametrize(
    "error", [SystemExit("bad row"), SystemExit(""), SystemExit(1), StopIteration()], ids=repr
)
def test_a_failure_inside_the_with_keeps_the_old_file(opener, store, caplog, error):
    open_file, data = opener
    with pytest.raises(type(error)), open_file() as file:
        file.write(data)
        raise error
    assert store.read("/f") == OLD and not store.open_files()
    assert DROPPED in caplog.text or not isinstance(error, SystemExit)


def test_an_interrupt_keeps_the_old_file_though_it_ends_in_a_successful_exit(opener, store, caplog):
    open_file, data = opener
    with pytest.raises(SystemExit), open_file() as file:
        try:
            file.write(data)
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            sys.exit(0)
    assert store.read("/f") == OLD and DROPPED in caplog.text


def test_a_close_by_finally_keeps_the_old_file(opener, store):
    open_file, data = opener
    file = unwrap(open_file())
    with pytest.raises(KeyboardInterrupt, match=DROPPED):
        try:
            file.write(data)
            raise KeyboardInterrupt
        finally:
            opened = getattr(file, "buffer", file)
            getattr(opened, "fileobj", file).close()
    assert store.read("/f") == OLD


def test_a_generator_that_is_cut_short_keeps_the_old_file(opener, store, caplog):
    open_file, data = opener

    def rows():
        with open_file() as file:
            for number in range(2):
                file.write(data)
                yield number

    next(rows())
    assert store.read("/f") == OLD and DROPPED in caplog.text


@pytest.mark.parametrize("fails", [False, True])
def test_a_generator_that_is_fed_ends_as_its_feeder_does(kind, opener, store, fails):
    open_file, data = opener

    def sink():
        with open_file() as file:
            while True:
                file.write((yield))

    def feed():
        lines = sink()
        next(lines)
        try:
            lines.send(data)
            assert not fails
        finally:
            lines.close()

    with ThreadPoolExecutor() as pool:
        assert bool(pool.submit(feed).exception()) == fails
    assert store.read("/f") == OLD if fails else is_new(kind, store.read("/f"))


@pytest.mark.parametrize("kind", [k for k in OPENERS if k not in ("store", "store append")])
@pytest.mark.parametrize("how", ["caught", "named", "thread"])
def test_a_function_that_fails_with_its_file_open_keeps_the_old_one(
    opener, store, caplog, monkeypatch, how
):
    open_file, data = opener

    def save():
        file = unwrap(open_file())
        file.write(data)
        raise KeyError

    if how == "thread":
        monkeypatch.setattr(threading, "excepthook", lambda _: None)
        thread = threading.Thread(target=save)
        thread.start()
        thread.join()
    elif how == "named":
        try:
            save()
        except KeyError as error:
            assert not error.args
    else:
        try:  # noqa: SIM105
            save()
        except KeyError:
            pass
    assert store.read("/f") == OLD and DROPPED in caplog.text


def test_a_file_in_a_cycle_is_never_saved_without_its_last_bytes(fs, store, caplog):
    cycle = [fs.open("/f", "w")]
    cycle.append(cycle)
    cycle[0].write("new")
    del cycle
    gc.collect()
    assert store.read("/f") == OLD and DROPPED in caplog.text


def test_what_an_unclosed_file_replaces_is_in_the_trash(fs, store, caplog):
    fs.open("/f", "w").write("new")
    assert store.read("/f") == b"new" and stored(store) == {".Trash/Current/f": OLD}
    assert "never closed" in caplog.text


def test_a_store_clients_unclosed_file_is_told_of(fs, caplog):
    address = require_cluster()
    with StoreClient(address.namenode, address.access) as client:
        client.create(f"{HOME}/g").write(b"half")
    assert not fs.exists("g") and DROPPED in caplog.text


@pytest.mark.parametrize(
    "body",
    [
        "f = fs.open('/f', 'w'); f.write('half'); sys.exit('bad row')",
        "f = io.TextIOWrapper(fs.open('/f', 'wb')); f.write('half'); raise SystemExit(2)",
        "f = fs.open('/f', 'ab'); f.write(b'half'); raise KeyboardInterrupt",
        """
        def main():
            f = fs.open('/f', 'w'); f.write('half'); sys.exit('bad row')
        main()
        """,
        """
        def main():
            f = fsspec.open('howdah:///f', 'w').open(); f.write('half'); sys.exit('bad row')
        main()
        """,
        """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        with fs.open('/f', 'w') as f:
            f.write('half'); signal.raise_signal(signal.SIGTERM)
        """,
        """
        def write():
            f = fs.open('/f', 'w'); f.write('half'); begun.set(); threading.Event().wait()
        begun = threading.Event(); threading.Thread(target=write, daemon=True).start(); begun.wait()
        """,
    ],
    ids=["exit", "wrapped", "interrupt", "function", "fsspec", "signal", "daemon thread"],
)
def test_a_script_that_ends_midway_keeps_the_old_file_and_says_so(fs, store, body):
    stderr = run_script(body)
    assert store.read("/f") == OLD and not store.open_files()
    assert DROPPED in stderr and "Exception ignored" not in stderr


@pytest.mark.parametrize("kind", ["text", "fsspec gzip"])
def test_a_script_that_runs_to_its_end_saves_all_of_an_unclosed_file(fs, store, kind):
    code = OPENERS[kind][0] + (".open()" if "fsspec" in kind else "")
    stderr = run_script(f"f = {code}; f.write('new')")
    assert is_new(kind, store.read("/f")), stderr


def test_a_forked_child_leaves_its_parents_file_alone(fs, store):
    stderr = run_script("""
        with fs.open('/f', 'w') as f:
            f.write('ne')
            if not os.fork():
                sys.exit(0)
            os.wait()
            assert fs.cat('/f') == b'old'
            f.write('w')
        """)
    assert store.read("/f") == b"new", stderr


def test_a_transaction_ends_as_a_with_does(fs, store, caplog):
    for code, kept in [("bad row", OLD), (0, b"new")]:
        with pytest.raises(SystemExit), fs.transaction:
            file = fs.open("/f", "w")
            file.write("new")
            sys.exit(code)
        assert store.read("/f") == kept
    assert caplog.text.count(DROPPED) == 1


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_dataset_that_fails_in_arrows_threads_keeps_the_old_file(fs, store, caplog, kind):
    store.write(f"/t/part-0.{kind}", OLD)
    batch = pa.record_batch({"n": range(1000)})

    def batches():
        while not store.open_files():
            yield batch
        raise KeyError

    options = {"format": kind, "filesystem": fs, "existing_data_behavior": "overwrite_or_ignore"}
    with pytest.raises(KeyError):
        ds.write_dataset(batches(), "/t", schema=batch.schema, **options)
    wait_until(lambda: not store.open_files())
    assert stored(store, "/t") == {f"part-0.{kind}": OLD} and DROPPED in caplog.text


@pytest.mark.parametrize("target", ["/f", "/new"])
def test_a_copy_that_fails_in_duckdb_leaves_no_half_file(fs, store, target):
    rows = "select case when range = 400000 then error('bad row') else range end from range(500000)"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as db:
        db.register_filesystem(fs)
        with pytest.raises(duckdb.Error, match="bad row"):
            db.sql(f"copy ({rows}) to 'howdah://{target}' (format csv)")
    assert stored(store, "/") == {"f": OLD}
