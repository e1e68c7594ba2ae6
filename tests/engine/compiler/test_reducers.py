"""A compiled reducer or combiner gives what the interpreter gives, in success and in failure."""

import os
import runpy

import pytest

from howdah_engine.protocol.messages import Kind
from tests.engine.compiler.reducer_programs import HEAD, job_and_pairs
from tests.engine.running import SORT_MB, SPLIT_SIZE, Run, pairs_file

COMPILED = {"howdah.compile.min.bytes": 0, SORT_MB: 1}
# HOWDAH_SEEDS=0-5000 runs more of them.
SEEDS = range(*map(int, os.environ.get("HOWDAH_SEEDS", "0-50").split("-")))
SAME_COUNTERS = ["MAP_OUTPUT_RECORDS", "REDUCE_INPUT_GROUPS", "REDUCE_OUTPUT_RECORDS", "keys"]


def job_in(tmp_path, source):
    (path := tmp_path / "a_job.py").write_text(source)
    return runpy.run_path(str(path))["job"]


def seen(done):
    """All that a user can see of a run, but for the engine's own work."""
    if failure := done.failure:
        culprit = failure.culprit and (failure.culprit.position, failure.culprit.place)
        # A report shows as many of a key's values as were at hand.
        is_cut_alike = culprit and not done.plan.combining
        return failure.message, failure.traceback, culprit, is_cut_alike and failure.culprit.record
    counters = [done.counters[name] for name in (*SAME_COUNTERS, "REDUCE_INPUT_RECORDS")]
    return repr(done.records()), counters, done.outcomes[-1].hot_key


def both_ways(tmp_path, source, pairs, conf=None, **options):
    """Return the compiled run, once it has been checked."""
    job, paths = job_in(tmp_path, source), pairs_file(tmp_path / "pairs", pairs)
    conf = COMPILED | (conf or {})
    compiled = Run(tmp_path, job, paths, conf, **options).run()
    plain = Run(tmp_path, job, paths, conf | {"howdah.compile": "false"}, **options).run()
    assert not plain.counters["COMPILED_REDUCES"] and not plain.plan.combining
    plain.plan = compiled.plan
    assert seen(compiled) == seen(plain), source
    return compiled


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_reducers_give_what_the_interpreter_gives(tmp_path, seed):
    # With a least size of 1, the task gives up whatever does not pay.
    conf = {SPLIT_SIZE: 20_000, "howdah.compile.min.bytes": int(seed % 4 == 0)}
    both_ways(tmp_path, *job_and_pairs(seed), conf)


def source_of(body, value="value", options=""):
    return (
        f"{HEAD}def mapper(pair):\n    key, value = pair\n    yield key, {value}\n"
        f"def reducer(key, values):\n    {body}\n"
        f"job = Job(mapper, reducer, {options}input_format=Pairs(), output_format=Pairs())\n"
    )


PAIRS = [(n % 5 if n % 2 else n, n % 11) for n in range(700)]
LOOP = "n = total = 0\n    for a, b in values:\n        n += 1\n        total += a\n    "


@pytest.mark.parametrize(
    ("body", "value", "way"),
    [
        ("yield key, sum(values)", "1", "combined"),
        ("yield key, 1 / (sum(values) - 71)", "1", "combined"),
        ("yield key, len(list(values))", "str(value)", "combined"),
        ("yield key, None", "None", "combined"),
        ("yield key, max(values)", "len(str(value)) - 1", "combined"),
        (LOOP + "if n > LIMIT:\n        yield key, (n, total)", "(int(value), value)", "combined"),
        (LOOP + "yield key, round(total / n, 2)", "(int(value), value)", "compiled"),
        ("yield key, sum(values)", "value", "compiled"),
        ("yield key, sum(values)", "1 if value else 0.1", "compiled"),
        ("yield key, len({v % 3 for v in values})", "value", "compiled"),
        ("for v in heapq.nlargest(2, values):\n        yield key, v", "value", "compiled"),
        ("yield key, max(values) if key % 2 else min(values)", "value", "compiled"),
        ("yield key, (max(values), min(values))", "value", "interpreted"),
        ("yield key, (sum(values), heapq.nlargest(2, values))", "value", "interpreted"),
        ("yield key, len(values)", "1", "interpreted"),
        ("yield key, [sum(values) for _ in 'ab']", "value", "interpreted"),
        ("total = sum(values)\n    yield key, sorted(locals())", "value", "interpreted"),
        (LOOP + "yield key, (total, a)", "(value, value)", "interpreted"),
        ("SEEN.append(key)\n    yield key, sum(v in SEEN for v in values)", "value", "interpreted"),
    ],
)
def test_how_far_a_reducer_compiles(tmp_path, body, value, way):
    done = both_ways(tmp_path, source_of(body, value), PAIRS)
    is_compiled = done.outcomes[-1].counters.get("COMPILED_REDUCES")
    found = "combined" if done.plan.combining else "compiled" if is_compiled else "interpreted"
    assert found == way


def test_a_lambda_with_a_closure_keeps_its_traceback(tmp_path):
    source = source_of("pass") + (
        "def make(part):\n    return lambda key, values: (key, part / (max(values) - 10))\n"
        "job.reducer = make(2)\n"
    )
    done = both_ways(tmp_path, source, PAIRS)
    assert "in <lambda>" in done.failure.traceback
    assert done.outcomes[-1].counters["COMPILED_REDUCES"] == 1


def test_each_use_of_the_first_few_is_a_new_list(tmp_path):
    body = "v = list(values)\n    sorted(v)[:2].pop()\n    yield key, sorted(v)[:2]"
    assert both_ways(tmp_path, source_of(body), PAIRS).counters["COMPILED_REDUCES"] == 1


def test_a_key_that_spans_batches_keeps_the_type_that_it_first_had(tmp_path):
    source = source_of("yield key, sum(len(str(key)) + v for v in values)")
    assert both_ways(tmp_path, source, [(1, 0), *[(1.0, 0)] * 9000]).records() == [(1, 9001)]


def test_a_result_that_cannot_be_kept_names_its_key(tmp_path):
    source = "import re\n" + source_of("yield sum(values), re.match('354', str(key))")
    assert both_ways(tmp_path, source, PAIRS).failure.culprit.record == "(354, [2])"


def test_a_combiner_that_only_adds_integers_becomes_a_fold(tmp_path):
    source = source_of("yield key, sum(values)", "1", "combiner=reducer, ")
    assert both_ways(tmp_path, source, PAIRS).plan.combining.is_combiner


@pytest.mark.parametrize("odd", [2**70, None])
def test_a_late_odd_value_sends_its_whole_key_to_the_interpreter(tmp_path, odd):
    pairs = [("a", 1), *[("b", 2)] * 3000, ("b", odd), ("c", 3)]
    done = both_ways(tmp_path, source_of("yield key, sum(values)"), pairs)
    assert done.outcomes[-1].counters["COMPILED_REDUCES"] == 1


def test_a_careful_attempt_reads_combined_values_and_reports_the_ones(tmp_path):
    source = source_of("yield key, 1 / (sum(values) - 3)", "1")
    done = both_ways(tmp_path, source, [("a", 0), *[("b", 0)] * 3])
    failure = done.attempt(Kind.REDUCE, careful=True).failure
    assert done.plan.combining and failure.culprit.record == "('b', [1, 1, 1])"
