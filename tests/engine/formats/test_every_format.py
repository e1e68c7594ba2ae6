import gzip
import inspect
import re
import subprocess
import sys

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah_common.errors import UsageError
from howdah_engine.formats import (
    Avro,
    BadRecord,
    Csv,
    FixedLength,
    Generated,
    InputFormat,
    JsonLines,
    KeyValue,
    Orc,
    OutputFormat,
    Pairs,
    Parquet,
    SequenceFile,
    Sql,
    Text,
)
from howdah_engine.formats.base import ReadStats
from howdah_engine.formats.errors import UnwritableRecord
from howdah_engine.formats.lines import line_reader
from howdah_engine.formats.tables import typed_writer
from howdah_engine.plan.splits import read_records
from tests.engine.formats.helpers import (
    FS,
    batches_of,
    files_in,
    places_of,
    read,
    saved,
    splits_of,
    write,
)

ONE_LINE, ANY = st.text('a ,;"é😀', max_size=6), st.text('a ,;"é😀\r\n\t', min_size=1, max_size=6)


def as_row(key, value):
    return {"key": key, "value": value}


def as_pair(key, value):
    return key, value


ROUND_TRIPS = {
    "Text": (Text(), ONE_LINE, "{}\t{}".format),
    "Text in UTF-16": (Text("utf-16", compression="zstd"), ONE_LINE, "{}\t{}".format),
    "Text with NUL ends": (Text(line_end="\0"), ANY, "{}\t{}".format),
    "KeyValue": (KeyValue("=>"), ONE_LINE, as_pair),
    "JsonLines": (JsonLines(), ANY, as_row),
    "Csv": (Csv(), ANY, as_row),
    "Csv in gzip": (Csv("\t", compression="gzip"), ANY, as_row),
    "Parquet": (Parquet(compression="zstd"), ANY, as_row),
    "Orc": (Orc(compression="zstd"), ANY, as_row),
    "Avro": (Avro(), ANY, as_row),
    "SequenceFile": (SequenceFile(), ANY, as_pair),
    "SequenceFile in blocks": (SequenceFile(compression="lz4"), ANY, as_pair),
    "FixedLength": (FixedLength(6, key=3), st.binary(min_size=3, max_size=3), as_pair),
    "Pairs": (Pairs(), ANY, as_pair),
}


@pytest.mark.parametrize("name", ROUND_TRIPS)
@settings(max_examples=25)
@given(data=st.data(), size=st.integers(1, 200), step=st.integers(1, 50))
def test_records_are_the_same_at_every_split_size(
    tmp_path_factory, monkeypatch, name, data, size, step
):
    monkeypatch.setattr(line_reader, "_PROBE_BYTES", 16)
    monkeypatch.setattr(typed_writer, "ROW_GROUP_BYTES", 60)
    format, field, as_record = ROUND_TRIPS[name]
    format = cloudpickle.loads(cloudpickle.dumps(format))
    pairs = data.draw(st.lists(st.tuples(field, field), max_size=20))
    folder, stats = tmp_path_factory.mktemp("out"), ReadStats()
    output = write(folder, format, pairs, step=step % 5 + 1)
    expected, reader = [as_record(*pair) for pair in pairs], format.reader()

    assert list(read_records(FS, str(folder), reader)) == expected
    assert read(folder, reader, size, batch_bytes=step, stats=stats) == expected
    assert stats.bytes_read == output.bytes_written
    if not isinstance(format, Avro | Orc | SequenceFile):  # These count from a piece's start.
        assert places_of(folder, reader, size, batch_bytes=step) == places_of(folder, reader)
    rows = [row for batch in batches_of(folder, reader, size) for row in batch.arrow().to_pylist()]
    assert rows == (expected if name.startswith("Text") else [as_row(*pair) for pair in pairs])


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_use_leaves_a_format_as_it_was_so_that_its_job_can_resume(tmp_path, name):
    format = cloudpickle.loads(cloudpickle.dumps(ROUND_TRIPS[name][0]))
    before = cloudpickle.dumps(format)
    write(tmp_path, format, [(b"key", b"abc") if name == "FixedLength" else ("key", "é")])
    [batch] = batches_of(tmp_path, format.reader())
    assert len(batch.records()) == len(batch.arrow()) == 1
    assert cloudpickle.dumps(format) == before


@pytest.mark.parametrize(
    "format", [JsonLines(), Csv(), Parquet(), Pairs(), Orc(), Avro(), SequenceFile()]
)
def test_a_report_sees_a_record_as_it_was_before_the_mapper_changed_it(tmp_path, format):
    write(tmp_path, format, [(None, {"a": "b"})])
    [batch] = batches_of(tmp_path, format)
    [record] = batch.records()
    before = repr(record)
    (record[1] if isinstance(record, tuple) else record).clear()
    assert repr(batch.records()[0]) == before


def test_making_formats_and_listing_inputs_loads_neither_arrow_nor_numpy():
    code = """if True:
        import sys, howdah_engine.plan.splits
        from howdah_engine.formats import *
        Text("utf-16", compression="zstd"), KeyValue(), JsonLines(partition_by="a"), Pairs()
        Csv(types={"a": int}), Parquet(schema={"a": int}), FixedLength(9), WholeFile()
        Sql("sqlite://", "SELECT 1"), Avro(), Orc(), Delta(), SequenceFile(compression="lz4")
        print(sorted({"pyarrow", "numpy", "sqlalchemy"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda: Text("utf-9"),
        lambda: Text("hex"),
        lambda: Text(errors="forgive"),
        lambda: Text(line_end=""),
        lambda: Text(line_end=b"\n"),
        lambda: Text("ascii", line_end="é"),
        lambda: Text(compression="zip"),
        lambda: KeyValue("\n"),
        lambda: Csv("::"),
        lambda: Csv('"'),
        lambda: Csv(header=["a"]),
        lambda: Csv(skip_lines=-1),
        lambda: Csv(types={"a": "int"}),
        lambda: Csv(decimal="'"),
        lambda: Csv(columns=["a", "a"]),
        lambda: JsonLines(partition_by="_day"),
        lambda: Pairs("snappy"),
        lambda: Orc(compression="bz2"),
        lambda: Parquet(columns=[]),
        lambda: Parquet(schema={"a": "int"}),
        lambda: Parquet(compression="xz"),
        lambda: FixedLength(0),
        lambda: FixedLength(5, key=6),
        lambda: Sql("SELECT 1", "sqlite://"),
        lambda: Sql("sqlite://", " "),
        lambda: Generated(parts=0),
    ],
)
def test_a_bad_argument_fails_at_once(make):
    with pytest.raises(UsageError):
        make()


class Numbers(InputFormat, OutputFormat):
    extension = ".num"

    def read(self, file):
        for word in file.read().split():
            yield int(word) if word.isdigit() else BadRecord(word.decode(), "No number.")

    def encode(self, key, value):
        return b"%d " % key if key >= 0 else None


def test_a_users_own_format_reads_what_it_wrote(tmp_path):
    write(tmp_path, Numbers(compression="gzip"), [(n, None) for n in range(5000)])
    assert list(files_in(tmp_path)) == ["part-00000.num.gz"]
    assert read(tmp_path, Numbers().reader(), 10) == list(range(5000))
    assert places_of(tmp_path, Numbers())[-1].endswith(".gz, record 5000")
    with pytest.raises(UnwritableRecord, match=r"\(-1, None\): its encode\(\) returned None"):
        write(tmp_path / "bad", Numbers(), [(-1, None)])


def test_a_users_own_format_may_mark_a_record_as_bad(tmp_path):
    [batch] = batches_of(saved(tmp_path, "1 x 2"), Numbers())
    assert batch.bad_records() == {1: BadRecord("x", "No number.")}
    assert batch.arrow().to_pylist() == [1, 2]


def test_a_subclass_of_a_built_in_format_is_not_bypassed(tmp_path):
    class Shouted(Text):
        def read(self, file):
            yield file.read().upper()

        def encode(self, key, value):
            return key * 2

    write(tmp_path, Shouted(compression="gzip"), [(b"a\n", None)])
    assert gzip.decompress(files_in(tmp_path)["part-00000.gz"]) == b"a\na\n"
    assert read(tmp_path, Shouted(), 1) == [b"A\nA\n"]


def test_records_may_be_generated_from_no_file(tmp_path):
    class Rows(Generated):
        def generate(self, part):
            return ({"part": part, "n": n} for n in range(100))

    class Columns(Generated):
        def generate_columns(self, part):
            yield pa.array([b"k"]), [part]

    assert read("", Rows(parts=2)) == [{"part": p, "n": n} for p in (0, 1) for n in range(100)]
    assert places_of("", Rows(parts=2))[-1] == "Rows, part 1, record 100"
    assert read("", Columns(parts=2)) == [(b"k", 0), (b"k", 1)]
    assert [split.size_bytes for split in splits_of("", Columns(2, part_bytes=9))] == [9, 9]
    with pytest.raises(UsageError, match="reads no file"):
        splits_of(tmp_path, Rows())


@pytest.mark.parametrize("format", [Text(), JsonLines(), Csv(), Parquet()])
@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("make", [np.datetime64, lambda *time: np.array([np.datetime64(*time)])])
def test_numpys_times_are_written_as_times(tmp_path, format, unit, make):
    write(tmp_path, format, [("k", make("2024-01-02", unit)), ("k", None)])
    assert re.search("2024(-01-02|, 1, 2)", repr(read(tmp_path, format.reader())[0]))


@pytest.mark.parametrize("format", [Text(), Csv()])
@pytest.mark.parametrize("value", [reversed([1, 2]), object(), pa.array(range(100))])
def test_an_address_or_a_summary_is_not_written_in_place_of_data(tmp_path, format, value):
    with pytest.raises(UnwritableRecord, match=r"no text that shows its data.*list\(it\)"):
        write(tmp_path, format, [("k", value)])


def test_a_record_with_a_huge_integer_can_be_blamed(tmp_path):
    with pytest.raises(UnwritableRecord, match="Parquet cannot write"):
        write(tmp_path, Parquet(), [("k", 10**5000)])


@pytest.mark.parametrize(
    "format",
    [Text, KeyValue, Csv, JsonLines, Parquet, Pairs, FixedLength, Sql, Generated, OutputFormat],
)
def test_help_explains_every_argument(format):
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(format), re.MULTILINE)
    assert documented == list(inspect.signature(format).parameters)
