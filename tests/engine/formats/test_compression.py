import bz2
import gzip
import lzma
import random
import tracemalloc
import zlib
from functools import partial

import pyarrow as pa
import pytest

from howdah_engine.formats import (
    Csv,
    FixedLength,
    InputFormat,
    JsonLines,
    KeyValue,
    Text,
    compression,
)
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.errors import BadInput
from tests.engine.formats.helpers import files_in, places_of, read, saved, splits_of, write


def hadoop_blocks(codec, data):
    """One block of several chunks, as Hadoop writes what it is given in one large call."""
    starts = range(0, len(data), 70_000)
    chunks = (pa.compress(data[at : at + 70_000], codec, asbytes=True) for at in starts)
    return len(data).to_bytes(4) + b"".join(len(chunk).to_bytes(4) + chunk for chunk in chunks)


PACKERS = {
    ".snappy": partial(hadoop_blocks, "snappy"),
    ".hadoop.lz4": partial(hadoop_blocks, "lz4_raw"),
    ".gz": gzip.compress,
    ".deflate": zlib.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}
each_packer = pytest.mark.parametrize(("extension", "pack"), PACKERS.items(), ids=PACKERS)


@each_packer
def test_every_member_is_read(tmp_path, extension, pack):
    data, stats = pack(b"a\nb") + pack(b"") + pack(b"c\n" * 50_000), ReadStats()
    path = saved(tmp_path, data, f"in{extension.upper()}")
    assert read(path, Text(), 5, stats=stats, batch_bytes=999) == ["a", "bc", *["c"] * 49_999]
    assert stats.bytes_read == len(data)
    assert places_of(path, Text(), batch_bytes=999)[-1] == f"{path}, line 50001"
    assert splits_of(path, Text(), 5)[0].unsplittable == (extension != ".bz2")


@each_packer
def test_an_empty_archive_is_empty_and_a_cut_one_is_named(tmp_path, extension, pack):
    saved(tmp_path, pack(b"a\n"), f"good{extension}")
    saved(tmp_path, b"", f"zero{extension}")
    assert read(tmp_path, Text()) == ["a"]
    member = pack(b"some words\n" * 9)
    for length in range(2, len(member)):
        for before in (b"", member):
            saved(tmp_path, before + member[:length], f"cut{extension}")
            with pytest.raises(BadInput, match=f"cut{extension} is truncated"):
                read(tmp_path, Text())


@each_packer
def test_a_damaged_later_member_is_not_taken_for_the_end(tmp_path, extension, pack):
    path = saved(tmp_path, pack(b"a\n") + b"?" + pack(b"b\n")[1:], f"in{extension}")
    with pytest.raises(BadInput, match=r"is (truncated or )?damaged"):
        read(path, Text())


@pytest.mark.parametrize("extension", [".gz", ".xz"])
def test_padding_between_members_is_passed_over(tmp_path, extension):
    data = (PACKERS[extension](b"a\n") + bytes(8)) * 2
    assert read(saved(tmp_path, data, f"in{extension}"), Text()) == ["a", "a"]


def test_gzip_under_another_name_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"ends in \.gz"):
        read(saved(tmp_path, gzip.compress(b"a\n")), Text())


@pytest.mark.parametrize(("name", "extension"), compression.EXTENSIONS.items())
def test_compressed_output_is_the_same_bytes_every_time(tmp_path, monkeypatch, name, extension):
    monkeypatch.setattr(compression, "_CHUNK_BYTES", 10_000)
    numbers = random.Random(1)
    pairs = [(n, numbers.random()) for n in range(2000)]
    first = write(tmp_path / "a", JsonLines(compression=name), pairs)
    write(tmp_path / "b", JsonLines(compression=name), pairs, step=7)
    [(part, data)] = files_in(tmp_path / "a").items()
    assert files_in(tmp_path / "b") == {f"part-00000.jsonl{extension}": data}
    assert first.bytes_written == len(data)
    assert [tuple(row.values()) for row in read(tmp_path / "a" / part, JsonLines())] == pairs


def test_an_empty_compressed_part_is_a_whole_archive_with_no_time(tmp_path):
    write(tmp_path, Text(compression="gzip"), [])
    data = (tmp_path / "part-00000.gz").read_bytes()
    assert gzip.decompress(data) == b"" and data[4:8] == bytes(4)


def test_zstd_with_the_largest_window_is_read(tmp_path):
    # This is what `zstd --long=31` makes of a pipe: a window of 2 GiB, and one raw block.
    frame = b"\x28\xb5\x2f\xfd\0" + bytes([21 << 3]) + (2 << 3 | 1).to_bytes(3, "little") + b"a\n"
    skippable = b"\x50\x2a\x4d\x18\x01\0\0\0?"
    assert read(saved(tmp_path, skippable + frame * 2, "in.zstd"), Text()) == ["a", "a"]


@pytest.mark.parametrize("extension", [".snappy", ".lz4"])
@pytest.mark.parametrize(
    "data",
    [
        (1 << 30).to_bytes(4) + (1 << 30).to_bytes(4) + b"few",
        (1 << 30).to_bytes(4) + (6).to_bytes(4) + b"\x80\x80\x80\x80\x03\0",
        b"\x7f\xff\xff\xff" * 3,
    ],
)
def test_a_claim_of_a_huge_block_takes_no_memory(tmp_path, extension, data):
    path = saved(tmp_path, data, f"in{extension}")
    tracemalloc.start()
    try:
        with pytest.raises(BadInput, match=f"in{extension} .*(damaged|the limit)"):
            read(path, Text())
        assert tracemalloc.get_traced_memory()[1] < 64 << 20
    finally:
        tracemalloc.stop()


class Words(InputFormat):
    def __init__(self, compression):
        self.compression = compression

    def read(self, file):
        return file.read().split()


@pytest.mark.parametrize("name", compression.EXTENSIONS)
def test_a_format_states_the_compression_of_files_whose_names_do_not(tmp_path, name):
    data = b"".join(b"%d\n" % n for n in range(100, 999))
    saved(tmp_path, data, "plain/in")
    saved(tmp_path, compression.compress_block(data, name), "packed/in.txt")
    saved(tmp_path, lzma.compress(data), "named/in.xz")
    for format in (Text, KeyValue, JsonLines, Csv, partial(FixedLength, 4), Words):
        expected = read(tmp_path / "plain", format(compression=None))
        for folder in ("packed", "named"):
            assert read(tmp_path / folder, format(compression=name), 99) == expected
    with pytest.raises(BadInput, match=f"plain/in .*damaged,? or is not .*{name}"):
        read(tmp_path / "plain", Text(compression=name))
