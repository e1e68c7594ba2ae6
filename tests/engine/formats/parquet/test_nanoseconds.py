import copy
import subprocess
import sys
from datetime import UTC, time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from howdah import Job, batch
from howdah_engine.formats import Csv, JsonLines, Parquet, Text
from tests.docs.pages import ROOT
from tests.engine.formats.helpers import read
from tests.engine.running import run

TIME, SPAN = pa.time64("ns"), pa.duration("ns")
SHAPES = {
    "plain": lambda kind, n: pa.array([None, n], kind),
    "list": lambda kind, n: pa.array([None, [n, None, 1000]], pa.list_(kind)),
    "struct": lambda kind, n: pa.array([None, {"x": n}], pa.struct({"x": kind})),
    "map": lambda kind, n: pa.array([None, [("x", n)]], pa.map_(pa.string(), kind)),
}


def stored(folder, array):
    pq.write_table(pa.table({"t": array}), folder / "in")
    return [folder / "in"]


def passing_on(**options):
    return Job(input_format=Parquet(), output_format=Parquet(), **options)


def by_record(row):
    yield None, row


def test_a_time_of_day_is_a_time_that_keeps_its_nanoseconds(tmp_path):
    [path] = stored(tmp_path, pa.array([1000, 1001, 1002, 2000], TIME))
    times = [row["t"] for row in read(path, Parquet())]
    assert all(isinstance(each, time) for each in times) and times[2].nanosecond == 2
    assert sorted(times, reverse=True) == times[::-1]
    assert len({*times, *copy.deepcopy(times)}) == 4
    assert times[0] != times[1] >= times[0] and max(times[:3]) is times[2]
    assert f"{times[1].replace(hour=9, tzinfo=UTC)}" == "09:00:00.000001001+00:00"
    assert times[1].replace(microsecond=0) == time()


@pytest.mark.parametrize("format", [Text(), Csv(), JsonLines()])
def test_it_is_written_as_text_with_every_digit(tmp_path, format):
    job = Job(input_format=Parquet(), output_format=format)
    done = run(tmp_path, job, stored(tmp_path, pa.array([1001], TIME)))
    assert "00:00:00.000001001" in next(done.output.glob("part-*")).read_text()


def test_a_time_of_day_that_does_not_use_its_nanoseconds_is_read(tmp_path):
    done = run(tmp_path, passing_on(mapper=by_record), stored(tmp_path, pa.array([1000], TIME)))
    assert done.records() == [{"t": time(microsecond=1)}] and not done.outcomes[-1].warnings


def test_without_pandas_nanoseconds_are_numpys(tmp_path):
    stored(tmp_path, pa.array([1001], pa.timestamp("ns")))
    (tmp_path / "pandas.py").write_text("raise ImportError")
    script = """if True:
        import sys
        sys.path.insert(0, sys.argv[1])
        from tests.engine.formats.helpers import read
        from howdah import Parquet
        print(read(sys.argv[1] + "/in", Parquet())[0]["t"])
    """
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=ROOT)
    assert printed == b"1970-01-01T00:00:00.000001001\n"


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("kind", [TIME, SPAN])
@pytest.mark.parametrize(
    "options", [{}, {"mapper": by_record}, {"mapper": by_record, "reducers": 1}]
)
def test_all_ways_keep_every_digit(tmp_path, shape, kind, options):
    done = run(tmp_path, passing_on(**options), stored(tmp_path, array := shape(kind, 1001)))
    assert pq.read_table(done.output)["t"].combine_chunks().equals(array)


@pytest.mark.parametrize("pick", [lambda times: times, lambda times: times[0]])
def test_a_batch_mapper_can_send_such_a_time_to_a_reducer(tmp_path, pick):
    job = passing_on(mapper=batch(lambda rows: (["k"], pick(rows["t"]))), reducers=1)
    done = run(tmp_path, job, stored(tmp_path, array := pa.array([1001], TIME)))
    assert pq.read_table(done.output)["value"].combine_chunks().equals(array)
