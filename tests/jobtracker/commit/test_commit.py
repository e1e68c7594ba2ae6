"""Output appears whole or not at all, and agrees with the job's state."""

import os
import shutil
import threading
from pathlib import Path

import pytest

from howdah_blockstore.filesystem import StoreFileSystem
from howdah_common.errors import DiskFull, StorageError, Unavailable
from howdah_common.fs.local import LocalFileSystem
from howdah_engine.protocol.messages import Cause, Failure, JobRequest, Kind, Manifest, Outcome
from howdah_jobtracker import service
from howdah_jobtracker.commit import committer
from howdah_jobtracker.core.events import Prepare, Publish
from howdah_jobtracker.resources import JobState, attempt_folder
from tests.blockstore.minicluster import MiniCluster
from tests.jobtracker.served import HandTracker
from tests.waiting import wait_until


def run(served, tracker=None, **fields):
    job = served.submit(**fields)
    (tracker or HandTracker(served)).finish_all()
    return served.client.status(job, wait_s=30)


def finish(served, tracker, job):
    wait_until(lambda: tracker.finish_all() or served.client.status(job).state.has_ended)
    return served.client.status(job)


def assert_tidy(served, *outputs):
    assert sorted(os.listdir(served.folder)) == sorted(["jobtracker", *outputs])
    assert os.listdir(served.staging) == []


def test_a_job_runs_to_its_published_output(served):
    status = run(served, HandTracker(served, maps=3, reducers=2))
    assert (status.state, status.name, status.error) == (JobState.SUCCEEDED, "count", None)
    assert sorted(os.listdir(served.folder / "out")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert (status.counters["map"], status.counters["TOTAL_LAUNCHED_MAPS"]) == (3, 3)
    assert (status.map_progress, status.reduce_progress) == (1, 1)
    assert_tidy(served, "out")


def test_a_job_with_no_tasks_publishes_only_the_marker(served):
    assert run(served, HandTracker(served, maps=0, reducers=0)).state is JobState.SUCCEEDED
    assert os.listdir(served.folder / "out") == ["_SUCCESS"]


def test_only_a_winners_files_are_published(served):
    tracker, job = HandTracker(served), served.submit()
    tracker.finish(tracker.run_until(Kind.REDUCE), failure=Failure(cause=Cause.CRASH, message="x"))
    tracker.beat()
    assert not (served.folder / "out").exists()
    tracker.finish_all()
    served.client.status(job, wait_s=30)
    assert (served.folder / "out/part-00000").read_text().endswith("_r_000000_1")


def test_overwriting_swaps_only_on_success(served):
    tracker = HandTracker(served, reducers=2)
    first = run(served, tracker).id
    failing = served.submit(overwrite=True)
    tracker.finish(tracker.run_until(Kind.REDUCE), failure=Failure(cause=Cause.JOB, message="No."))
    tracker.finish_all()
    assert served.client.status(failing, wait_s=30).error == "No."
    assert first.removeprefix("job") in (served.folder / "out/part-00001").read_text()
    tracker.reducers = 1
    assert run(served, tracker, overwrite=True).state is JobState.SUCCEEDED
    assert sorted(os.listdir(served.folder / "out")) == ["_SUCCESS", "part-00000"]
    assert_tidy(served, "out")


def test_an_output_that_appears_meanwhile_is_left_alone(served):
    tracker, job = HandTracker(served), served.submit()
    (served.folder / "out").mkdir()
    tracker.finish_all()
    status = served.client.status(job, wait_s=30)
    assert status.state is JobState.FAILED and "already exists" in status.error
    assert os.listdir(served.folder / "out") == []
    assert_tidy(served, "out")


@pytest.mark.parametrize("lost", ["part", "attempt", "work"])
def test_a_task_whose_files_were_deleted_runs_again(served, lost):
    tracker, job = HandTracker(served, reducers=2), served.submit()
    tracker.finish(first := tracker.run_until(Kind.REDUCE))
    wait_until(lambda: served.daemon.service.cluster.jobs[job].staged_version)
    folder = Path(first.attempt_output)
    path = {"part": next(folder.iterdir()), "attempt": folder, "work": folder.parent}[lost]
    LocalFileSystem().delete(str(path))
    status = finish(served, tracker, job)
    assert status.state is JobState.SUCCEEDED and "deleted or moved" in status.warnings[0]
    tries = {part.name: part.read_text()[-1] for part in served.folder.glob("out/part-*")}
    assert tries == {f"part-{n:05}": "1" if n == first.index else "0" for n in range(2)}
    assert_tidy(served, "out")


def test_a_job_that_keeps_losing_files_fails_and_names_one(served):
    class Careless(HandTracker):
        def finish(self, assignment, **fields):
            super().finish(assignment, **fields)
            shutil.rmtree(assignment.attempt_output, ignore_errors=True)

    status = finish(served, Careless(served), served.submit())
    assert status.state is JobState.FAILED and status.error.startswith("The file part-00000 of")
    assert_tidy(served)


def test_a_killed_job_leaves_nothing(served):
    tracker, job = HandTracker(served, reducers=2), served.submit()
    tracker.finish(tracker.run_until(Kind.REDUCE))
    killer = threading.Thread(target=served.client.kill, args=[job])
    killer.start()
    wait_until(lambda: tracker.beat() and not killer.is_alive())
    assert served.client.status(job).state is JobState.KILLED
    assert_tidy(served)


def test_files_of_an_attempt_that_outlives_its_job_are_swept(served):
    tracker, job = HandTracker(served), served.submit()
    reduce = tracker.run_until(Kind.REDUCE)
    assert served.client.kill(job).state is JobState.KILLED  # The tracker is silent meanwhile.
    tracker.finish(reduce)
    tracker.beat()
    wait_until(lambda: os.listdir(served.folder) == ["jobtracker"])


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("call", ["gather", "create", "publish", "delete"])
def test_a_restart_after_any_step_of_the_commit_finishes_it(served, monkeypatch, call, overwrite):
    tracker = HandTracker(served, reducers=2)
    if overwrite:
        run(served, tracker)
    real = getattr(LocalFileSystem, call)

    def die_after(*args):
        if writer := real(*args):
            writer.close()
        raise RuntimeError("killed")

    with monkeypatch.context() as patch:
        job = served.submit(overwrite=overwrite)
        tracker.run_until(Kind.REDUCE)
        patch.setattr(LocalFileSystem, call, die_after)
        for assignment in list(tracker.running.values()):
            tracker.finish(assignment)
        tracker.rpc.patience_s = 0
        with pytest.raises(Unavailable):
            while True:
                tracker.finish_all()
        assert served.thread.ended.exception(timeout=30)
    served.start()
    assert served.patient_client.status(job, wait_s=30).state is JobState.SUCCEEDED
    assert sorted(os.listdir(served.folder / "out")) == ["_SUCCESS", "part-00000", "part-00001"]
    assert job.removeprefix("job") in (served.folder / "out/part-00000").read_text()
    assert_tidy(served, "out")


def test_the_commit_waits_for_the_file_system_and_says_so(served, monkeypatch):
    def refuse(*args):
        raise Unavailable("The NameNode is in safe mode.")

    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "gather", refuse)
        job = served.submit()
        HandTracker(served).finish_all()
        wait_until(lambda: served.client.status(job).waiting_for == "The NameNode is in safe mode.")
    assert served.client.status(job, wait_s=30).state is JobState.SUCCEEDED


@pytest.mark.parametrize("is_renamed", [False, True])
def test_an_error_in_publishing_is_reported_only_if_there_is_no_output(served, is_renamed):
    class Failing(LocalFileSystem):
        def publish(self, *args):
            if is_renamed:
                super().publish(*args)
            raise StorageError("The disk failed.") if is_renamed else DiskFull("It is full.")

    request, fs = served.request(), Failing()
    version = committer.carry_out(fs, Prepare("job_1_0001", request)).staged_version
    fs.create(attempt_folder(request.output, "job_1_0001", "winner") + "/part-00000").close()
    winners = {"winner": Outcome(manifest=Manifest(files={"part-00000": 0})).pack()}
    done = committer.carry_out(fs, Publish("job_1_0001", request, version, winners))
    assert (done.error is None) == os.path.exists(request.output) == is_renamed


def test_a_killed_job_ends_though_the_file_system_is_down_and_is_swept_later(served, monkeypatch):
    def refuse(*args):
        raise Unavailable("The NameNode is down.")

    monkeypatch.setattr(service, "RETRY_STEP_S", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "make_folders", refuse)
        patch.setattr(LocalFileSystem, "delete", refuse)
        job = served.submit()
        HandTracker(served).finish_all()
        status = served.client.kill(job)
    assert status.state is JobState.KILLED and "The NameNode is down." in status.warnings[0]
    served.hurry_janitor()
    wait_until(lambda: os.listdir(served.folder) == ["jobtracker"])


def test_a_lease_that_a_dead_jobtracker_holds_does_not_stop_the_commit(tmp_path):
    writers = []

    class Dying(StoreFileSystem):
        def create(self, path):
            writers.append(super().create(path))
            raise RuntimeError("killed")

    request = JobRequest(request_id="1", package="/package", inputs=[], output="/out", user="ada")
    with MiniCluster(tmp_path, nodes=1) as store:
        fs = StoreFileSystem(store.client())
        version = committer.carry_out(fs, Prepare("job_1_0001", request)).staged_version
        publish = Publish("job_1_0001", request, version, {})
        with pytest.raises(RuntimeError):
            committer.carry_out(Dying(store.client()), publish)
        for _ in range(2):
            assert committer.carry_out(fs, publish).error is None
        assert [file.name for file in fs.children("/out")] == ["_SUCCESS"]
        writers[0].abort()
