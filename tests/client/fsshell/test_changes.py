from pathlib import Path

import pytest

from tests.client.stores import HOME, fill, on_disk, stored
from tests.commandline import write_files

FILES = {"file": b"f", "other": b"o", "dir/file": b"d"}


@pytest.fixture(autouse=True)
def files(store):
    fill(store, FILES)


@pytest.mark.parametrize(
    ("args", "error"),
    [
        (["-mkdir", "dir"], "mkdir: `dir': File exists"),
        (["-mkdir", "a/b"], "mkdir: `a/b': No such file or directory"),
        (["-mkdir", "-p", "file"], "mkdir: `file': Is not a directory"),
        (["-mkdir", "-p", "file/x"], "mkdir: `file/x': Is not a directory"),
        (["-mv", "file", "other"], "mv: `other': File exists"),
        (["-mv", "file", "dir"], "mv: `dir/file': File exists"),
        (["-mv", "file", "file"], "mv: `file': File exists"),
        (["-mv", "file", "a/b"], "mv: `a/b': No such file or directory"),
        (["-mv", "file", "other", "new"], "mv: `new': No such file or directory"),
        (["-mv", "dir", "dir/in"], "mv: `dir': `dir/in' is a subdirectory of itself"),
        (["-rm", "dir"], "rm: `dir': Is a directory"),
        (["-rm", "-r", ""], "rm: `': '' is not a path."),
        (
            ["-rm", "-r", "../../.."],
            "rm: `../../..': The root cannot be removed. Name what is in it",
        ),
        (["-rmdir", "dir"], "rmdir: `dir': Directory is not empty"),
        (["-rmdir", "file"], "rmdir: `file': Is not a directory"),
        (["-touchz", "file"], "touchz: `file': Not a zero-length file"),
        (["-touchz", "a/b"], "touchz: `a/b': No such file or directory"),
    ],
)
def test_a_refused_change_changes_nothing(fs, store, args, error):
    assert fs(*args, code=1).err == error + "\n"
    assert stored(store) == FILES


def test_mkdir_and_rmdir(fs, store):
    fs("-mkdir", "-p", "a/b", "dir")
    fs("-mkdir", "a/c")
    fs("-rmdir", "a/b")
    fs("-rmdir", "--ignore-fail-on-non-empty", "a")
    assert [entry.name for entry in store.children("a")] == ["c"]


def test_mv_renames_or_moves_into_a_folder(fs, store):
    fs("-mv", "file", "[new]")
    fs("-mv", "o*", "[new]", "d*")
    assert set(stored(store)) == {"dir/file", "dir/other", "dir/[new]"}
    fs("-mv", "dir", f"file://{Path.cwd()}")
    assert not stored(store)
    assert sorted(path.name for path in Path("dir").iterdir()) == ["[new]", "file", "other"]


def test_rm_keeps_files_in_the_trash_unless_told(fs, store):
    ran = fs("-rm", "-r", "dir", "file")
    assert (ran.out, ran.err) == ("Deleted dir\nDeleted file\n", "")
    fs("-rm", "-skipTrash", "other")
    trash = f".Trash/Current{HOME}"
    assert stored(store) == {f"{trash}/file": b"f", f"{trash}/dir/file": b"d"}
    fs("-mv", f"{trash}/file", ".")
    fs("-expunge", "-immediate")
    assert stored(store) == {"file": b"f"}


def test_rm_f_is_silent_about_a_missing_path(fs):
    ran = fs("-rm", "-R", "-f", "-skipTrash", "hdfs:///no/such", "no*")
    assert ran.out + ran.err == ""


def test_touch(fs, store):
    fs("-touchz", "empty", "empty")
    fs("-touch", "-c", "absent")
    assert "from 1970 on" in fs("-touch", "-t", "19000101:000000", "absent", code=255).err
    before = store.status("file")
    fs("-touch", "-m", "-t", "20100113:120000", "file")
    after = store.status("file")
    assert after.modified_ms < before.modified_ms and after.accessed_ms == before.accessed_ms
    assert stored(store) == {**FILES, "empty": b""}


@pytest.mark.parametrize(
    ("mode", "folder", "file"),
    [
        ("700", 0o700, 0o700),
        ("1777", 0o1777, 0o1777),
        ("go-r,g+w", 0o731, 0o620),
        ("a=rX", 0o555, 0o444),
        ("-w", 0o555, 0o444),
        ("+t", 0o1755, 0o1644),
    ],
)
def test_chmod(fs, store, mode, folder, file):
    fs("-chmod", "-R", mode, "dir")
    assert (store.status("dir").permission, store.status("dir/file").permission) == (folder, file)


def test_chown_and_chgrp(fs):
    fs("-chown", "-R", "ada:", "dir")
    fs("-chown", ":staff", "dir")
    fs("-chown", ":", "dir")
    fs("-chgrp", "ops", "dir/file")
    assert fs("-stat", "%u:%g", "dir", "dir/file").lines == ["ada:staff", "ada:ops"]


def test_setrep_recurses_and_waits_only_for_what_can_happen(fs, store):
    assert fs("-setrep", "-w", "1", "dir").lines == [
        "Replication 1 set: dir/file",
        "Waiting for dir/file ... done",
    ]
    assert store.locate(["dir/file"])[0].blocks[0].replicas == 1
    assert "3 are live" in fs("-setrep", "-w", "5", "file", code=1).err


def test_commands_change_local_files_too(fs):
    write_files(Path(), {"keep/x": "x"})
    Path("link").symlink_to("keep")
    for args in (
        ["-mkdir", "-p", "a/b"],
        ["-touchz", "a/b/empty"],
        ["-cp", "keep/x", f"hdfs://{HOME}/file", "a"],
        ["-appendToFile", "keep/x", "a/x"],
        ["-mv", "a/x", "a/y"],
        ["-chmod", "600", "a/y"],
        ["-rm", "-r", "a/b", "link"],
    ):
        fs("-fs", "local", *args)
    assert on_disk() == {"keep/x": b"x", "a/y": b"xx", "a/file": b"f"}
    assert Path("a/y").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("pattern", ["*", "{.*,*}", "/user/*/*"])
def test_a_glob_never_empties_the_trash(fs, store, pattern):
    fill(store, {".Rprofile": b"sorts before .Trash"})
    before = stored(store)
    fs("-rm", "other")
    fs("-rm", "-r", pattern)
    fs("-rm", "-r", "-f", "*/*")
    assert stored(store, f".Trash/Current{HOME}") == before
    fs("-rm", "-r", ".Trash/*")
    assert stored(store) == {}
