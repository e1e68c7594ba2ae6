"""Trackers that die, pause, restart or keep failing, and heartbeats that go astray."""

import pytest

from howdah_common.errors import Unavailable, UsageError
from howdah_engine.protocol.messages import Cause, Kind
from howdah_jobtracker.core import events
from tests.jobtracker.rig import Node, Rig

NO_BACKUPS = {"mapreduce.map.speculative": "false", "mapreduce.reduce.speculative": "false"}


@pytest.mark.parametrize("how", ["dies", "restarts"])
def test_a_lost_trackers_attempts_and_needed_maps_run_again_as_killed(how):
    rig = Rig(NO_BACKUPS, nodes=2)
    job = rig.submit(maps=4, reducers=1, conf={"mapreduce.map.maxattempts": "1"})
    for assignment in rig.running(Kind.MAP):
        rig.finish(assignment)
    node = rig.nodes["node1"]
    lost = {a.index for a in node.started if a.kind is Kind.MAP}
    if how == "dies":
        node.is_silent = True
        rig.advance(10.5)
        assert rig.tracker_state("node1") == "lost"
    else:
        node.restart()
    rig.finish_all(Kind.MAP)
    rig.finish_all()
    status, attempts = rig.status(job), rig.attempts(job, Kind.MAP)
    assert (status.state, status.counters["map"], len(lost)) == ("SUCCEEDED", 4, 2)
    assert {int(a.task[-6:]) for a in attempts if a.state == "KILLED"} == lost
    assert status.counters["NUM_KILLED_MAPS"] == 2 and "NUM_FAILED_MAPS" not in status.counters


def test_finished_reduces_and_the_maps_of_a_map_only_job_outlive_their_tracker():
    rig = Rig(nodes=1, map_slots=1, reduce_slots=1)
    reducing = rig.submit(maps=1, reducers=2)
    rig.finish_all(Kind.MAP)
    rig.finish(rig.only())
    mapping = rig.submit(maps=2)
    rig.finish(rig.only(Kind.MAP))
    rig.nodes["node1"].restart()
    rig.finish_all(Kind.MAP)
    rig.finish_all()
    assert rig.states(reducing, Kind.REDUCE) == ["SUCCEEDED", "KILLED", "SUCCEEDED"]
    assert rig.states(mapping, Kind.MAP) == ["SUCCEEDED", "KILLED", "SUCCEEDED"]


def test_a_tracker_that_wakes_after_being_lost_cannot_win():
    rig = Rig(nodes=1)
    job = rig.submit()
    sleeper, first = rig.nodes["node1"], rig.only()
    sleeper.is_silent = True
    rig.advance(10.5)
    rig.add_node("node2")
    rig.restart()
    sleeper.end(first, counters={"map": 100})
    sleeper.wake()
    assert (sleeper.incarnations, sleeper.reports, rig.tracker_state("node1")) == (2, {}, "live")
    second = rig.only()
    rig.finish(second)
    [publish] = [step for step in rig.steps if isinstance(step, events.Publish)]
    assert list(publish.winners) == [second.attempt_id] and rig.status(job).counters["map"] == 1


def test_a_late_heartbeat_of_an_earlier_incarnation_or_sequence_changes_nothing():
    rig = Rig(nodes=1)
    node = rig.nodes["node1"]
    old_life = node.heartbeat()
    node.restart()
    old_news = node.heartbeat()
    node.beat()
    job = rig.submit()
    for late in (old_life, old_news):
        [reply] = rig.core.handle(events.Beat(late), rig.now)
        assert (reply.reply.rejoin, reply.reply.launch) == (late is old_life, [])
    assert rig.states(job, Kind.MAP) == ["RUNNING"]


def test_a_launch_whose_reply_is_lost_is_sent_again():
    rig = Rig(nodes=1)
    node = rig.nodes["node1"]
    node.is_silent = True
    job = rig.submit()
    assert not node.started
    node.wake()
    rig.finish_all()
    assert [attempt.state for attempt in rig.attempts(job)] == ["SUCCEEDED"] * 2


def test_a_kill_whose_reply_is_lost_takes_effect_and_holds_the_slot_until_then():
    rig = Rig(nodes=1)
    node = rig.nodes["node1"]
    killed, waiting = rig.submit(), rig.submit()
    node.is_silent = True
    rig.handle(events.KillJob(killed))
    node.beat()
    rig.advance(1)
    assert rig.status(killed).state == "RUNNING" and not rig.attempts(waiting)
    node.wake()
    rig.advance(0.25)
    assert rig.status(killed).state == "KILLED" and rig.only().job_id == waiting


def test_an_attempt_that_is_killed_before_it_starts_frees_its_slot():
    rig = Rig(nodes=1)
    node = rig.nodes["node1"]
    node.is_silent = True
    job = rig.submit()
    rig.handle(events.KillJob(job))
    node.wake()
    assert rig.status(job).state == "KILLED" and not node.started
    assert rig.cluster.trackers["node1"].free(Kind.MAP) == 1


def test_an_outcome_that_comes_twice_counts_once():
    rig = Rig(nodes=1)
    job = rig.submit(maps=2)
    node = rig.nodes["node1"]
    node.is_silent = True
    node.end(next(iter(node.running.values())), counters={"map": 1})
    for _ in range(3):
        node.beat()
    assert rig.status(job).counters["map"] == 1


def test_an_attempt_that_its_tracker_forgets_runs_again():
    rig = Rig(nodes=1)
    job = rig.submit()
    node = rig.nodes["node1"]
    node.running.clear()
    node.reports.clear()
    node.beat()
    assert rig.states(job, Kind.MAP) == ["KILLED", "RUNNING"]


def test_an_ended_job_is_purged_from_trackers_and_memory():
    rig = Rig(nodes=2)
    rig.submit(maps=2, reducers=2)
    rig.finish_all()
    rig.advance(3.25)
    assert not rig.cluster.jobs and not any(node.jobs for node in rig.nodes.values())


def test_a_short_expiry_shortens_the_hold():
    rig = Rig({"mapred.tasktracker.expiry.interval": "1000"}, nodes=1)
    rig.advance(10)
    assert rig.nodes["node1"].incarnations == 1


def test_a_second_tracker_with_a_live_name_waits_for_the_first_to_stop():
    rig = Rig(nodes=1)
    first = rig.nodes["node1"]
    twin = first.heartbeat().model_copy(update={"incarnation": "twin", "url": "http://twin"})
    with pytest.raises(Unavailable, match="has the node name node1"):
        rig.handle(events.Beat(twin, (first, "twin", 0)))
    first.is_silent = True
    rig.advance(5)
    rig.handle(events.Beat(twin, (first, "twin", 0)))
    assert rig.cluster.trackers["node1"].url == "http://twin"


@pytest.mark.parametrize(("name", "slots"), [("", 1), ("na\udcefve", 1), ("a", -1), ("a", 10**9)])
def test_a_tracker_with_a_bad_name_or_size_is_refused(name, slots):
    rig = Rig()
    with pytest.raises(UsageError):
        Node(rig, name, map_slots=slots)
    assert not rig.cluster.trackers


def run_with_a_bad_node(rig, cause):
    job = rig.submit(maps=12)
    while running := rig.running():
        for assignment in running:
            if rig.node_of(assignment).name == "node1":
                rig.fail(assignment, cause)
            else:
                rig.finish(assignment)
    assert rig.status(job).state == "SUCCEEDED"
    return sum(attempt.node == "node1" for attempt in rig.attempts(job, Kind.MAP))


@pytest.mark.parametrize("cause", [Cause.CRASH, Cause.NODE])
def test_a_tracker_that_fails_everything_is_set_aside_and_tried_again_later(cause):
    rig = Rig(nodes=2)
    assert run_with_a_bad_node(rig, cause) == 4
    assert rig.tracker_state("node1") == "set_aside"
    assert run_with_a_bad_node(rig, cause) == 0
    rig.advance(61)
    assert rig.tracker_state("node1") == "live"
    assert 1 <= run_with_a_bad_node(rig, cause) < 4
    rig.advance(61)
    assert rig.tracker_state("node1") == "set_aside"


def test_the_last_tracker_is_used_even_when_set_aside():
    rig = Rig(nodes=2)
    run_with_a_bad_node(rig, Cause.NODE)
    rig.nodes["node2"].is_silent = True
    rig.advance(10.5)
    job = rig.submit()
    rig.finish_all()
    assert rig.status(job).state == "SUCCEEDED"


def test_a_job_that_fails_everywhere_sets_no_tracker_aside():
    rig = Rig(nodes=2, map_slots=4)
    for _ in range(3):
        job = rig.submit(maps=20)
        while running := rig.running():
            rig.fail(running[0], Cause.CRASH)
        assert rig.status(job).state == "FAILED"
    assert [rig.tracker_state(name) for name in rig.nodes] == ["live", "live"]
