import gzip

import pyarrow.compute as pc
import pytest

from howdah import Job, batch
from howdah_engine.formats import JsonLines
from howdah_engine.formats.json import sampling
from tests.engine.formats.helpers import saved
from tests.engine.running import SPLIT_SIZE, fail, run

WHOLE, FRACTION = '{"n": 7, "x": 7}\n', '{"n": 7, "x": 7.5}\n'


@batch
def halves(rows):
    return pc.divide(rows["n"], 2), pc.divide(rows["x"], 2)


def halving(mapper=halves, **options):
    return Job(mapper=mapper, reducer=sum, input_format=JsonLines(**options))


@pytest.mark.parametrize("size", [1000, 5000, 1 << 20])
def test_a_column_has_one_type_at_every_split_size(tmp_path, size):
    done = run(tmp_path, halving(), WHOLE * 600 + FRACTION, {SPLIT_SIZE: size})
    assert done.records() == ["3\t2103.75"]


def test_a_column_has_one_type_in_all_files(tmp_path):
    fraction = saved(tmp_path, gzip.compress(FRACTION.encode()), "b.gz")
    paths = [saved(tmp_path, WHOLE, "a"), fraction, saved(tmp_path, "", "c")]
    assert run(tmp_path, halving(), paths).records() == ["3\t7.25"]


@pytest.mark.parametrize("size", [30, 1 << 20])
def test_so_has_a_nested_field(tmp_path, size):
    mapper = batch(lambda rows: ([str(rows.schema.field("a").type)], 0))
    text = '{"a": [{"n": 1, "x": 1}]}\n' * 3 + '{"a": [{"n": 1, "x": 0.5}]}\n'
    done = run(tmp_path, halving(mapper), text, {SPLIT_SIZE: size})
    assert done.records() == ["list<item: struct<n: int64, x: double>>\t0"]


@pytest.mark.parametrize("text", [WHOLE * 300 + FRACTION, FRACTION * 300 + WHOLE], ids=len)
def test_a_mixture_that_the_sample_missed_is_refused_until_it_is_named(tmp_path, monkeypatch, text):
    monkeypatch.setattr(sampling, "float_fields", lambda *_: set())
    assert "JsonLines(floats=['x'])" in fail(tmp_path, halving(), text).message
    total = text.count(WHOLE) * 3.5 + text.count(FRACTION) * 3.75
    assert run(tmp_path, halving(floats="x"), text, {SPLIT_SIZE: 1000}).records() == [f"3\t{total}"]


def test_a_bad_line_in_the_sample_can_still_be_skipped(tmp_path):
    job = Job(mapper=halves, reducer=sum, input_format=JsonLines(), skip_bad_records=1)
    done = run(tmp_path, job, WHOLE + "{oops\n" + FRACTION, {SPLIT_SIZE: 10})
    assert done.records() == ["3\t7.25"]
