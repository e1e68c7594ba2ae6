import random

import pytest

from howdah_engine.formats import JsonLines, Pairs, Text
from howdah_engine.job import Job
from howdah_engine.task import task
from tests.engine.running import SORT_MB, fail, run

ITEMS = [7, 7, 7, "seven", None, 2.5, (1, "a"), (1, 2, 3), 1 << 70]


def generate(plan):
    """Yields a pair for each step, unless the step says otherwise."""
    growing = []
    for step in plan:
        if step == "raise":
            raise ValueError(plan)
        if step == "count":
            task.count(f"plans of {len(plan) % 5}")
        elif step == "write":
            task.write("log", len(plan), None)
        else:
            growing.append(step)
            yield ITEMS[step % 9], growing if step == 80 else ITEMS[step // 9]


def generate_ones(plan):
    for key, _ in generate(plan):
        yield key, 1


def return_any(plan):
    kinds = [generate, lambda plan: list(generate(plan)), lambda plan: next(generate(plan), None)]
    return kinds[len(plan) % 3](plan)


def listed(key, values):
    yield key, list(values)


@pytest.mark.parametrize("reducer", [listed, None])
@pytest.mark.parametrize("mapper", [generate, generate_ones, return_any])
def test_a_first_attempt_skips_just_as_a_careful_one_does(tmp_path, mapper, reducer):
    dice = random.Random(1)
    steps = [*range(81), *[0] * 200, "count", "count", "write", "raise", "raise"]
    lines = [str(dice.choices(steps, k=dice.choice([0, 1, 2, 3, 40, 80]))) for _ in range(900)]
    lines[0] = str([0] * 50 + ["raise"])  # The sink's first batch ends within this record.
    lines[300] = lines[301] = "not JSON"
    source = tmp_path / "plans.jsonl"
    source.write_text("\n".join(lines).replace("'", '"'))
    formats = {"input_format": JsonLines(), "output_format": Pairs(), "outputs": {"log": Text()}}
    job = Job(mapper, reducer, skip_bad_records=900, **formats)
    fast, careful = (run(tmp_path, job, [source], careful=mode) for mode in (False, True))
    assert repr(fast.records()) == repr(careful.records())
    reports = [{n: data for n, data in d.files().items() if n[0] == "_"} for d in (fast, careful)]
    assert reports[0] == reports[1] and len(reports[0]) == 2
    counters = ["SKIPPED_RECORDS", "MAP_OUTPUT_RECORDS", *(f"plans of {n}" for n in range(5))]
    assert [fast.counters[n] for n in counters] == [careful.counters[n] for n in counters]
    assert fast.counters["SKIPPED_RECORDS"] > 40


def test_a_mapper_with_state_sees_each_record_once(tmp_path):
    class Remember:
        def __init__(self):
            self.seen = []

        def __call__(self, line):
            self.seen.append(line)
            yield "lines", 1
            int(line)

        def close(self):
            yield "seen", len(self.seen)

    done = run(tmp_path, Job(Remember, sum, skip_bad_records=1), "1\nx\n2\n")
    assert done.records() == ["lines\t2", "seen\t3"]


def test_one_record_too_many_fails_the_first_attempt(tmp_path):
    failure = fail(tmp_path, Job(lambda line: (int(line), 1), skip_bad_records=1), "x\n1\ny\n")
    assert "skip_bad_records=1" in failure.message and failure.culprit.record == "'y'"
    assert "int(line)" in failure.traceback


@pytest.mark.parametrize(
    ("pairs", "error"), [(100_000, ValueError), (1, TimeoutError), (1, MemoryError)]
)
def test_what_cannot_be_undone_is_left_to_a_careful_attempt(tmp_path, pairs, error):
    def mapper(line):
        yield from [(line, 1)] * pairs
        if line == "bad":
            raise error

    job = Job(mapper, sum, skip_bad_records=1)
    assert run(tmp_path, job, "a\nb\n", {SORT_MB: 1}).records() == [f"a\t{pairs}", f"b\t{pairs}"]
    failure = fail(tmp_path, job, "a\nbad\n", {SORT_MB: 1})
    assert failure.skippable and failure.culprit.record == "'bad'"
