"""Jobs on three healthy nodes, where only tasks, files and clients go wrong."""

import errno
import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import howdah
from howdah import Job, task
from tests.cluster.rig import count_words, counts_in
from tests.commandline import HOWDAH, environment, write_files
from tests.gates import wait_until_gone
from tests.needs import need
from tests.waiting import wait_until

LINES = ["a b c", "b c d", "c d e"]


def test_tasks_overlap_within_their_slots_and_each_runs_once(rig, new_gate):
    maps, reduces = new_gate(), new_gate()
    at_map, at_reduce = maps.wait, reduces.wait

    def mapper(line):
        at_map()
        number, *words = line.split()
        return [(word, number) for word in words]

    def reducer(word, numbers):
        at_reduce()
        return word, " ".join(numbers)

    lines = [f"{number} all w{number % 4} x{number}" for number in range(9)]
    handle = rig.submit(lines, mapper, reducer=reducer, reducers=4)
    assert sorted(map(rig.node_of, maps.arrivals(3))) == ["node1", "node2", "node3"]
    maps.open()
    assert sorted(map(rig.node_of, reduces.arrivals(3))) == ["node1", "node2", "node3"]
    reduces.open()
    index = {}
    for number, *words in map(str.split, lines):
        for word in words:
            index.setdefault(word, []).append(number)
    assert sorted(handle.wait()) == sorted(f"{word}\t{' '.join(at)}" for word, at in index.items())
    assert [attempt.state for attempt in rig.attempts(handle)] == ["SUCCEEDED"] * (1 + 9 + 4)


def test_values_keep_input_order_when_maps_finish_in_reverse(rig, gate):
    wait = gate.wait
    handle = rig.submit(
        ["1", "2", "3"],
        lambda line: wait() or ("key", line),
        reducer=lambda key, values: (key, list(values)),
        reducers=5,
    )
    for done, arrival in enumerate(reversed(gate.arrivals(3)), start=1):
        gate.open(arrival)
        rig.await_attempts(handle, done, "map", "SUCCEEDED")
    assert list(handle.wait()) == ["key\t1\t2\t3"]


@pytest.mark.parametrize("how", ["raises", "exits", "hangs"])
def test_a_failed_attempt_runs_again_on_another_node_and_counts_once(rig, how):
    def mapper(line):
        task.count("lines")
        yield from count_words(line)
        if task.attempt_id.endswith("_0"):
            {"raises": lambda: 1 / 0, "exits": lambda: os._exit(1), "hangs": signal.pause}[how]()

    conf = {"mapreduce.task.timeout": 2000} if how == "hangs" else {}
    handle = rig.submit(["a b a"], mapper, reducer=sum, conf=conf)
    result = handle.wait()
    failed, won = rig.attempts(handle, "map")
    assert (list(result), result.counters["lines"]) == (["a\t2", "b\t1"], 1)
    assert (failed.state, won.state) == ("FAILED", "SUCCEEDED") and failed.node != won.node


def test_bad_records_are_counted_once_across_nodes_and_one_more_fails_the_job(rig):
    def mapper(line):
        if line == "crash":
            os._exit(1)
        return "total", int(line)

    lines = ["1", "bad", "2", "crash", "worse"]
    result = rig.submit(lines, mapper, reducer=sum, skip_bad_records=3).wait()
    assert (list(result), result.counters["SKIPPED_RECORDS"]) == (["total\t3"], 3)
    with pytest.raises(howdah.JobFailed, match="skip_bad_records"):
        rig.submit(lines, mapper, reducer=sum, skip_bad_records=2).wait()


def test_a_straggler_gets_one_backup_and_only_the_winner_counts(rig, gate):
    wait = gate.wait

    def mapper(line):
        task.count("lines")
        (task.output_dir / f"from-{line}").write_text(task.attempt_id)
        if line == "slow" and task.attempt_id.endswith("_0"):
            wait()
        return line, None

    conf = {"mapreduce.map.speculative": True, "howdah.job.backups.after.ms": 500}
    handle = rig.submit(["slow", "a", "b"], mapper, conf=conf)
    [straggler] = gate.arrivals()
    result = handle.wait()
    loser, backup = (a for a in rig.attempts(handle, "map") if a.task.endswith("_000000"))
    assert (loser.state, backup.state, backup.is_backup) == ("KILLED", "SUCCEEDED", True)
    assert loser.node != backup.node and result.counters["lines"] == 3
    assert rig.files(result.path)["from-slow"] == backup.id.encode()
    wait_until_gone(straggler.pid)


def test_a_watcher_sees_nothing_and_then_the_whole_output(rig):
    output, sights, is_over = rig.path(), set(), threading.Event()

    def watch():
        while not is_over.wait(0.002):
            if rig.store.find(output):
                sights.add(tuple(sorted(rig.files(output).items())))

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        try:
            rig.submit(LINES, count_words, output, reducer=sum, reducers=4).wait()
            at_return = rig.files(output)
            wait_until(lambda: sights)
            rig.await_tidy()
        finally:
            is_over.set()
        watcher.result()
    assert len(at_return) == 5 and sights == {tuple(sorted(at_return.items()))}


def test_a_kill_that_races_the_commit_agrees_with_the_output(rig, new_gate):
    for delay_s in (0, 0.02, 0.04, 0.06, 0.1):
        gate, output = new_gate(), rig.path()
        wait = gate.wait
        handle = rig.submit(["a"], lambda line, wait=wait: wait() or (line, 1), output)
        gate.arrivals()
        gate.open()
        time.sleep(delay_s)  # Any order is allowed. This only varies which one is tried.
        handle.kill()
        wait_until(lambda handle=handle: handle.status().state.has_ended)
        assert bool(rig.store.find(output)) == (handle.status().state == "SUCCEEDED")


def test_an_earlier_output_outlives_a_rival_and_a_killed_overwrite(rig, gate):
    wait, output = gate.wait, rig.path()
    rig.submit(LINES, count_words, output, reducer=sum).wait()
    before = rig.files(output)
    handle = rig.submit(["new"], lambda _: wait(), output, overwrite=True)
    gate.arrivals()
    with pytest.raises(FileExistsError):
        rig.submit(["rival"], count_words, output, overwrite=True)
    handle.kill()
    assert rig.files(output) == before


def test_a_job_goes_on_when_its_client_is_killed(rig, tmp_path):
    job = f"""
        import pathlib, time
        from howdah import Job

        def mapper(line):
            pathlib.Path("{tmp_path}/arrived").touch()
            while not pathlib.Path("{tmp_path}/go").exists():
                time.sleep(0.02)
            yield line, 1

        job = Job(mapper=mapper, reducer=sum)
    """
    write_files(tmp_path, {"job.py": job})
    output = rig.path()
    command = [HOWDAH, "run", tmp_path / "job.py", rig.put(b"a\na\n"), output]
    with subprocess.Popen(command, env=environment(HOWDAH_CLUSTER=rig.folder)) as client:
        try:
            wait_until((tmp_path / "arrived").exists)
        finally:
            client.kill()
    (tmp_path / "go").touch()
    wait_until(lambda: rig.store.find(output))
    assert rig.files(output) == {"_SUCCESS": b"", "part-00000": b"a\t2\n"}


@pytest.mark.parametrize("change", ["deleted", "replaced"])
def test_an_input_that_changes_after_the_plan_fails_the_job_by_name(rig, gate, change):
    wait = gate.wait
    handle = rig.submit(list("abcde"), lambda line: wait() or (line, 1))
    gate.arrivals(3)
    [source] = handle.status().inputs
    if change == "deleted":
        rig.store.delete(source)
    else:
        rig.store.write(source, rig.store.read(source).upper(), overwrite=True)
    gate.open()
    with pytest.raises(howdah.JobFailed, match=source):
        handle.wait()
    assert not rig.store.find(handle.status().output)


@pytest.mark.parametrize(("damage", "is_stable"), [("gone", True), ("altered", False)])
def test_damaged_map_output_is_made_again_and_no_record_is_lost_or_doubled(
    rig, gate, damage, is_stable
):
    """Three reducers finish on the first output. Then the fourth finds it damaged."""
    wait = gate.wait

    def mapper(_):
        shift = 0 if is_stable else int(task.attempt_id[-1])
        return [((number + shift) % 4, number) for number in range(8)]

    def reducer(_, numbers):
        if task.attempt_id.endswith("_0"):
            wait()
        return [(number, None) for number in numbers]

    handle = rig.submit(["line"], mapper, reducer=reducer, partitioner=lambda n: n, reducers=4)
    gate.arrivals(3)
    [first] = rig.attempts(handle, "map")
    [file] = rig.folder.glob(f"node*/tasktracker/local/*/*/{first.id}.out")
    if damage == "gone":
        file.unlink()
    else:
        data = file.read_bytes()
        index_bytes = 4 * 20 + 16
        file.write_bytes(bytes(byte ^ 1 for byte in data[:-index_bytes]) + data[-index_bytes:])
    gate.open()
    assert sorted(handle.wait()) == list("01234567")
    assert len(rig.attempts(handle, "map")) == 2
    assert len(rig.attempts(handle, "reduce")) == (4 if is_stable else 8)
    assert not rig.attempts(handle, "reduce", "FAILED")


def test_a_full_disk_names_the_node_and_moves_the_task_for_free(rig, gate):
    need(os.path.exists("/dev/full"), "/dev/full")
    wait = gate.wait
    conf = {"mapreduce.map.maxattempts": 1}
    handle = rig.submit(["a b"], lambda line: wait() or count_words(line), reducer=sum, conf=conf)
    [arrival] = gate.arrivals()
    (arrival.job_folder / f"{arrival.attempt}.out").symlink_to("/dev/full")
    gate.open()
    assert list(handle.wait()) == ["a\t1", "b\t1"]
    full, won = rig.attempts(handle, "map")
    assert full.failure.cause == "node" and won.node != full.node
    assert f" {full.node}" in full.failure.message
    assert str(arrival.job_folder) in full.failure.message


def test_a_clients_full_disk_is_named_and_leaves_no_short_output(rig, tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("howdah_common.fs.local.sync", fail)
    handle = rig.submit(LINES, count_words, f"file://{tmp_path}/out", reducer=sum)
    with pytest.raises(OSError, match=f"{tmp_path}.*No space left"):
        handle.wait()
    assert not list(tmp_path.iterdir())


def test_a_runaway_attempt_is_killed_alone(rig, gate):
    wait = gate.wait
    bystander = rig.submit(["a"], lambda line: wait() or (line, 1))
    gate.arrivals()
    trackers = [rig.member("tasktracker", f"node{number}").pid() for number in (1, 2, 3)]

    def runaway(_):
        held = [b"x" * (10 << 20) for _ in range(40)]
        time.sleep(len(held) * 10)

    conf = {"mapreduce.map.memory.mb": 200, "mapreduce.map.maxattempts": 1}
    with pytest.raises(howdah.JobFailed, match=r"limit of 200.0 MiB.*mapreduce.map.memory.mb"):
        rig.submit(["a"], runaway, conf=conf).wait()
    gate.open()
    assert list(bystander.wait()) == ["a\t1"] and len(rig.attempts(bystander, "map")) == 1
    assert [rig.member("tasktracker", f"node{number}").pid() for number in (1, 2, 3)] == trackers


def test_a_job_that_fails_everywhere_leaves_every_tracker_in_use(rig):
    with pytest.raises(howdah.JobFailed, match="status 7"):
        rig.submit(list("abc"), lambda _: os._exit(7)).wait()
    assert {tracker.state for tracker in rig.jobs.trackers()} == {"live"}


def test_a_job_leaves_a_node_on_which_all_its_attempts_fail(rig):
    def mapper(line):
        if "node2" in os.getcwd().split(os.sep):
            raise OSError(f"{task.attempt_id} cannot work here")
        return count_words(line)

    lines = [f"all w{number}" for number in range(30)]
    conf = {"mapreduce.job.maxtaskfailures.per.tracker": 2}
    handle = rig.submit(lines, mapper, reducer=sum, conf=conf)
    assert sorted(handle.wait()) == counts_in(lines)
    failed = rig.attempts(handle, state="FAILED")
    assert {attempt.node for attempt in failed} == {"node2"} and len(failed) <= 4


def test_many_jobs_at_once_all_come_out_right(rig):
    inputs = [[f"w{job} w{line} all" for line in range(3)] for job in range(12)]
    handles = [rig.submit(lines, count_words, reducer=sum, reducers=2) for lines in inputs]
    assert [sorted(handle.wait()) for handle in handles] == list(map(counts_in, inputs))


def test_a_large_shuffle_arrives_whole(rig):
    def mapper(line):
        return [(number, line.encode() * 100_000) for number in range(60)]

    def reducer(number, values):
        return number, [(chr(value[0]), value.count(value[:1])) for value in values]

    source = rig.put(b"a\nb\nc\n")
    conf = {"mapreduce.input.fileinputformat.split.maxsize": 2}
    job = Job(mapper=mapper, reducer=reducer, reducers=2, conf=conf)
    result = rig.cluster.run(job, source, rig.cluster.temp())
    assert dict(result) == {number: [(x, 100_000) for x in "abc"] for number in range(60)}
