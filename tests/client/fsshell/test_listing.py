import re
import shlex
import time
from pathlib import Path

import pytest

from howdah.commands.fs import COMMANDS
from howdah.fsshell.space import short_size
from tests.client.stores import HOME, fill
from tests.commandline import howdah

NOON_MS = 1263384000_000  # 2010-01-13 12:00 UTC
NOON = time.strftime("%Y-%m-%d %H:%M", time.localtime(NOON_MS // 1000))


@pytest.fixture
def tree(store):
    fill(store, {"d/b": b"x" * 3276, "d/a/deep": b"12345", "d/_c": b""})
    store.set_attributes("d", recursive=True, modified_ms=NOON_MS, owner="dave", group="supergroup")


def test_ls_has_hadoops_layout(fs, tree):
    assert fs("-ls", f"{HOME}/d").lines == [
        "Found 3 items",
        f"-rw-r--r--   3 dave supergroup          0 {NOON} {HOME}/d/_c",
        f"drwxr-xr-x   - dave supergroup          0 {NOON} {HOME}/d/a",
        f"-rw-r--r--   3 dave supergroup       3276 {NOON} {HOME}/d/b",
    ]
    assert fs("-ls", "-h", "d/b").lines == [f"-rw-r--r--   3 dave supergroup      3.2 K {NOON} d/b"]
    assert fs("-ls", "-d", "d").lines == [f"drwxr-xr-x   - dave supergroup          0 {NOON} d"]


def test_an_empty_folder_lists_as_nothing(fs):
    assert fs("-ls").out == ""


def test_recursive_listings_go_depth_first(fs, tree):
    for args in (["-ls", "-R"], ["-lsr"]):
        paths = [line.split()[-1] for line in fs(*args).lines]
        assert paths == ["d", "d/_c", "d/a", "d/a/deep", "d/b"]


def test_ls_sorts(fs, store, tree):
    store.set_attributes("d/a", modified_ms=NOON_MS + 1)
    store.set_attributes("d/b", accessed_ms=2**42)
    assert fs("-ls", "-C", "-r", "d").lines == ["d/b", "d/a", "d/_c"]
    assert fs("-ls", "-C", "-S", "d").lines == ["d/b", "d/_c", "d/a"]
    assert fs("-ls", "-C", "-t", "d").lines == ["d/a", "d/_c", "d/b"]
    assert fs("-ls", "-C", "-t", "-u", "d").lines[0] == "d/b"


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        (f"hdfs://{HOME}/d/a/", f"hdfs://{HOME}/d/a/deep"),
        (f"hdfs://localhost:9000{HOME}/d/a", f"hdfs://localhost:9000{HOME}/d/a/deep"),
        (f"hdfs://{HOME}/d/*/d*", f"hdfs://{HOME}/d/a/deep"),
        (f"/{HOME}//d/a", f"{HOME}/d/a/deep"),
        ("./d/a", "d/a/deep"),
        ("d/?/*", "d/a/deep"),
        ("../tester/d/a", "../tester/d/a/deep"),
        (f"/../..{HOME}/d/a", f"{HOME}/d/a/deep"),
        ("howdah://user/tester/d/a", "howdah://user/tester/d/a/deep"),
    ],
)
def test_output_repeats_the_form_that_was_typed(fs, tree, typed, shown):
    assert fs("-ls", "-C", typed).lines == [shown]


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [("d/*", "_c a b"), ("d/[^_]*", "a b"), ("d/[a-b]", "a b"), ("d/{b,a/{deep,x}}", "a/deep b")],
)
def test_globs(fs, tree, pattern, matched):
    assert fs("-ls", "-C", "-d", pattern).lines == [f"d/{name}" for name in matched.split()]


@pytest.mark.parametrize("command", ["-ls", "-cat", "-rm", "-stat", "-du", "-count", "-find"])
@pytest.mark.parametrize("path", ["hdfs:///no/such", "no*", "d/b/below", "9%"])
def test_a_missing_path_is_exactly_one_line(fs, tree, command, path):
    ran = fs(command, path, code=1)
    assert (ran.out, ran.err) == ("", f"{command[1:]}: `{path}': No such file or directory\n")


def test_the_other_paths_are_still_processed(fs, tree):
    assert fs("-ls", "-C", "nope", "d/b", code=1).lines == ["d/b"]


def test_stat(fs, tree):
    assert fs("-stat", "d/b").out == "2010-01-13 12:00:00\n"
    assert fs("-stat", "%n|%b|%o|%r|%u|%g|%F|%a|%A|%Y|%%", "d/b").out == (
        f"b|3276|67108864|3|dave|supergroup|regular file|644|rw-r--r--|{NOON_MS}|%\n"
    )
    assert fs("-stat", "%F", "d").out == "directory\n"


@pytest.mark.parametrize(
    ("path", "true"), [("d", "edz"), ("d/b", "efs"), ("d/_c", "efz"), ("x", "")]
)
def test_test_is_silent(fs, tree, path, true):
    for flag in "edfsz":
        ran = fs("-test", f"-{flag}", path, code=0 if flag in true else 1)
        assert ran.out + ran.err == ""


def test_du_count_and_df(fs, tree):
    assert fs("-du", "d").lines == ["0     0     d/_c", "5     15    d/a", "3276  9828  d/b"]
    assert fs("-du", "-s", "-h", "d").out == "3.2 K  9.6 K  d\n"
    assert fs("-dus", "d").out == "3281  9843  d\n"
    assert fs("-count", "d").out == f"{2:12} {3:12} {3281:18} d\n"
    assert fs("-count", "-q", "d/b").out.split() == [*["none", "inf"] * 2, "0", "1", "3276", "d/b"]
    header, row = fs("-df").lines
    assert header.split() == ["Filesystem", "Size", "Used", "Available", "Use%"]
    assert re.fullmatch(r"hdfs:/// +\d+ +\d+ +\d+ +\d+%", row)


def test_short_sizes():
    sizes = [0, 1023, 1024, 1536, (1 << 20) - 1, 64 << 20]
    assert [short_size(size) for size in sizes] == ["0", "1023", "1 K", "1.5 K", "1.0 M", "64 M"]


def test_find(fs, tree):
    assert fs("-find", "d").lines == ["d", "d/_c", "d/a", "d/a/deep", "d/b"]
    assert fs("-find", "-name", "d*").lines == ["d", "d/a/deep"]
    assert fs("-find", "d", "-iname", "[AB]", "-print0").out == "d/a\0d/b\0"
    assert "Unexpected argument: -size" in fs("-find", "d", "-size", "1", code=255).err


def test_checksums_follow_the_bytes(fs, store):
    fill(store, {"a": b"same", "b": b"same", "c": b"other"})
    a, b, c = (line.split("\t") for line in fs("-checksum", "[abc]").lines)
    assert a[0] == "a" and a[1].startswith("MD5-of-0MD5-of-")
    assert a[1:] == b[1:] != c[1:]


def test_local_files_list_with_file_uris_or_fs_local(fs):
    Path("sub").mkdir()
    Path("sub/caf\udce9").write_text("abc")
    Path("sub/loop").symlink_to(".")
    uri = f"file://{Path.cwd()}"
    assert fs("-ls", "-C", uri).lines == [f"{uri}/sub"]
    assert fs("-fs", "local", "-ls", "-C", "-R").data == b"sub\nsub/caf\xe9\nsub/loop\n"
    assert fs("-fs", "local", "-count", "sub").out.split() == ["1", "1", "3", "sub"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["-lss"], "-lss: Unknown command. Try -ls"),
        (["-ls", "-z"], "-ls: Illegal option -z\nUsage: howdah fs -ls [-R]"),
        (["-mv", "a"], "-mv: Not enough arguments: expected 2 but got 1"),
        (["-head", "a", "b"], "-head: Too many arguments"),
        (["-test", "a"], "Give exactly one of"),
        (["-setrep", "two", "a"], "must be a whole number"),
        (["-chmod", "u+q", "a"], "neither octal"),
        (["-D"], "-D needs a value"),
        ([], "Usage: howdah fs"),
    ],
)
def test_a_wrong_call_exits_with_255(fs, args, message):
    assert message in fs(*args, code=255).err


def test_help_has_an_example_of_each_command_that_parses(fs):
    manual = fs("-help").out
    for name, command in COMMANDS.items():
        assert f"howdah fs {name}" in manual
        command.parse(shlex.split(command.example))
    assert fs("-help", "put").out == fs("-put", "--help").out == COMMANDS["-put"].help + "\n"
    assert fs("-usage", "mv").out == "Usage: howdah fs -mv SOURCE... TARGET\n"


def test_a_listing_loads_no_heavy_library(cluster):
    done = howdah("fs", "-ls", "/", HOWDAH_CLUSTER=cluster.folder, PYTHONPROFILEIMPORTTIME=1)
    loaded = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "howdah.fsshell.listing" in loaded
    assert not loaded & {"fastapi", "fsspec", "numpy", "pyarrow", "rich", "starlette", "typer"}
