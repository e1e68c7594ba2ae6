import os
import shutil

import pytest

from howdah_common.errors import FileChanged, PathNotFound
from howdah_engine.formats.errors import BadInput
from howdah_engine.plan.listing import list_inputs
from tests.commandline import write_files
from tests.engine.formats.helpers import FS
from tests.waiting import wait_until


@pytest.fixture
def tree(tmp_path):
    """Makes files, and links as `name -> target`."""

    def make(*entries):
        for entry in entries:
            name, _, target = entry.partition(" -> ")
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).symlink_to(target) if target else (tmp_path / name).touch()

    return make


@pytest.fixture
def listed(tmp_path):
    def names(*paths, readers=()):
        listings = list_inputs(FS, [f"{tmp_path}/{path}" for path in paths], readers)
        return [os.path.relpath(file.path, tmp_path) for each in listings for file in each.files]

    return names


@pytest.mark.parametrize("path", ["in", "in/*", "in/*/a", "in/{day1,gone}", "in/gone", "in/gone/*"])
def test_a_link_to_nothing_is_named(tree, listed, path):
    tree("in/day1/a", "in/gone -> ../moved")
    with pytest.raises(PathNotFound, match=r"in/gone is a link to .*/moved, which does not exist"):
        listed(path)


def test_a_link_to_nothing_that_would_not_be_read_does_no_harm(tree, listed):
    tree("in/a.txt", "in/.#a.txt -> editor", "other/a.txt", "other/b.log -> gone")
    assert listed("in", "other/*.txt") == ["in/a.txt", "other/a.txt"]


@pytest.mark.parametrize("paths", [["in"], ["in/*"], ["in/*/a"], ["in/current", "in/day1"]])
@pytest.mark.parametrize("through", ["", "alias/"])
def test_a_link_to_a_folder_of_the_same_input_is_not_followed(tree, listed, paths, through):
    tree("in/day1/a", "in/current -> day1", "in/latest -> current", "alias -> .")
    assert listed(*(through + path for path in paths)) == [f"{through}in/day1/a"]


@pytest.mark.parametrize("path", ["in", "in/*"])
@pytest.mark.parametrize("link", ["in/x -> .", "in/d/x -> ..", "in/x -> ..", "in/x -> d/a"])
def test_loops_and_links_to_its_own_files_add_nothing(tree, listed, link, path):
    tree("in/d/a", "beside", link)
    assert listed(path) == ["in/d/a"]


def test_what_only_a_link_reaches_is_read_once(tree, listed):
    tree("far/a", "far/back -> ../in", "in/one -> ../far", "in/two -> ../far")
    tree("in/_v2/b", "in/current -> _v2", "blob", "in/x -> ../blob", "in/y -> ../blob")
    assert listed("in") == ["in/current/b", "in/one/a", "in/x", "in/y"]
    assert listed("in/two/a") == ["in/two/a"]


def test_inputs_that_overlap_give_each_file_once_to_each_reader(tree, listed):
    tree("in/a", "in/b")
    assert listed("in", "in/a") == listed("in/a", "in/*") == listed("{in,in/a}") == ["in/a", "in/b"]
    assert listed("in", "in/a", readers=[1, 2]) == ["in/a", "in/b", "in/a"]
    assert listed("in/a", "in/a") == ["in/a", "in/a"]


def test_an_input_of_which_all_is_hidden_says_so(tree, listed, tmp_path):
    tree("in/_data/a", "empty/_SUCCESS", "some/a", "some/.b")
    hidden, *others = list_inputs(FS, [f"{tmp_path}/{name}" for name in ("in", "empty", "some")])
    assert "was passed over, such as" in hidden.warnings[0] and "in/_data" in hidden.warnings[0]
    assert [listing.warnings for listing in others] == [[], []]
    with pytest.raises(PathNotFound, match="Names that start with _"):
        listed("in/*")


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark streaming"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("metadata/00001-0a1b2c3d-0000-4000-8000-0123456789ab.metadata.json", "Iceberg"),
        ("snapshot/LATEST", "Paimon"),
    ],
)
def test_a_table_with_a_log_is_refused_by_any_way_in(tree, listed, log, kind):
    tree(f"lake/t/{log}", "lake/t/day=1/a.parquet", "link -> lake/t/day=1")
    inside = ["", "/*", "/day=1", "/*/*.parquet", "/day=1/a.parquet"]
    for path in ["lake", "link", *(f"lake/t{below}" for below in inside)]:
        with pytest.raises(BadInput, match=f"lake/t is .*{kind}"):
            listed(path)
    assert listed(f"lake/t/{os.path.dirname(log)}") == [f"lake/t/{log}"]


@pytest.mark.parametrize("path", ["t", "t/*", "t/delta_0000002_0000002_0000"])
def test_hives_transactional_tables_are_refused(tree, listed, path):
    tree("t/base_0000001/000000_0", "t/delta_0000002_0000002_0000/bucket_00000")
    with pytest.raises(BadInput, match=r"/t is a transactional \(ACID\) Hive table"):
        listed(path)


def test_ordinary_folders_may_have_such_names(tree, listed):
    names = ["t/delta_20260101_20260102/a", "t/metadata/cat.metadata.json", "t/snapshot/a"]
    tree(*names)
    assert listed("t") == names


def rewrite_keeping_times(path, text):
    """What `cp -p` does, from a file of the same size and age."""
    source, before = path.with_name(".new"), path.stat()
    source.write_text(text)
    shutil.copystat(path, source)
    wait_until(lambda: shutil.copy2(source, path) and path.stat().st_ctime_ns != before.st_ctime_ns)


def test_a_rewrite_that_keeps_size_and_time_is_a_change(tmp_path):
    write_files(tmp_path, {"in": "a" * 100_000})
    status = FS.status(str(tmp_path / "in"))
    with FS.open(status.path, status.version) as file:
        assert file.read(1) == b"a"
        rewrite_keeping_times(tmp_path / "in", "b" * 100_000)
        with pytest.raises(FileChanged, match="in changed while the job ran"):
            file.read()
    with pytest.raises(FileChanged, match="in changed while the job ran"):
        FS.open(status.path, status.version)


def test_an_open_file_that_is_replaced_is_read_to_its_end(tmp_path):
    write_files(tmp_path, {"in": "old", "new": "new"})
    with FS.open(str(tmp_path / "in")) as file:
        wait_until(lambda: (tmp_path / "new").touch() or has_later_ctime(tmp_path / "new", file))
        (tmp_path / "new").replace(tmp_path / "in")
        assert file.read() == b"old"


def has_later_ctime(path, file):
    return path.stat().st_ctime_ns > os.fstat(file.fileno()).st_ctime_ns
