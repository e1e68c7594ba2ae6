import io
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah_common.fs.local import LocalFileSystem
from howdah_engine.formats import Parquet
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from howdah_engine.formats.tables import typed_writer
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


def rows(*dicts):
    return [(None, each) for each in dicts]


def test_splits_are_row_groups(tmp_path):
    path = tmp_path / "in"
    pq.write_table(pa.table({"n": range(100)}), path, row_group_size=25)
    assert len(splits_of(path, Parquet(), 1)) == 4
    assert read(path, Parquet(), 1, batch_bytes=50) == [{"n": n} for n in range(100)]
    assert places_of(path, Parquet(), 1, batch_bytes=50)[70] == f"{path}, row 71"


def test_only_the_asked_columns_are_read(tmp_path):
    class Counting(io.BufferedReader):
        total = 0

        def read(self, size=-1):
            data = super().read(size)
            Counting.total += len(data)
            return data

    class CountingFileSystem(LocalFileSystem):
        def open(self, path, version=None):
            return Counting(io.FileIO(path))

    blobs = [random.Random(n).randbytes(20_000) for n in range(100)]
    pq.write_table(pa.table({"n": range(100), "blob": blobs, "a.b": range(100)}), tmp_path / "in")
    records = read(tmp_path, Parquet(columns=["a.b", "n"]), fs=CountingFileSystem())
    assert [list(record.items()) for record in records] == [
        [("a.b", n), ("n", n)] for n in range(100)
    ]
    assert 0 < Counting.total < 200_000
    with pytest.raises(BadInput, match=r"no column 'm'. It has \['n', 'blob'"):
        read(tmp_path, Parquet(columns=["m"]))


def test_batches_stay_small_when_one_large_value_repeats(tmp_path):
    pq.write_table(pa.table({"text": ["x" * 100_000] * 100}), tmp_path / "in")
    assert max(map(len, batches_of(tmp_path, Parquet(), batch_bytes=500_000))) <= 5


def test_a_cut_or_damaged_file_is_named(tmp_path):
    write(tmp_path / "out", Parquet(), [(random.Random(n).random(), n) for n in range(1000)])
    [data] = files_in(tmp_path / "out").values()
    for damaged in (data[:-9], data[:500] + b"????" + data[504:], b"a,b\n", b""):
        with pytest.raises(BadInput, match="in is truncated, damaged or not Parquet"):
            read(saved(tmp_path, damaged), Parquet())


def test_values_keep_their_types(tmp_path):
    row = {
        "s": "é",
        "b": b"\xff",
        "i": np.int32(7),
        "f": np.float32(0.5),
        "t": np.True_,
        "p": Decimal("1.25"),
        "d": date(2024, 1, 2),
        "naive": datetime(2024, 1, 2, 3),
        "aware": datetime(2024, 1, 2, 3, tzinfo=UTC),
        "nested": {"l": [{"x": 1}]},
    }
    write(tmp_path, Parquet(), [(("a", 1), row)])
    assert read(tmp_path, Parquet()) == [{"key": {"_1": "a", "_2": 1}, **row}]


def test_the_schema_widens_and_the_bytes_do_not_depend_on_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(typed_writer, "ROW_GROUP_BYTES", 400)
    pairs = rows(
        {"n": None, "l": [], "s": {"a": 1}},
        {"n": 1, "l": [None], "s": None},
        {"n": 2.5, "l": ["x"], "s": {"b": "y"}, "late": True},
    )
    pairs += rows(*({"n": n, "l": ["y" * n]} for n in range(50)))
    for step in (1, 2, 7, 100):
        write(tmp_path / str(step), Parquet(), pairs, step)
    assert len(set(files_in(tmp_path).values())) == 1
    assert pq.ParquetFile(tmp_path / "1/part-00000.parquet").num_row_groups > 3
    assert read(tmp_path / "1", Parquet())[:3] == [
        {"n": None, "l": [], "s": {"a": 1, "b": None}, "late": None},
        {"n": 1.0, "l": [None], "s": None, "late": None},
        {"n": 2.5, "l": ["x"], "s": {"a": None, "b": "y"}, "late": True},
    ]


def test_arrow_columns_are_written_like_lists(tmp_path):
    output = attempt(tmp_path / "arrow", Parquet())
    output.write(pa.array(["a"]), pa.array([1]))
    output.write(pa.array(["b"]), pa.array([2.5]))
    output.close()
    write(tmp_path / "lists", Parquet(), [("a", 1), ("b", 2.5)])
    assert files_in(tmp_path / "arrow") == files_in(tmp_path / "lists")


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (1, "x"),
        (1.5, True),
        ("a", b"b"),
        (date(2024, 1, 2), datetime(2024, 1, 2, 3)),
        (datetime(2024, 1, 2), datetime(2024, 1, 2, tzinfo=UTC)),
        ([1], ["x"]),
        (1, 2**64),
        (2**60 + 1, 0.5),
        (None, time(3, tzinfo=UTC)),
        (None, pd.NaT),
        (datetime.max, pd.Timestamp(1)),
        (np.int64(2**60 + 1), 0.5),
        (Decimal(10**19), Decimal(1) / 3),
        (Decimal(1), 0.5),
        (None, {1}),
    ],
)
def test_values_that_one_column_cannot_hold_name_it(tmp_path, first, second, step):
    with pytest.raises(UnwritableRecord, match=r"'price'.*schema="):
        write(tmp_path, Parquet(), rows({"price": first}, {"price": second}), step)


def test_stray_bytes_name_encoding(tmp_path):
    with pytest.raises(UnwritableRecord, match=r"udcef.*encoding="):
        write(tmp_path, Parquet(), [("na\udcefve", 1)])


SCHEMA = {
    "n": int,
    "f": float,
    "d": date,
    "t": datetime,
    "l": pa.list_(pa.string()),
    "m": pa.map_(pa.string(), pa.int8()),
    "s": pa.struct({"l": pa.list_(pa.int8())}),
}


def test_a_declared_schema_is_that_of_every_part(tmp_path):
    outputs = [
        write(tmp_path, Parquet(schema=SCHEMA), pairs, index=index)
        for index, pairs in enumerate([[], rows({"f": 1, "m": {"a": 1}}), rows({"n": None})])
    ]
    assert not any(output.columns for output in outputs)
    assert len({pq.read_schema(path) for path in tmp_path.iterdir()}) == 1
    nulls = dict.fromkeys(SCHEMA)
    assert read(tmp_path, Parquet()) == [nulls | {"f": 1.0, "m": {"a": 1}}, nulls]


@pytest.mark.parametrize(
    "row",
    [
        {"n": 1.5},
        {"n": "1"},
        {"d": datetime(2024, 1, 2, 3)},
        {"t": datetime(2024, 1, 2, tzinfo=UTC)},
        {"l": "abc"},
        {"m": {"a": 0.5}},
        {"s": {"l": [0.5]}},
        {"s": {"other": 1}},
        {"extra": 1},
    ],
)
def test_nothing_is_cut_to_fit_a_declared_schema(tmp_path, row):
    with pytest.raises(UnwritableRecord, match=f"column '{next(iter(row))}'"):
        write(tmp_path, Parquet(schema=SCHEMA), rows(row))
