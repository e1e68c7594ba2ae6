"""Which files of an earlier output `--overwrite` may delete."""

import os
import subprocess
import time

import pytest

from howdah_common.errors import PathExists
from howdah_common.fs.local import LocalFileSystem

fs = LocalFileSystem()
OWN = "part-00000", "summary.txt", "_log/part-m-00000.gz", "day=1/part-00000.parquet"


def write(folder, name, age_s=0):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    if age_s:
        os.utime(path, (time.time() - age_s,) * 2)


@pytest.fixture
def out(tmp_path):
    for name in (*OWN, "_SUCCESS"):
        write(tmp_path / "staged", name)
    fs.publish(fs.status(str(tmp_path / "staged")), str(tmp_path / "out"), overwrite=False)
    return tmp_path / "out"


@pytest.mark.parametrize(
    "name", ["notes.txt", ".env", "_README", "day=1/notes", "a/b/c", "part-list.txt", "summary.txt"]
)
def test_a_file_that_is_added_or_changed_at_once_is_named(out, name):
    write(out, name)
    with pytest.raises(PathExists, match=f"{out}/{name} was added or changed"):
        fs.check_output(str(out), overwrite=True)


@pytest.mark.parametrize("command", [["mv"], ["cp", "-a"]])
@pytest.mark.parametrize(("name", "folder"), [("old", ""), ("old", "day=1"), ("mine/old", "")])
def test_an_older_file_that_is_brought_in_is_named(out, tmp_path, command, name, folder):
    write(tmp_path, name, age_s=1000)
    subprocess.run([*command, tmp_path / name.partition("/")[0], out / folder], check=True)
    with pytest.raises(PathExists, match=f"{out / folder / name} was added"):
        fs.check_output(str(out), overwrite=True)


@pytest.mark.parametrize(
    "command",
    ["mv out new", "cp -a out new", "chmod -R g+w out; mv out new", "touch out/a; rm out/a"],
)
def test_an_output_that_was_only_moved_or_tidied_may_go(out, tmp_path, command):
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    fs.check_output(str(tmp_path / "new" if "new" in command else out), overwrite=True)


def test_parts_and_the_jobs_own_files_may_go(out):
    for name in ["part-00000", "part-r-00007", "day=2/part-00000-1f2e.c000.snappy.parquet"]:
        write(out, name)
    write(out, "._SUCCESS.crc")
    fs.check_output(str(out), overwrite=True)


def test_another_jobs_output_is_named_however_old_it_is(out):
    for name in ["day=2/more/part-00000", "day=2/more/_SUCCESS"]:
        write(out, name, age_s=1000)
    with pytest.raises(PathExists, match=f"{out}/day=2/more is another job's output"):
        fs.check_output(str(out), overwrite=True)


def test_a_link_is_judged_by_its_own_time_and_never_followed(out, tmp_path):
    write(tmp_path, "elsewhere/old", age_s=1000)
    (out / "link").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(PathExists, match=f"{out}/link was added"):
        fs.check_output(str(out), overwrite=True)


def test_a_later_chmod_hides_no_added_file(out):
    write(out, "notes.txt")
    while (out / "_SUCCESS").stat().st_ctime_ns <= out.stat().st_mtime_ns:
        subprocess.run(["chmod", "-R", "g+w", out], check=True)
    with pytest.raises(PathExists, match=r"notes\.txt was added"):
        fs.check_output(str(out), overwrite=True)


def test_an_output_whose_marker_was_not_copied_back_last_may_go(tmp_path):
    """Version 0.1 copied a `file://` output so."""
    write(tmp_path / "files", "_SUCCESS", age_s=20)
    for name in OWN:
        write(tmp_path / "files", name, age_s=10)
    os.mkdir(out := str(tmp_path / "out"))
    (tmp_path / "files/_SUCCESS").rename(f"{out}/_SUCCESS")
    while os.stat(out).st_mtime_ns <= os.stat(f"{out}/_SUCCESS").st_ctime_ns:
        os.utime(out)
    fs.gather([str(tmp_path / "files")], out)
    fs.check_output(out, overwrite=True)
    write(tmp_path / "out", "notes.txt")
    with pytest.raises(PathExists, match=r"notes\.txt was added"):
        fs.check_output(out, overwrite=True)
