"""Files and folders that Arrow or Spark reads are read."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah import Job, Parquet
from howdah_engine.formats.errors import BadInput
from howdah_engine.plan.splits import survey
from tests.engine.formats.helpers import FS, batches_of, read, saved
from tests.engine.running import run


@pytest.mark.parametrize("folder", ["", "day=mon/"])
@pytest.mark.parametrize("names", ["12", "21"])
def test_a_column_that_some_files_lack_is_none_there(tmp_path, folder, names):
    old, new = (saved(tmp_path, "", f"in/{folder}{name}") for name in names)
    pq.write_table(pa.table({"a": [1]}), old)
    pq.write_table(pa.table({"a": [2], "b": pa.array([3], pa.int8())}), new)
    rows = read(tmp_path / "in", Parquet(columns=["b", "a"]))
    assert sorted(rows, key=lambda row: row["a"]) == [{"b": None, "a": 1}, {"b": 3, "a": 2}]
    for batch in batches_of(tmp_path / "in", Parquet(columns="b")):
        assert (len(batch), batch.arrow().schema) == (1, pa.schema({"b": pa.int8()}))
    job = Job(lambda row: (row["b"] or 0, 1), sum, input_format=Parquet(columns=["a", "b"]))
    assert run(tmp_path, job, [old, new]).records() == ["0\t1", "3\t1"]
    with pytest.raises(BadInput, match="no column 'typo'"):
        read(tmp_path / "in", Parquet(columns=["a", "typo"]))


@pytest.mark.parametrize("size", [None, 100])
def test_an_index_that_is_only_in_the_footer_is_a_column(tmp_path, size):
    frame = pd.DataFrame({"a": list("vwxyz")}, pd.RangeIndex(10, 0, -2, name="id"))
    frame.to_parquet(path := tmp_path / "in", row_group_size=2)
    assert read(path, Parquet(), size) == frame.reset_index().to_dict("records")
    assert read(path, Parquet(columns="id"), size) == [{"id": n} for n in frame.index]
    pq.write_table(pq.read_table(path).slice(4), path)  # The note is kept, and no longer true.
    assert read(path, Parquet()) == [{"a": "z"}]
    frame.reset_index(drop=True).to_parquet(path)
    assert read(path, Parquet())[0] == {"a": "v"}


@pytest.mark.parametrize(
    ("array", "values"),
    [
        (
            pa.array([[("a", 1), ("a", 2)], [("b", 3)], None], pa.map_(pa.string(), pa.int8())),
            [[("a", 1), ("a", 2)], {"b": 3}, None],
        ),
        (pa.array([[([1], 2)]], pa.map_(pa.list_(pa.int8()), pa.int8())), [[([1], 2)]]),
        (pa.array([b"na\xefve"]).view(pa.string()), ["na\udcefve"]),
        (pa.array([[4_000_000]], pa.list_(pa.date32())), [[np.datetime64("12921-08-18")]]),
        (pa.array([2**62], pa.timestamp("us")), [np.datetime64(2**62, "us")]),
    ],
)
def test_a_value_that_pythons_usual_type_cannot_hold_gets_another(tmp_path, array, values):
    pq.write_table(pa.table({"a": array}), tmp_path / "in")
    assert read(tmp_path, Parquet()) == [{"a": value} for value in values]


def test_empty_files_and_unfinished_copies_in_a_table_are_named_and_passed_over(tmp_path):
    pq.write_table(pa.table({"a": [1]}), tmp_path / "part-1")
    for name, data in {"part-0": "", "x_$folder$": "", "part-2._COPYING_": "PAR1"}.items():
        saved(tmp_path, data, name)
    assert read(tmp_path, Parquet()) == [{"a": 1}]
    [[warning]] = (each.warnings for each in survey(FS, [(str(tmp_path), Parquet())]))
    assert "part-0 is empty" in warning and "2 more" in warning
