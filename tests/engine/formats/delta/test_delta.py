import json
import struct
import zlib
from datetime import UTC, date, datetime
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from howdah_common.errors import UsageError
from howdah_engine.formats import Delta, Parquet
from howdah_engine.formats.errors import BadInput
from tests.engine.formats.helpers import batches_of, read, saved, splits_of

TEXTS = ["Zürich 😀", "a b+c", "a/b=c", "50%41", "_x", None]


def in_order(rows):
    return sorted(rows, key=lambda row: row["n"])


def handmade(folder, fields, adds, reader=None, configuration=None):
    """A log as the protocol describes it, for what deltalake does not write."""
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    if reader:
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
        protocol |= {"readerFeatures": reader, "writerFeatures": reader}
    metadata = {
        "id": "table",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": fields}),
        "partitionColumns": [f["name"] for f in fields if f["name"] == "day"],
        "configuration": configuration or {},
    }
    usual = {"partitionValues": {}, "size": 1, "modificationTime": 1, "dataChange": True}
    actions = [{"protocol": protocol}, {"metaData": metadata}, *({"add": usual | a} for a in adds)]
    saved(folder, "\n".join(map(json.dumps, actions)), f"_delta_log/{0:020}.json")


def field(name, kind, number=0):
    names = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
    return {"name": name, "type": kind, "nullable": True, "metadata": names if number else {}}


def test_only_the_current_version_is_read(tmp_path):
    folder = tmp_path / "a table 100%"
    rows = [{"n": n, "text": text, "day": date(2027, 1, n + 1)} for n, text in enumerate(TEXTS)]
    write_deltalake(folder, pa.table({"old": [1]}))
    table = pa.Table.from_pylist(rows)
    write_deltalake(folder, table, mode="overwrite", schema_mode="overwrite", partition_by="text")
    DeltaTable(folder).create_checkpoint()
    DeltaTable(folder).delete("n = 4")
    later = {"n": 9, "text": "x", "day": date(2027, 2, 1), "new": [1]}
    write_deltalake(folder, pa.Table.from_pylist([later]), mode="append", schema_mode="merge")
    expected = [*(row | {"new": None} for row in rows if row["n"] != 4), later]
    assert in_order(read(folder, Delta())) == expected
    assert {row["text"] for row in read(folder, Delta("text"))} == {*TEXTS, "x"} - {"_x"}
    assert len({batch.arrow().schema for batch in batches_of(folder, Delta())}) == 1
    with pytest.raises(BadInput, match=r"input_format=Delta\(\)"):
        read(folder, Parquet())


def test_renamed_columns_and_sparks_timestamps_are_read(tmp_path):
    at = datetime(9999, 12, 31)
    stored = pa.table({"col-1": [at], "col-2": [{"col-3": 1}], "col-9": ["dropped"]})
    pq.write_table(stored, tmp_path / "a.parquet", use_deprecated_int96_timestamps=True)
    point = {"type": "struct", "fields": [field("x", "long", 3), field("added", "long", 4)]}
    fields = [field("at", "timestamp", 1), field("a point", point, 2), field("day", "date", 5)]
    adds = [{"path": "a.parquet", "partitionValues": {"col-5": "2027-01-04"}}]
    handmade(tmp_path, fields, adds, configuration={"delta.columnMapping.mode": "name"})
    assert read(tmp_path, Delta()) == [
        {"at": at.replace(tzinfo=UTC), "a point": {"x": 1, "added": None}, "day": date(2027, 1, 4)}
    ]


def test_a_partition_column_may_take_the_name_that_another_column_had(tmp_path):
    pq.write_table(pa.table({"day": ["stored"]}), tmp_path / "a.parquet")
    fields = [field("old_day", "string", 1), field("day", "string", 2)]
    fields[0]["metadata"]["delta.columnMapping.physicalName"] = "day"
    adds = [{"path": "a.parquet", "partitionValues": {"col-2": "logged"}}]
    handmade(tmp_path, fields, adds, configuration={"delta.columnMapping.mode": "name"})
    assert read(tmp_path, Delta()) == [{"old_day": "stored", "day": "logged"}]


def test_a_file_may_have_its_names_in_another_case(tmp_path):
    by_name = pa.array([[("k", {"X": 3})]], pa.map_(pa.string(), pa.struct({"X": pa.int64()})))
    pq.write_table(pa.table({"ID": [1], "all": [[{"X": 2}]], "by": by_name}), tmp_path / "a")
    point = {"type": "struct", "fields": [field("x", "long")]}
    fields = [
        field("id", "long"),
        field("All", {"type": "array", "elementType": point, "containsNull": True}),
        field(
            "by",
            {"type": "map", "keyType": "string", "valueType": point, "valueContainsNull": True},
        ),
    ]
    handmade(tmp_path, fields, [{"path": "a"}])
    assert read(tmp_path, Delta()) == [{"id": 1, "All": [{"x": 2}], "by": {"k": {"x": 3}}}]


def test_a_table_is_not_read_again_through_a_link(tmp_path):
    write_deltalake(tmp_path / "v1", pa.table({"n": [1]}))
    (tmp_path / "latest").symlink_to("v1")
    assert read(tmp_path / "latest", Delta()) == [{"n": 1}]
    with pytest.raises(UsageError, match="v1 twice"):
        read(tmp_path / "*", Delta())


def deletion_vector(folder, rows):
    """A roaring bitmap of up to 4,096 small numbers, in a file whose UUID is all zeros."""
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    data = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    stored = b"\1" + len(data).to_bytes(4) + data + zlib.crc32(data).to_bytes(4)
    saved(folder, stored, f"deletion_vector_{UUID(int=0)}.bin")
    place = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    return place | {"sizeInBytes": len(data), "cardinality": len(rows)}


def test_rows_that_a_deletion_vector_marks_are_left_out(tmp_path):
    rows = [{"n": n} for n in range(5000)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a %20é.parquet", row_group_size=500)
    vector = deletion_vector(tmp_path, [n for n in range(5000) if not n % 7 or n > 4000])
    add = {"path": "a%20%2520é.parquet", "deletionVector": vector, "stats": '{"numRecords": 5000}'}
    handmade(tmp_path, [field("n", "long")], [add], ["deletionVectors"])
    assert len(splits_of(tmp_path, Delta(), 4000)) > 3
    expected = [row for row in rows[:4001] if row["n"] % 7]
    assert read(tmp_path, Delta(), 4000, batch_bytes=999) == expected


@pytest.mark.parametrize(
    ("path", "reader", "told"),
    [
        ("gone.parquet", None, r"gone.parquet is in its Delta table's log, but does not exist"),
        ("../other.parquet", None, "outside its folder"),
        ("a.parquet", ["fromTheFuture"], "fromTheFuture"),
    ],
)
def test_what_would_give_wrong_rows_is_refused(tmp_path, path, reader, told):
    handmade(tmp_path, [field("n", "long")], [{"path": path}], reader)
    with pytest.raises(BadInput, match=told):
        read(tmp_path, Delta())


@pytest.mark.parametrize("way", ["vector's URL", "vector's prefix", "json", "parquet"])
def test_a_log_cannot_have_a_file_outside_the_table_read(tmp_path, way):
    table, vector = tmp_path / "table", deletion_vector(tmp_path, [0])
    outside = next(tmp_path.glob("*.bin")).as_uri()
    if way == "vector's URL":
        vector |= {"storageType": "p", "pathOrInlineDv": outside}
    elif way == "vector's prefix":
        vector |= {"pathOrInlineDv": f"{tmp_path}{'0' * 20}"}
    add = {"path": "a.parquet", "deletionVector": vector, "stats": '{"numRecords": 2}'}
    handmade(table, [field("n", "long")], [add], ["deletionVectors", "v2Checkpoint"])
    pq.write_table(pa.table({"n": [1, 2]}), table / "a.parquet")
    checkpoint = table / f"_delta_log/{0:020}.checkpoint.{UUID(int=0)}.{way}"
    if way == "json":
        checkpoint.write_text(json.dumps({"sidecar": {"path": outside}}))
    elif way == "parquet":
        pq.write_table(pa.table({"sidecar": [None, {"path": outside}]}), checkpoint)
    with pytest.raises(BadInput, match="may be outside its folder"):
        read(table, Delta())


def test_a_damaged_log_and_a_plain_folder_are_named(tmp_path):
    saved(tmp_path, "text")
    with pytest.raises(BadInput, match=f"{tmp_path} is not a Delta table"):
        read(tmp_path, Delta())
    saved(tmp_path, '{"add": {', f"_delta_log/{0:020}.json")
    with pytest.raises(BadInput, match=f"log of the Delta table {tmp_path} cannot be read"):
        read(tmp_path, Delta())
