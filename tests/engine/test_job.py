import functools
import pickle

import pytest

from howdah_common.errors import UsageError
from howdah_engine import folds
from howdah_engine.formats import Text, WholeFile
from howdah_engine.job import Job, batch, is_batch
from howdah_engine.protocol.counters import FRAMEWORK, USER, by_group
from howdah_engine.task import task


class NeedsArguments:
    def __init__(self, size): ...
    def __call__(self, record): ...


class HadoopStyle:
    def map(self, key, value): ...


async def fetch(record): ...


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ({"mapper": lambda key, value: None}, "def mapper(record):"),
        ({"mapper": "cat"}, "def mapper(record):"),
        ({"mapper": fetch}, "cannot be async"),
        ({"mapper": NeedsArguments}, "def __init__(self):"),
        ({"mapper": HadoopStyle}, "def __call__(self, record):"),
        ({"reducer": lambda values: None}, "def reducer(key, values):"),
        ({"reducer": len}, "def reducer(key, values):"),
        ({"reducer": list}, "def reducer(key, values):"),
        ({"combiner": batch(lambda key, values: None)}, "Only a mapper or a reducer"),
        ({"reducer": folds.top}, "folds.top(10)"),
        ({"reducer": (sum, len)}, "nor a tuple of folds"),
        ({"reducer": [sum, max]}, "nor a tuple of folds"),
        ({"reducer": (sum,) * 17}, "at most 16"),
        ({"reducer": folds.mean, "combiner": sum}, "Remove combiner"),
        ({"combiner": folds.count}, "Make this one the reducer"),
        ({"combiner": lambda: None}, "def combiner(key, values):"),
        ({"partitioner": lambda key, count: 0}, "def partitioner(key):"),
        ({"order_values_by": lambda a, b: 0}, "def order_values_by(value):"),
        ({"reducers": sum}, "goes in reducer="),
        ({"reducer": sum, "reducers": 0}, "map-only"),
        ({"total_order": True, "partitioner": str}, "Remove one"),
        ({"skip_bad_records": True}, "skip_bad_records=100"),
        ({"input_format": Text}, "input_format=Text()"),
        ({"output_format": WholeFile()}, "must be an OutputFormat"),
        ({"outputs": {"../up": Text()}}, "cannot name an output"),
        ({"outputs": {"skipped": Text()}}, "cannot name an output"),
    ],
)
def test_a_wrong_job_is_refused_with_what_to_write(arguments, advice):
    with pytest.raises(UsageError) as caught:
        Job(**arguments)
    assert advice in str(caught.value)


def test_a_batch_mapper_may_be_a_class_a_method_or_a_partial():
    @batch
    class Marked:
        def __call__(self, lines): ...

    class Method:
        @batch
        def __call__(self, lines): ...

    partial = functools.partial(batch(lambda size, lines: None), 3)
    assert all(is_batch(Job(mapper).mapper) for mapper in (Marked, Method, Method(), partial))
    assert not is_batch(NeedsArguments)


def test_task_says_where_it_may_be_used_and_pickles_by_name():
    with pytest.raises(UsageError, match="only while a task runs"):
        task.count("lines")
    assert pickle.loads(pickle.dumps(task)) is task


def test_counters_are_listed_by_group():
    groups = by_group({"mine": 1, "Steps,done": 2, "MAP_INPUT_RECORDS": 3})
    assert groups[FRAMEWORK] == [("MAP_INPUT_RECORDS", "Map input records", 3)]
    assert groups[USER] == [("mine", "mine", 1)]
    assert groups["Steps", "Steps"] == [("done", "done", 2)]
