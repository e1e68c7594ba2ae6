"""The JobTracker's own restarts and pauses."""

import pytest

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core import events
from howdah_jobtracker.resources import Priority
from tests.jobtracker.rig import WALL_MS, Rig

HOURS_MS = 5 * 3600 * 1000


def test_a_restart_at_every_step_changes_nothing_that_users_see():
    rig = Rig(nodes=2)
    job = rig.submit(maps=5, reducers=3, own_conf={"mapreduce.job.queuename": "etl"})
    rig.handle(events.SetPriority(job, Priority.HIGH))
    rig.fail(rig.running()[0])
    while running := rig.running():
        rig.advance(0.25)
        before = rig.status(job), rig.attempts(job)
        rig.restart()
        assert (rig.status(job), rig.attempts(job), rig.running()) == (*before, running)
        rig.finish(running[0], warnings=["Odd."])
    status = rig.status(job)
    assert (status.state, status.pool, status.priority) == ("SUCCEEDED", "etl", "HIGH")
    assert len(rig.attempts(job)) == 1 + 6 + 3


def test_an_attempt_that_ends_while_the_jobtracker_is_down_wins():
    rig = Rig(nodes=1)
    job = rig.submit()
    rig.nodes["node1"].end(rig.only())
    rig.now += 3600
    rig.restart()
    assert rig.states(job, Kind.MAP) == ["SUCCEEDED"]


def test_a_tracker_that_died_meanwhile_is_lost_after_a_fresh_interval():
    rig = Rig({"mapreduce.map.speculative": "false"}, nodes=2)
    job = rig.submit()
    rig.node_of(rig.only()).is_silent = True
    rig.advance(9)
    rig.restart()
    rig.advance(9)
    assert rig.states(job, Kind.MAP) == ["RUNNING"]
    rig.advance(1.5)
    assert rig.states(job, Kind.MAP) == ["KILLED", "RUNNING"]


def test_job_numbers_go_on_even_when_the_history_is_gone():
    rig = Rig(nodes=1)
    first = rig.submit()
    rig.finish_all()
    while rig.store.prune(ended_before_ms=2**62, jobs_kept=1):
        pass
    rig.restart()
    assert (rig.status(first), first, rig.submit()) == (None, "job_1_0001", "job_2_0002")


def test_a_kill_that_comes_while_publishing_is_too_late_even_after_a_restart():
    rig = Rig(nodes=1)
    rig.held_step = events.Publish
    job = rig.submit()
    rig.finish_all()
    rig.handle(events.KillJob(job))
    rig.restart()
    rig.handle(events.KillJob(job))
    first, second = [step for step in rig.steps if isinstance(step, events.Publish)]
    assert first == second
    rig.handle(events.StepDone(job))
    assert rig.status(job).state == "SUCCEEDED"


def test_a_kill_that_comes_first_publishes_nothing_even_after_a_restart():
    rig = Rig(nodes=1)
    job = rig.submit()
    node = rig.nodes["node1"]
    node.end(rig.only())
    node.is_silent = True
    rig.handle(events.KillJob(job))
    rig.restart()
    node.wake()
    assert rig.status(job).state == "KILLED"
    assert [type(step) for step in rig.steps] == [events.Prepare, events.CleanUp]


def test_the_clean_up_waits_for_the_step_before_it():
    rig = Rig(nodes=1)
    rig.held_step = events.Prepare
    job = rig.submit()
    rig.handle(events.KillJob(job))
    rig.advance(5)
    assert len(rig.steps) == 1 and "file system" in rig.status(job).waiting_for
    rig.handle(events.StepDone(job, staged_version="1"))
    assert rig.status(job).state == "KILLED"


@pytest.mark.parametrize("first_event", ["tick", "heartbeat"])
def test_a_pause_of_the_jobtracker_expires_nobody_and_runs_nothing_again(first_event):
    rig = Rig(nodes=3)
    job = rig.submit(maps=2)
    rig.advance(1)
    rig.finish(rig.running()[0])
    rig.report(rig.only(), fraction=0.5)
    for node in rig.nodes.values():
        node.is_silent = True
    rig.now += 600
    if first_event == "heartbeat":
        rig.nodes["node3"].wake()
    rig.advance(0.5)
    for node in rig.nodes.values():
        node.wake()
    rig.finish_all()
    assert rig.states(job, Kind.MAP) == ["SUCCEEDED"] * 2


@pytest.mark.parametrize("jump_ms", [-HOURS_MS, HOURS_MS])
def test_a_jump_of_the_wall_clock_bends_no_duration_and_expires_nothing(jump_ms):
    rig = Rig(nodes=3)
    job = rig.submit(maps=3)
    rig.advance(1)
    rig.finish(rig.running()[0])
    rig.restart(wall_ms=WALL_MS + jump_ms)
    rig.advance(1)
    rig.finish(rig.running()[0])
    rig.advance(0.5)
    rig.finish_all()
    attempts = rig.attempts(job, Kind.MAP)
    assert [attempt.state for attempt in attempts] == ["SUCCEEDED"] * 3
    assert rig.status(job).elapsed_ms >= max(a.elapsed_ms for a in attempts)
    assert min(attempt.elapsed_ms for attempt in attempts) >= 1000


def test_history_past_its_age_goes_a_little_at_a_time(monkeypatch):
    monkeypatch.setattr("howdah_jobtracker.state.database.ROWS_PER_PRUNING", 4)
    rig = Rig(nodes=1)
    old = rig.submit(maps=9)
    rig.finish_all()
    rig.advance(2)
    new = rig.submit()
    rig.finish_all()
    rounds = 0
    while rig.store.prune(ended_before_ms=WALL_MS + 1000, jobs_kept=100):
        rounds += 1
    assert (rounds, rig.status(old), rig.attempts(old), len(rig.attempts(new))) == (3, None, [], 2)
