from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah_engine.formats import Parquet
from howdah_engine.formats.base import ReadStats
from tests.engine.formats.helpers import batches_of, read

FAR = [datetime(9999, 12, 31, 23, 59, 59, 999999), datetime(1, 1, 1), None, datetime(2026, 1, 4)]
FINE = [1_700_000_000_123_456_789, -1, None, 0]
SHAPES = {
    "plain": (lambda kind: kind, lambda value: value),
    "list": (pa.list_, lambda value: [value, None]),
    "struct": (lambda kind: pa.struct({"t": kind, "s": pa.string()}), lambda t: {"t": t, "s": "x"}),
    "map": (lambda kind: pa.map_(pa.string(), pa.list_(kind)), lambda value: {"k": [value]}),
}


def shaped(shape, values, unit):
    kind, wrap = SHAPES[shape]
    return pa.array([*map(wrap, values), None], kind(pa.timestamp(unit)))


def save(path, table, **options):
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, **options)


@pytest.mark.parametrize("store_schema", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_far_years_and_nanoseconds_are_both_kept(tmp_path, shape, store_schema):
    far, fine = shaped(shape, FAR * 10, "us"), shaped(shape, FINE * 10, "ns")
    save(tmp_path / "in", pa.table({"far": far, "fine": fine}), store_schema=store_schema)
    stats = ReadStats()
    batches = batches_of(tmp_path, Parquet(), batch_bytes=200, stats=stats)
    table = pa.Table.from_batches([batch.arrow() for batch in batches])
    assert table["far"].to_pylist() == far.to_pylist()
    assert table["fine"].to_pylist() == fine.to_pylist()
    assert len(batches) > 1 and not stats.warnings
    records = read(tmp_path, Parquet(columns=["far"]))
    assert [row["far"] for row in records] == [*map(SHAPES[shape][1], FAR * 10), None]


def test_a_column_that_has_both_keeps_its_years_and_says_what_it_cut(tmp_path):
    path = tmp_path / "in"
    times = pa.array([1_700_000_000_123_456_789, 0], pa.timestamp("ns"))
    save(path, pa.table({"t": times}), compression="none", use_dictionary=False)
    epoch, last_day = (bytes(8) + day.to_bytes(4, "little") for day in (2_440_588, 5_373_484))
    path.write_bytes(path.read_bytes().replace(epoch, last_day))
    stats = ReadStats()
    assert [row["t"] for row in read(path, Parquet(), stats=stats)] == [
        datetime(2023, 11, 14, 22, 13, 20, 123456),
        datetime(9999, 12, 31),
    ]
    [warning] = stats.warnings
    assert "'t'" in warning and "cut to microseconds" in warning
