"""Which attempts get a backup, and where."""

import pytest

from howdah_engine.protocol.messages import Kind, Split
from howdah_jobtracker.core import events
from tests.jobtracker.rig import Rig


def leave_stragglers(rig, count=1, kind=Kind.MAP, **outcome):
    """Finish all but the first `count` attempts in a second."""
    rig.advance(1)
    running = rig.running(kind)
    for assignment in running[count:]:
        rig.finish(assignment, **outcome)
    return running[:count]


def crawl(rig, assignments, seconds, per_second, **progress):
    for second in range(1, seconds + 1):
        for assignment in assignments:
            rig.report(assignment, fraction=second * per_second, **progress)
        rig.advance(1)


@pytest.mark.parametrize("winner", [0, 1])
def test_a_slow_attempt_gets_one_backup_elsewhere_and_the_first_to_finish_wins(winner):
    rig = Rig(nodes=3, map_slots=2)
    job = rig.submit(maps=3)
    crawl(rig, leave_stragglers(rig), seconds=8, per_second=0.05)
    twins = rig.running()
    assert len(twins) == len({rig.node_of(twin) for twin in twins}) == 2
    loser = twins[1 - winner]
    rig.node_of(loser).end(loser, counters={"map": 1})  # Both finish; this one is heard second.
    rig.finish(twins[winner])
    attempts = {attempt.id: attempt for attempt in rig.attempts(job)}
    assert attempts[loser.attempt_id].state == "KILLED" and attempts[twins[1].attempt_id].is_backup
    [publish] = [step for step in rig.steps if isinstance(step, events.Publish)]
    assert twins[winner].attempt_id in publish.winners and len(publish.winners) == 3
    assert rig.status(job).counters["map"] == 3


def test_an_attempt_that_stands_still_near_its_end_gets_a_backup():
    rig = Rig(nodes=2)
    rig.submit(maps=2)
    [slow] = leave_stragglers(rig)
    rig.report(slow, fraction=0.99)
    rig.advance(2)
    assert len(rig.running()) == 2


def test_an_attempt_that_would_beat_a_fresh_one_gets_none():
    rig = Rig(nodes=2)
    rig.submit(maps=2)
    [slow] = leave_stragglers(rig)
    for fraction in (0.6, 0.8, 0.95):
        rig.advance(0.5)
        rig.report(slow, fraction=fraction)
    assert rig.running() == [slow]


def test_a_map_that_is_only_larger_gets_none():
    rig = Rig(nodes=3)
    rig.submit([Split(label="", size_bytes=size, data=b"") for size in (2000, 100, 100)])
    large = leave_stragglers(rig)
    crawl(rig, large, seconds=18, per_second=0.05)
    assert rig.running() == large


@pytest.mark.parametrize(("shuffle_bytes", "attempts"), [(100, 2), (2000, 1)])
def test_a_reduce_is_judged_by_the_size_of_its_input(shuffle_bytes, attempts):
    rig = Rig(nodes=3)
    rig.submit(reducers=3)
    rig.finish_all(Kind.MAP)
    slow = leave_stragglers(rig, kind=Kind.REDUCE, counters={"REDUCE_SHUFFLE_BYTES": 100})
    crawl(rig, slow, 10, 0.05, counters={"REDUCE_SHUFFLE_BYTES": shuffle_bytes})
    assert len(rig.running()) == attempts


def test_a_reduce_that_waits_for_a_map_gets_none():
    rig = Rig(nodes=3, map_slots=0)
    mapper = rig.add_node("mapper", reduce_slots=0)
    rig.submit(reducers=2)
    rig.finish(rig.only())
    waiting = leave_stragglers(rig, kind=Kind.REDUCE)
    mapper.restart()
    rig.advance(30)
    rig.finish(rig.only(Kind.MAP))
    rig.advance(1)
    assert rig.running() == waiting


def test_backups_stay_within_their_cap_and_off_slow_nodes():
    rig = Rig(nodes=4, map_slots=3)
    rig.submit(maps=8, conf={"howdah.job.backups.max": "2"})
    slow = leave_stragglers(rig, count=3)
    rig.advance(10)
    backups = [assignment for assignment in rig.running() if assignment not in slow]
    assert len(backups) == 2
    assert not set(map(rig.node_of, backups)) & set(map(rig.node_of, slow))


def test_a_backup_never_displaces_a_first_attempt():
    rig = Rig({"mapreduce.jobtracker.taskscheduler": "fifo"}, nodes=2)
    early = rig.submit(maps=2)
    [slow] = leave_stragglers(rig)
    late = rig.submit(maps=4)
    for _ in range(4):
        rig.advance(2)
        assert rig.running(job=early) == [slow]
        rig.finish(rig.only(job=late))
    assert len(rig.running(job=early)) == 2


def test_backups_can_be_turned_off():
    rig = Rig(nodes=2)
    rig.submit(maps=2, conf={"mapred.map.tasks.speculative.execution": "false"})
    slow = leave_stragglers(rig)
    rig.advance(30)
    assert rig.running() == slow


def test_a_failed_backup_leaves_the_first_attempt_running_and_is_not_repeated():
    rig = Rig(nodes=3)
    rig.submit(maps=2)
    slow = leave_stragglers(rig)
    rig.advance(3)
    rig.fail(rig.running()[1])
    rig.restart()
    rig.advance(10)
    assert rig.running() == slow
