from datetime import date, datetime

import duckdb
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah_common.errors import UsageError
from howdah_engine.formats import Csv, JsonLines, Parquet, Text
from howdah_engine.formats.errors import UnwritableRecord
from howdah_engine.formats.tables import partitioned
from howdah_engine.protocol.messages import Kind
from tests.engine.formats.helpers import attempt, files_in, read, write

TABLES = pytest.mark.parametrize("table", [JsonLines, Csv, Parquet])


def test_only_the_last_stage_leaves_an_empty_part(tmp_path):
    attempt(tmp_path, Text(), index=1, kind=Kind.MAP).close()
    attempt(tmp_path, Text(), index=2, kind=Kind.MAP, reducers=0).close()
    attempt(tmp_path, Text(), {"unused": Text()}, index=3).close()
    assert files_in(tmp_path) == {"part-00002": b"", "part-00003": b""}


def test_a_map_and_a_reduce_write_a_named_output_side_by_side(tmp_path):
    for kind in (Kind.MAP, Kind.REDUCE):
        output = attempt(tmp_path, Csv(), {"odd": Csv()}, kind=kind)
        output.write_named("odd", [None], [{"by": kind.value}])
        with pytest.raises(UsageError, match="no output 'even'"):
            output.write_named("even", [1], [1])
        output.close()
    assert files_in(tmp_path) == {
        "_odd/part-m-00000.csv": b"by\nmap\n",
        "_odd/part-00000.csv": b"by\nreduce\n",
    }
    assert list(output.columns) == ["odd"]
    assert output.bytes_written == 10


@TABLES
def test_any_value_names_one_safe_folder_and_is_read_back(tmp_path, table):
    days = ["../up", "a/b", ".", "", "a=b%2F", "é \n", "__HIVE_DEFAULT_PARTITION__", None]
    rows = [{"day": day, "n": str(n)} for n, day in enumerate(days * 2)]
    format = table(partition_by="day")
    write(tmp_path / "out", format, [(None, row) for row in rows], step=3)
    parts = [name.split("/") for name in files_in(tmp_path)]
    assert len(parts) == len(days) and {(len(each), each[1][:4]) for each in parts} == {(3, "day=")}
    if table is Csv:
        rows = [row | {"day": row["day"] or ""} for row in rows]
    assert sorted(read(tmp_path, format.reader()), key=lambda row: int(row["n"])) == rows


@pytest.mark.parametrize(
    "value", [3, 2.5, True, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 6)]
)
def test_parquet_gives_a_partition_column_its_type_and_place_back(tmp_path, value):
    row = {"a": None, "by": value, "z": 1}
    write(tmp_path, Parquet(partition_by=["z", "by"]), [(None, row)])
    assert repr(read(tmp_path, Parquet())) == repr([row])
    assert read(tmp_path, Parquet(columns=["by"])) == [{"by": value}]


def test_partitions_share_a_schema_and_suit_other_readers(tmp_path):
    rows = [{"n": None, "day": 1}, {"n": 5, "day": 2}]
    write(tmp_path, Parquet(partition_by="day"), [(None, row) for row in rows], step=1)
    assert list(files_in(tmp_path)) == ["day=1/part-00000.parquet", "day=2/part-00000.parquet"]
    assert pq.read_table(tmp_path).to_pylist() == rows
    assert sorted(duckdb.sql(f"SELECT day, n FROM '{tmp_path}/*/*.parquet'").fetchall()) == [
        (1, None),
        (2, 5),
    ]


def test_equal_values_of_different_types_name_different_folders(tmp_path):
    write(tmp_path, JsonLines(partition_by="key"), [(key, 0) for key in (1, 1.0, True, "1")])
    assert {name.split("/")[0] for name in files_in(tmp_path)} == {"key=1", "key=1.0", "key=True"}


def test_other_tools_partitions_are_read_as_text(tmp_path):
    pq.write_to_dataset(pa.table({"day": [1], "n": [2]}), tmp_path, ["day"])
    assert read(tmp_path, Parquet()) == [{"n": 2, "day": "1"}]


@TABLES
def test_many_partitions_need_few_open_files_and_give_the_same_bytes(tmp_path, monkeypatch, table):
    pairs = [(n % 40, n) for n in range(400)]
    write(tmp_path / "whole", table(partition_by="key"), pairs)
    monkeypatch.setattr(partitioned, "BUFFER_BYTES", 1000)
    open_files = []

    def tick():  # Other tests' clusters open and close files in this process too.
        paths = (file.path for file in psutil.Process().open_files())
        open_files.append(sum(path.startswith(str(tmp_path)) for path in paths))

    output = write(tmp_path / "spooled", table(partition_by="key"), pairs, step=7, tick=tick)
    assert 1 <= max(open_files) <= 2
    assert files_in(tmp_path / "spooled") == files_in(tmp_path / "whole")
    assert output.bytes_written == sum(map(len, files_in(tmp_path / "whole").values()))


@pytest.mark.parametrize(
    ("row", "words"),
    [({"n": 1}, "no column 'day'"), ({"day": [1]}, "no text"), ({"day": "é" * 130}, "255 bytes")],
)
def test_a_row_that_names_no_folder_is_shown(tmp_path, row, words):
    with pytest.raises(UnwritableRecord, match=words):
        write(tmp_path, JsonLines(partition_by="day"), [(None, {"day": 1}), (None, row)])


def test_too_many_partitions_are_refused_before_any_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(partitioned, "MAX_PARTITIONS", 10)
    with pytest.raises(UnwritableRecord, match="over 10 folders"):
        write(tmp_path, JsonLines(partition_by="key"), [(n, n) for n in range(11)])
    assert not files_in(tmp_path)
