"""Tar files unpack with their links, and nothing is written outside their folder."""

import io
import os
import sys
import tarfile
import venv

import pytest

from howdah_common.errors import UsageError
from howdah_engine.protocol.archives import unpack_archive
from tests.commandline import howdah, output_lines

FILE, LINK, HARD_LINK = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    for name in ("data_filter", "FilterError"):  # Python 3.11.2 has neither.
        monkeypatch.delattr(tarfile, name, raising=False)

    def unpack(*entries):
        with tarfile.open(tmp_path / "a.tar", "w") as archive:
            for name, kind, text in entries:
                entry = tarfile.TarInfo(name)
                entry.type, entry.mode, entry.mtime = kind, 0o4577, 1000
                entry.size, entry.linkname = (len(text), "") if kind == FILE else (0, text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        unpack_archive(tmp_path / "a.tar", tmp_path / "in", "a.tar")
        return tmp_path / "in"

    return unpack


def test_links_times_and_safe_modes_are_kept(unpack):
    folder = unpack(
        ("./lib/a", FILE, "text"),
        ("lib64", LINK, "lib"),
        ("b", HARD_LINK, "./lib/a"),
        ("python", LINK, sys.executable),
        ("elsewhere", LINK, "/not/on/this/machine"),
    )
    assert (folder / "lib64/a").read_text() == (folder / "b").read_text() == "text"
    assert os.readlink(folder / "python") == sys.executable
    assert ((folder / "b").stat().st_mode & 0o7777, (folder / "b").stat().st_mtime) == (0o755, 1000)


@pytest.mark.parametrize(
    "entries",
    [
        [("a", LINK, "../out"), ("a/kept", FILE, "x")],
        [("a", LINK, "../out"), ("a/new", LINK, "x")],
        [("a", LINK, "../out"), ("b", HARD_LINK, "a/kept")],
        [("a", HARD_LINK, "../out/kept"), ("a", FILE, "x")],
        [("a", LINK, "."), ("b", LINK, "a/../out")],
        [("../out/new", FILE, "x")],
        [(".", LINK, "out")],
        [("a", tarfile.FIFOTYPE, "")],
    ],
)
def test_what_reaches_outside_is_refused(unpack, tmp_path, entries):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/kept").write_text("mine")
    with pytest.raises(UsageError, match=r"a\.tar"):
        unpack(*entries)
    assert [(f.name, f.read_text()) for f in (tmp_path / "out").iterdir()] == [("kept", "mine")]


def test_a_file_replaces_a_link_and_not_what_that_names(unpack, tmp_path):
    (tmp_path / "kept").write_text("mine")
    folder = unpack(("a", LINK, "../kept"), ("a", FILE, "new"))
    assert ((folder / "a").read_text(), (tmp_path / "kept").read_text()) == ("new", "mine")


def test_a_packed_virtual_environment_runs_a_streaming_job(tmp_path):
    venv.create(tmp_path / "made", symlinks=True)
    (tmp_path / "made/bin/gone").symlink_to("/not/on/this/machine")
    with tarfile.open(tmp_path / "env.tgz", "w:gz") as archive:
        archive.add(tmp_path / "made", ".")
    (tmp_path / "in").write_text("a\n")
    mapper = (
        "env/bin/python -c 'import sys; [print(sys.prefix[-4:], line[0]) for line in sys.stdin]'"
    )
    options = ["-input", "in", "-output", "out", "-mapper", mapper, "-reducer", "NONE"]
    howdah("streaming", "-archives", "env.tgz#env", *options, cwd=tmp_path)
    assert [line.strip() for line in output_lines(tmp_path / "out")] == ["/env a"]
