"""Any JSON Lines converts to Parquet, and text that Parquet cannot take is a bad record."""

import json
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah import Job, JsonLines, Parquet
from tests.engine.running import SPLIT_SIZE, fail, run

FORMATS = {"input_format": JsonLines(), "output_format": Parquet()}


def converted(folder, rows, size=10_000):
    text = "".join(json.dumps(row) + "\n" for row in rows)
    return run(folder, Job(**FORMATS), text, {SPLIT_SIZE: size})


@pytest.mark.parametrize("size", [10_000, 9])
@pytest.mark.parametrize(
    ("values", "stored"),
    [
        ([1, "x", None, True], ["1", '"x"', None, "true"]),
        ([{"b": 1}, [2], {}], ['{"b":1}', "[2]", "{}"]),
        ([[1], ["é", None]], [["1"], ['"é"', None]]),
        ([{"n": 1, "m": 1}, {"n": 2, "m": "x"}], [{"n": 1, "m": "1"}, {"n": 2, "m": '"x"'}]),
        ([2**53 + 1, 1], [2**53 + 1, 1]),
        ([2**53 + 1, 0.5], [str(2**53 + 1), "0.5"]),
        ([-1, 2**64], [Decimal(-1), Decimal(2**64)]),
        ([10**40, 1], [str(10**40), "1"]),
    ],
)
def test_a_field_of_no_one_type_is_json_text(tmp_path, values, stored, size):
    done = converted(tmp_path, [{"a": value} for value in values], size)
    assert repr([row["a"] for row in done.records()]) == repr(stored)
    assert len(duckdb.sql(f"from '{done.output}/*.parquet'").fetchall()) == len(values)


def test_so_is_one_that_is_too_deep_or_has_too_many_fields(tmp_path):
    deep, wide = json.loads("[" * 70 + "]" * 70), {f"k{n:05}": n for n in range(10_001)}
    [row] = converted(tmp_path, [{"deep": deep, "wide": wide}], 10**6).records()
    assert json.loads(row["wide"]) == wide
    assert json.dumps(row["deep"]).replace('"', "") == json.dumps(deep)


def test_rows_with_no_fields_are_rows(tmp_path):
    assert converted(tmp_path, [{}, {}]).records() == [{"value": None}] * 2


@settings(max_examples=25)
@given(
    values=st.lists(
        st.recursive(
            st.sampled_from([None, True, 1, 2**60, 2**64, 0.5, 2.0, "x"]),
            lambda inner: (
                st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("pq"), inner)
            ),
            max_leaves=4,
        ),
        min_size=2,
        max_size=4,
    )
)
def test_the_table_does_not_depend_on_the_splits(tmp_path, values):
    rows = [{"a": value} for value in values]
    whole, cut = (pq.read_table(converted(tmp_path, rows, size).output) for size in (10_000, 15))
    assert whole.equals(cut)


def test_a_mappers_mixture_is_still_a_mistake(tmp_path):
    job = Job(lambda row: (None, row), **FORMATS)
    assert "mixes int64 with string" in fail(tmp_path, job, '{"a": 1}\n{"a": "x"}\n').message


@pytest.mark.parametrize("careful", [False, True])
@pytest.mark.parametrize("mapper", [None, lambda row: (None, {"text": row["text"]})])
@pytest.mark.parametrize("text", [rb"cut \ud83d", rb"\ude00 cut", rb"\\ud83d\ude00", b"na\xefve"])
def test_half_a_character_is_a_bad_record(tmp_path, text, mapper, careful):
    data = b'{"text": "\\ud83d\\ude00"}\n{"text": "%s"}\n{"text": "last"}\n' % text
    failure = fail(tmp_path, Job(mapper, **FORMATS), data, careful=careful)
    assert failure.culprit.place.endswith("in.txt, line 2") and not failure.traceback
    assert ("encoding=" in failure.message) == (not text.isascii())
    done = run(tmp_path, Job(mapper, skip_bad_records=1, **FORMATS), data, careful=careful)
    assert done.records() == [{"text": "😀"}, {"text": "last"}]


def test_a_mapper_may_leave_such_text_out(tmp_path):
    job = Job(lambda row: (None, {"n": len(row["text"])}), **FORMATS)
    done = run(tmp_path, job, r'{"text": "cut \ud83d"}')
    assert pq.read_table(done.output) == pa.table({"n": [5]})
