"""The daemon: submission, held calls, the REST API, its database and its tidying."""

import os
import re
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from howdah_common.errors import (
    Conflict,
    DiskFull,
    NotFound,
    PathExists,
    PathNotFound,
    StorageError,
    Unavailable,
    UsageError,
)
from howdah_engine.protocol.messages import HotKey, Kind
from howdah_jobtracker import service
from howdah_jobtracker.protocol import FINISHED_MAPS, FinishedMapsQuery
from howdah_jobtracker.resources import API, JobState
from howdah_jobtracker.state.database import Store
from tests.jobtracker.served import ACCESS, HandTracker, Served
from tests.waiting import wait_until


@pytest.fixture
def http(served):
    with httpx.Client(base_url=served.url + API, headers=ACCESS.headers, trust_env=False) as client:
        yield client


def test_a_repeated_submission_makes_one_job_even_after_it_has_ended(served):
    request = served.request()
    with ThreadPoolExecutor(4) as pool:
        [job] = {status.id for status in pool.map(served.client.submit, [request] * 4)}
    assert re.fullmatch(r"job_\d+_0001", job)
    HandTracker(served).finish_all()
    served.client.status(job, wait_s=30)
    served.restart()
    again = served.patient_client.submit(request)
    assert (again.id, again.state) == (job, JobState.SUCCEEDED)
    assert len(served.patient_client.jobs()) == 1


def test_clusters_that_start_together_give_different_ids(tmp_path):
    clusters = [Served(tmp_path / name) for name in "abc"]
    jobs = {cluster.submit() for cluster in clusters}
    for cluster in clusters:
        cluster.stop()
    assert len(jobs) == 3


@pytest.mark.parametrize(
    ("fields", "error", "complaint"),
    [
        ({"output": "{}/taken"}, PathExists, "already exists"),
        ({"output": "{}/taken", "overwrite": True}, PathExists, "not an earlier job's output"),
        ({"output": "{}/running"}, PathExists, "is still running"),
        ({"output": "{}/running/below"}, PathExists, "is still running"),
        ({"output": "{}/in"}, UsageError, "is, or holds, the input"),
        ({"output": "{}/in", "overwrite": True}, UsageError, "is, or holds, the input"),
        ({"output": "{}/a/../b"}, UsageError, "absolute path"),
        ({"output": "{}/a\0"}, UsageError, "absolute path"),
        ({"output": "{}/jobtracker/staging/a"}, UsageError, "holds job packages"),
        ({"package": "{}/taken/data"}, UsageError, "must be in"),
        ({"package": "{}/jobtracker/staging/../../taken/data"}, UsageError, "absolute path"),
        ({"package": "{}/jobtracker/staging/absent.zip"}, PathNotFound, "no package"),
        ({"inputs": ["relative"]}, UsageError, "absolute path"),
        ({"user": ""}, UsageError, "user"),
        ({"python": "2.7"}, UsageError, "pickled by Python 2.7.*run Python 3.11"),
        ({"conf": {"mapred.job.priority": "NOW"}}, UsageError, "mapreduce.job.priority=NOW"),
    ],
)
def test_a_bad_submission_is_refused_before_any_work(served, fields, error, complaint):
    (served.folder / "taken").mkdir()
    (served.folder / "in").mkdir()
    (served.folder / "in/_SUCCESS").touch()
    (served.folder / "taken/data").write_text("precious")
    HandTracker(served).beat()
    served.submit("running")
    request = served.request(inputs=[str(served.folder / "i?")])
    fields = {k: v.format(served.folder) if isinstance(v, str) else v for k, v in fields.items()}
    with pytest.raises(error, match=complaint):
        served.client.submit(request.model_copy(update=fields))
    assert len(served.client.jobs()) == 1 and (served.folder / "taken/data").exists()


def test_a_package_belongs_to_one_job(served):
    request = served.request()
    served.client.submit(request)
    with pytest.raises(Conflict, match="belongs to"):
        served.submit("other", package=request.package)


def test_a_submission_past_the_limit_is_told_to_retry(serve):
    served = serve({"howdah.jobtracker.jobs.max": "1"})
    job, request = served.submit(), served.request("other")
    with pytest.raises(Unavailable, match=r"jobs\.max"):
        served.client.submit(request)
    served.client.kill(job)
    assert served.client.submit(request).state is JobState.PREP


def test_held_calls_are_answered_by_the_event_that_they_wait_for(served):
    cluster, tracker = served.daemon.service.cluster, HandTracker(served, maps=2)
    with ThreadPoolExecutor(2) as pool:
        beat = pool.submit(tracker.beat, hold_s=3)
        wait_until(lambda: cluster.held)
        job = served.submit()
        assert [assignment.kind for assignment in beat.result().launch] == [Kind.PLAN]
        ended = pool.submit(served.client.status, job, wait_s=50)

        tracker.finish(tracker.run_until(Kind.MAP))
        [reduce] = tracker.beat().launch
        query = FinishedMapsQuery(attempt_id=reduce.attempt_id, hold_s=3)
        query = query.model_copy(update={"cursor": served.rpc.call(FINISHED_MAPS, query).cursor})
        news = pool.submit(served.rpc.call, FINISHED_MAPS, query)
        wait_until(lambda: job in served.daemon.service._map_news)
        tracker.finish(tracker.run_until(Kind.MAP))
        tracker.beat()
        assert [index for index, *_ in news.result().maps] == [1]

        assert not ended.done()
        tracker.finish_all()
        assert ended.result().state is JobState.SUCCEEDED


def test_a_reducer_hears_of_maps_together_and_of_the_last_at_once(served, monkeypatch):
    monkeypatch.setattr(service, "GATHER_MAPS_S", 50)
    monkeypatch.setattr(service, "MAX_HOLD_S", 50)
    tracker, job = HandTracker(served, maps=3), served.submit()
    tracker.finish(tracker.run_until(Kind.MAP))
    [reduce] = (launch for launch in tracker.beat().launch if launch.kind is Kind.REDUCE)
    query = FinishedMapsQuery(attempt_id=reduce.attempt_id, hold_s=50)
    with ThreadPoolExecutor(1) as pool:
        news = pool.submit(served.rpc.call, FINISHED_MAPS, query)
        wait_until(lambda: job in served.daemon.service._last_map_news)
        for _ in range(2):
            tracker.finish(tracker.run_until(Kind.MAP))
        tracker.beat()
        assert sorted(index for index, *_ in news.result().maps) == [0, 1, 2]


def test_a_stop_drops_held_calls_without_a_word(served, caplog):
    tracker = HandTracker(served)
    tracker.rpc.patience_s = 0
    with ThreadPoolExecutor(1) as pool:
        beat = pool.submit(tracker.beat, hold_s=3)
        wait_until(lambda: served.daemon.service.cluster.held)
        served.stop()
    assert isinstance(beat.exception(), Unavailable) and not caplog.records


def test_a_poll_that_times_out_gives_the_present_state(served):
    assert served.client.status(served.submit(), wait_s=0.05).state is JobState.PREP


def test_the_api_speaks_json_and_pages_newest_first(served, http):
    created = [http.post("/jobs", json=served.request(f"o{n}").model_dump()) for n in range(5)]
    assert {response.status_code for response in created} == {201}
    jobs = [response.json()["id"] for response in created]
    assert http.post(f"/jobs/{jobs[1]}/kill").json()["state"] == "KILLED"
    changed = http.post(f"/jobs/{jobs[0]}/priority", json={"priority": "LOW"})
    assert changed.json()["priority"] == "LOW"

    def listed(**query):
        page = http.get("/jobs", params={"limit": 2, **query}).json()
        rest = listed(**query | {"cursor": page["next"]}) if page["next"] else []
        return [job["id"] for job in page["items"]] + rest

    assert listed() == jobs[::-1]
    assert listed(state="KILLED") == [jobs[1]]
    assert listed(state=["PREP", "RUNNING"]) == [jobs[4], jobs[3], jobs[2], jobs[0]]


def test_attempts_are_paged_and_keep_their_details_in_history(served, http):
    tracker, job = HandTracker(served, maps=3), served.submit(params={"n": "1"}, conf={"a": "b"})
    hot_key = HotKey(key="'the'", records=9)
    tracker.finish(tracker.run_until(Kind.REDUCE), hot_key=hot_key, counters={"groups": 2})
    tracker.finish_all()
    served.client.status(job, wait_s=30)
    first = http.get(f"/jobs/{job}/attempts", params={"limit": 2}).json()
    rest = http.get(f"/jobs/{job}/attempts", params={"cursor": first["next"]}).json()
    plan, a_map = first["items"]
    assert (plan["kind"], plan["locality"], rest["next"]) == ("plan", None, None)
    assert (a_map["split"], a_map["split_bytes"], a_map["locality"]) == ("in:0", 10, None)
    assert a_map["task"] == "task" + job.removeprefix("job") + "_m_000000"
    assert len(rest["items"]) == 3
    [reduce] = served.client.attempts(job, Kind.REDUCE)
    assert (reduce.hot_key, reduce.counters, reduce.node) == (hot_key, {"groups": 2}, "node1")
    assert served.client.conf(job).model_dump() == {"conf": {"a": "b"}, "params": {"n": "1"}}


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "/jobs/job_1_0001", None, 404),
        ("GET", "/jobs/job_1_0001/attempts", None, 404),
        ("GET", "/jobs/%FF/attempts", None, 404),
        ("GET", "/jobs/job_1_99999999999999999999999/conf", None, 404),
        ("POST", "/jobs/nonsense/kill", None, 404),
        ("POST", "/attempts/nonsense/fail", None, 404),
        ("GET", "/attempts/nonsense/log", None, 404),
        ("GET", "/jobs?limit=0", None, 400),
        ("GET", "/jobs?cursor=x", None, 400),
        ("GET", "/jobs?state=HAPPY", None, 400),
        ("GET", "/jobs/job_1_0001?wait=nan", None, 400),
        ("POST", "/jobs", b"", 400),
        ("POST", "/jobs", b"[]", 400),
        ("POST", "/jobs", b"\xff", 400),
        pytest.param("POST", "/jobs", b"[" * 100_000, 400, id="deep"),
        ("POST", "/jobs/job_1_0001/priority", b'{"priority": "NOW"}', 400),
    ],
)
def test_a_bad_request_gets_an_error_of_the_one_shape(served, http, method, path, body, status):
    served.submit()  # Number 1, but with another stamp.
    response = http.request(method, path, content=body)
    assert (response.status_code, set(response.json()["error"])) == (status, {"code", "message"})


def test_every_route_but_the_open_ones_needs_the_token(served, http):
    routes = {route.path: route.methods for route in served.daemon.app.routes}
    routes |= http.get("/openapi.json").json()["paths"]
    with httpx.Client(base_url=served.url, trust_env=False) as stranger:
        for path in routes.keys() - served.daemon.open_paths:
            for method in routes[path]:
                assert stranger.request(method, path).status_code in (401, 303), path
    assert len(routes) > 15


def test_text_that_is_not_utf8_survives_the_database(served):
    odd = "na\udcefve"
    job = served.submit(odd, name=odd, user=odd, request_id=odd)
    HandTracker(served).finish_all()
    served.client.status(job, wait_s=30)
    assert served.client.status(job).user == odd and (served.folder / odd / "_SUCCESS").exists()


def test_metrics_count_jobs_and_slots(served):
    served.submit()
    HandTracker(served).beat()
    text = httpx.get(f"{served.url}/metrics", headers=ACCESS.headers, trust_env=False).text
    for line in ('jobs{state="PREP"} 1.0', 'slots_busy{kind="map"} 1.0', "heartbeats_total 1.0"):
        assert f"howdah_jobtracker_{line}\n" in text


def test_nothing_is_told_while_the_disk_is_full_and_work_resumes_after(served, monkeypatch):
    def full(store, changes):
        raise DiskFull("The disk is full.")

    tracker, job = HandTracker(served), served.submit()
    tracker.finish(tracker.run_until(Kind.MAP))
    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", full)
        patch.setattr(tracker.rpc, "patience_s", 0)
        for call in (tracker.beat, tracker.beat, lambda: served.client.status(job), served.submit):
            with pytest.raises(Unavailable, match="The disk is full"):
                call()
    tracker.finish_all()
    assert served.client.status(job, wait_s=30).state is JobState.SUCCEEDED
    assert [attempt.state for attempt in served.client.attempts(job)] == ["SUCCEEDED"] * 4


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (None, "is damaged"),
        ("UPDATE jobs SET record = x'c1'", "is damaged"),
        ("PRAGMA user_version = 99", "format version 99"),
    ],
)
def test_a_bad_database_stops_the_start_and_is_kept(served, script, complaint):
    served.submit()
    served.stop()
    database = served.folder / "jobtracker/jobtracker.db"
    if script:
        connection = sqlite3.connect(database)
        connection.executescript(script)
        connection.close()
    else:
        database.write_bytes(database.read_bytes()[:4096] + b"junk" * 20_000)
    before = database.read_bytes()
    for _ in range(2):
        with pytest.raises(StorageError, match=complaint):
            served.start()
    assert database.read_bytes() == before


def test_a_scheduler_that_raises_stops_the_daemon_and_loses_no_job(served, monkeypatch):
    tracker, job = HandTracker(served), served.submit()
    with monkeypatch.context() as patch:
        patch.setattr(served.daemon.service.cluster.scheduler, "order", lambda *_: 1 / 0)
        patch.setattr(tracker.rpc, "patience_s", 0)
        with pytest.raises(Unavailable):
            tracker.beat()
        assert served.thread.ended.exception(timeout=30).subgroup(ZeroDivisionError)
    served.start()
    tracker.finish_all()
    assert served.patient_client.status(job, wait_s=30).state is JobState.SUCCEEDED


def test_only_abandoned_packages_are_cleared_away(serve):
    served = serve({"howdah.jobtracker.staging.retain.ms": "1000"})
    request = served.request()
    served.client.submit(request)
    abandoned = served.staging / f"{uuid.uuid4().hex}.zip"
    abandoned.touch()
    (served.staging / "notes.txt").touch()
    wait_until(lambda: not abandoned.exists())
    assert set(os.listdir(served.staging)) == {"notes.txt", os.path.basename(request.package)}


def test_history_keeps_the_newest_jobs_and_every_live_one(serve):
    served = serve({"howdah.jobhistory.jobs.max": "2"})
    live, *ended = [served.submit(f"out{number}") for number in range(5)]
    for job in ended:
        served.client.kill(job)
    served.hurry_janitor()
    wait_until(lambda: [job.id for job in served.client.jobs()] == [ended[3], ended[2], live])
    with pytest.raises(NotFound, match="left the history"):
        served.client.status(ended[0])
