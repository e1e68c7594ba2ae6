"""Jobs that outlive killed and paused daemons."""

import os
import signal
import subprocess
import time

import pytest

import howdah
from howdah import task
from howdah.launch.lasting import stop_cluster
from tests.cluster.rig import count_words, counts_in
from tests.gates import wait_until_gone
from tests.waiting import wait_until

LINES = ["a b c", "b c d", "c d e", "last a"]
NODES = ["node1", "node2", "node3"]


def held_at_the_last_map(rig, gate, **more):
    """A word count of which three maps have finished, and the fourth waits at `gate`."""
    wait = gate.wait

    def mapper(line):
        task.count("lines")
        if line.startswith("last"):
            wait()
        return count_words(line)

    handle = rig.submit(LINES, mapper, reducer=sum, **more)
    [arrival] = gate.arrivals()
    rig.await_attempts(handle, 3, "map", "SUCCEEDED")
    return handle, arrival


def check(rig, handle):
    result = handle.wait()
    assert (sorted(result), result.counters["lines"]) == (counts_in(LINES), len(LINES))
    assert not rig.attempts(handle, state="FAILED")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_dead_trackers_maps_run_again_and_count_as_killed(quick, gate, restarts):
    conf = {"mapreduce.job.reduce.slowstart.completedmaps": 1, "mapreduce.map.maxattempts": 1}
    handle, _ = held_at_the_last_map(quick, gate, conf=conf)
    node = quick.attempts(handle, "map", "SUCCEEDED")[0].node
    lost = {attempt.id for attempt in quick.attempts(handle, "map") if attempt.node == node}
    quick.kill("tasktracker", node)
    if restarts:
        quick.heal()
    else:
        quick.await_lost(node)
    gate.open()
    check(quick, handle)
    assert {attempt.id for attempt in quick.attempts(handle, "map", "KILLED")} == lost


def test_waiting_reducers_are_no_hang_and_never_starve_a_lost_map(quick, gate):
    conf = {"mapreduce.task.timeout": 2000}
    handle, arrival = held_at_the_last_map(quick, gate, reducers=5, conf=conf)
    quick.await_attempts(handle, 3, "reduce", "RUNNING")
    for role in ("tasktracker", "datanode"):
        quick.kill(role, quick.node_of(arrival))
    gate.arrivals(2)
    gate.open()
    check(quick, handle)


def test_attempts_and_their_children_die_with_their_tracker(rig, gate):
    wait = gate.wait

    def mapper(line):
        wait(child=subprocess.Popen(["sleep", "600"]).pid, server=os.getppid())
        return line, 1

    handle = rig.submit(["a"], mapper)
    [arrival] = gate.arrivals()
    rig.kill("tasktracker", rig.node_of(arrival))
    wait_until_gone(arrival.pid, arrival.child, arrival.server)
    assert arrival.job_folder.exists()
    rig.heal()
    wait_until(lambda: not arrival.job_folder.exists())
    gate.open()
    assert list(handle.wait()) == ["a\t1"]


def test_an_attempt_ends_even_if_its_fork_server_dies_with_the_tracker(rig, gate):
    wait = gate.wait
    handle = rig.submit(
        ["a"], lambda _: wait(child=subprocess.Popen(["sleep", "600"]).pid, server=os.getppid())
    )
    [arrival] = gate.arrivals()
    rig.pause("tasktracker", rig.node_of(arrival))
    os.kill(arrival.server, signal.SIGKILL)
    rig.kill("tasktracker", rig.node_of(arrival))
    wait_until_gone(arrival.pid, arrival.child)
    gate.open()
    rig.heal()
    assert list(handle.wait()) == []


def test_a_tracker_that_wakes_after_being_lost_changes_nothing_and_joins_afresh(quick, gate):
    wait = gate.wait

    def mapper(_):
        task.count("lines")
        wait()
        return task.attempt_id, None

    handle = quick.submit(["line"], mapper)
    [zombie] = gate.arrivals()
    node = quick.node_of(zombie)
    quick.pause("tasktracker", node)
    _, winner = gate.arrivals(2)
    gate.open(winner)
    result = handle.wait()
    published = quick.files(result.path)
    gate.open(zombie)  # Its tracker stands still, but it does not, and writes its part.
    wait_until_gone(zombie.pid)
    quick.resume()
    wait_until(lambda: {tracker.state for tracker in quick.jobs.trackers()} == {"live"})
    quick.await_tidy()
    assert quick.files(result.path) == published
    assert (list(result), quick.jobs.status(handle.id).counters["lines"]) == ([winner.attempt], 1)


def test_with_no_tracker_a_job_says_so_and_starts_when_one_joins(quick):
    for node in NODES:
        quick.terminate("tasktracker", node)
    handle = quick.submit(LINES, count_words, reducer=sum)
    wait_until(lambda: "tracker" in (handle.status().waiting_for or "").lower())
    quick.heal()
    assert sorted(handle.wait()) == counts_in(LINES)


@pytest.mark.parametrize("masters", [["jobtracker"], ["namenode"], ["jobtracker", "namenode"]])
def test_a_job_goes_on_after_its_masters_are_killed_and_no_task_runs_again(rig, gate, masters):
    handle, arrival = held_at_the_last_map(rig, gate)
    rig.await_attempts(handle, 1, "reduce", "RUNNING")
    for role in masters:
        rig.kill(role)
    gate.open()
    wait_until_gone(arrival.pid)  # It finishes while they are down.
    rig.heal()
    check(rig, handle)
    assert [attempt.state for attempt in rig.attempts(handle)] == ["SUCCEEDED"] * 6
    assert rig.submit(["a"], count_words).wait().job_id > handle.id


def test_a_paused_jobtracker_loses_no_tracker(quick, gate):
    handle, arrival = held_at_the_last_map(quick, gate)
    quick.pause("jobtracker")
    past_expiry = time.monotonic() + 4
    wait_until(lambda: time.monotonic() > past_expiry)
    quick.resume()
    gate.open(arrival)
    check(quick, handle)
    assert not quick.attempts(handle, state="KILLED")


def test_a_whole_restart_resumes_jobs_and_a_lost_package_fails_only_its_own(rig, new_gate):
    doomed_gate, gate = new_gate(), new_gate()
    wait = doomed_gate.wait
    doomed = rig.submit(["a"], lambda _: wait())
    doomed_gate.arrivals()
    [package] = [entry.path for entry in rig.store.children(rig.jobs.cluster().staging_folder)]
    handle, arrival = held_at_the_last_map(rig, gate)
    rig.store.write(package, b"not a zip", overwrite=True)
    stop_cluster(rig.folder)
    wait_until_gone(arrival.pid)
    gate.open()
    rig.heal()
    check(rig, handle)
    with pytest.raises(howdah.JobFailed, match="package"):
        doomed.wait()
