"""What mappers, reducers and `task` may do."""

import gc
import itertools
import threading
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from howdah_common.errors import UsageError
from howdah_engine.formats import Generated, InputFormat, KeyValue, OutputFormat, Pairs, Text
from howdah_engine.job import InputOverride, Job, batch
from howdah_engine.protocol.messages import Cause
from howdah_engine.task import task
from tests.engine.running import SORT_MB, fail, pairs_file, run

NUMBERS = "p\t2\nq\t10\np\t4\np\t6\n"


def words(line):
    for word in line.split():
        yield word, 1


def number_job(reducer, **arguments):
    return Job(lambda pair: (pair[0], int(pair[1])), reducer, input_format=KeyValue(), **arguments)


@pytest.mark.parametrize("reducers", [0, 1])
@pytest.mark.parametrize(
    ("mapper", "lines"),
    [
        (lambda line: ("US", "DE"), ["US\tDE"]),
        (lambda line: [("a", 1), ("b", 2)], ["a\t1", "b\t2"]),
        (lambda line: zip("ab", (1, 2), strict=True), ["a\t1", "b\t2"]),
        (lambda line: (("a", 1), ("b", 2)), ["a\t1\tb\t2"]),
        (lambda line: None, []),
    ],
)
def test_a_function_returns_a_pair_or_several_or_none(tmp_path, reducers, mapper, lines):
    assert run(tmp_path, Job(mapper, reducers=reducers), "x\n").records() == lines


@pytest.mark.parametrize("reducers", [0, 1])
@pytest.mark.parametrize("item", ["US", b"US", ["U", 1], {"U": 1, "S": 1}, ("U", 1, 2), ("U",), 7])
def test_what_is_not_a_pair_fails_with_the_line_to_write(tmp_path, reducers, item):
    def mapper(line):
        yield ("fine", 1) if line == "one" else item

    failure = fail(tmp_path, Job(mapper, reducers=reducers), "one\ntwo\nthree\n")
    assert failure.cause is Cause.JOB and "Write: yield key, " in failure.message
    assert failure.culprit.place.endswith("line 2")


@pytest.mark.parametrize("result", [12, "ab", {"a": 1}])
def test_a_reducer_that_returns_no_pair_fails_with_the_line_to_write(tmp_path, result):
    failure = fail(tmp_path, number_job(lambda key, values: result), NUMBERS)
    assert "Write: return key, " in failure.message and failure.culprit.place == "the key 'p'"


def test_a_bad_key_fails_at_its_yield(tmp_path):
    def mapper(line):
        yield line, 1
        yield line.split() if " " in line else line, 1

    failure = fail(tmp_path, Job(mapper, sum), "a\nb c\nd\n")
    assert failure.cause is Cause.JOB
    assert "['b', 'c']" in failure.message and "Use a tuple" in failure.message
    assert failure.culprit.record == "'b c'" and "yield line.split() if" in failure.traceback


@pytest.mark.parametrize("reducers", [0, 1])
@pytest.mark.parametrize("careful", [False, True])
def test_values_are_as_they_were_at_the_yield(tmp_path, reducers, careful):
    def mapper(line):
        seen = []
        row = {"seen": seen}
        for number in range(2):
            seen.append(number)
            yield from ((0, seen), (0, ("in", seen)), (0, row))

    job = Job(mapper, reducers=reducers, output_format=Pairs(), skip_bad_records=1)
    values = [value for _, value in run(tmp_path, job, "x\n", careful=careful).records()]
    assert values == [[0], ("in", [0]), {"seen": [0]}, [0, 1], ("in", [0, 1]), {"seen": [0, 1]}]


def test_a_value_that_does_not_pickle_is_named(tmp_path):
    failure = fail(tmp_path, Job(lambda line: (line, (c for c in line)), reducers=1), "x\n")
    assert "cannot be pickled" in failure.message and "list(it)" in failure.message


@pytest.mark.parametrize("reducers", [0, 1])
def test_a_value_that_does_not_unpickle_is_explained(tmp_path, reducers):
    class Refused(Exception):
        def __init__(self, url, status):
            super().__init__(f"{url}: {status}")

    failure = fail(tmp_path, Job(lambda url: (url, Refused(url, 404)), reducers=reducers), "x\n")
    assert "str(error)" in failure.message and not failure.traceback


@pytest.mark.parametrize(
    ("key", "advice"), [(np.datetime64("NaT"), "Use None"), (np.datetime64("20000"), "Keys are")]
)
def test_a_numpy_time_that_python_lacks_is_no_key(tmp_path, key, advice):
    assert advice in fail(tmp_path, Job(lambda line: (key, 1), sum), "x\n").message


def test_a_combiner_must_keep_its_key(tmp_path):
    job = Job(words, sum, lambda key, values: (key.lower(), sum(values)))
    failure = fail(tmp_path, job, "A\na\n")
    assert failure.cause is Cause.JOB and "'A' and gave 'a'" in failure.message


@pytest.mark.parametrize(
    "reducer",
    [
        lambda key, values: (key, sum(values) / len(list(values))),
        lambda key, values: (key, len(values)),
        lambda key, values: (key, values[0]),
        lambda key, values: (key, values),
    ],
)
def test_values_are_no_list(tmp_path, reducer):
    assert "list(values)" in fail(tmp_path, number_job(reducer), NUMBERS).message


def test_values_may_be_read_in_steps(tmp_path):
    job = number_job(lambda key, values: (key, (next(values), sum(values))))
    assert run(tmp_path, job, NUMBERS).records() == ["p\t2\t10", "q\t10\t0"]


def many_values(line):
    return ((line, number) for number in range(30_000))


def test_values_that_are_not_read_do_not_reach_the_next_key(tmp_path):
    job = Job(many_values, lambda key, values: (key, list(itertools.islice(values, 2))))
    done = run(tmp_path, job, "p\nq\nr\n", {SORT_MB: 1})
    assert done.records() == ["p\t0\t1", "q\t0\t1", "r\t0\t1"]


def test_values_that_are_gone_do_not_pass_for_complete(tmp_path):
    class Late:
        def __call__(self, key, values):
            self.values = values

        def close(self):
            yield "sum", sum(self.values)

    assert "list(values)" in fail(tmp_path, Job(many_values, Late), "p\n", {SORT_MB: 1}).message


def test_a_class_is_made_once_and_may_give_last_pairs(tmp_path):
    class Mapper:
        def __init__(self):
            self.total = task.params["start"]

        def __call__(self, line):
            self.total += int(line)

        def close(self):
            yield task.params["name"], self.total

    class Reducer:
        def __call__(self, key, values):
            yield key, max(values)

        def close(self):
            return "end", None

    job = Job(Mapper, Reducer, params={"start": 100, "name": "old"})
    done = run(tmp_path, job, "1\n2\n", params={"name": "total"})
    assert done.records() == ["total\t103", "end"]


def test_each_input_may_have_its_own_format_and_mapper(tmp_path):
    (tmp_path / "a").write_text("cat dog\n")
    (tmp_path / "b").write_text("cat=5\n")
    own = [InputOverride(), InputOverride(KeyValue("="), lambda pair: (pair[0], int(pair[1])))]
    done = run(tmp_path, Job(words, sum), [tmp_path / "a", tmp_path / "b"], overrides=own)
    assert done.records() == ["cat\t6", "dog\t1"]


def test_task_counts_writes_and_leaves_files(tmp_path):
    def mapper(line):
        task.count("letters", np.int64(len(line)))
        task.write("seen", line, task.input_path.rpartition("/")[2])
        task.status(f"at {line}")
        yield line, 1

    def reducer(key, values):
        task.write("seen", key, task.conf["mapreduce.task.ismap"])
        (task.output_dir / "charts").mkdir(exist_ok=True)
        (task.output_dir / "charts" / key).write_text("chart")

    done = run(tmp_path, Job(mapper, reducer, outputs={"seen": Text()}), "ab\n")
    assert done.files() == {
        "_seen/part-00000": b"ab\tfalse\n",
        "_seen/part-m-00000": b"ab\tin.txt\n",
        "charts/ab": b"chart",
        "part-00000": b"",
    }
    assert done.counters["letters"] == 2
    assert "at ab" in [progress.status for progress in done.reports]


@pytest.mark.parametrize(
    ("mapper", "advice"),
    [
        (lambda line: task.count(line), "mapreduce.job.counters.max"),
        (lambda line: task.count("SPILLS"), "standard counter"),
        (lambda line: task.count(7), "name is a str"),
        (lambda line: task.count("share", 0.5), "whole numbers"),
        (lambda line: task.write("errors", line, 1), "outputs={'errors': Text()}"),
    ],
)
def test_misusing_task_fails_the_job_even_if_records_may_be_skipped(tmp_path, mapper, advice):
    lines = "\n".join(map(str, range(121)))
    failure = fail(tmp_path, Job(mapper, skip_bad_records=200), lines, careful=True)
    assert failure.cause is Cause.JOB and advice in failure.message


def test_a_file_that_a_task_leaves_cannot_replace_its_part(tmp_path):
    job = Job(lambda line: (task.output_dir / "part-00000").touch())
    assert "part-00000 in task.output_dir" in fail(tmp_path, job, "x\n").message


@pytest.mark.parametrize(
    ("formats", "method"),
    [
        ({"input_format": InputFormat()}, "read(self, file)"),
        ({"output_format": OutputFormat()}, "encode(self, key, value)"),
    ],
)
def test_a_format_that_lacks_its_method_is_told_so(tmp_path, formats, method):
    failure = fail(tmp_path, Job(**formats), "x\n")
    assert method in failure.message and not failure.traceback


def test_nothing_in_gives_nothing_out(tmp_path):
    (tmp_path / "empty").mkdir()
    for source in ("", [tmp_path / "empty"]):
        job = Job(words, sum, total_order=True, reducers=2)
        assert run(tmp_path, job, source).files() == {"part-00000": b"", "part-00001": b""}


def test_a_line_end_in_the_output_names_a_format_that_keeps_it(tmp_path):
    keys = ["a\tb", "c\nd", "c\\nd"]
    failure = fail(tmp_path, Job(lambda line: [(key, 1) for key in keys], sum), "x\n")
    assert (
        failure.cause is Cause.JOB
        and "'c\\nd'" in failure.message
        and "JsonLines" in failure.message
    )


@pytest.mark.parametrize("mark", [batch, lambda mapper: mapper])
def test_cycles_that_a_mapper_drops_do_not_pile_up(tmp_path, mark):
    class Node:
        alive = weakref.WeakSet()

    @mark
    def mapper(record):
        assert len(Node.alive) <= 2
        node = Node()
        node.itself = node
        Node.alive.add(node)

    done = run(tmp_path, Job(mapper), f"{'x' * 17_000}\n" * 20, {SORT_MB: 1})
    assert done.counters["MAP_INPUT_RECORDS"] == 20


def test_an_attempt_leaves_nothing_behind_in_its_process(tmp_path):
    before = gc.get_threshold(), threading.active_count()
    fail(tmp_path, Job(lambda line: 1 / 0), "x\n")
    assert (gc.get_threshold(), threading.active_count()) == before
    with pytest.raises(UsageError):
        task.count("lines")


@pytest.mark.parametrize("shape", [{"reducer": sum, "reducers": 2}, {}])
def test_a_batch_mapper_gives_the_same_bytes_as_a_record_mapper(tmp_path, shape):
    @batch
    def all_words(lines):
        return pc.list_flatten(pc.split_pattern(lines, " ")), 1

    text = b"ok na\xefve\nna\xeeve \xc3\xa9 \xf4\x8f\xbe\x80\nna\xefve end\n"
    by_batch, by_record = (run(tmp_path, Job(m, **shape), text) for m in (all_words, words))
    assert by_batch.files() == by_record.files()
    assert b"na\xeeve\t1\n" in b"".join(by_batch.files().values())


@pytest.mark.parametrize(
    ("result", "pairs"),
    [
        (
            lambda: (np.array([2, 1], np.uint8), np.array([0.5, 1], np.float32)),
            [(1, 1.0), (2, 0.5)],
        ),
        (lambda: (np.array(["b", "a"]), np.float64(2)), [("a", 2.0), ("b", 2.0)]),
        (lambda: (pa.array(["a", None]), pa.array([None, 1])), [(None, 1), ("a", None)]),
        (lambda: (pa.array([2**63], pa.uint64()), pa.scalar("x")), [(2**63, "x")]),
        (
            lambda: (pa.chunked_array([["a"], ["b"]]).dictionary_encode(), None),
            [("a", None), ("b", None)],
        ),
        (
            lambda: ((pa.array(["a"]), np.array([1])), pa.array([{"n": [1]}])),
            [(("a", 1), {"n": [1]})],
        ),
        (lambda: (pa.array([], pa.string()), 1), []),
    ],
)
def test_a_batch_mapper_may_return_any_arrays(tmp_path, result, pairs):
    job = Job(batch(lambda lines: result()), reducers=1, output_format=Pairs())
    assert repr(run(tmp_path, job, "x\n").records()) == repr(pairs)


def test_a_character_like_an_escape_survives_beside_stray_bytes(tmp_path):
    pairs = [("\udc80", 1)] * 500 + [("\U0010ff80", 2)] * 500
    job = Job(
        batch(lambda rows: (rows["key"], rows["value"])),
        input_format=Pairs(),
        output_format=Pairs(),
    )
    assert run(tmp_path, job, pairs_file(tmp_path / "in.pairs", pairs)).records() == pairs


def test_a_batch_mapper_may_fill_the_same_array_again(tmp_path):
    @batch
    class Reuses:
        def __init__(self):
            self.array = np.zeros(1, np.int64)

        def __call__(self, lines):
            self.array[0] = len(lines)
            return pa.array(["lines"]), pa.array(self.array)

        def close(self):
            self.array[0] = -1
            return pa.array(["closed"]), 1

    done = run(tmp_path, Job(Reuses, sum), "line\n" * 10_000, {SORT_MB: 2})
    assert done.records() == ["closed\t1", "lines\t10000"]


@pytest.mark.parametrize(
    ("mapper", "advice"),
    [
        (lambda lines: lines, "return keys, values"),
        (lambda lines: (lines, np.arange(5)), "different lengths: [1, 5]"),
        (lambda lines: (pc.split_pattern(lines, " "), 1), "Use a tuple"),
        (lambda lines: (lines, (np.ones(1), 1)), "np.full(len(keys), 1)"),
        (lambda lines: (lines, {"line": lines}), "the StringArray"),
        (lambda lines: (lines, range(1)), "the range"),
        (lambda lines: (lines, (lines.to_pandas(), 1)), "series.to_numpy()"),
        (lambda lines: (lines, map(len, lines.to_pylist())), "These hold the map"),
    ],
)
def test_a_wrong_batch_result_is_explained(tmp_path, mapper, advice):
    failure = fail(tmp_path, Job(batch(mapper), sum), "x\n")
    assert failure.cause is Cause.JOB and advice in failure.message


def test_a_formats_own_columns_may_be_of_any_arrow_type(tmp_path):
    class Columns(Generated):
        def generate_columns(self, part):
            yield pa.array([b"b", b"a"], pa.large_binary()), pa.array([1, None], pa.int8())

    job = Job(input_format=Columns(), reducers=1, output_format=Pairs())
    assert run(tmp_path, job, [""]).records() == [(b"a", None), (b"b", 1)]
