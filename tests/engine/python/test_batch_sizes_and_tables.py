"""`@batch(size=...)`, and tables as a `@batch` function's result."""

import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import howdah
from howdah import Job, JsonLines, Parquet, batch, task, testing

SMALL_READS = {"mapreduce.task.io.sort.mb": 1}


@pytest.fixture(scope="module")
def cluster():
    with howdah.connect() as cluster:
        yield cluster


def test_calls_have_the_size_across_reads_but_never_hold_two_files(cluster, tmp_path):
    counts = {"a": 30_000, "b": 70, "c": 3}
    for name, count in counts.items():
        (tmp_path / name).write_text("".join(f"{name} {n:050}\n" for n in range(count)))

    def mapper(lines):
        return [task.input_path[-1]], [lines.to_pylist()]

    def calls(function):
        return list(cluster.run(Job(function, conf=SMALL_READS), str(tmp_path), cluster.temp()))

    assert len(calls(batch(mapper))) > 2 * len(counts)
    found = calls(batch(size=64)(mapper))
    for name, count in counts.items():
        own = [lines for file, lines in found if file == name]
        assert list(map(len, own)) == [64] * (count // 64) + [count % 64]
        assert [line for lines in own for line in lines] == (
            (tmp_path / name).read_text().splitlines()
        )


def test_bad_records_are_named_rightly_when_a_call_spans_several_reads(cluster, tmp_path):
    lines = [json.dumps({"n": n, "pad": "x" * 50}) for n in range(9000)]
    lines[4000] = "{"
    (tmp_path / "in").write_text("\n".join(lines))

    @batch(size=7000)
    def mapper(rows):
        if {5, 6500, 8999} & set(rows["n"].to_pylist()):
            raise ValueError("bad")
        return rows["n"], len(rows)

    job = Job(mapper, input_format=JsonLines(), skip_bad_records=4, conf=SMALL_READS)
    pairs = list(cluster.run(job, str(tmp_path / "in"), tmp_path / "out"))
    assert len(pairs) == 8996
    skipped = "".join(path.read_text() for path in (tmp_path / "out/_skipped").iterdir())
    assert all(f"line {n + 1}" in skipped for n in (5, 4000, 6500, 8999))


def test_a_class_and_a_reducer_take_a_size_and_return_tables():
    @batch(size=4)
    class Mapper:
        def __call__(self, numbers):
            return numbers, len(numbers)

        def close(self):
            return pd.Series([0]), pd.DataFrame({"is_last": [True]})

    sizes = [(n, 4 if n < 8 else 2) for n in range(10)]
    assert testing.run(Job(Mapper), range(10)) == [*sizes, (0, {"is_last": True})]

    @batch(size=3)
    def reducer(keys, values):
        return pa.table({"k": keys, "values": values, "size": [len(keys)] * len(keys)})

    rows = [row for _, row in testing.run(Job(lambda n: (n % 7, n), reducer), range(14))]
    assert rows == [{"k": k, "values": [k, k + 7], "size": 3 if k < 6 else 1} for k in range(7)]


def test_another_size_is_not_resumed(cluster, tmp_path):
    (tmp_path / "in").write_text("a\nb\nc\nd\n")
    for size in 2, 4:
        job = Job(batch(lambda lines: (lines, len(lines)), size=size))
        result = cluster.run(job, str(tmp_path / "in"), cluster.temp(), resume=True)
        assert {value for _, value in result} == {size}


@pytest.mark.parametrize("make", [pa.table, pa.record_batch, pd.DataFrame, pl.DataFrame])
def test_a_table_gives_rows_with_or_without_keys(cluster, tmp_path, make):
    def table(words):
        return make({"word": words.to_pylist(), "n": np.full(len(words), 2, np.int16)})

    words = ["a", "b", "a"]
    rows = [{"word": word, "n": 2} for word in words]
    assert testing.run(Job(batch(table)), words) == [(None, row) for row in rows]
    keyed = batch(lambda words: ((made := table(words))["word"], made))
    job = Job(keyed, lambda word, rows: (word, list(rows)))
    assert testing.run(job, words) == [("a", rows[::2]), ("b", rows[1:2])]
    cluster.run(Job(table, output_format=Parquet()), howdah.Records(words), tmp_path / "out")
    written = pq.read_table(tmp_path / "out")
    assert written.to_pylist() == rows and written["n"].type == pa.int16()


def test_only_an_index_with_a_name_is_a_column_and_an_empty_table_gives_nothing():
    frame = pd.DataFrame({"a": [1, 2, 4], "b": [4, 5, 6]}).iloc[[0, 2, 1]]
    for result, columns in (frame, {"a", "b"}), (frame.set_index("a"), {"a", "b"}):
        pairs = testing.run(Job(batch(lambda _, result=result: result)), [1])
        assert [set(row) for _, row in pairs] == [columns] * 3
    assert testing.run(Job(batch(lambda _: pd.DataFrame())), [1]) == []


def test_arrow_types_reach_parquet_unchanged(cluster, tmp_path):
    table = pa.table(
        {
            "vector": pa.array([[1, 2], None], pa.list_(pa.float32(), 2)),
            "half": np.array([1, 2], np.float16),
            "small": pa.array([1, None], pa.uint8()),
            "label": pa.array(["x", "y"]).dictionary_encode(),
            "at": pa.array([1, 2], pa.timestamp("ns", "Europe/Paris")),
            "day": [datetime.date(2020, 1, 2), None],
            "price": pa.array([Decimal("1.5"), None], pa.decimal128(9, 2)),
            "tags": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((2, 2, 3), np.float32)),
            "nothing": pa.nulls(2, pa.int32()),
        }
    )
    job = Job(batch(lambda _: table, size=1), output_format=Parquet())
    cluster.run(job, howdah.Records([1]), tmp_path / "out")
    assert pq.read_table(tmp_path / "out").equals(table)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (np.zeros((500, 384)), "Write: return keys, values. This one returned one ndarray"),
        (([1], [2], [3]), r"Write: return keys, values. This one returned \(list, list, list\)"),
        (pd.DataFrame({"a": [1, "x"]}), "Give each column .* one type .* cannot be converted"),
        (pa.table([[1], [2]], names=["a", "a"]), "one name"),
        (([1, 2], pa.table({"a": [1]})), "different lengths"),
    ],
)
def test_a_wrong_result_gets_the_advice_first(result, words):
    with pytest.raises(howdah.JobFailed, match=words):
        testing.run(Job(batch(lambda _: result)), [1])


@pytest.mark.parametrize("size", [0, -1, 1.5, True, "64"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(howdah.HowdahError, match="size=64"):
        batch(size=size)
    with pytest.raises(howdah.HowdahError, match="size=64"):
        batch(size)


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_a_series_is_an_array(series):
    job = Job(batch(lambda lines: (series(["a", "b"]), series([1, 2]))))
    assert testing.run(job, ["x", "y"]) == [("a", 1), ("b", 2)]
