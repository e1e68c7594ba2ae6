import bz2
import json
import random

import pytest

from howdah_engine.formats import Csv, JsonLines, Text
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.errors import BadInput
from howdah_engine.formats.lines import bz2_blocks
from howdah_engine.job import Job
from tests.engine.formats.helpers import batches_of, read, saved, splits_of
from tests.engine.running import SPLIT_SIZE, run

BLOCK_MARKER, TRAILER_MARKER = 0x314159265359, 0x177245385090


def streams(*parts):
    return b"".join(bz2.compress(part, 1) for part in parts)


@pytest.fixture(scope="module")
def numbers():
    """One stream of four blocks, which start at odd bits."""
    lines = [str(number * 7919 % 100_003) for number in range(60_000)]
    return lines, streams("\n".join(lines).encode())


def test_the_blocks_of_one_stream_are_shared_among_maps(tmp_path, numbers):
    (lines, data), stats = numbers, ReadStats()
    path = saved(tmp_path, data, "in.bz2")
    batches = batches_of(path, Text(), len(data) // 9, stats=stats)
    assert len(batches) >= 4 and stats.bytes_read == len(data)
    assert [line for batch in batches for line in batch.records()] == lines
    assert read(path, JsonLines(), len(data) // 2, batch_bytes=5000) == list(map(int, lines))


@pytest.mark.parametrize("line_end", [None, "\n", "ab\n", "\n\n"])
def test_any_streams_give_one_result_at_every_size(tmp_path, monkeypatch, line_end):
    dice, format = random.Random(1), Text(line_end=line_end)
    for _ in range(40):
        text = "".join(dice.choices(["a", "b", "ab\n", "\r", "\n", "\r\n", "é", "\ufeff"], k=25))
        data = text.encode()
        cuts = sorted(dice.choices(range(len(data)), k=dice.randint(0, 15)))
        parts = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        stored = b"".join(streams(part) + bytes(dice.choice([0, 0, 3])) for part in parts)
        monkeypatch.setattr(bz2_blocks, "_READ_BYTES", dice.choice([5, 13, 1000]))
        path, size = saved(tmp_path, stored, "in.bz2"), dice.choice([3, 20, 50, 150])
        expected = read(saved(tmp_path, data), format)
        assert read(path, format, size, batch_bytes=dice.choice([1, 1000])) == expected


@pytest.mark.parametrize("marker", [BLOCK_MARKER, TRAILER_MARKER])
def test_a_markers_bits_within_a_block_are_no_marker(tmp_path, marker):
    # A block lists the byte values that it uses as bits, so these values spell the marker.
    values = bytes(64 + bit for bit in range(48) if marker >> 47 - bit & 1)
    dice = random.Random(2)
    lines = [bytes(dice.sample(values, len(values))) for _ in range(15_000)]
    data = streams(b"\n".join(lines))
    assert f"{int.from_bytes(data):b}".count(f"{marker:048b}") >= 4
    path = saved(tmp_path, data, "in.bz2")
    assert read(path, Text(), len(data) // 5) == list(map(bytes.decode, lines))


def test_damage_is_never_taken_for_a_place_to_start_or_stop(tmp_path):
    data = streams(b"one\ntw", b"o\nthree\n", b"four\n")
    for place in range(len(data)):
        spoilt = bytearray(data)
        spoilt[place] ^= 1 << place % 8
        for stored in (spoilt, data[:place]):
            path = saved(tmp_path, bytes(stored), "in.bz2")
            try:
                records = read(path, Text(), 25)
            except BadInput as error:
                assert "is damaged" in str(error) or "is truncated" in str(error)
                with pytest.raises(BadInput):
                    read(path, Text())
            else:
                is_whole = records == ["one", "two", "three", "four"]
                assert is_whole or records == read(path, Text())


@pytest.mark.parametrize("bit", [0, 47, 60, 4000])
def test_a_damaged_block_within_a_stream_fails_the_read(tmp_path, numbers, bit):
    data = numbers[1]
    bits = f"{int.from_bytes(data):0{8 * len(data)}b}"
    start = bits.rindex(f"{BLOCK_MARKER:048b}")
    spoilt = int.from_bytes(data) ^ 1 << len(bits) - 1 - start - bit
    with pytest.raises(BadInput, match="is damaged"):
        read(saved(tmp_path, spoilt.to_bytes(len(data)), "in.bz2"), Text(), len(data) // 3)


def test_a_report_counts_lines_from_the_start_of_its_part(tmp_path):
    first, second = streams(b"1\n2\n3"), streams(b"4\n5\nx\n")
    path = saved(tmp_path, first + second, "in.bz2")
    job = Job(lambda line: ("sum", int(line)), sum, skip_bad_records=1)
    done = run(tmp_path, job, [path], {SPLIT_SIZE: len(second) + 2})
    assert done.records() == ["sum\t42"]
    place = json.loads(done.files()["_skipped/part-00001.jsonl"])["place"]
    assert place == f"{path} (the part from byte {len(first + second) // 2}), line 2"


def test_a_csv_file_stays_whole(tmp_path):
    path = saved(tmp_path, streams(b'a,b\n1,"x\n', b'2,y"\n'), "in.csv.bz2")
    assert len(splits_of(path, Csv(), 10)) == 1
    assert read(path, Csv(), 10) == [{"a": "1", "b": "x\n2,y"}]
