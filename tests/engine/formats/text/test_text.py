import gzip
import re
import shutil
from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from howdah_engine.formats import BadRecord, KeyValue, Text
from howdah_engine.formats.arrow.escape import restore, restore_bytes
from howdah_engine.formats.base import ReadStats, as_list
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from howdah_engine.formats.lines import line_reader
from tests.engine.formats.helpers import (
    attempt,
    batches_of,
    files_in,
    places_of,
    read,
    saved,
    splits_of,
    write,
)

AWKWARD = [b"a", b" ", b"\t", b"\n", b"\r", b"\xc3", b"\xa9", b"\xf4", b"\x8f", b"\xbe", b"\x80"]
AWKWARD += [character.encode() for character in "é😀\x85\u2028\x0b\ufeff\U0010ff80\U0010ffff"]
awkward_bytes = st.lists(st.sampled_from(AWKWARD), max_size=30).map(b"".join)


def lines_of(data, end=r"\r\n|\r|\n"):
    found = re.split(end, data.decode(errors="surrogateescape").removeprefix("\ufeff"))
    return found if found[-1] else found[:-1]


@pytest.mark.parametrize("size", range(1, 19))
def test_a_split_may_cut_a_line_end_or_a_character(tmp_path, size):
    path = saved(tmp_path, "ab\r\né€\r\n\r\n😀z")
    assert read(path, Text(), size) == ["ab", "é€", "", "😀z"]
    assert places_of(path, Text(), size) == [f"{path}, line {n}" for n in (1, 2, 3, 4)]


@given(data=awkward_bytes, size=st.integers(1, 40), step=st.integers(1, 20))
def test_lines_are_the_same_wherever_splits_and_reads_fall(tmp_path, monkeypatch, data, size, step):
    monkeypatch.setattr(line_reader, "_PROBE_BYTES", 3)
    path, stats = saved(tmp_path, data), ReadStats()
    assert read(path, Text(), size, batch_bytes=step, stats=stats) == lines_of(data)
    assert stats.bytes_read == len(data)
    strays = re.findall("[\udc80-\udcff]", data.decode(errors="surrogateescape"))
    assert (stats.stray_bytes.count if stats.stray_bytes else 0) == len(strays)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\n\n", "a\na", "é"])
@given(text=st.text("a\r\né", max_size=20), size=st.integers(1, 9), step=st.integers(1, 9))
def test_only_the_given_line_end_ends_a_line(tmp_path, monkeypatch, end, text, size, step):
    monkeypatch.setattr(line_reader, "_PROBE_BYTES", 3)
    batches = batches_of(saved(tmp_path, text), Text(line_end=end), size, batch_bytes=step)
    expected = lines_of(text.encode(), end)
    assert [line for batch in batches for line in batch.records()] == expected
    assert [line for batch in batches for line in batch.arrow().to_pylist()] == expected


@given(data=awkward_bytes)
def test_a_batch_mapper_gives_what_a_record_mapper_does(tmp_path, data):
    for batch in batches_of(saved(tmp_path, data), Text()):
        array = batch.arrow()
        array.validate(full=True)
        words = pc.split_pattern(array, " ").flatten()
        expected = [word for line in batch.records() for word in line.split(" ")]
        assert list(map(restore, as_list(words))) == expected
        encoded = [word.encode(errors="surrogatepass") for word in expected[1:]]
        assert restore_bytes(words[1:]).to_pylist() == encoded
        assert list(zip(*map(as_list, batch.pairs()), strict=True)) == [
            (line, None) for line in batch.records()
        ]


def test_clean_text_is_not_escaped(tmp_path):
    stats = ReadStats()
    [batch] = batches_of(saved(tmp_path, "é\n😀\n"), Text(), stats=stats)
    assert batch.arrow().to_pylist() == ["é", "😀"]
    assert not stats.escaped


def test_stray_bytes_pass_through_and_are_counted(tmp_path):
    data, stats = b"ok\nna\xefve\nna\xeeve\nend\n", ReadStats()
    path = saved(tmp_path, data)
    records = read(path, Text(), 4, stats=stats)
    write(tmp_path / "out", Text(), [(line, None) for line in records])
    assert files_in(tmp_path / "out") == {"part-00000": data}
    assert dict(stats.stray_bytes) == {"count": 2, "first_path": str(path), "first_offset": 5}


def test_strict_decoding_makes_a_bad_record_of_one_line(tmp_path):
    [batch] = batches_of(saved(tmp_path, b"a\r\n\xff\r\nb"), Text(errors="strict"))
    first, bad, last = batch.records()
    assert (first, last, batch.bad_records()) == ("a", "b", {1: bad})
    assert isinstance(bad, BadRecord) and "0xff" in bad.message
    assert batch.arrow().to_pylist() == ["a", "b"]


def test_a_byte_order_mark_is_dropped(tmp_path):
    data = b"\xef\xbb\xbfcat\ncat\n"
    saved(tmp_path, data, "a"), saved(tmp_path, gzip.compress(data), "b.gz")
    assert read(tmp_path, Text(), 2) == ["cat"] * 4


@pytest.mark.parametrize("size", [None, 3])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_are_refused_by_name(tmp_path, encoding, size):
    with pytest.raises(BadInput, match=f'in is UTF-.*encoding="{encoding}"'):
        read(saved(tmp_path, "cat\ncat\n".encode(encoding)), Text(), size)


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("utf-16", "Ċ😀"), ("utf-16-be", "ਊ"), ("cp1252", "€"), ("shift_jis", "表"), ("cp037", "é")],
)
def test_other_encodings_are_read_and_written(tmp_path, encoding, word):
    write(tmp_path, Text(encoding), [("cat", None), (word, None)], step=1)
    assert files_in(tmp_path) == {"part-00000": f"cat\n{word}\n".encode(encoding)}
    assert read(tmp_path, Text(encoding), 1, batch_bytes=1) == ["cat", word]
    assert batches_of(tmp_path, Text(encoding))[0].arrow().to_pylist() == ["cat", word]


def test_cut_utf16_is_an_error(tmp_path):
    with pytest.raises(BadInput, match="not valid utf-16"):
        read(saved(tmp_path, "cat".encode("utf-16")[:-1]), Text("utf-16"))


def test_parquet_is_refused_by_name_but_text_that_starts_like_it_is_not(tmp_path):
    pq.write_table(pa.table({"n": [1]}), tmp_path / "a")
    with pytest.raises(BadInput, match=r"Parquet\(\)"):
        splits_of(tmp_path / "a", Text(), 10)
    assert read(saved(tmp_path, "PAR1 gene\n"), Text()) == ["PAR1 gene"]


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(line_reader, "MAX_RECORD_BYTES", 100_000)
    assert read(saved(tmp_path, "a\n" + "x" * 100_000), Text(), 30_000) == ["a", "x" * 100_000]
    with pytest.raises(BadInput, match="limit for one record, at offset 2"):
        read(saved(tmp_path, "a\n" + "x" * 200_000), Text())


@given(data=awkward_bytes, separator=st.sampled_from(["\t", "é", "a "]))
def test_key_value_cuts_at_the_first_separator(tmp_path, data, separator):
    expected = [line.partition(separator)[::2] for line in lines_of(data)]
    for batch in batches_of(saved(tmp_path, data), KeyValue(separator)):
        assert batch.records() == expected
        columns = [list(map(restore, as_list(column))) for column in batch.arrow().columns]
        assert list(zip(*columns, strict=True)) == expected


def test_key_value_warns_of_a_file_without_its_separator(tmp_path):
    stats = ReadStats()
    assert read(saved(tmp_path, "a,1\nb,2\n"), KeyValue(), stats=stats) == [
        ("a,1", ""),
        ("b,2", ""),
    ]
    assert len(stats.warnings) == 1 and "separator=" in stats.warnings[0]


WRITTEN = [
    (("a", 1), "a\t1"),
    ((None, 2.5), "2.5"),
    (("k", None), "k"),
    ((None, None), ""),
    ((("a", None, 1), [True, ("x", b"y")]), "a\t\t1\tTrue\tx\ty"),
    ((date(2024, 1, 2), {"é": [Decimal("1.0")]}), '2024-01-02\t{"é": ["1.0"]}'),
    ((np.float32(0.5), np.arange(2)), "0.5\t0\t1"),
    (("big", 10**5000), "big\t1" + "0" * 5000),
]


@pytest.mark.parametrize("step", [1, 100])
def test_records_are_written_as_tab_separated_lines(tmp_path, step):
    write(tmp_path, Text(), [pair for pair, _ in WRITTEN], step)
    assert (tmp_path / "part-00000").read_text().splitlines() == [line for _, line in WRITTEN]


ARRAYS = [
    pa.array(["-", "é", ""])[1:],
    pa.array(["a", "b"], pa.large_string()),
    pa.array([b"\xff", b"b"]),
    pa.array([b"ab", b"cd"], pa.binary(2)),
    pa.array([-1, 2**62]),
    pa.array([1.0, 1e22]),
    pa.array([True, False]),
    pa.nulls(2),
]


@pytest.mark.parametrize("keys", ARRAYS, ids=lambda array: str(array.type))
def test_arrow_columns_are_written_like_lists(tmp_path, keys):
    for index, values in enumerate(ARRAYS):
        output = attempt(tmp_path / str(index), KeyValue("::"))
        output.write(keys, values)
        output.write(keys.to_pylist(), values.to_pylist())
        output.close()
        [data] = files_in(tmp_path / str(index)).values()
        assert data == data[: len(data) // 2] * 2 and data.count(b"\n") == 4


@pytest.mark.parametrize("column", [list, pa.array])
@pytest.mark.parametrize("key", ["c\nd", "c\rd"])
def test_a_line_end_in_a_record_is_shown_and_names_json_lines(tmp_path, column, key):
    output = attempt(tmp_path, Text())
    with pytest.raises(UnwritableRecord, match=re.escape(repr((key, 2))) + ".*JsonLines"):
        output.write(column(["a\tb", key, "c\\nd"]), column([1, 2, 3]))
    output.abort()


def test_a_character_that_the_encoding_lacks_is_shown(tmp_path):
    with pytest.raises(UnwritableRecord, match=r"\('€', 2\).*encoding="):
        write(tmp_path, Text("latin-1"), [("a", 1), ("€", 2), ("b", 3)])


@pytest.mark.parametrize("compression", ["gzip", "bz2", "xz", "zstd", "lz4"])
def test_compressed_data_under_another_name_is_refused(tmp_path, compression):
    write(tmp_path / "out", Text(compression=compression), [("a", 1)])
    [part] = (tmp_path / "out").iterdir()
    with pytest.raises(BadInput, match=f"{compression} data.*ends in {part.suffix}"):
        read(part.rename(tmp_path / "in"), Text())


@pytest.mark.parametrize("format", ["tar", "gztar"])
def test_a_tar_archive_is_not_read_as_lines(tmp_path, format):
    folder = saved(tmp_path / "books", "cat\n").parent
    with pytest.raises(BadInput, match="tar archive"):
        read(shutil.make_archive(folder, format, folder), Text())
