import os
import threading
import time
from decimal import Decimal
from pathlib import Path

import pytest

import howdah
from howdah import Csv, Input, Job, JobFailed, JsonLines, KeyValue, Text, task
from howdah.session.handle import Watcher
from howdah_common.errors import UsageError
from howdah_jobtracker.client import JobClient
from howdah_jobtracker.core import lifecycle
from tests.commandline import output_lines


def split(line):
    for word in line.split():
        task.count("uppercase", word.isupper())
        yield word, 1


count = Job(mapper=split, reducer=sum)


@pytest.fixture(params=["embedded", "howdah_cluster"])
def cluster(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def put(cluster, tmp_path):
    """Store a file, at a path that is the test's own on either kind of cluster."""

    def put(name, text):
        cluster.fs.pipe(f"{tmp_path}/{name}", text.encode())
        return f"{tmp_path}/{name}"

    return put


def test_a_result_has_its_path_counters_and_records(cluster, put, tmp_path):
    result = cluster.run(count, put("in.txt", "A b\nb\n"), tmp_path / "out")
    assert result.path == f"{tmp_path}/out"
    assert (result.counters["uppercase"], result.counters["absent"]) == (1, 0)
    assert result.counters["MAP_INPUT_RECORDS"] == 2
    assert list(result) == ["A\t1", "b\t2"]
    assert cluster.fs.cat(f"{result.path}/part-00000") == b"A\t1\nb\t2\n"


def test_a_loop_passes_typed_pairs_from_step_to_step(cluster, put):
    start = Job(mapper=lambda line: ((line, 0), {"total": Decimal("0.1")}))
    pairs = cluster.run(start, put("in.txt", "a\n"), cluster.temp())
    for factor in (2, 3, 5):
        step = Job(lambda p, f=factor: ((p[0][0], p[0][1] + 1), {"total": p[1]["total"] * f}))
        pairs = cluster.run(step, pairs, cluster.temp())
    assert list(pairs) == [(("a", 3), {"total": Decimal("3.0")})]


def test_an_earlier_result_is_read_in_its_own_format(cluster, put, tmp_path):
    as_json = Job(split, sum, output_format=JsonLines(compression="zstd"))
    counts = cluster.run(as_json, put("in.txt", "a b b\n"), tmp_path / "json")
    doubled = Job(lambda row: (row["key"], row["value"] * 2))
    text = cluster.run(doubled, counts, tmp_path / "text")
    swapped = Job(lambda pair: pair[::-1], input_format=KeyValue())
    assert list(cluster.run(swapped, text, cluster.temp())) == [("2", "a"), ("4", "b")]


def test_inputs_of_different_formats_are_joined(cluster, put):
    inputs = [
        Input(
            put("names.csv", "id,name\n1,Ann\n2,Bo\n"), Csv(), lambda r: (int(r["id"]), r["name"])
        ),
        Input(put("ages.jsonl", "[2, 30]\n[1, 40]\n"), JsonLines(), lambda r: (r[0], r[1])),
    ]
    joined = cluster.run(
        Job(reducer=lambda key, values: (key, list(values))), inputs, cluster.temp()
    )
    assert list(joined) == [(1, ["Ann", 40]), (2, ["Bo", 30])]


def test_further_outputs_and_files_that_tasks_leave_are_published(cluster, put, tmp_path):
    def mapper(line):
        task.write("short" if len(line) < 2 else "long", line, len(line))
        (task.output_dir / f"{line}.note").write_text(line)

    job = Job(mapper, outputs={"short": Text(), "long": JsonLines()})
    result = cluster.run(job, put("in.txt", "a\nbb\n"), tmp_path / "out")
    found = {Path(path).relative_to(result.path).parts[0] for path in cluster.fs.find(result.path)}
    assert found == {"_SUCCESS", "_short", "_long", "a.note", "bb.note", "part-00000"}
    [short] = cluster.fs.ls(f"{result.path}/_short", detail=False)
    assert cluster.fs.cat(short) == b"a\t1\n"


def test_jobs_run_side_by_side_and_one_is_killed_alone(cluster, put, tmp_path):
    def never_ends(line):
        time.sleep(3600)

    path = put("in.txt", "a\n")
    stuck = cluster.submit(Job(never_ends), path, tmp_path / "stuck")
    quick = cluster.submit(count, path, tmp_path / "quick")
    assert list(quick.wait()) == ["a\t1"]
    assert stuck.status().state in ("PREP", "RUNNING")
    stuck.kill()
    with pytest.raises(JobFailed, match="was killed"):
        stuck.wait()
    assert not cluster.fs.exists(f"{tmp_path}/stuck")


def test_a_failure_carries_the_report_and_the_next_job_runs(cluster, put, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    path = put("in.txt", "1\nx\n")
    with pytest.raises(JobFailed, match=r"(?s)int\(line\).*in\.txt, line 2") as failed:
        cluster.run(Job(lambda line: (int(line), 1)), path, cluster.temp())
    assert failed.value.job.counters["NUM_FAILED_MAPS"] == 2
    assert list(cluster.run(count, path, cluster.temp())) == [("1", 1), ("x", 1)]


def test_a_job_that_cannot_be_pickled_says_what_to_do(embedded, write, tmp_path):
    write({"in.txt": "a\n"})
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"_thread.lock.*__init__"):
        embedded.run(Job(lambda line: (line, lock.locked())), tmp_path / "in.txt", embedded.temp())


def test_leaving_the_block_waits_for_jobs_and_removes_temporary_outputs(write, tmp_path):
    write({"in.txt": "a\n"})
    with howdah.connect() as cluster:
        counts = cluster.run(count, tmp_path / "in.txt", cluster.temp())
        cluster.submit(Job(), counts, tmp_path / "out")
    assert output_lines(tmp_path / "out") == ["a\t1"]
    assert not os.path.exists(counts.path)
    with pytest.raises(FileNotFoundError, match="before its connection closes"):
        list(counts)
    with pytest.raises(UsageError, match="closed"):
        cluster.run(count, tmp_path / "in.txt", tmp_path / "late")


def test_an_interrupt_while_a_job_is_submitted_leaves_no_job_running(
    cluster, put, tmp_path, monkeypatch
):
    submit, submitted = JobClient.submit, []

    def interrupted(client, request):
        monkeypatch.undo()
        submitted.extend([client, submit(client, request).id])
        raise KeyboardInterrupt

    monkeypatch.setattr(JobClient, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cluster.run(Job(lambda line: time.sleep(3600)), put("in.txt", "a\n"), tmp_path / "out")
    client, job_id = submitted
    assert client.status(job_id, wait_s=30).state == "KILLED"


@pytest.mark.parametrize("then", ["kill", "wait"])
def test_an_interrupted_local_task_holds_up_neither_a_kill_nor_a_wait(tmp_path, monkeypatch, then):
    monkeypatch.setattr(lifecycle, "KILL_GRACE_S", 3600)
    source, interrupted = tmp_path / "in.txt", tmp_path / "interrupted"
    source.write_text("a\n")

    def mapper(line):
        if not interrupted.exists():
            interrupted.touch()
            raise KeyboardInterrupt
        return line, 1

    with howdah.connect(local=True) as cluster:
        handle = cluster.submit(Job(mapper, reducer=sum), source, tmp_path / "out")
        with pytest.raises(KeyboardInterrupt):
            handle.wait()
        if then == "kill":
            handle.kill()
            assert handle.status().state == "KILLED"
            assert not (tmp_path / "out").exists()
        else:
            assert list(handle.wait()) == ["a\t1"]


@pytest.mark.parametrize("mode", [[], ["--local"]])
def test_a_drivers_threads_run_jobs_on_relative_paths(run, write, tmp_path, mode):
    source = """
        import pathlib, time
        from concurrent.futures import ThreadPoolExecutor
        from howdah import Job

        STARTED = pathlib.Path("started").absolute()

        def mapper(line):
            STARTED.touch()
            time.sleep(0.2)
            return line, 1

        def main(cluster, args):
            def count(output):
                while output == "late" and not STARTED.exists():
                    time.sleep(0.01)
                cluster.run(Job(mapper), "in.txt", output)

            list(ThreadPoolExecutor(3).map(count, ["a", "b", "late"]))
    """
    write({"driver.py": source, "in.txt": "x\n"})
    run("driver.py", *mode)
    assert [output_lines(tmp_path / name) for name in ("a", "b", "late")] == [["x\t1"]] * 3


def test_an_output_that_is_a_link_is_staged_beside_its_target(embedded, write, tmp_path):
    write({"in.txt": "a\n", "disk/out/_SUCCESS": ""})
    (tmp_path / "out").symlink_to("disk/out")
    handle = embedded.submit(count, tmp_path / "in.txt", tmp_path / "out", overwrite=True)
    assert handle.status().output == handle.wait().path == f"{tmp_path}/disk/out"
    assert (tmp_path / "out").is_symlink() and output_lines(tmp_path / "out") == ["a\t1"]


def test_a_local_output_that_cannot_be_made_is_refused_before_any_work(cluster, write, tmp_path):
    write({"in.txt": "a\n"})
    with pytest.raises(UsageError, match=r"in\.txt is not a folder"):
        cluster.submit(count, f"file://{tmp_path}/in.txt", f"file://{tmp_path}/in.txt/a/out")


def test_a_driver_gets_its_arguments_untouched_and_sets_the_exit_code(run, write):
    write({"driver.py": "def main(cluster, args):\n    print(args)\n    return 7\n"})
    done = run("driver.py", "a", "--overwrite", "--", "--local", "-D", "--", "x y", code=7)
    assert done.stdout == "['a', '--local', '-D', '--', 'x y']\n"


def test_a_main_that_would_do_nothing_is_refused(run, write):
    write({"driver.py": "async def main(cluster, args): pass\n"})
    assert "plain function" in run("driver.py", code=2).stderr


def test_a_job_files_own_main_is_no_driver(run, write, tmp_path):
    source = "import howdah\njob = howdah.Job()\ndef main(argv=None, verbose=False): pass\n"
    write({"job.py": source, "in.txt": "a\n"})
    run("job.py", "in.txt", "out")
    assert output_lines(tmp_path / "out") == ["a"]


def test_each_job_says_once_what_it_waits_for(caplog):
    watcher = Watcher()
    for _ in range(2):
        watcher.waiting("Waiting for a map slot.", "job_1_0001")
        watcher.waiting(None, "job_1_0002")
    assert caplog.messages == ["Waiting for a map slot."]


def test_a_drivers_own_exception_shows_only_its_frames(run, write):
    write({"driver.py": "def main(cluster, args):\n    args[0]\n"})
    report = run("driver.py", code=1).stderr
    assert report.count("File ") == 1 and "IndexError" in report


def test_a_chained_exception_shows_none_of_our_frames_either(run, write):
    source = """
        def main(cluster, args):
            try:
                cluster.run(None, "in", "out")
            except ValueError:
                args[0]
    """
    write({"driver.py": source})
    report = run("driver.py", code=1).stderr
    assert report.count("File ") == report.count("driver.py") == 2


def test_testing_run_returns_the_pairs():
    assert howdah.testing.run(count, ["b a", "b"]) == [("a", 1), ("b", 2)]
    assert howdah.testing.run(count, []) == []
    assert howdah.testing.run(Job(), [{"a": [1]}]) == [({"a": [1]}, None)]


def test_testing_run_feeds_a_batch_mapper_and_raises_on_failure(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    lines = Job(howdah.batch(lambda lines: (lines, 1)), sum)
    assert howdah.testing.run(lines, ["b", "a", "b"]) == [("a", 1), ("b", 2)]
    rows = Job(howdah.batch(lambda rows: (rows["k"], rows["n"])), max, input_format=Csv())
    assert howdah.testing.run(rows, [{"k": "a", "n": 1}, {"k": "a", "n": 5}]) == [("a", 5)]
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        howdah.testing.run(Job(lambda n: (n, 1 / n)), [1, 0])


def test_a_run_in_this_process_leaves_the_jobs_classes_as_they_were():
    class Scale:
        def __call__(self, n):
            return n, n * factor

    for factor in (2, 3):
        assert howdah.testing.run(Job(Scale), [1]) == [(1, factor)]


def test_the_public_names_all_load():
    assert all(getattr(howdah, name) for name in howdah.__all__)
    with pytest.raises(AttributeError):
        howdah.Mapper  # noqa: B018
