"""A winner whose files must not be published has its task run again."""

import pytest

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core import attempts, events
from tests.jobtracker.rig import Rig


def run_again(rig, job, kind, index):
    task = rig.cluster.jobs[job].stages[kind].tasks[index]
    attempts.run_again(rig.cluster, task, "Its files are unfit.")
    rig.handle(events.Tick())


@pytest.mark.parametrize(("kind", "reducers"), [(Kind.MAP, 0), (Kind.MAP, 2), (Kind.REDUCE, 2)])
def test_a_job_waits_for_a_task_that_runs_again_even_after_a_restart(kind, reducers):
    rig = Rig(nodes=2)
    job = rig.submit(maps=2, reducers=reducers)
    if reducers:
        rig.finish_all(Kind.MAP)
    rig.finish(rig.running()[0])
    last = rig.only()
    run_again(rig, job, kind, 0)
    rig.restart()
    rig.finish(last)
    assert (rig.only().kind, rig.only().index, rig.status(job).state) == (kind, 0, "RUNNING")
    rig.finish_all()
    status = rig.status(job)
    assert (status.state, status.counters[kind.value]) == ("SUCCEEDED", 2)
    assert rig.attempts(job, kind)[0].failure.message == "Its files are unfit."


def report_loss(rig, job, index):
    lost = list(rig.steps[-1].winners)[index]
    rig.handle(events.StepDone(job, error="A file was deleted", reruns=[lost]))


def test_reduces_start_again_if_a_map_that_lost_its_files_gives_them_other_output():
    rig = Rig(nodes=1)
    rig.held_step = events.Publish
    job = rig.submit(maps=1, reducers=1)
    rig.finish_all()
    report_loss(rig, job, 0)
    rig.finish(rig.only(Kind.MAP), checksum=7)
    rig.finish(rig.only(Kind.REDUCE))
    assert [winner[-10:] for winner in rig.steps[-1].winners] == ["m_000000_1", "r_000000_1"]


def test_a_kill_that_came_during_a_commit_that_published_nothing_is_obeyed():
    rig = Rig(nodes=1)
    rig.held_step = events.Publish
    job = rig.submit()
    rig.finish_all()
    rig.handle(events.KillJob(job))
    report_loss(rig, job, 0)
    assert rig.status(job).state == "KILLED"
