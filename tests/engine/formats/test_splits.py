import pytest

from howdah_common.errors import LimitExceeded, PathNotFound, UsageError
from howdah_common.fs.filesystem import BlockLocation
from howdah_common.fs.local import LocalFileSystem
from howdah_engine.formats import Csv, JsonLines, Text
from howdah_engine.formats.errors import BadInput
from howdah_engine.plan.listing import match_input, refuse_output_over_inputs
from howdah_engine.plan.splits import make_splits, read_records, read_split
from tests.engine.formats.helpers import FS, SPLIT_SIZE, read, saved, splits_of

MIB = 1 << 20


class InBlocks(LocalFileSystem):
    """Local files, as if block `n` of each were on the nodes `n` and `n + 1`."""

    def __init__(self, block_bytes):
        self.block_bytes = block_bytes

    def locations(self, paths):
        return [
            [
                BlockLocation(offset, min(self.block_bytes, size - offset), (f"{n}", f"{n + 1}"))
                for n, offset in enumerate(range(0, size, self.block_bytes))
            ]
            for size in (self.status(path).size_bytes for path in paths)
        ]


def sparse(folder, size_bytes, name="in"):
    with open(folder / name, "wb") as file:
        file.write(b"text\n")
        file.truncate(size_bytes)
    return folder / name


def sizes(splits):
    return [split.size_bytes for split in splits]


def test_hidden_files_are_read_only_by_name(tmp_path):
    folder = tmp_path / "_stage/in"
    files = {"part-00000": "x", "_SUCCESS": "", ".part-00000.crc": "c", "_temporary/p": "t"}
    for name, text in {**files, "_mine.txt": "z", "sub/deep": "y"}.items():
        saved(folder, text, name)
    assert read(folder, Text()) == read(folder / "*", Text()) == ["x", "y"]
    assert read(folder / "_mine.txt", Text()) == read(folder / "_m*", Text()) == ["z"]


def test_a_wildcard_enters_no_hidden_folder_and_braces_may_name_one(tmp_path):
    for folder in ("day=1", "_skipped", ".old"):
        saved(tmp_path, folder, f"{folder}/part-00000")
    assert read(tmp_path / "*/part-*", Text()) == ["day=1"]
    assert read(tmp_path / "{day=1,_skipped}", Text()) == ["_skipped", "day=1"]
    assert read(tmp_path / "_s*/*", Text()) == ["_skipped"]


def test_a_path_that_exists_is_no_glob(tmp_path):
    literal, matching = saved(tmp_path, "", "a[1]"), saved(tmp_path, "", "a1")
    assert [file.path for file in match_input(FS, str(literal))] == [str(literal)]
    assert [file.path for file in match_input(FS, f"{tmp_path}/a[12]")] == [str(matching)]


def test_a_missing_input_or_an_empty_glob_is_quoted(tmp_path):
    with pytest.raises(PathNotFound, match="absent does not exist"):
        splits_of(tmp_path / "absent", Text())
    with pytest.raises(PathNotFound, match=r"pattern '.*/\*\.txt' matches no files"):
        splits_of(tmp_path / "*.txt", Text())


def test_nothing_in_gives_no_records(tmp_path):
    assert splits_of(tmp_path, Text()) == []
    assert read(saved(tmp_path, ""), Text()) == []


@pytest.mark.parametrize(
    ("size_mib", "expected_mib"), [(1, [1]), (20, [4] * 5), (320, [40] * 8), (1024, [64] * 16)]
)
def test_the_default_size_follows_the_input(tmp_path, size_mib, expected_mib):
    splits = splits_of(sparse(tmp_path, size_mib * MIB), Text())
    assert sizes(splits) == [size * MIB for size in expected_mib]


def test_settings_bound_the_size(tmp_path):
    inputs = [(str(sparse(tmp_path, 12 * MIB)), Text())]
    assert sizes(make_splits(FS, inputs, {"dfs.blocksize": "2m"})) == [2 * MIB] * 6
    assert sizes(make_splits(FS, inputs, {"mapred.min.split.size": "6m"})) == [6 * MIB] * 2
    assert sizes(make_splits(FS, inputs, {SPLIT_SIZE: "11m"})) == [12 * MIB]
    with pytest.raises(UsageError, match=r"split\.maxsize=0"):
        make_splits(FS, inputs, {SPLIT_SIZE: "0"})


def test_too_many_splits_are_refused_before_they_are_made(tmp_path):
    with pytest.raises(LimitExceeded, match=r"over 100,000 splits.*--split-size"):
        splits_of(sparse(tmp_path, 1 << 36), Text(), 1)


def test_small_files_share_splits_in_path_order(tmp_path):
    for n in range(300):
        saved(tmp_path, f"{n}\n", f"{n // 100}/{n:03}")
    [split] = splits_of(tmp_path, Text())
    assert split.label == f"{tmp_path}/0/000 and 299 more files"
    assert 1 < len(splits_of(tmp_path, Text(), "200k")) < 20
    assert read(tmp_path, Text(), "200k") == list(map(str, range(300)))


def test_each_piece_knows_its_input(tmp_path):
    a, b = str(saved(tmp_path, "x\n", "a")), str(saved(tmp_path, "y\n", "b"))
    splits = make_splits(FS, [(b, Text()), (a, Csv()), (b, Text())], {})
    pieces = [(index, piece.path) for split in splits for index, piece in read_split(split)]
    assert pieces == [(0, b), (1, a), (2, b)]


def test_splits_keep_within_blocks_and_name_their_nodes(tmp_path):
    path, fs = sparse(tmp_path, 250_000), InBlocks(100_000)
    splits = splits_of(path, Text(), fs=fs)
    assert sizes(splits) == [100_000, 100_000, 50_000]
    assert [split.nodes for split in splits] == [["0", "1"], ["1", "2"], ["2", "3"]]
    assert splits[1].label == f"{path}:100000+100000"
    assert sizes(splits_of(path, Text(), 60_000, fs)) == [50_000] * 5
    joined, _ = splits_of(path, Text(), 200_000, fs)
    assert (joined.size_bytes, joined.nodes) == (200_000, ["1"])


@pytest.mark.parametrize("block_bytes", range(1, 19))
def test_a_block_may_cut_a_line_end_or_a_character(tmp_path, block_bytes):
    path = saved(tmp_path, "ab\r\né€\r\n\r\n😀z")
    assert read(path, Text(), fs=InBlocks(block_bytes)) == ["ab", "é€", "", "😀z"]


def test_an_output_may_not_hold_an_input_under_any_name(tmp_path):
    saved(tmp_path, "", "out/part")
    (tmp_path / "link").symlink_to(tmp_path / "out")
    refuse_output_over_inputs(FS, match_input(FS, f"{tmp_path}/out"), f"{tmp_path}/out2")
    with pytest.raises(UsageError, match="is, or holds, the input"):
        refuse_output_over_inputs(FS, match_input(FS, f"{tmp_path}/link/p*"), f"{tmp_path}/out")


def test_reading_records_back_stops_at_a_bad_one(tmp_path):
    with pytest.raises(BadInput, match="in, line 2: The line is not JSON"):
        list(read_records(FS, str(saved(tmp_path, "1\n?\n")), JsonLines()))
