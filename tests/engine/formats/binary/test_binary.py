import gzip
import random
from collections import OrderedDict
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from howdah_engine.formats import FixedLength, Pairs, Text, WholeFile
from howdah_engine.formats.binary import format as binary_format
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from howdah_engine.formats.pairs import file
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

TYPED = [
    ("a\tb", 1),
    ("c\nd", 1.0),
    ("c\\nd", True),
    ((1, ("x", None)), [1, (2,)]),
    (2**70, {1, 2}),
    (date(2024, 1, 2), OrderedDict(a=Decimal("1.10"))),
    (None, "na\udcefve"),
]


@pytest.mark.parametrize("key", [0, 3, 10])
def test_fixed_length_records_pass_through_as_columns(tmp_path, key):
    data = random.Random(1).randbytes(1000)
    format, output = FixedLength(10, key=key), attempt(tmp_path / "out", FixedLength(10))
    for batch in batches_of(saved(tmp_path, data), format, 333, batch_bytes=95):
        keys, values = batch.pairs()
        assert list(zip(keys.to_pylist(), values.to_pylist(), strict=True)) == batch.records()
        assert {len(each) for each, _ in batch.records()} == {key}
        output.write(keys[:1].to_pylist(), values[:1])
        output.write(keys[1:], values[1:])
    output.close()
    assert files_in(tmp_path / "out") == {"part-00000": data}
    assert places_of(tmp_path / "in", format, 333)[50] == f"{tmp_path}/in, record 51"


@pytest.mark.parametrize(("name", "pack"), [("in", bytes), ("in.gz", gzip.compress)])
def test_a_part_of_a_fixed_length_record_is_an_error(tmp_path, name, pack):
    with pytest.raises(BadInput, match="3 bytes after its last whole record of 10"):
        read(saved(tmp_path, pack(b"x" * 23), name), FixedLength(10))


@pytest.mark.parametrize("column", [list, pa.array])
def test_a_record_of_another_length_or_type_is_shown(tmp_path, column):
    output = attempt(tmp_path, FixedLength(3))
    with pytest.raises(UnwritableRecord, match=r"\(b'c', b'd'\): it has 2 bytes, not 3"):
        output.write(column([b"a", b"c", b"ee"]), column([b"bb", b"d", b"ff"]))
    with pytest.raises(UnwritableRecord, match=r"\('a', 'bb'\).*must each be bytes"):
        output.write(column(["a"]), column(["bb"]))
    output.abort()


def test_whole_files_are_read_as_stored(tmp_path, monkeypatch):
    files = {"a.gz": gzip.compress(b"a"), "b": b"", "c": b"\xff\xfe" * 50}
    expected = [(str(saved(tmp_path, data, name)), data) for name, data in files.items()]
    assert read(tmp_path, WholeFile(), 10) == expected
    monkeypatch.setattr(binary_format, "MAX_BINARY_RECORD_BYTES", 99)
    with pytest.raises(BadInput, match="c has 100 B"):
        splits_of(tmp_path, WholeFile())


@pytest.mark.parametrize("compression", [None, "gzip", "bz2", "xz", "zstd", "lz4", "deflate"])
def test_pairs_keep_their_types_and_stay_splittable(tmp_path, compression):
    write(tmp_path, Pairs(compression), TYPED, step=2)
    assert list(files_in(tmp_path)) == ["part-00000.pairs"]
    assert len(splits_of(tmp_path, Pairs(), 1)) == 4
    assert repr(read(tmp_path, Pairs(), 1)) == repr(TYPED)


def test_arrow_columns_come_back_from_pairs_as_arrow_in_bounded_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "FRAME_BYTES", 2000)
    keys = pa.array([f"{n:0100}" for n in range(2000)])
    output = attempt(tmp_path, Pairs())
    output.write(keys, pa.nulls(2000))
    output.close()
    columns = [batch.pairs() for batch in batches_of(tmp_path, Pairs(), 50_000)]
    assert pa.concat_arrays([each for each, _ in columns]) == keys
    assert max(len(each) for each, _ in columns) < 80
    assert output.bytes_written < 2 * keys.nbytes


def test_any_changed_byte_or_cut_in_pairs_is_noticed(tmp_path):
    write(tmp_path, Pairs(), [("a", 1), ("b", 2)], step=1)
    data = (tmp_path / "part-00000.pairs").read_bytes()
    flipped = [data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in range(len(data))]
    for damaged in [*flipped, *(data[:n] for n in range(len(data))), data + data]:
        with pytest.raises(BadInput):
            read(saved(tmp_path, damaged), Pairs())


def test_pairs_and_text_are_not_mistaken_for_each_other(tmp_path, monkeypatch):
    write(tmp_path / "out", Pairs(), TYPED)
    with pytest.raises(BadInput, match=r"input_format=Pairs\(\)"):
        read(tmp_path / "out", Text())
    with pytest.raises(BadInput, match="not written as Pairs"):
        read(saved(tmp_path, "a\t1\n"), Pairs())
    with pytest.raises(BadInput, match="version 9 of the Pairs format"):
        read(saved(tmp_path, file.PAIRS_MAGIC + b"\x09"), Pairs())


def test_a_value_that_does_not_pickle_is_shown(tmp_path):
    with pytest.raises(UnwritableRecord, match=r"\('b', <generator.*cannot be pickled"):
        write(tmp_path, Pairs(), [("a", 1), ("b", (n for n in [2]))])
