"""`Orc` and `Avro` have Parquet's types, schemas and partitions."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from pyarrow import orc

from howdah_engine.formats import Avro, Orc
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from howdah_engine.formats.tables import typed_writer
from tests.engine.formats.helpers import batches_of, files_in, read, saved, splits_of, write

each_format = pytest.mark.parametrize("format", [Orc, Avro])
ROW = {
    "n": -(2**63),
    "none": None,
    "price": Decimal("1.5"),
    "day": date(2027, 1, 4),
    "at": datetime(2027, 1, 4, 1, 2, 3, 4, UTC),
    "local": datetime(1950, 1, 4, 1, 2, 3),
    "nested": [{"a": [b"\xff", None], "b": {}}],
}


def rows(*rows):
    return [(None, row) for row in rows]


@each_format
def test_values_come_back_as_records_and_as_columns(tmp_path, format):
    write(tmp_path, format(), rows(ROW, dict.fromkeys(ROW)))
    assert read(tmp_path, format()) == [ROW, dict.fromkeys(ROW)]
    [batch] = batches_of(tmp_path, format(columns=["price", "n"]))
    assert batch.arrow().schema.types == [pa.decimal128(38, 18), pa.int64()]
    batch.records()[0].clear()
    assert batch.records() == batch.rows().to_pylist() and batch.records()[0]["n"] == ROW["n"]


@each_format
def test_types_that_the_format_lacks_are_widened(tmp_path, format):
    schema = {
        "small": pa.uint8(),
        "word": pa.dictionary(pa.int8(), pa.large_string()),
        "pair": pa.list_(pa.float32(), 2),
        "counts": pa.map_(pa.string(), pa.uint32()),
    }
    row = {"small": 255, "word": "w", "pair": [0.5, 1.0], "counts": {"a": 2**32 - 1}}
    write(tmp_path, format(schema=schema), rows(row))
    assert read(tmp_path, format()) == [row]


@each_format
def test_a_part_is_written_again_when_later_rows_need_more(tmp_path, monkeypatch, format):
    monkeypatch.setattr(typed_writer, "ROW_GROUP_BYTES", 1)
    later = ROW | {"n": 0.5, "none": 7, "new": "x"}
    write(tmp_path, format(), rows(ROW | {"n": 1}, later), step=1)
    assert read(tmp_path, format()) == [ROW | {"n": 1.0, "new": None}, later]


@each_format
def test_partitions_keep_their_types_and_empty_files_are_empty(tmp_path, format):
    table = [{"day": date(2027, 1, 4), "k": k, "n": n} for n, k in enumerate(["", "a/b", None])]
    write(tmp_path, format(partition_by=["day", "k"]), rows(*table))
    saved(tmp_path, "", "day=2027-01-05/k=x/000000_0")
    assert sorted(read(tmp_path, format()), key=lambda row: row["n"]) == table
    assert batches_of(tmp_path, format())[0].arrow().schema.types[0] == pa.date32()


@each_format
def test_no_rows_with_a_schema_give_a_sound_part(tmp_path, format):
    write(tmp_path, format(schema={"n": int}), [])
    assert len(files_in(tmp_path)) == 1 and read(tmp_path, format()) == []


@pytest.mark.parametrize(
    ("format", "row", "told"),
    [
        (Orc, {"took": timedelta(1)}, "'took', ORC has no type"),
        (Orc, {"at": datetime(9999, 1, 1)}, "'at'"),
        (Orc, {"at": [datetime(1969, 1, 1, 0, 0, 0, 1)]}, "'at', a time before 1970"),
        (Orc, {"on": [date(1582, 10, 14)]}, "'on', a date is before 1582-10-15"),
        (Avro, {"a b": 1}, "'a b', Avro's names"),
        (Avro, {"took": timedelta(1)}, "'took', Avro has no type"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_by_column(tmp_path, format, row, told):
    with pytest.raises(UnwritableRecord, match=f"{format.__name__} cannot write.*{told}"):
        write(tmp_path, format(), rows(row))


def test_avro_drops_no_entry_of_a_map_whose_key_repeats(tmp_path):
    format = Avro(schema={"m": pa.map_(pa.string(), pa.int64())})
    with pytest.raises(UnwritableRecord, match="'m', a map has a key twice"):
        write(tmp_path, format, rows({"m": [("k", 1), ("k", 2)]}))


def test_early_dates_that_arrow_wrote_to_orc_stay_gregorian(tmp_path):
    orc.write_table(pa.table({"on": [date.min]}), tmp_path / "in")
    assert read(tmp_path, Orc()) == [{"on": date.min}]


@each_format
def test_another_format_is_named(tmp_path, format):
    with pytest.raises(BadInput, match=r"in is truncated, damaged or not (ORC|Avro)"):
        read(saved(tmp_path, "some text\n"), format())


def test_orc_is_cut_between_stripes(tmp_path):
    table = pa.table({"n": range(9000), "a.b": [str(n) for n in range(9000)]})
    orc.write_table(table, path := tmp_path / "in", stripe_size=1024)
    assert len(splits_of(path, Orc(), 9000)) > 3
    assert read(path, Orc(), 9000, batch_bytes=999) == table.to_pylist()
    narrowed = Orc()
    narrowed.needed_columns = frozenset(["a.b"])
    assert read(path, narrowed, 9000)[-1] == {"a.b": "8999"}
