import gzip
import random

import pytest

from howdah_engine.formats import Generated
from howdah_engine.job import Job
from howdah_engine.plan.planning import default_reducers
from howdah_engine.protocol.messages import Cause, Kind
from howdah_engine.task import task
from tests.engine.running import SORT_MB, SPLIT_SIZE, Run, fail, run


def test_the_request_overrides_the_job_which_overrides_the_cluster(tmp_path):
    job = Job(reducer=sum, reducers=2, name="mine", conf={"io.sort.mb": 5, "a": "job", "b": "job"})
    given = {"mapreduce.job.reduces": "3", "b": "request"}
    defaults = {"a": "cluster", "c": "cluster"}
    plan = Run(tmp_path, job, "x\n").attempt(Kind.PLAN, conf=defaults | given, overrides=given).plan
    assert (plan.name, plan.reducers) == ("mine", 3)
    assert [plan.conf[name] for name in (SORT_MB, "a", "b", "c")] == [
        "5",
        "job",
        "request",
        "cluster",
    ]


def test_the_default_number_of_reducers_follows_the_input():
    assert [default_reducers(mb << 20) for mb in (0, 4, 5, 320, 10_240)] == [1, 1, 2, 4, 128]


@pytest.mark.parametrize(
    ("arguments", "reducers"),
    [({}, 0), ({"reducers": 2}, 2), ({"total_order": True}, 1), ({"order_values_by": repr}, 1)],
)
def test_a_job_is_map_only_unless_it_asks_for_more(tmp_path, arguments, reducers):
    assert run(tmp_path, Job(**arguments), "x\n").plan.reducers == reducers


@pytest.mark.parametrize("conf", [{SORT_MB: "lots"}, {"mapreduce.job.reduces": 0}])
def test_a_bad_setting_fails_the_plan(tmp_path, conf):
    done = Run(tmp_path, Job(reducer=sum), "x\n", conf).run()
    assert done.failure.cause is Cause.JOB and not done.plan


def test_an_output_that_holds_an_input_is_refused(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "part-00000").write_text("x\n")
    (tmp_path / "link").symlink_to(tmp_path / "out")
    for source in ("out", "o*/part-*", "link", "."):
        done = Run(tmp_path / "_jobs", Job(), [(tmp_path / source)])
        failure = done.attempt(Kind.PLAN, output=str(tmp_path / "out")).failure
        assert failure.cause is Cause.JOB and "or holds, the input" in failure.message


def test_a_pattern_that_matches_nothing_is_quoted(tmp_path):
    failure = fail(tmp_path, Job(), [tmp_path / "*.log"])
    assert failure.cause is Cause.JOB and "*.log" in failure.message and not failure.traceback


def sorted_lines(count):
    return [f"{'shared prefix ' * 3}{number:06}" for number in range(count)]


def skewed_lines(count):
    rng = random.Random(3)
    return [f"{rng.expovariate(1) ** 4:020.12f}" for _ in range(count)]


@pytest.mark.parametrize("make_lines", [sorted_lines, skewed_lines])
@pytest.mark.parametrize("layout", ["one file", "gzip", "many files"])
def test_total_order_gives_even_parts_in_order(tmp_path, make_lines, layout):
    lines, folder = make_lines(90_000), tmp_path / "in"
    folder.mkdir()
    step = 200 if layout == "many files" else len(lines)
    for start in range(0, len(lines), step):
        data = "\n".join(lines[start : start + step]).encode()
        if layout == "gzip":
            (folder / "all.gz").write_bytes(gzip.compress(data, 1))
        else:
            (folder / f"{start:06}").write_bytes(data)
    done = run(tmp_path, Job(total_order=True, reducers=5), [folder], {SPLIT_SIZE: "1m"})
    assert done.records() == sorted(lines)
    assert max(map(len, done.parts())) < 1.2 * len(lines) / 5


def test_total_order_shares_out_what_a_hot_key_leaves(tmp_path):
    lines = ["0"] * 7000 + [str(number) for number in range(1, 3001)]
    job = Job(lambda line: (int(line), None), total_order=True, reducers=4)
    done = run(tmp_path, job, "\n".join(lines))
    assert done.records() == lines
    hot, *others = map(len, done.parts())
    assert hot < 7100 and max(others) < 1300


def test_total_order_samples_generated_records(tmp_path):
    class Numbers(Generated):
        def generate(self, part):
            return range(part * 5000, (part + 1) * 5000)

    done = run(tmp_path, Job(input_format=Numbers(2), total_order=True, reducers=4), [""])
    assert done.records() == [str(number) for number in range(10_000)]
    assert max(map(len, done.parts())) < 3200


def test_sampling_leaves_no_trace_and_no_failure(tmp_path):
    def mapper(line):
        task.count("lines")
        return int(line), None

    job = Job(mapper, total_order=True, reducers=3, skip_bad_records=1)
    done = run(tmp_path, job, "3\nbad\n1\n2\n", careful=True)
    assert done.parts() == [["1"], ["2"], ["3"]]
    assert done.counters["lines"] == 3 and done.counters["SKIPPED_RECORDS"] == 1
