import bz2
import gzip
import os
import pty
import random
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from howdah import Avro, Orc, SequenceFile
from tests.client.stores import HOME, ODD_NAMES, fill, on_disk, stored
from tests.commandline import HOWDAH, write_files
from tests.engine.formats import helpers
from tests.waiting import wait_until

TREE = {"a": b"1", "sub/b": b"22", "sub/empty": b""}


def test_a_tree_goes_in_and_comes_out_under_any_names(fs, store):
    names = [*ODD_NAMES, "-dash", "back\\slash", "line\nend", "caf\udce9"]
    files = {name: os.fsencode(name) for name in names}
    write_files(Path("in"), files)
    Path("in/hollow").mkdir()
    ran = fs("-put", "in", "there")
    assert ran.out + ran.err == ""
    assert stored(store, "there") == files
    fs("-cp", "there", "copy")
    fs("-get", "copy", "out")
    assert on_disk("out") == files and Path("out/hollow").is_dir()
    for name in files:
        assert fs("-cat", f"there/{name}").data == files[name]
        fs("-mv", f"there/{name}", f"there/{name}2")
        fs("-rm", "-skipTrash", f"there/{name}2")
    assert stored(store, "there") == {}


def test_generic_options_set_the_layout(fs, store):
    data = random.Random(1).randbytes(300_000)
    Path("big").write_bytes(data)
    fs("-D", "dfs.block.size=64k", "-Ddfs.replication=2", "-put", "big")
    [file] = store.locate(["big"])
    assert (len(file.blocks), file.entry.replication) == (5, 2)
    fs("-cp", "big", "copy")
    assert fs("-cat", "copy").data == fs("-get", "big", "-").data == data
    assert fs("-head", "big").data == data[:1024]
    assert fs("-tail", "big").data == data[-1024:]


def test_an_existing_folder_receives_sources_under_their_own_names(fs, store):
    write_files(Path("in"), TREE)
    store.make_folders("d")
    fs("-put", "in/", "in/a", "d")
    assert set(stored(store, "d")) == {"a", "in/a", "in/sub/b", "in/sub/empty"}
    fs("-get", "d/in/sub/*", "d/a", ".")
    assert {"a", "b", "empty"} < set(on_disk())


@pytest.mark.parametrize(
    ("args", "error"),
    [
        (["-put", "f", "file"], "put: `file': File exists"),
        (["-put", "f", "no/f"], "put: `no/f': No such file or directory"),
        (["-put", "f", "no/"], "put: `no': No such file or directory"),
        (["-put", "f", "file/x"], "put: `file/x': Is not a directory"),
        (["-put", "f", "f", "file"], "put: `file': Is not a directory"),
        (["-put", "f*", "dir"], "put: `f*': No such file or directory"),
        (["-put", "-f", ".", "file"], "put: `file': Is not a directory"),
        (["-put", "-", "file"], "put: `file': File exists"),
        (["-put", "-", "dir"], "put: `dir': Is a directory"),
        (["-get", "file", "f"], "get: `f': File exists"),
        (["-get", "file", "no/f"], "get: `no/f': No such file or directory"),
        (["-cp", "-f", "file", "file"], "cp: `file': It and `file' are identical"),
        (["-cp", "dir", "dir/in"], "cp: `dir': `dir/in' is a subdirectory of itself"),
        (["-cat", "dir"], "cat: `dir': Is a directory"),
        (["-getmerge", "file", "no", "f"], "getmerge: `no': No such file or directory"),
        (["-appendToFile", "f", "no", "file"], "appendToFile: `no': No such file or directory"),
    ],
)
def test_a_refused_transfer_changes_nothing(fs, store, args, error):
    Path("f").write_text("local")
    fill(store, {"file": b"stored", "dir/x": b""})
    assert fs(*args, code=1).err == error + "\n"
    assert stored(store) == {"file": b"stored", "dir/x": b""}
    assert on_disk() == {"f": b"local"}


def test_only_f_replaces_files_and_folders_merge(fs, store):
    write_files(Path("in"), TREE)
    fill(store, {"in/a": b"old", "in/other": b"kept"})
    assert fs("-put", "in", ".", code=1).err == "put: `in/a': File exists\n"
    assert stored(store, "in") == {**TREE, "a": b"old", "other": b"kept"}
    fs("-copyFromLocal", "-f", "in", ".")
    store.write("in/a", b"newer", overwrite=True)
    fs("-copyToLocal", "-f", "in", ".")
    assert on_disk("in") == {**TREE, "a": b"newer", "other": b"kept"}


def test_two_sources_of_one_name_do_not_overwrite_each_other(fs, store):
    write_files(Path(), {"x/f": "x", "y/f": "y"})
    assert fs("-moveFromLocal", "-f", "x/f", "y/f", ".", code=1).err.endswith("File exists\n")
    assert (stored(store), on_disk()) == ({"f": b"x"}, {"y/f": b"y"})


def test_stdin_makes_parents_and_the_home_is_made_on_first_use(fs, store):
    fs("-put", "-", "/new/deep/f", stdin=b"piped")
    assert store.read("/new/deep/f") == b"piped"
    Path("f").write_text("x")
    for args in (["-put", "f"], ["-put", "f", "f"], ["-mkdir", "f"], ["-touchz", "f"]):
        store.delete("/user", recursive=True)
        fs(*args)
        assert store.find(f"{HOME}/f")


def test_a_named_pipe_is_read_and_a_device_is_written(fs, store):
    os.mkfifo("pipe")
    feeder = threading.Thread(target=Path("pipe").write_bytes, args=[b"fed"])
    feeder.start()
    fs("-put", "pipe", "f")
    feeder.join()
    assert fs("-getmerge", "f", "f", "/dev/stdout").out == "fedfed"
    assert fs("-get", "f", "/dev/stdout").out == "fed"


def test_what_cannot_be_stored_is_named_and_the_rest_goes_in(fs, store):
    write_files(Path("in"), {"good": "g"})
    os.mkfifo("in/pipe")
    Path("in/dangling").symlink_to("nowhere")
    Path("in/loop").symlink_to(".")
    errors = fs("-put", "in", code=1).err
    for name in ("in/pipe'", "in/dangling'", "in/loop'"):
        assert f"put: `{name}" in errors
    assert stored(store, "in") == {"good": b"g"}


def test_get_never_writes_through_a_link_inside_its_target(fs, store):
    fill(store, {"d/sub/x": b"new", "d/file": b"new"})
    write_files(Path("outside"), {"file": "old"})
    Path("d").mkdir()
    Path("d/sub").symlink_to("../outside")
    Path("d/file").symlink_to("../outside/file")
    assert fs("-get", "-f", "d", ".", code=1).err.count("may lead out of the target") == 2
    assert on_disk("outside") == {"file": b"old"}


def test_move_from_local_removes_only_what_was_stored_and_follows_no_link(fs, store):
    write_files(Path("in"), TREE)
    write_files(Path("outside"), {"precious": "p"})
    Path("in/link").symlink_to("../outside")
    fill(store, {"in/a": b"old"})
    fs("-moveFromLocal", "in", ".", code=1)
    assert on_disk() == {"in/a": b"1", "outside/precious": b"p"}
    assert stored(store, "in") == {**TREE, "a": b"old", "link/precious": b"p"}


def test_p_keeps_times_and_modes(fs, store):
    write_files(Path("in"), TREE)
    for path, mode in (("in/a", 0o600), ("in/sub", 0o750)):
        os.chmod(path, mode)
        os.utime(path, (1e9, 1e9))
    fs("-put", "-p", "in")
    fs("-get", "-p", "in", "out")
    for path, mode in (("out/a", 0o600), ("out/sub", 0o750)):
        assert (os.stat(path).st_mode & 0o777, os.stat(path).st_mtime) == (mode, 1e9)


def test_getmerge(fs, store):
    fill(store, {"d/p1": b"b", "d/p0": b"a", "d/_SUCCESS": b"", "d/.h": b"h", "d/sub/x": b"x"})
    Path("all").write_text("replaced")
    assert fs("-getmerge", "d", "all").err == "getmerge: `d/sub': Is a directory, and is left out\n"
    assert on_disk() == {"all": b"hab"}
    fs("-getmerge", "-nl", "d", "all")
    assert on_disk() == {"all": b"h\n\na\nb\n"}
    fs("-getmerge", "-nl", "-skip-empty-file", "d", "all")
    assert on_disk() == {"all": b"h\na\nb\n"}


def test_getmerge_of_a_partitioned_output_is_no_empty_file(fs, store):
    fill(store, {"d/_SUCCESS": b"", "d/day=1/p": b"a", "d/day=2/p": b"b"})
    Path("all").write_text("old")
    assert "give 'd/*'" in fs("-getmerge", "d", "all", code=1).err
    assert on_disk() == {"all": b"old"}
    fs("-getmerge", "d/*", "all")
    assert on_disk() == {"all": b"ab"}


def test_text_refuses_what_it_cannot_decode(fs, store):
    fill(
        store, {"t/1": b"SEQ\x06\x19org", "t/2": b"Obj\x01\x04", "t/3.snappy": b"\0", "t/4": b"SEQ"}
    )
    fill(store, {"t/5.lzo": b"\0"})
    ran = fs("-text", "t/*", code=1)
    assert ran.out == "SEQ" and ran.err.count("truncated") == 3 and "not decode LZO" in ran.err


@pytest.mark.parametrize(
    ("format", "text"),
    [
        (SequenceFile(compression="snappy"), "é\t00 ff\n"),
        (Avro(), '{"key": "é", "value": "\\u0000ÿ"}\n'),
        (Orc(), '{"key": "é", "value": "\\u0000ÿ"}\n'),
    ],
)
def test_text_prints_the_records_of_binary_formats(fs, store, tmp_path, format, text):
    helpers.write(tmp_path / "part", format, [("é", b"\0\xff")])
    [data] = helpers.files_in(tmp_path / "part").values()
    fill(store, {"any": data})
    assert fs("-text", "any").out == text


def test_text_decompresses(fs, store):
    packed = gzip.compress(b"g") * 2
    fill(store, {"t/1.gz": packed, "t/2": packed, "t/3.bz2": bz2.compress(b"b"), "t/4": b"plain"})
    fill(store, {"t/5.gz": b"", "cut.gz": packed[:12]})
    assert fs("-text", "t/*").out == "ggggbplain"
    assert "truncated" in fs("-text", "cut.gz", code=1).err


def test_append_and_truncate(fs, store):
    write_files(Path(), {"a": "a", "b": "b"})
    fs("-appendToFile", "a", "b", "log")
    fs("-appendToFile", "-", "log", stdin=b"cd")
    assert store.read("log") == b"abcd"
    assert fs("-truncate", "3", "log").out == "Truncated log to length: 3\n"
    fs("-truncate", "4", "log", code=1)
    assert store.read("log") == b"abc"


def test_tail_f_prints_what_is_appended(store):
    store.write("log", b"one\n")
    command = [HOWDAH, "fs", "-tail", "-f", "-s", "20", "log"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as tail:
        try:
            assert tail.stdout.readline() == b"one\n"
            with store.append("log") as log:
                log.write(b"two\n")
            assert tail.stdout.readline() == b"two\n"
            store.write("log", b"a longer, new log\n", overwrite=True)
            assert tail.stdout.readline() == b"a longer, new log\n"
        finally:
            tail.terminate()


@pytest.mark.parametrize("cut", [signal.SIGINT, signal.SIGTERM])
def test_a_cut_put_keeps_the_old_file_and_frees_its_name(store, cut):
    store.write("f", b"old")
    command = [HOWDAH, "fs", "-D", "dfs.blocksize=64k", "-put", "-f", "-", "f"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as put:
        put.stdin.write(bytes(500_000))
        put.stdin.flush()
        wait_until(store.open_files)
        put.send_signal(cut)
        assert put.wait() == 128 + cut
        assert all(b"is left as it was" in line for line in put.stderr)
    assert stored(store) == {"f": b"old"} and not store.open_files()


def test_a_slow_transfer_shows_a_bar_on_a_terminal(store):
    screen, terminal = pty.openpty()
    command, env = [HOWDAH, "fs", "-put", "-", "[bold]f"], {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=terminal, env=env) as put:
        put.stdin.write(bytes(2048))
        put.stdin.flush()
        shown = b""
        while b"KiB" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"[bold]f" in shown and put.returncode == 0


def test_a_closed_pipe_ends_cat_quietly(store):
    store.write("big", bytes(2 << 20))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([HOWDAH, "fs", "-cat", "big"], **pipes) as cat:
        cat.stdout.read(1)
        cat.stdout.close()
        assert cat.stderr.read() == b""


def test_an_output_that_cannot_be_written_is_one_line(store):
    store.write("f", b"data")
    with open(os.devnull, "rb") as read_only:
        done = subprocess.run([HOWDAH, "fs", "-cat", "f"], stdout=read_only, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert done.stderr == b"fs: Cannot write to stdout: Bad file descriptor\n"


def test_a_private_file_that_get_replaces_stays_private(fs, store):
    store.write("key", b"new")
    Path("key").touch(0o600)
    fs("-get", "-f", "key", "key")
    assert (Path("key").read_bytes(), Path("key").stat().st_mode & 0o777) == (b"new", 0o600)
