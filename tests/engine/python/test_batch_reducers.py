"""A `@batch` reducer gets each key once, with all of its values."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from howdah_engine.attempt.replaying import prepare_replay
from howdah_engine.formats import Pairs, Parquet
from howdah_engine.job import Job, batch
from tests.engine.running import SORT_MB, fail, pairs_file, run


def reduced(tmp_path, reducer, pairs, conf=None, attempt=run, **options):
    job = Job(reducer=reducer, input_format=Pairs(), **{"output_format": Pairs(), **options})
    return attempt(tmp_path, job, pairs_file(tmp_path / "pairs", pairs), conf)


@batch
def as_lists(keys, values):
    return keys, values


def test_keys_that_span_batches_arrive_whole_and_in_order(tmp_path):
    pairs = [(n % 3 if n % 2 else n % 500, n) for n in range(9000)]
    done = reduced(tmp_path, as_lists, pairs, {SORT_MB: 1}, order_values_by=lambda n: -n)
    groups = {}
    for key, value in reversed(pairs):
        groups.setdefault(key, []).append(value)
    assert done.records() == sorted(groups.items())


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, None], pa.int64()),
        ([1, 2.5], pa.float64()),
        (["caf\udce9", "\U0010ff80"], pa.string()),
        ([[1], [2, 3]], pa.list_(pa.int64())),
        ([{"n": 1}], pa.struct({"n": pa.int64()})),
    ],
)
def test_values_have_ordinary_arrow_types(tmp_path, values, kind):
    @batch
    def reducer(keys, lists):
        lists.validate(full=True)
        assert lists.type.value_type == kind
        return keys, lists

    key = ("k\udc80", 1)
    assert reduced(tmp_path, reducer, [(key, v) for v in values]).records() == [(key, values)]


def test_a_class_takes_tuples_as_structs_and_may_write_a_table(tmp_path):
    @batch
    class Totals:
        total = 0

        def __call__(self, keys, values):
            self.total += pc.sum(values.flatten().field("_2")).as_py()
            return keys, pc.list_value_length(values).cast(pa.int64())

        def close(self):
            yield "all", self.total

    pairs = [("a", ("x", 1)), ("b", ("y", 2)), ("a", ("z", 4))]
    done = reduced(tmp_path, Totals, pairs, output_format=Parquet())
    assert [tuple(row.values()) for row in done.records()] == [("a", 2), ("b", 1), ("all", 7)]


def test_a_key_that_is_too_large_is_named(tmp_path):
    pairs = [("small", 1)] + [("large", "x" * 100)] * 3000
    message = reduced(tmp_path, as_lists, pairs, {SORT_MB: 1}, fail).message
    assert "the key 'large' take over" in message and SORT_MB in message


def test_values_of_no_one_type_and_wrong_results_are_explained(tmp_path):
    failure = reduced(tmp_path, as_lists, [("a", 1), ("a", "b")], attempt=fail)
    assert "from the key 'a'" in failure.message
    failure = reduced(tmp_path, batch(lambda keys, values: keys), [("a", 1)], attempt=fail)
    assert "A @batch reducer returns a table, or" in failure.message


def test_a_failure_names_its_key_and_can_be_replayed(tmp_path):
    @batch
    def reducer(keys, values):
        return keys, pc.divide(1, pc.list_element(values, 0))

    failure = reduced(tmp_path, reducer, [(n, n - 37) for n in range(99)], attempt=fail)
    assert (failure.culprit.position, failure.culprit.record) == (37, "(37, [0])")
    [package] = tmp_path.glob("job*/package")
    with pytest.raises(pa.ArrowInvalid, match="divide by zero"):
        prepare_replay(package, failure.culprit, {}, {})()
