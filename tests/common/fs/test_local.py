import pytest

from howdah_common.errors import FileChanged, HowdahError, LimitExceeded, PathExists
from howdah_common.fs.globs import glob
from howdah_common.fs.local import LocalFileSystem

fs = LocalFileSystem()


def make(root, *names):
    for name in names:
        with fs.create(str(root / name)) as file:
            file.write(name.encode())


def names_below(root):
    return [file.path.removeprefix(f"{root}/") for file in fs.walk(str(root))]


def test_gathering_merges_trees_and_is_safe_to_repeat(tmp_path):
    make(tmp_path, "a/part-0", "a/day=1/part-0", "b/day=1/part-1")
    for _ in range(2):
        fs.gather([str(tmp_path / name) for name in "abc"], str(tmp_path / "staged"))
    assert names_below(tmp_path / "staged") == ["day=1/part-0", "day=1/part-1", "part-0"]


def test_two_tasks_cannot_write_one_name(tmp_path):
    make(tmp_path, "a/x", "b/x")
    with pytest.raises(PathExists, match="Two tasks wrote x"):
        fs.gather([str(tmp_path / "a"), str(tmp_path / "b")], str(tmp_path / "staged"))


def test_publishing_twice_swaps_once(tmp_path):
    make(tmp_path, "out/old", "out/_SUCCESS", "staged/new", "staged/_SUCCESS")
    staged = fs.status(str(tmp_path / "staged"))
    for _ in range(2):
        fs.publish(staged, str(tmp_path / "out"), overwrite=True)
    assert names_below(tmp_path / "out") == ["_SUCCESS", "new"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_publishing_never_replaces_what_no_job_wrote(tmp_path, overwrite):
    make(tmp_path, "staged/new")
    (tmp_path / "out").mkdir()
    with pytest.raises(PathExists, match="not an earlier job's output"):
        fs.publish(fs.status(str(tmp_path / "staged")), str(tmp_path / "out"), overwrite)


def test_a_reader_never_mixes_versions(tmp_path):
    path = tmp_path / "input"
    path.write_bytes(b"a" * 100_000)
    version = fs.status(str(path)).version
    with fs.open(str(path), version) as file:
        assert file.read(1) == b"a"
        path.write_bytes(b"b" * 90_000)
        with pytest.raises(FileChanged, match="input"):
            file.read(50_000)
    with pytest.raises(FileChanged):
        fs.open(str(path), version)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.txt", ["a.txt", "b.txt"]),
        ("[^a].txt", ["b.txt"]),
        ("{a.txt,d/{x,y}}", ["a.txt", "d/x"]),
        ("[1]/*", ["[1]/z"]),
        (r"\[1\]/?", ["[1]/z"]),
        ("a.txt/*", []),
        ("{{a,b}.txt", []),
        pytest.param("{x," * 30 + "a.txt" + "}" * 30, ["a.txt"], id="nested braces"),
        pytest.param("{" + "2024-01-01," * 100 + "a.txt}", ["a.txt"], id="longer than a name"),
        pytest.param("a/" * 1500, [], id="deeper than Python's stack"),
    ],
)
def test_globs_follow_hadoop(tmp_path, pattern, expected):
    make(tmp_path, "a.txt", "b.txt", "d/x", "[1]/z")
    found = glob(fs, f"{tmp_path}/{pattern}")
    assert [file.path.removeprefix(f"{tmp_path}/") for file in found] == expected


@pytest.mark.parametrize("name", ["a\0b", "\ud800", "x" * 300])
def test_an_impossible_name_is_the_callers_mistake(tmp_path, name):
    with pytest.raises(HowdahError) as refusal:
        fs.find(f"{tmp_path}/{name}")
    assert 400 <= refusal.value.status < 500


def test_a_glob_with_too_many_alternatives_is_refused(tmp_path):
    with pytest.raises(LimitExceeded, match="100,000 alternatives"):
        glob(fs, f"{tmp_path}/" + "{a,b}" * 1000)
