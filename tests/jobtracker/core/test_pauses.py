"""Which failures get all of a task's attempts, and the pauses between those."""

import pytest

from howdah_engine.protocol.messages import Cause, Kind
from tests.jobtracker.rig import Rig

FIVE = {"mapreduce.map.maxattempts": "5"}


def pauses(rig, job, *args, **fields):
    """Fail every attempt the same way, and return how long each retry waited."""
    waits = []
    while True:
        rig.fail(rig.only(), *args, **fields)
        if rig.status(job).state == "FAILED":
            return waits
        start = rig.now
        while not rig.running():
            rig.advance(0.5)
        waits.append(rig.now - start)


@pytest.mark.parametrize(
    ("job", "cause", "transient", "waits"),
    [
        ({}, Cause.EXCEPTION, False, [0]),
        ({}, Cause.EXCEPTION, True, [1, 2, 4]),
        ({}, Cause.NODE, True, [1, 2]),
        ({"conf": FIVE}, Cause.EXCEPTION, False, [1, 2, 4, 8]),
        ({"own_conf": FIVE}, Cause.CRASH, False, [1, 2, 4, 8]),
        ({"conf": {"mapred.map.max.attempts": "7"}}, Cause.TIMEOUT, False, [1, 2, 4, 8, 10, 10]),
        ({"conf": {"mapreduce.reduce.maxattempts": "9"}}, Cause.EXCEPTION, False, [0]),
        ({"conf": FIVE}, Cause.JOB, False, []),
    ],
)
def test_the_same_failure_on_the_same_record(job, cause, transient, waits):
    rig = Rig(nodes=1)
    assert pauses(rig, rig.submit(**job), cause, at=7, transient=transient) == waits


def test_a_reduce_gets_its_attempts_too():
    rig = Rig(nodes=1)
    job = rig.submit(reducers=1, conf={"mapreduce.reduce.maxattempts": "3"})
    rig.finish_all(Kind.MAP)
    assert pauses(rig, job, at=7) == [1, 2]


def test_a_paused_task_holds_no_slot_and_outlives_a_restart():
    rig = Rig(nodes=1)
    job = rig.submit(maps=2)
    rig.fail(rig.only(), transient=True)
    assert rig.only().index == 1
    rig.restart()
    rig.finish_all()
    assert rig.status(job).state == "SUCCEEDED"


def test_a_record_that_kills_two_attempts_is_still_skipped():
    rig = Rig(nodes=1)
    rig.submit(conf=FIVE, skip_bad_records=1)
    for _ in range(2):
        rig.fail(rig.only(), Cause.CRASH, at=7)
    assert list(rig.only().skips) == ["7"]
