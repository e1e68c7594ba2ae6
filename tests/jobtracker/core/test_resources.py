"""GPUs, and the limits on how many of a job's tasks run at once."""

from collections import Counter

import pytest

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.protocol import FetchProblem
from tests.jobtracker.rig import Rig

MAP_LIMIT, REDUCE_LIMIT = "mapreduce.job.running.map.limit", "mapreduce.job.running.reduce.limit"
ONE_GPU, TWO_GPUS = {"howdah.job.gpus": "1"}, {"howdah.job.gpus": "2"}


def most_at_once(rig, key):
    most = Counter()
    while running := rig.running():
        most |= Counter(map(key, running))
        rig.finish(running[0])
    return most


@pytest.mark.parametrize(("maps", "reduces", "most"), [(2, 1, (2, 1)), (0, -1, (6, 5))])
def test_a_job_runs_no_more_than_its_limits(maps, reduces, most):
    rig = Rig(nodes=3, map_slots=2, reduce_slots=2)
    job = rig.submit(10, 5, own_conf={MAP_LIMIT: str(maps), REDUCE_LIMIT: str(reduces)})
    found = most_at_once(rig, lambda assignment: assignment.kind)
    assert (found[Kind.MAP], found[Kind.REDUCE]) == most
    assert rig.status(job).state == "SUCCEEDED"


def test_a_limit_leaves_the_other_slots_to_other_jobs():
    rig = Rig(nodes=2, map_slots=2)
    limited, other = rig.submit(10, conf={MAP_LIMIT: "1"}), rig.submit(10)
    assert (len(rig.running(job=limited)), len(rig.running(job=other))) == (1, 3)


@pytest.mark.parametrize(("limit", "running"), [(1, 1), (2, 2)])
def test_a_backup_counts_against_the_limit(limit, running):
    rig = Rig(nodes=2)
    rig.submit(6, conf={MAP_LIMIT: str(limit)})
    for _ in range(5):
        rig.advance(0.25)
        rig.finish(rig.running()[0])
    rig.advance(10)
    assert len(rig.running()) == running


def test_jobs_share_the_gpus_and_leave_other_slots_to_jobs_that_need_none():
    rig = Rig(nodes=1, map_slots=4, reduce_slots=4)
    rig.add_node("gpu", map_slots=4, reduce_slots=4, gpus=2)
    jobs = [rig.submit(5, 3, own_conf=ONE_GPU) for _ in range(2)]
    rig.restart()
    plain = rig.submit(6)
    assert len(rig.running(job=plain)) == 6
    rig.finish_all(job=plain)
    assert most_at_once(rig, lambda assignment: rig.node_of(assignment).name) == {"gpu": 2}
    assert [rig.status(job).state for job in jobs] == ["SUCCEEDED"] * 2


def test_a_job_that_needs_two_gpus_gets_its_turn_among_tasks_that_need_one():
    rig = Rig(nodes=1, map_slots=4, gpus=2)
    small, large = rig.submit(50, own_conf=ONE_GPU), rig.submit(1, own_conf=TWO_GPUS)
    rig.advance(2)
    assert rig.status(large).waiting_for == "Waiting for a GPU."
    for assignment in rig.running(job=small):
        rig.finish(assignment)
    assert rig.only().job_id == large


def test_a_reduce_gives_its_gpu_to_a_map_that_must_run_again():
    rig = Rig(nodes=1, gpus=1)
    job = rig.submit(2, 1, conf=ONE_GPU)
    first = rig.only(Kind.MAP)
    rig.finish_all(Kind.MAP)
    rig.complain(rig.only(Kind.REDUCE), FetchProblem.DAMAGED, first.attempt_id)
    rig.advance(0.25)
    assert rig.only().kind is Kind.MAP
    rig.finish_all()
    assert rig.status(job).state == "SUCCEEDED"


def test_a_lasting_cluster_says_that_no_node_has_enough_and_goes_on_when_one_joins():
    rig = Rig(nodes=1, gpus=1)
    job = rig.submit(conf=TWO_GPUS)
    rig.advance(2)
    assert "needs 2 GPUs, and no TaskTracker has more than 1" in rig.status(job).waiting_for
    rig.add_node("large", gpus=2)
    rig.finish_all()
    assert rig.status(job).state == "SUCCEEDED"


def test_an_embedded_cluster_fails_a_job_that_no_node_can_run():
    rig = Rig(nodes=1, is_embedded=True)
    job = rig.submit(conf=ONE_GPU)
    rig.advance(2)
    assert rig.status(job).state == "FAILED"
    assert "needs 1 GPU, and no TaskTracker has any" in rig.status(job).error
