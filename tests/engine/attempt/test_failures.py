"""Failure reports, notes that outlive a crash, skipping, replay and signs of life."""

import errno
import json
import os
import shutil
import sys
from bdb import BdbQuit

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from howdah_engine.attempt import reporter
from howdah_engine.attempt.replaying import prepare_replay
from howdah_engine.formats import BadRecord, InputFormat, Text
from howdah_engine.job import Job, batch
from howdah_engine.protocol.map_output import MapOutputWriter
from howdah_engine.protocol.messages import BatchLimit, Cause, Kind
from howdah_engine.protocol.position import read_culprit
from howdah_engine.protocol.settings import EngineSettings
from howdah_engine.runtime.budget import Budget
from howdah_engine.task import task
from tests.engine.running import SORT_MB, Run, fail, run
from tests.waiting import wait_until

LINES = "1\n2\nboom\n4\n"


def parse(line):
    yield "sum", int(line)


@batch
def parse_all(lines):
    return pa.repeat("sum", len(lines)), pc.cast(lines, pa.int64())


def planned(folder, job, source=LINES, **options):
    done = Run(folder, job, source, **options)
    done.attempt(Kind.PLAN)
    return done


@pytest.mark.parametrize("careful", [False, True])
@pytest.mark.parametrize("mapper", [parse, lambda line: ("sum", int(line)), parse_all])
def test_an_exception_names_its_record_and_can_be_replayed(tmp_path, careful, mapper):
    done = Run(
        tmp_path, Job(mapper, sum), "7\n" * 20_000 + LINES, {SORT_MB: 1}, careful=careful
    ).run()
    failure = done.failure
    assert (failure.cause, failure.skippable) == (Cause.EXCEPTION, True)
    assert failure.culprit.position == 20_002 and failure.culprit.record == "'boom'"
    assert failure.culprit.place == f"{done.input}, line 20003"
    assert "'boom'" in failure.message
    assert "test_failures.py" in failure.traceback and "howdah_engine" not in failure.traceback
    with pytest.raises(ValueError, match="boom"):
        prepare_replay(done.package, failure.culprit, done.plan.conf, {})()


def test_a_replay_returns_the_pairs_of_a_mended_job(tmp_path):
    culprit = fail(tmp_path, Job(parse, sum), LINES).culprit
    mended = Run(tmp_path, Job(lambda line: (line, task.params["n"]), sum), "")
    assert prepare_replay(mended.package, culprit, {}, {"n": "1"})() == [("boom", "1")]


def divide(key, values):
    yield key, 1 / sum(values)


@pytest.mark.parametrize(
    "job",
    [
        Job(lambda line: (line, int(line)), divide),
        Job(lambda line: (line, int(line)), sum, divide),
        Job(lambda line: (line, 1), sum, partitioner=lambda key: 1 // int(key), reducers=2),
    ],
)
def test_an_exception_on_a_key_names_it_and_is_never_skippable(tmp_path, job):
    done = Run(tmp_path, job, "1\n0\n-1\n").run()
    assert done.failure.culprit.place == "the key '0'" and not done.failure.skippable
    with pytest.raises(ZeroDivisionError):
        prepare_replay(done.package, done.failure.culprit, done.plan.conf, {})()


def test_a_failing_sort_key_names_the_record(tmp_path):
    failure = fail(tmp_path, Job(lambda line: ("k", line), order_values_by=lambda v: int(v)), LINES)
    assert failure.culprit.record == "'boom'" and "ValueError" in failure.message


@pytest.mark.parametrize(
    "job",
    [
        Job(lambda line: (line, next(iter(())))),
        Job(lambda line: (line, 1), lambda key, values: (next(values), next(values))),
    ],
)
def test_a_stray_stop_iteration_is_a_failure_not_the_end_of_the_input(tmp_path, job):
    failure = fail(tmp_path, job, LINES)
    assert failure.message == "StopIteration" and "test_failures.py" in failure.traceback


def test_exiting_fails_the_attempt_and_quitting_the_debugger_passes_through(tmp_path):
    assert "sys.exit(0)" in fail(tmp_path, Job(lambda line: sys.exit(0)), LINES).message

    def quits(line):
        raise BdbQuit

    with pytest.raises(BdbQuit):
        run(tmp_path, Job(quits, skip_bad_records=9), LINES, careful=True)


def test_a_missing_module_is_named_with_the_node(tmp_path):
    failure = fail(tmp_path, Job(lambda line: __import__("only_on_the_client")), LINES)
    assert failure.cause is Cause.JOB and not failure.skippable
    assert "'only_on_the_client', which node7 does not have" in failure.message


def test_a_full_disk_is_the_nodes_fault(tmp_path, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(MapOutputWriter, "write", full)
    failure = fail(tmp_path, Job(parse, sum), "1\n")
    assert failure.cause is Cause.NODE
    assert "node7" in failure.message and str(tmp_path) in failure.message


def test_a_reducer_that_swallows_a_disk_error_still_fails(tmp_path):
    def reducer(key, values):
        os.truncate(task.params["file"], 0)
        try:
            yield key, sum(values)
        except OSError:
            yield key, 0

    job = Job(lambda line: (("k", number) for number in range(50_000)), reducer)
    done = planned(tmp_path, job, "x\n", conf={SORT_MB: 1, "howdah.compile": "false"})
    done.attempt(Kind.MAP)
    failure = done.attempt(Kind.REDUCE, params={"file": str(done.folder / "map0")}).failure
    assert failure.cause is Cause.NODE


def test_a_changed_input_fails_the_job(tmp_path):
    done = planned(tmp_path, Job())
    done.input.write_text("other\n")
    failure = done.attempt(Kind.MAP).failure
    assert failure.cause is Cause.JOB and str(done.input) in failure.message


def note_when(is_it):
    """Copies the attempt's notes as a tracker would find them, had the process died here."""
    if is_it:
        scratch = task.output_dir.parent
        shutil.copytree(scratch, scratch.parent / "at death", dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("job", "kind", "position", "place"),
    [
        (Job(lambda line: note_when(line == "boom")), Kind.MAP, 2, "line 3"),
        (
            Job(reducer=lambda key, values: note_when(key == "boom")),
            Kind.REDUCE,
            3,
            "the key 'boom'",
        ),
    ],
)
def test_a_careful_attempt_notes_what_it_runs(tmp_path, job, kind, position, place):
    done = planned(tmp_path, job)
    done.attempt(Kind.MAP)
    done.attempt(kind)
    assert read_culprit(done.folder / "at death") is None
    done.attempt(kind, careful=True)
    culprit = read_culprit(done.folder / "at death")
    assert (culprit.position, culprit.place) == (position, "")
    done.attempt(kind, careful=True, suspects=[0, position])
    culprit = read_culprit(done.folder / "at death")
    assert culprit.place.endswith(place) and "'boom'" in culprit.record and culprit.replay
    assert read_culprit(done.scratch) is None


def test_a_careful_attempt_notes_the_batch_that_it_runs(tmp_path):
    done = planned(tmp_path, Job(batch(lambda lines: note_when("boom" in lines.to_pylist()))))

    def at_death(**changes):
        done.attempt(Kind.MAP, careful=True, **changes)
        culprit = read_culprit(done.folder / "at death")
        return culprit.position, culprit.rows, culprit.record

    assert at_death() == (0, 4, "")
    assert at_death(batch_limits=[BatchLimit(start=0, rows=2)]) == (2, 2, "")
    assert at_death(suspects=[2]) == (2, 1, "'boom'")


def skipped_in(done):
    return [json.loads(line) for line in done.files()["_skipped/part-00000.jsonl"].splitlines()]


@pytest.mark.parametrize("reducer", [sum, None])
def test_a_skipped_record_leaves_no_pair_count_or_write(tmp_path, reducer):
    def mapper(line):
        task.count("lines")
        task.count(f"saw {line}")
        for _ in range(20_000):  # More than is held in memory.
            task.write("log", line, None)
            yield "pairs", 1
        yield "sum", int(line)

    job = Job(mapper, reducer, skip_bad_records=1, outputs={"log": Text()})
    done = run(tmp_path, job, "1\nboom\n4\n", careful=True)
    expected = ["pairs\t1"] * 20_000
    expected = [*expected, "sum\t1", *expected, "sum\t4"]
    assert done.records() == (["pairs\t40000", "sum\t5"] if reducer else expected)
    assert done.counters["lines"] == 2 and "saw boom" not in done.counters
    [log] = [data for name, data in done.files().items() if name.startswith("_log/")]
    assert log == b"1\n" * 20_000 + b"4\n" * 20_000
    [line] = skipped_in(done)
    assert line["place"] == f"{done.input}, line 2" and line["record"] == "'boom'"
    assert line["error"].startswith("ValueError")


@pytest.mark.parametrize("mapper", [parse, parse_all])
def test_only_the_bad_records_are_skipped_up_to_the_limit(tmp_path, mapper):
    lines = "1\nx\n2\n3\ny\n4\n"
    done = run(tmp_path, Job(mapper, sum, skip_bad_records=2), lines, careful=True)
    assert done.records() == ["sum\t10"] and done.counters["SKIPPED_RECORDS"] == 2
    over = Run(tmp_path, Job(mapper, sum, skip_bad_records=1), lines, careful=True).run()
    assert over.failure.cause is Cause.JOB and "skip_bad_records=1" in over.failure.message
    assert over.failure.culprit.record == "'y'" and over.outcomes[-1].skipped == 2


@pytest.mark.parametrize("mapper", [parse, parse_all])
def test_a_record_that_killed_two_attempts_is_not_run(tmp_path, mapper):
    done = planned(tmp_path, Job(mapper, sum, skip_bad_records=1), "1\n20\n300\n")
    assert done.attempt(Kind.MAP, careful=True, skips={"1": "It died of SIGSEGV."}).skipped == 1
    done.attempt(Kind.REDUCE)
    assert done.publish().records() == ["sum\t301"]
    assert skipped_in(done)[0]["error"] == "It died of SIGSEGV."


class Digits(InputFormat):
    def read(self, file):
        for line in map(bytes.decode, map(bytes.strip, file)):
            yield line if line.isdigit() else BadRecord(line, "It is no number.")


@pytest.mark.parametrize("mapper", [parse, parse_all])
def test_a_record_that_cannot_be_parsed_fails_or_is_skipped(tmp_path, mapper):
    failure = fail(tmp_path, Job(mapper, sum, input_format=Digits()), LINES)
    assert (failure.message, failure.traceback) == ("It is no number.", "")
    assert failure.skippable and failure.culprit.record == "'boom'"
    done = run(tmp_path, Job(mapper, sum, input_format=Digits(), skip_bad_records=1), LINES)
    assert done.records() == ["sum\t7"] and skipped_in(done)[0]["error"] == "It is no number."


@pytest.mark.parametrize("kind", [Kind.MAP, Kind.REDUCE])
def test_a_task_ticks_only_when_it_takes_a_record_or_value(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(reporter, "INTERVAL_S", 0.002)
    seen = []

    def settle():
        for _ in range(2):
            count = len(done.reports) + 2
            wait_until(lambda count=count: len(done.reports) >= count)
            seen.append(done.reports[-1].ticks)

    def reducer(key, values):
        for _ in values:
            sys.howdah_test_hook()

    monkeypatch.setattr(sys, "howdah_test_hook", settle, raising=False)
    job = Job(lambda line: sys.howdah_test_hook()) if kind is Kind.MAP else Job(reducer=reducer)
    done = Run(tmp_path, job, "x\nx\nx\n")
    done.run()
    assert seen[0] == seen[1] < seen[2] == seen[3] < seen[4] == seen[5]


def test_a_maps_progress_follows_the_mapper_not_the_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(reporter, "INTERVAL_S", 0.002)
    seen = []

    def look():
        count = len(done.reports) + 2
        wait_until(lambda: len(done.reports) >= count)
        seen.append(done.reports[-1].fraction)

    monkeypatch.setattr(sys, "howdah_test_hook", look, raising=False)
    done = Run(tmp_path, Job(lambda line: sys.howdah_test_hook()), "x\nx\nx\n")
    done.run()
    assert seen == [0.25, 0.5, 0.75]


def test_a_low_memory_limit_shrinks_the_buffer():
    settings = EngineSettings.from_conf({"mapreduce.map.memory.mb": 200})
    assert Budget.of(settings, Kind.MAP, 1).buffer_cost < 100 << 20
    assert Budget.of(settings, Kind.REDUCE, 1).buffer_cost > 100 << 20
