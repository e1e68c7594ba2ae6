"""`howdah job` against a real JobTracker."""

import pytest

from howdah.__main__ import run
from howdah_common.http.daemon import Daemon, DaemonConfig
from howdah_common.http.serving import DaemonThread, listen, url_of
from howdah_engine.protocol.messages import Cause, Failure, Kind
from howdah_jobtracker.protocol import READ_LOG, LogChunk
from tests.jobtracker.served import ACCESS, HandTracker


@pytest.fixture
def job(served, monkeypatch, capfd):
    monkeypatch.setenv("HOWDAH_CLUSTER", served.url)
    monkeypatch.setenv("HOWDAH_TOKEN", ACCESS.token)
    monkeypatch.delenv("HADOOP_CONF_DIR", raising=False)

    def job(*args, code=0):
        assert run(["job", *args]) == code
        output = capfd.readouterr()
        return output.out + output.err if code else output.out

    return job


@pytest.fixture
def log_server(tmp_path_factory):
    """Serves each attempt's id as its log, a few bytes at a time."""

    class Logs(Daemon):
        role = "logs"

    async def read_log(query):
        data = f"log of {query.attempt_id}".encode()[query.offset : query.offset + 20]
        return LogChunk(data=data, next_offset=query.offset + len(data))

    listener = listen()
    daemon = Logs(DaemonConfig(tmp_path_factory.mktemp("logs"), url_of(listener), ACCESS))
    daemon.serve_rpc(READ_LOG, read_log)
    thread = DaemonThread(daemon, listener)
    yield thread
    thread.stop()


def finished_job(served, tracker, counters):
    job_id = served.submit()
    tracker.finish(tracker.run_until(Kind.MAP), failure=Failure(cause=Cause.CRASH, message="Boom."))
    tracker.finish(tracker.run_until(Kind.REDUCE), counters=counters)
    tracker.finish_all()
    served.client.status(job_id, wait_s=30)
    return job_id


def test_list_shows_live_jobs_or_all_in_hadoops_columns(served, job):
    ended = finished_job(served, HandTracker(served), {})
    waiting = served.submit("other", name="two\tlines\n\x1b[2J")
    total, header, row = job("-list").splitlines()
    assert total == "Total jobs:1"
    assert header.split()[:6] == ["JobId", "State", "StartTime", "UserName", "Queue", "Priority"]
    cells = [cell.strip() for cell in row.split("\t")]
    assert cells[:2] + cells[3:] == [waiting, "PREP", "ada", "ada", "NORMAL", r"two lines \x1b[2J"]
    assert [line.split()[0] for line in job("list", "all").splitlines()[2:]] == [waiting, ended]


def test_status_and_counter(served, job):
    counters = {"REDUCE_INPUT_GROUPS": 7, "words": 3, "Mine,a": -1, "Mine,b": 2}
    job_id = finished_job(served, HandTracker(served), counters)
    status = job("-status", job_id)
    for line in (f"Job: {job_id}", "Number of maps: 2", "map() completion: 1.0"):
        assert line in status.splitlines()
    assert "Job state: SUCCEEDED\nCounters: " in status
    assert "\tMap-Reduce Framework\n\t\tReduce input groups=7\n" in status
    assert "\tMine\n\t\tb=2\n\t\ta=-1\n" in status
    for group, name, value in [
        ("org.apache.hadoop.mapreduce.TaskCounter", "REDUCE_INPUT_GROUPS", 7),
        ("org.apache.hadoop.mapred.Task$Counter", "REDUCE_INPUT_GROUPS", 7),
        ("org.apache.hadoop.mapreduce.JobCounter", "TOTAL_LAUNCHED_MAPS", 3),
        ("Job Counters", "Failed map tasks", 1),
        ("User", "words", 3),
        ("Mine", "b", 2),
        ("Mine", "absent", 0),
    ]:
        assert job("-counter", job_id, group, name) == f"{value}\n"


def test_history_events_and_attempt_ids(served, job):
    job_id = finished_job(served, HandTracker(served), {})
    attempt = "attempt" + job_id.removeprefix("job")
    history = job("-history", job_id)
    assert "\nMap\t3\t2\t1\t0\t" in history and f"{attempt}_m_000000_0\tFAILED\tnode1" in history
    assert "_r_000000_0" not in history and "_r_000000_0" in job("-history", "all", job_id)
    assert job("-list-attempt-ids", job_id, "MAP", "completed").split() == [
        f"{attempt}_m_000001_0",
        f"{attempt}_m_000000_1",
    ]
    assert "Number of events (from 3) are: 2" in job("-events", job_id, "3", "10")
    assert job("-list-active-trackers") == "tracker_node1:127.0.0.1:0\n"
    assert job("-list-blacklisted-trackers") == ""


def test_kill_and_set_priority(served, job):
    job_id = served.submit()
    assert job("-set-priority", job_id, "very_high") == "Changed job priority.\n"
    assert served.client.status(job_id).priority == "VERY_HIGH"
    assert job("-kill", job_id) == job("-kill", job_id) == f"Killed job {job_id}\n"
    assert "reason for failure: The job was killed." in job("-status", job_id)
    assert "has ended" in job("-set-priority", job_id, "LOW", code=255)
    succeeded = finished_job(served, HandTracker(served), {})
    assert "already ended as SUCCEEDED" in job("-kill", succeeded, code=255)


def test_kill_task_and_fail_task(served, job):
    tracker, job_id = HandTracker(served), served.submit()
    tracker.run_until(Kind.MAP)
    first, second = tracker.running
    assert job("-kill-task", first) == f"Killed task {first}\n"
    assert job("-fail-task", second) == f"Killed task {second} by failing it\n"
    attempts = served.client.attempts(job_id)
    assert [attempt.state for attempt in attempts] == ["SUCCEEDED", "KILLED", "FAILED"]
    assert "is not running" in job("-kill-task", attempts[0].id, code=255)
    assert "There is no attempt" in job("-kill-task", "attempt_1", code=255)


def test_logs_come_from_the_attempts_tracker(served, job, log_server):
    job_id = finished_job(served, HandTracker(served, url=log_server.daemon.config.url), {})
    attempts = [attempt.id for attempt in served.client.attempts(job_id)]
    assert job("-logs", job_id, attempts[1]) == f"log of {attempts[1]}\n"
    assert job("-logs", job_id).splitlines()[1::2] == [f"log of {a}" for a in attempts]
    log_server.stop()
    assert "is on node1" in job("-logs", job_id, attempts[1], code=255)


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ([], "Usage: howdah job"),
        (["-stats"], "There is no command -stats"),
        (["-status"], "Write: howdah job -status JOB"),
        (["-list", "some"], "Write: howdah job -list [all]"),
        (["-status", "job_1_0009"], "Could not find job job_1_0009\n"),
        (["-status", ""], "Could not find job"),
        (["-status", ".."], "Could not find job"),
        (["-kill", "a/b?c"], "Could not find job a/b?c\n"),
        (["-events", "job_1_0001", "a", "b"], "whole numbers"),
        (["-list-attempt-ids", "job_1_0001", "MAP", "odd"], "'odd' is not one of RUNNING"),
    ],
)
def test_a_wrong_call_says_what_to_write(job, args, complaint):
    assert complaint in job(*args, code=255)


def test_a_cluster_that_is_down_is_named(served, job):
    served.stop()
    assert f"Cannot reach the JobTracker at {served.url}" in job("-list", code=255)
