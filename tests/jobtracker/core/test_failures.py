"""What each kind of failure costs a task, and when it ends the job."""

import pytest

from howdah_engine.protocol.messages import Cause, Culprit, Failure, Kind, StrayBytes
from howdah_jobtracker.core import events
from howdah_jobtracker.core.totals import MAX_COUNTERS
from tests.jobtracker.rig import Rig, failure

DEATHS = [Cause.CRASH, Cause.MEMORY, Cause.TIMEOUT]


def test_a_failed_task_runs_again_carefully_on_another_node():
    rig = Rig(nodes=2)
    job = rig.submit()
    first = rig.only()
    rig.fail(first)
    second = rig.only()
    assert (first.careful, second.careful) == (False, True)
    assert rig.node_of(first) is not rig.node_of(second)
    rig.finish(second)
    assert rig.status(job).state == "SUCCEEDED"
    assert rig.status(job).counters["NUM_FAILED_MAPS"] == rig.status(job).counters["map"] == 1


@pytest.mark.parametrize(("conf", "limit"), [({}, 4), ({"mapred.map.max.attempts": "2"}, 2)])
def test_the_last_allowed_failure_fails_the_job_with_its_report(conf, limit):
    rig = Rig(nodes=1)
    job = rig.submit(conf=conf)
    for number in range(limit):
        rig.advance(1)
        last = rig.only()
        rig.fail(last, message=f"error {number}", traceback="File job.py")
    status = rig.status(job)
    assert (status.state, status.error) == ("FAILED", f"error {limit - 1}")
    assert (status.failure.attempt_id, status.failure.node) == (last.attempt_id, "node1")
    assert status.failure.failure.traceback == "File job.py"
    assert not any(isinstance(step, events.Publish) for step in rig.steps)


def test_the_same_exception_on_the_same_record_twice_fails_the_job():
    rig = Rig(nodes=1)
    job = rig.submit()
    for position in (3, 7, 7):
        rig.fail(rig.only(), at=position)
    assert rig.status(job).failure.failure.culprit.position == 7
    assert rig.states(job, Kind.MAP) == ["FAILED"] * 3


def test_a_skippable_failure_earns_no_free_try_in_a_job_that_skips_nothing():
    rig = Rig(nodes=1)
    job = rig.submit()
    for _ in range(2):
        rig.fail(rig.only(), at=7, skippable=True)
    assert rig.status(job).state == "FAILED"


def test_a_fault_of_the_job_itself_fails_it_at_once_and_stops_the_rest():
    rig = Rig(nodes=2)
    job = rig.submit(maps=5)
    rig.fail(rig.running()[0], Cause.JOB, "in changed while the job ran.")
    assert rig.status(job).error == "in changed while the job ran."
    assert rig.states(job, Kind.MAP) == ["FAILED", "KILLED"] and not rig.running()


def test_a_broken_package_fails_that_job_alone():
    rig = Rig(nodes=1, map_slots=2)
    good = rig.submit()
    rig.nodes["node1"].runs_plans = False
    bad = rig.submit()
    rig.restart()
    rig.fail(rig.only(Kind.PLAN), Cause.JOB, "The package is not a zip file.")
    rig.finish_all()
    assert (rig.status(bad).state, rig.status(good).state) == ("FAILED", "SUCCEEDED")


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"own_conf": {"mapreduce.map.maxattempts": "many"}}, "mapreduce.map.maxattempts=many"),
        ({"maps": 11}, "mapreduce.jobtracker.maxtasks.perjob"),
        ({"reducers": 10**12}, "mapreduce.jobtracker.maxtasks.perjob"),
    ],
)
def test_a_plan_that_cannot_run_fails_the_job(fields, complaint):
    rig = Rig({"mapreduce.jobtracker.maxtasks.perjob": "10"}, nodes=1)
    rig.nodes["node1"].is_silent = True
    job = rig.submit(**fields)
    rig.nodes["node1"].wake()
    assert complaint in rig.status(job).error


@pytest.mark.parametrize("cause", DEATHS)
def test_a_record_that_kills_two_processes_is_blamed(cause):
    rig = Rig(nodes=1)
    job = rig.submit()
    rig.fail(rig.only(), cause, "It died.")
    rig.fail(rig.only(), cause, "It died.", at=5)
    assert rig.only().suspects == [5]
    rig.fail(rig.only(), cause, "It died.", at=5)
    assert rig.status(job).failure.failure.culprit.place == "in, line 5"


@pytest.mark.parametrize("cause", DEATHS)
def test_blamed_records_are_skipped_and_use_up_no_attempt(cause):
    rig = Rig(nodes=1)
    job = rig.submit(skip_bad_records=6, conf={"mapreduce.map.maxattempts": "1"})
    rig.fail(rig.only(), cause)
    for position in range(6):
        rig.fail(rig.only(), cause, "It died.", at=position)
        rig.restart()
        rig.fail(rig.only(), cause, "It died.", at=position)
    assert rig.only().skips == {str(position): "It died." for position in range(6)}
    assert rig.only().suspects == []
    rig.finish(rig.only(), skipped=6)
    assert rig.status(job).state == "SUCCEEDED"


def test_one_deadly_record_past_the_limit_fails_the_job():
    rig = Rig(nodes=1)
    job = rig.submit(skip_bad_records=1)
    for position in (1, 1, 2, 2):
        rig.fail(rig.only(), Cause.CRASH, at=position)
    assert "skip_bad_records=1" in rig.status(job).error
    assert rig.status(job).failure.failure.culprit.position == 2


def test_crashes_that_never_repeat_still_use_up_the_attempts():
    rig = Rig(nodes=1)
    job = rig.submit(skip_bad_records=100)
    for position in range(5):
        rig.fail(rig.only(), Cause.CRASH, at=position)
    assert rig.status(job).state == "FAILED"


def test_a_combiners_key_is_never_skipped():
    rig = Rig(nodes=1)
    job = rig.submit(skip_bad_records=5)
    for _ in range(2):
        rig.fail(rig.only(), Cause.CRASH, at=-1)
    assert rig.status(job).state == "FAILED"


def test_a_plan_passes_over_deadly_records_in_its_sample_but_not_for_ever():
    rig = Rig(nodes=1)
    rig.nodes["node1"].runs_plans = False
    job = rig.submit()
    deaths = 0
    while rig.running():
        assert rig.only(Kind.PLAN).suspects == list(range(deaths))
        rig.fail(rig.only(), Cause.CRASH, at=deaths)
        deaths += 1
    assert (rig.status(job).state, deaths) == ("FAILED", 24)


def test_a_reducers_key_is_never_skipped():
    rig = Rig(nodes=1)
    job = rig.submit(reducers=1, skip_bad_records=5)
    rig.finish_all(Kind.MAP)
    for _ in range(2):
        rig.fail(rig.only(), Cause.CRASH, at=1)
    assert rig.status(job).failure.kind is Kind.REDUCE


@pytest.mark.parametrize(("limit", "state"), [(4, "SUCCEEDED"), (3, "FAILED")])
def test_skips_are_summed_over_winners_once_each(limit, state):
    rig = Rig(nodes=1)
    job = rig.submit(2, 1, skip_bad_records=limit, conf={"mapreduce.map.maxattempts": "1"})
    rig.fail(rig.only(), skippable=True)
    rig.finish(rig.only(), skipped=2, last_skipped=failure(at=1))
    rig.nodes["node1"].restart()
    assert (rig.only().index, rig.only().careful) == (0, True)
    for position in (1, 9):
        rig.finish(rig.only(Kind.MAP), skipped=2, last_skipped=failure(at=position))
    rig.finish_all()
    status = rig.status(job)
    assert status.state == state
    assert status.state == "SUCCEEDED" or status.failure.failure.culprit.position == 9


def test_a_skippable_failure_that_care_does_not_cure_is_not_tried_for_ever():
    rig = Rig(nodes=1)
    job = rig.submit(skip_bad_records=5)
    for _ in range(3):
        rig.fail(rig.only(), skippable=True, at=1)
    assert rig.status(job).state == "FAILED"


def test_a_nodes_fault_moves_the_task_and_uses_up_no_attempt():
    rig = Rig(nodes=3)
    job = rig.submit(conf={"mapreduce.map.maxattempts": "1"})
    for _ in range(5):
        rig.fail(rig.only(), Cause.NODE, "The disk is full.")
    assert not rig.only().careful
    rig.finish_all()
    assert len({attempt.node for attempt in rig.attempts(job, Kind.MAP)[:3]}) == 3
    assert rig.states(job, Kind.MAP) == ["KILLED"] * 5 + ["SUCCEEDED"]


@pytest.mark.parametrize("nodes", [1, 20])
def test_a_fault_of_every_node_ends_the_job(nodes):
    rig = Rig(nodes=nodes)
    job = rig.submit()
    while rig.running():
        rig.fail(rig.only(), Cause.NODE, "The disk is full.")
    assert "The disk is full." in rig.status(job).error
    assert len(rig.attempts(job, Kind.MAP)) == min(3 * nodes, 12)


def test_a_task_that_keeps_taking_its_tracker_down_ends_the_job():
    rig = Rig(nodes=1)
    job = rig.submit(conf={"howdah.task.losses.max": "6"})
    while rig.running():
        rig.nodes["node1"].restart()
    assert "lost with its TaskTracker 6 times" in rig.status(job).error


def test_killing_an_attempt_is_free_and_failing_it_is_not():
    rig = Rig(nodes=1)
    job = rig.submit(conf={"mapreduce.map.maxattempts": "2"})
    for as_failed in (False, False, True, False, True):
        rig.handle(events.StopAttempt(rig.only().attempt_id, as_failed))
    assert rig.states(job, Kind.MAP) == ["KILLED", "KILLED", "FAILED", "KILLED", "FAILED"]
    assert rig.status(job).error == "A user failed the attempt."


def test_live_counters_include_running_attempts_and_roll_back():
    rig = Rig(nodes=2)
    job = rig.submit(maps=2)
    first, second = rig.running()
    rig.finish(first, counters={"words": 10})
    rig.report(second, fraction=0.5, counters={"words": 4})
    assert (rig.status(job).counters["words"], rig.status(job).map_progress) == (14, 0.75)
    rig.finish(second, failure=failure(), counters={"words": 5})
    assert (rig.status(job).counters["words"], rig.status(job).map_progress) == (10, 0.5)


def test_a_flood_of_counters_is_capped_and_says_so():
    rig = Rig(nodes=1)
    job = rig.submit(maps=2)
    for task in range(2):
        counters = {"huge": 2**64 - 1} | {f"{task}-{n}": 1 for n in range(MAX_COUNTERS)}
        rig.finish(rig.only(), counters=counters)
    status = rig.status(job)
    assert len(status.counters) < MAX_COUNTERS + 10 and "counters" in status.warnings[0]
    assert (status.state, status.counters["huge"]) == ("SUCCEEDED", 2**63 - 1)


def test_warnings_come_once_each_and_stray_bytes_are_summed():
    rig = Rig(nodes=2)
    job = rig.submit(maps=2)
    for assignment in reversed(rig.running()):
        stray = StrayBytes(count=2, first_path=f"/in/{assignment.index}", first_offset=5)
        rig.finish(assignment, stray_bytes=stray, warnings=["Odd."])
    stray, odd = rig.status(job).warnings
    assert all(part in stray for part in ("4 bytes", "/in/0 at offset 5", "encoding="))
    assert odd == "Odd."


def test_a_retry_is_told_which_record_it_is_to_skip():
    rig = Rig(nodes=1)
    rig.submit(skip_bad_records=1)
    died = Failure(cause=Cause.CRASH, message="It died.", culprit=Culprit(position=3, record="'x'"))
    rig.fail(rig.only(), Cause.CRASH)
    for _ in range(2):
        rig.finish(rig.only(), failure=died)
    rig.restart()
    assert rig.only().skipped_records == {"3": "'x'"}
