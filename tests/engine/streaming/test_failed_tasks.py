"""`mapreduce.*.failures.maxpercent` lets a job succeed without some of its tasks."""

import gzip

import pytest

import howdah
from howdah import Csv, Job
from tests.commandline import write_files

MAPS, REDUCES = (f"mapreduce.{kind}.failures.maxpercent" for kind in ("map", "reduce"))
ONE_TRY = {"mapreduce.map.maxattempts": 1, "mapreduce.reduce.maxattempts": 1}
FAILS_ON_B = "awk '{ print } /b/ { exit 1 }'"


@pytest.mark.parametrize("reducer", ["NONE", "cat"])
def test_failed_maps_within_the_share_are_left_out_and_named(stream, write, reducer):
    write({"in/1": "a\n", "in/2": "b\n", "in/3": "c\n", "in/4.gz": gzip.compress(b"d\n")[:-9]})
    conf = ONE_TRY | {"mapred.max.map.failures.percent": 50}
    ran = stream("-mapper", FAILS_ON_B, "-reducer", reducer, conf=conf)
    assert ran.data.split() == [b"a", b"c"]
    assert ran.log.count("The output lacks map") == 2 and "4.gz" in ran.log


def test_one_more_fails_the_job(stream, write):
    write({"in/1": "a\n", "in/2": "b\n"})
    ran = stream("-mapper", FAILS_ON_B, conf=ONE_TRY | {MAPS: 49}, code=1)
    assert not ran.output.exists()


def test_so_with_reduces(stream, write):
    write({"in": "a\nb\n"})
    options = ("-mapper", "cat", "-reducer", FAILS_ON_B, "-numReduceTasks", "2")
    ran = stream(*options, conf=ONE_TRY | {REDUCES: 50})
    assert ran.data == b"a\t\n" and "The output lacks reduce" in ran.log


def test_the_map_after_one_that_is_left_out_starts_at_a_record(tmp_path, monkeypatch):
    monkeypatch.setenv("HOWDAH_CACHE_DIR", str(tmp_path / "cache"))
    write_files(tmp_path, {"in": 'id,note\nbad,"' + "9,9\n" * 60_000 + '"\n' + "1,a\n" * 3})
    conf = {MAPS: 50, "mapreduce.input.fileinputformat.split.maxsize": 130_000}
    job = Job(lambda row: (int(row["id"]), 1), sum, input_format=Csv(), conf=conf)
    with howdah.connect() as cluster:
        for _ in range(2):  # Such an output is never taken to be up to date.
            result = cluster.run(
                job, f"{tmp_path}/in", f"{tmp_path}/out", overwrite=True, resume=True
            )
            assert list(result) == ["1\t3"] and result.counters["NUM_FAILED_MAPS"]
