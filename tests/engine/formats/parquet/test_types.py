"""Types and values on their way into Parquet: from a Parquet input, from arrays, and by schema=."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah import Job, JsonLines, Parquet, batch, task
from howdah_engine.formats.errors import UnwritableRecord
from tests.engine.formats.helpers import attempt, files_in, read, saved, write
from tests.engine.running import SPLIT_SIZE, fail, run

MAP = pa.map_(pa.string(), pa.int16())
REQUIRED = pa.struct([pa.field("x", pa.int8(), nullable=False), ("m", MAP)])
NOON = datetime(2024, 1, 2, 12)
COLUMNS = {
    **{name: (pa.type_for_alias(name), 0, 127) for name in ("int8", "int16", "int32", "uint8")},
    "uint64": (pa.uint64(), 1, 2**64 - 1),
    "half": (pa.float16(), np.float16(0.1), np.float16(2)),
    "float": (pa.float32(), 0.1, float("inf")),
    "flag": (pa.bool_(), True, False),
    "price": (pa.decimal128(9, 2), Decimal("1.50"), Decimal("-9999999.99")),
    "short": (pa.decimal32(5, 2), Decimal("1.50"), Decimal(0)),
    "long": (pa.decimal256(70, 30), Decimal(10**39), Decimal("1e-30")),
    "nothing": (pa.null(), None, None),
    "no_numbers": (pa.int16(), None, None),
    "nanoseconds": (pa.timestamp("ns"), 1_700_000_000_000_000_001, 0),
    "zoned": (pa.timestamp("ms", "Asia/Kolkata"), 1_700_000_000_001, 0),
    "span": (pa.duration("ns"), 1, 1000),
    "clock": (pa.time32("ms"), time(1, 2, 3, 4000), time(0)),
    "day": (pa.date32(), date(9999, 12, 31), date(1, 1, 1)),
    "large": (pa.large_string(), "é", ""),
    "view": (pa.string_view(), "a text that is too long to lie in its view", ""),
    "digest": (pa.binary(2), b"ab", b"\xff\0"),
    "uuid": (pa.uuid(), UUID(int=1), UUID(int=2)),
    "json": (pa.json_(), "{}", "[1]"),
    "category": (pa.dictionary(pa.int32(), pa.string()), "b", "a"),
    "map": (MAP, {"a": 1}, {"b": None}),
    "empty_map": (MAP, {}, {}),
    "by_number": (pa.map_(pa.int32(), pa.list_(MAP)), {1: [{"a": 1}]}, {}),
    "vector": (pa.list_(pa.float32(), 2), [0.1, 0.2], [None, 1]),
    "empty_list": (pa.large_list(pa.int8()), [], []),
    "list_view": (pa.list_view(pa.int8()), [1], []),
    "nested": (pa.list_(REQUIRED), [{"x": 1, "m": {"a": 1}}, None], [{"x": 2, "m": None}]),
    "tuple": (pa.struct({"_1": pa.int8(), "_2": pa.int8()}), (1, 2), (3, None)),
}


@pytest.fixture
def source(tmp_path):
    """Every type, in two row groups of which the second has only nulls."""
    arrays = {name: pa.array([a, b, None, None], kind) for name, (kind, a, b) in COLUMNS.items()}
    required = pa.field("id", pa.int16(), nullable=False)
    table = pa.table(arrays).add_column(0, required, pa.array(range(4), pa.int16()))
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=2)
    return tmp_path / "in.parquet"


def to_parquet(*functions, **options):
    return Job(*functions, **{"input_format": Parquet(), "output_format": Parquet(), **options})


def assert_same(folder, source, without=()):
    expected, parts = pq.read_table(source), sorted(folder.glob("part-*"))
    table = pa.concat_tables(map(pq.read_table, parts)).drop_columns(list(without))
    assert list(table.schema) == list(expected.schema)
    assert sorted(table.to_pylist(), key=lambda row: row["id"]) == expected.to_pylist()


def filtering(row):
    if row["id"] >= 0:
        yield None, row


@pytest.mark.parametrize("conf", [{}, {SPLIT_SIZE: 100}])
@pytest.mark.parametrize(
    "functions",
    [
        [],
        [filtering],
        [batch(lambda rows: (pa.nulls(len(rows)), rows.to_struct_array()))],
        [batch(lambda rows: (rows.to_struct_array(), None))],
    ],
)
def test_a_copy_has_the_same_schema_and_values(tmp_path, source, functions, conf):
    done = run(tmp_path, to_parquet(*functions), [source], conf)
    assert_same(done.output, source)
    assert len(done.outcomes) == 1 + len(done.plan.splits)


def test_rows_keep_their_types_through_a_sort_and_a_reducer(tmp_path, source):
    by_id = lambda row: (row["id"], row)  # noqa: E731
    done = run(tmp_path, to_parquet(by_id, total_order=True, reducers=2), [source])
    assert_same(done.output, source, without=["key"])
    done = run(tmp_path, to_parquet(by_id, lambda _, rows: (None, next(rows))), [source])
    assert_same(done.output, source)


def test_rows_keep_their_types_in_a_named_output_and_within_other_rows(tmp_path, source):
    def mapper(row):
        task.write("kept", None, row)
        yield 0, row

    job = to_parquet(mapper, lambda key, rows: (key, list(rows)), outputs={"kept": Parquet()})
    done, expected = run(tmp_path, job, [source]), pq.read_table(source)
    assert_same(done.output / "_kept", source)
    [rows] = pq.read_table(done.output)["value"]
    assert rows.as_py() == expected.to_pylist()


@pytest.mark.parametrize("functions", [[], [filtering]])
@pytest.mark.parametrize("column", ["int16", "category", "price", "zoned", "float", "nanoseconds"])
def test_partitioned_rows_keep_their_types(tmp_path, source, functions, column):
    job = to_parquet(*functions, output_format=Parquet(partition_by=column))
    partitioned = run(tmp_path, job, [source]).output
    assert_same(run(tmp_path, to_parquet(), [partitioned]).output, source)


def test_categories_keep_their_order_and_may_outnumber_their_index(tmp_path):
    sizes = pd.Categorical(["large", "small"], ["small", "medium", "large"], ordered=True)
    pd.DataFrame({"size": sizes}).to_parquet(tmp_path / "sizes")
    copy = pd.read_parquet(run(tmp_path, to_parquet(), [tmp_path / "sizes"]).output)
    pd.testing.assert_series_equal(copy["size"], pd.Series(sizes, name="size"))
    (folder := tmp_path / "in").mkdir()
    for name in "ab":
        words = pd.Categorical([f"{name}{n}" for n in range(100)])
        pd.DataFrame({"word": words}).to_parquet(folder / name)
    assert run(tmp_path, to_parquet(), [folder]).records() == read(folder, Parquet())


@pytest.mark.parametrize(
    ("column", "value", "kind"),
    [
        ("int16", 70_000, pa.int64()),
        ("int16", 0.5, pa.float64()),
        ("int16", "text", pa.string()),
        ("int16", True, pa.bool_()),
        ("uint8", -1, pa.int64()),
        ("float", 0.1, pa.float64()),
        ("float", 1, pa.int64()),
        ("price", Decimal("1.005"), pa.decimal128(38, 18)),
        ("short", Decimal(10**19), pa.decimal128(38, 18)),
        ("clock", time(1, 2, 3, 4), pa.time64("us")),
        ("zoned", NOON, pa.timestamp("us")),
        ("day", NOON, pa.timestamp("us")),
        ("digest", b"abc", pa.binary()),
        ("vector", [1.0], pa.list_(pa.float32())),
        ("map", {"a": "x"}, pa.map_(pa.string(), pa.string())),
        ("map", {"a": "x", "b": 1}, pa.struct({"a": pa.string(), "b": pa.int64()})),
    ],
)
def test_a_value_that_the_inputs_type_cannot_hold_gets_its_own(
    tmp_path, source, column, value, kind
):
    def mapper(row):
        return None, {column: value if row["id"] == 0 else None}

    done = run(tmp_path, to_parquet(mapper), [source], {SPLIT_SIZE: 100})
    assert [pq.read_schema(part).field(0).type for part in done.output.glob("part-*")] == [kind] * 2
    assert [row[column] for row in done.records()] == [value, None, None, None]


@pytest.mark.parametrize("conf", [{}, {SPLIT_SIZE: 100}])
@pytest.mark.parametrize(
    "functions",
    [[], [filtering], [lambda row: (0, row), lambda _, rows: ((None, r) for r in rows)]],
)
def test_files_whose_schemas_differ_are_merged(tmp_path, functions, conf):
    old = {
        "id": pa.array([0], pa.int8()),
        "price": pa.array([Decimal("1.5")], pa.decimal128(9, 1)),
        "at": pa.array([NOON], pa.timestamp("ms")),
        "note": pa.nulls(1),
        "user": pa.array([{"age": 1}], pa.struct({"age": pa.uint8()})),
    }
    new = {
        "id": pa.array([1], pa.int32()),
        "tags": pa.array([{"a": 1}], MAP),
        "price": pa.array([Decimal("0.25")], pa.decimal128(4, 2)),
        "at": pa.array([NOON], pa.timestamp("us")),
        "note": ["x"],
        "user": [{"name": "ada"}],
    }
    (folder := tmp_path / "in").mkdir()
    for name, columns in (("1", old), ("2", new)):
        pq.write_table(pa.table(columns), folder / name)
    done = run(tmp_path, to_parquet(*functions), [folder], conf)
    merged = pa.concat_tables(map(pa.table, (old, new)), promote_options="permissive")
    pq.write_table(merged, tmp_path / "merged")
    assert_same(done.output, tmp_path / "merged")


def test_a_far_year_may_join_times_that_do_not_use_their_nanoseconds(tmp_path):
    pq.write_table(pa.table({"end": pa.array([NOON, None], pa.timestamp("ns"))}), tmp_path / "in")
    job = to_parquet(lambda row: (None, {"end": row["end"] or datetime.max}))
    assert run(tmp_path, job, [tmp_path / "in"]).records() == [{"end": NOON}, {"end": datetime.max}]


VECTORS = np.array([[0.1, 0.2], [0.3, 0.4]], np.float32)
SMALL = np.array([1, 2], np.int16)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (SMALL, pa.array(SMALL)),
        (SMALL.astype(">i2"), pa.array(SMALL)),
        (np.ma.array(SMALL, mask=[0, 1]), pa.array([1, None], pa.int16())),
        (np.float32(0.1), pa.array([0.1, 0.1], pa.float32())),
        (pa.scalar(1, pa.uint8()), pa.array([1, 1], pa.uint8())),
        (VECTORS, pa.array(list(VECTORS), pa.list_(pa.float32(), 2))),
        (list(VECTORS), pa.array(list(VECTORS))),
        (np.array([1, "NaT"], "M8[ns]"), pa.array([1, None], pa.timestamp("ns"))),
        (np.array([1, 2], "M8[D]"), pa.array([1, 2], pa.date32())),
        (pa.chunked_array([[{"a": 1}], [{"b": 2}]], MAP), pa.array([{"a": 1}, {"b": 2}], MAP)),
        ((SMALL, ["a", "b"]), pa.StructArray.from_arrays([SMALL, ["a", "b"]], ["_1", "_2"])),
        ((SMALL, SMALL), pa.array([[1, 1], [2, 2]], pa.list_(pa.int16()))),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS),) * 2,
    ],
)
def test_a_batch_mappers_types_reach_parquet(tmp_path, values, expected):
    job = Job(batch(lambda _: (SMALL, values)), output_format=Parquet())
    table = pq.read_table(run(tmp_path, job, "a\nb\n").output)
    assert table.equals(pa.table({"key": SMALL, "value": expected}))


def test_a_batch_mapper_may_fill_the_same_vectors_again(tmp_path):
    memory = np.zeros((1, 2), np.float32)

    @batch
    def mapper(lines):
        memory[:] = float(lines[0].as_py())
        return memory, pa.FixedSizeListArray.from_arrays(pa.array(memory[0]), 2)

    for name in "12":
        saved(tmp_path, name, f"in/{name}")
    done = run(tmp_path, Job(mapper, output_format=Parquet()), [tmp_path / "in"])
    assert done.records() == [{"key": [n, n], "value": [n, n]} for n in (1, 2)]


def test_a_batch_mappers_stray_bytes_are_not_written_as_other_characters(tmp_path):
    job = Job(batch(lambda lines: (lines, 1)), output_format=Parquet())
    assert "encoding=" in fail(tmp_path, job, b"na\xefve\n").message


def test_a_batch_mappers_struct_fills_a_declared_map(tmp_path):
    mapper = batch(lambda rows: (rows.to_struct_array(), None))
    job = Job(mapper, input_format=JsonLines(), output_format=Parquet(schema={"m": MAP}))
    done = run(tmp_path, job, '{"m": null}\n{"m": {"a": 1, "b": 2}}\n')
    assert done.records() == [{"m": None}, {"m": {"a": 1, "b": 2}}]


WRONG = [
    *((kind, 1_700_000) for kind in (datetime, date, time, timedelta, bool, str, bytes)),
    *((kind, True) for kind in (int, float, Decimal, str)),
    *((kind, "1") for kind in (int, float, Decimal, date, bytes, pa.list_(pa.string()))),
    (float, np.True_),
    (str, b"a"),
    (date, NOON),
    (datetime, NOON.date()),
    (datetime, NOON.replace(tzinfo=UTC)),
    (datetime, pd.Timestamp(1)),
    (datetime, np.datetime64(1, "ns")),
    (datetime, timedelta(1)),
    (pa.timestamp("us", "UTC"), NOON),
    (pa.timestamp("ms"), NOON.replace(microsecond=1)),
    (pa.timestamp("ns"), datetime.max),
    (time, time(1, tzinfo=UTC)),
    (pa.time32("ms"), time(1, microsecond=1)),
    (timedelta, pd.Timedelta(1)),
    (timedelta, timedelta.max),
    (pa.duration("s"), timedelta(milliseconds=1)),
    (int, 0.5),
    (int, np.float32(0.5)),
    (int, float("nan")),
    (int, Decimal("0.5")),
    (int, 2**63),
    (pa.int8(), 128),
    (pa.uint64(), -1),
    (float, 2**53 + 1),
    (float, np.int64(2**53 + 1)),
    (float, Decimal("0.1")),
    (pa.float32(), 1e39),
    (pa.float32(), 2**24 + 1),
    (pa.float16(), 2049),
    (Decimal, 0.1),
    (Decimal, Decimal("1e-19")),
    (Decimal, Decimal("NaN")),
    (pa.decimal128(4, 2), 100),
    (pa.decimal32(9, 2), Decimal(10**19)),
    (pa.binary(2), b"abc"),
    (pa.list_(pa.int8()), b"ab"),
    (pa.list_(pa.string()), {"a": 1}),
    (pa.list_(pa.int8(), 2), [1]),
    (pa.list_(pa.timestamp("us")), np.array([1])),
    (pa.dictionary(pa.int32(), pa.string()), 1),
    (pa.map_(pa.date32(), pa.int8()), {1: 1}),
    (pa.map_(pa.string(), pa.date32()), [("a", 1)]),
    (pa.struct({"t": pa.date32()}), (1,)),
    (REQUIRED, {"x": None}),
]


@pytest.mark.parametrize(("kind", "value"), WRONG, ids=str)
def test_a_value_of_another_kind_than_was_declared_is_an_error(tmp_path, kind, value):
    own = Parquet(schema={"c": kind}).layout(None, None).schema.types[0]
    shapes = [
        (kind, value),
        (pa.list_(own), [None, value]),
        (pa.struct({"f": own}), {"f": value}),
        (pa.map_(pa.string(), own), {"k": value}),
    ]
    for number, (declared, cell) in enumerate(shapes):
        with pytest.raises(UnwritableRecord, match=r"column 'c'.*schema="):
            write(tmp_path / str(number), Parquet(schema={"c": declared}), [(None, {"c": cell})])


@pytest.mark.parametrize(
    ("kind", "array"),
    [
        (datetime, pa.array([1_700_000_000])),
        (int, pa.array([True])),
        (date, pa.array([NOON])),
        (time, pa.array([1], pa.time64("ns"))),
        (pa.decimal32(9, 2), pa.array([10**19], pa.decimal128(38, 18))),
    ],
)
def test_arrays_are_not_reinterpreted_either(tmp_path, kind, array):
    job = Job(batch(lambda _: ([None], array)), output_format=Parquet(schema={"value": kind}))
    assert "column 'value'" in fail(tmp_path, job, "a\n").message
    output = attempt(tmp_path / "out", Parquet(schema={"value": datetime}))
    with pytest.raises(UnwritableRecord, match=r"\(None, 1700000000\)"):
        output.write(pa.nulls(1), pa.array([1_700_000_000]))
    output.abort()


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (float, 1, 1.0),
        (int, 2.0, 2),
        (int, Decimal(2), 2),
        (pa.uint64(), 2**64 - 1, 2**64 - 1),
        (pa.float32(), 0.1, float(np.float32(0.1))),
        (pa.decimal128(4, 2), 99, Decimal("99.00")),
        (pa.decimal128(30), 10**25, Decimal(10**25)),
        (pa.timestamp("s"), NOON, NOON),
        (date, np.datetime64("2024-01-02"), NOON.date()),
        (pa.dictionary(pa.int8(), pa.string()), "a", "a"),
        (pa.list_(pa.float32(), 2), np.array([1.0, 2.0]), [1.0, 2.0]),
        (pa.list_(pa.float64()), (1, 2.5), [1.0, 2.5]),
        (pa.struct({"n": pa.int8(), "s": pa.string()}), (1, "a"), {"n": 1, "s": "a"}),
        (pa.struct({"n": pa.int8()}), {}, {"n": None}),
        (MAP, [("a", 1)], {"a": 1}),
        (MAP, [], {}),
    ],
    ids=str,
)
def test_a_value_that_fits_its_declared_type_is_written(tmp_path, kind, value, expected):
    write(tmp_path, Parquet(schema={"c": kind}), [(None, {"c": value}), (None, {"c": None})])
    assert repr(read(tmp_path, Parquet())) == repr([{"c": expected}, {"c": None}])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([Decimal(1), Decimal(1) / 3, 7], None),
        ([1, np.float32(0.5), np.int8(2)], None),
        ([{}, None], None),
        ([UUID(int=1)], None),
        ([NOON, pd.Timestamp(1)], None),
        ([{}, None, {"a": 1}], [{"a": None}, None, {"a": 1}]),
        ([(1, 2), [3], (), None, (4, 5.5)], [[1, 2], [3], [], None, [4, 5.5]]),
        ([(1, 2), (1, 2.5)], [{"_1": 1, "_2": 2}, {"_1": 1, "_2": 2.5}]),
        ([(1, None), None, (None, "a")], [{"_1": 1, "_2": None}, None, {"_1": None, "_2": "a"}]),
        ([np.array([1], np.int8), np.array([0.5], np.float32)], [[1], [0.5]]),
        ([np.ma.array([1, 2], mask=[0, 1]), None], [[1, None], None]),
        ([np.eye(1)], [[[1]]]),
    ],
    ids=str,
)
def test_values_do_not_depend_on_how_they_arrive(tmp_path, values, expected):
    pairs = [(None, {"c": value}) for value in values]
    for step in (1, 2, 9):
        write(tmp_path / str(step), Parquet(), pairs, step)
    assert len(set(files_in(tmp_path).values())) == 1
    assert [row["c"] for row in read(tmp_path / "1", Parquet())] == (expected or values)


def test_columns_whose_names_are_the_same_as_text_are_an_error(tmp_path):
    with pytest.raises(UnwritableRecord, match="same name"):
        write(tmp_path, Parquet(), [(None, {1: "a", "1": "b"})])


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.int8(), 1),
        (pa.uuid(), UUID(int=1)),
        (pa.dictionary(pa.int8(), pa.string()), "a"),
        (pa.struct([pa.field("y", pa.string(), nullable=False)]), {"y": "a"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("present", [0, 1])
def test_a_struct_with_a_required_field_may_be_null(tmp_path, kind, value, present):
    schema = {"c": pa.struct([pa.field("x", kind, nullable=False)])}
    rows = [{"c": None}] + [{"c": {"x": value}}] * present
    write(tmp_path, Parquet(schema=schema), [(None, row) for row in rows])
    assert read(tmp_path, Parquet()) == rows
