import numpy as np
import pytest

from howdah_common.errors import UsageError
from howdah_engine.formats import SequenceFile
from howdah_engine.formats.errors import BadInput, UnwritableRecord
from tests.engine.formats.helpers import batches_of, files_in, read, saved, write


@pytest.mark.parametrize(
    "value", ["é\udcff" * 99, b"\0", True, -5, np.int8(3), 0.5, None, {1: {"a": b"", "b": None}}]
)
def test_a_value_gets_a_class_that_keeps_it(tmp_path, value):
    write(tmp_path, SequenceFile(), [("k", value)] * 2)
    assert read(tmp_path, SequenceFile()) == [("k", value)] * 2


def test_a_mapfiles_index_gives_no_records(tmp_path):
    for name, value in {"data": "v", "index": 128}.items():
        write(tmp_path / name, SequenceFile(), [("k", value)])
        saved(tmp_path, *files_in(tmp_path / name).values(), f"out/part-00000/{name}")
    assert read(tmp_path / "out", SequenceFile()) == [("k", "v")]
    assert read(tmp_path / "out/part-00000/index", SequenceFile()) == [("k", 128)]


def test_a_batch_mapper_gets_two_columns(tmp_path):
    write(
        tmp_path, SequenceFile("VIntWritable", "org.apache.hadoop.io.DoubleWritable"), [(-300, 2)]
    )
    [batch] = batches_of(tmp_path, SequenceFile())
    assert batch.arrow().to_pydict() == {"key": [-300], "value": [2.0]}


@pytest.mark.parametrize(
    ("format", "values", "told"),
    [
        (SequenceFile(), [1, 1.5], r"\('k', 1.5\).*LongWritable, which holds no float.*value="),
        (SequenceFile(), [[1]], "no Writable holds a list"),
        (SequenceFile(), [2**63], "does not fit 64 bits"),
        (SequenceFile(), [0.5, 2**53 + 1], "exactly"),
        (SequenceFile(value="VIntWritable"), [2**31], "does not fit 32 bits"),
    ],
)
def test_a_value_that_its_class_cannot_hold_is_shown(tmp_path, format, values, told):
    with pytest.raises(UnwritableRecord, match=told):
        write(tmp_path, format, [("k", value) for value in values])


@pytest.mark.parametrize(("old", "new"), [(b"io.Text", b"io.Mine"), (b"GzipCodec", b"LzopCodec")])
def test_a_class_of_someones_own_is_named_and_is_no_damage(tmp_path, old, new):
    write(tmp_path / "out", SequenceFile(compression="gzip"), [("k", 1)])
    [data] = files_in(tmp_path / "out").values()
    with pytest.raises(BadInput, match=f"in holds '.*{new.decode()}', and howdah reads only"):
        read(saved(tmp_path, data.replace(old, new)), SequenceFile())


def test_a_sequence_file_within_a_record_misleads_no_map(tmp_path):
    write(tmp_path / "inner", SequenceFile(), [("inner", b"")])
    [data] = files_in(tmp_path / "inner").values()
    write(tmp_path / "outer", SequenceFile(), pairs := [("outer", data)] * 3)
    assert read(tmp_path / "outer", SequenceFile(), 10) == pairs


def test_wrong_arguments_are_refused():
    with pytest.raises(UsageError, match="IntWritable"):
        SequenceFile(key="int")
    with pytest.raises(UsageError, match="snappy or lz4"):
        SequenceFile(compression="xz")
