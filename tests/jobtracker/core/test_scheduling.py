"""Slots, locality, slow start, and the schedulers."""

import random
import re
from collections import Counter
from pathlib import Path

import pytest

from howdah_common.errors import UsageError
from howdah_engine.protocol.messages import Kind, Split
from howdah_jobtracker.core import events
from howdah_jobtracker.resources import Priority
from tests.jobtracker.rig import Rig

FIFO = {"mapreduce.jobtracker.taskscheduler": "fifo"}
MANUAL = Path(__file__).parents[3] / "docs/scheduling.md"


def test_a_healthy_job_runs_each_task_once_with_no_tick_and_within_the_slots():
    rig = Rig(nodes=3, map_slots=2, reduce_slots=1)
    job = rig.submit(maps=10, reducers=5)
    most = Counter()
    while running := rig.running():
        most |= Counter(assignment.kind for assignment in running)
        rig.finish(running[0])
    assert most == {Kind.MAP: 6, Kind.REDUCE: 3}
    assert [attempt.state for attempt in rig.attempts(job)] == ["SUCCEEDED"] * 16
    assert {(a.kind, a.slot) for a in rig.attempts(job)[1:]} == {
        ("map", 0),
        ("map", 1),
        ("reduce", 0),
    }


def test_a_small_job_is_spread_over_the_nodes():
    rig = Rig(nodes=3, map_slots=4, reduce_slots=4)
    rig.submit(maps=1, reducers=3)
    rig.finish(rig.only())
    assert len(set(map(rig.node_of, rig.running()))) == 3


def test_the_largest_split_goes_first():
    rig = Rig(nodes=1)
    rig.submit([Split(label="", size_bytes=size, data=b"") for size in (5, 9, 5)])
    rig.finish_all()
    assert [a.index for a in rig.nodes["node1"].started[1:]] == [1, 0, 2]


@pytest.mark.parametrize("seed", range(8))
def test_nine_maps_in_ten_are_node_local_on_three_nodes_with_two_replicas(seed):
    chance = random.Random(seed)
    rig = Rig(nodes=3)
    job = rig.submit([chance.sample(sorted(rig.nodes), 2) for _ in range(40)])
    ends = {}
    while running := rig.running():
        for assignment in running:
            if rig.now >= ends.setdefault(assignment.attempt_id, rig.now + chance.uniform(0.3, 1)):
                rig.finish(assignment)
        rig.advance(0.125)
    assert rig.status(job).counters["DATA_LOCAL_MAPS"] >= 36


def test_a_map_waits_for_its_node_then_its_rack_then_runs_anywhere():
    rig = Rig()
    for name, rack in [("far", "/b"), ("near", "/a"), ("holder", "/a")]:
        rig.add_node(name, rack=rack)
    job = rig.submit([["holder"]] * 5)
    started = []
    for _ in range(3):
        started.append([attempt.locality for attempt in rig.attempts(job, Kind.MAP)])
        rig.advance(1)
    assert started == [["node"], ["node", "rack"], ["node", "rack", "remote"]]


def test_a_node_that_holds_nothing_is_not_left_idle_while_others_find_local_maps():
    rig = Rig(nodes=2)
    job = rig.submit([["node1"]] * 40)
    for _ in range(12):
        rig.advance(0.25)
        for assignment in rig.running():
            rig.finish(assignment)
    assert sum(attempt.node == "node2" for attempt in rig.attempts(job, Kind.MAP)) >= 8


def test_a_map_whose_nodes_are_dead_does_not_wait():
    rig = Rig(nodes=1)
    job = rig.submit([["gone"]])
    assert [attempt.locality for attempt in rig.attempts(job, Kind.MAP)] == ["remote"]


@pytest.mark.parametrize(("is_embedded", "nodes"), [(False, []), (True, ["node1"])])
def test_splits_with_no_place_start_at_once_and_count_as_neither_local_nor_remote(
    is_embedded, nodes
):
    rig = Rig(nodes=2, is_embedded=is_embedded)
    job = rig.submit([nodes] * 2)
    assert [attempt.locality for attempt in rig.attempts(job, Kind.MAP)] == [None, None]


def test_a_job_says_which_tracker_it_lacks_and_starts_when_one_joins():
    rig = Rig()
    job = rig.submit(reducers=1, python="3.12")
    rig.advance(1)
    assert "No TaskTracker is alive" in rig.status(job).waiting_for
    rig.add_node("old")
    assert "No TaskTracker runs Python 3.12" in rig.status(job).waiting_for
    rig.add_node("mapper", python="3.12", reduce_slots=0)
    assert rig.status(job).waiting_for is None
    rig.finish(rig.only())
    rig.advance(1)
    assert "No TaskTracker has a reduce slot" in rig.status(job).waiting_for
    rig.add_node("reducer", python="3.12")
    rig.finish(rig.only())
    assert rig.status(job).state == "SUCCEEDED" and not rig.nodes["old"].started


@pytest.mark.parametrize(("share", "maps_first"), [("0", 0), ("0.05", 1), ("0.5", 5), ("1", 10)])
def test_reduces_start_once_their_share_of_maps_is_done(share, maps_first):
    rig = Rig(nodes=1)
    job = rig.submit(10, 1, conf={"mapred.reduce.slowstart.completed.maps": share})
    while not rig.running(Kind.REDUCE):
        rig.finish(rig.only())
    assert rig.status(job).maps_done == maps_first


def test_lost_maps_go_first_while_reducers_hold_every_reduce_slot():
    rig = Rig({"mapreduce.map.speculative": "false"}, nodes=1)
    rig.add_node("mapper", reduce_slots=0)
    rig.submit(maps=9, reducers=4)
    [lost] = rig.nodes["mapper"].running.values()
    rig.finish(lost)
    waiting = rig.only(Kind.REDUCE)
    rig.nodes["mapper"].restart()
    [again] = rig.nodes["mapper"].running.values()
    rig.advance(30)
    assert again.index == lost.index and rig.only(Kind.REDUCE) == waiting


def test_a_waiting_reducer_gives_way_to_a_job_whose_maps_are_done():
    rig = Rig(nodes=1, map_slots=2, reduce_slots=2)
    large = rig.submit(10, 2, conf={"mapreduce.reduce.maxattempts": "1"})
    small = rig.submit(1, 1)
    rig.finish(rig.running()[0])
    assert len(rig.running(Kind.REDUCE, large)) == 2
    rig.finish_all(job=small)
    assert rig.status(small).state == "SUCCEEDED"
    rig.finish_all()
    assert sorted(rig.states(large, Kind.REDUCE)) == ["KILLED", "SUCCEEDED", "SUCCEEDED"]


@pytest.mark.parametrize("user", ["ada", "bob"])
@pytest.mark.parametrize("nodes", [1, 3])
def test_a_small_job_behind_a_large_one_gets_the_first_free_slot(nodes, user):
    rig = Rig(nodes=nodes)
    rig.submit(maps=50)
    small = rig.submit([[f"node{nodes}"]], user=user)
    rig.advance(1)
    assert rig.status(small).waiting_for == "Waiting for a map slot."
    rig.finish(next(iter(rig.nodes["node1"].running.values())))
    rig.finish(rig.only(job=small))
    assert rig.status(small).state == "SUCCEEDED"


def shares(conf, *jobs):
    """How twelve slots end up divided among jobs that each have more than enough maps."""
    rig = Rig(conf, nodes=1, map_slots=12)
    ids = [rig.submit(maps=80, **fields) for fields in jobs]
    for _ in range(3):
        for assignment in rig.running():
            rig.finish(assignment)
    return [len(rig.running(job=job)) for job in ids]


def priority(name):
    return {"conf": {"mapred.job.priority": name}}


ADA, BOB = {"user": "ada"}, {"user": "bob"}
ETL = {"own_conf": {"mapreduce.job.queuename": "etl"}}


@pytest.mark.parametrize(
    ("conf", "jobs", "expected"),
    [
        ({}, [ADA, ADA, BOB], [3, 3, 6]),
        ({"howdah.pool.bob.weight": "2"}, [ADA, BOB], [4, 8]),
        ({"howdah.pool.etl.min.maps": "10"}, [ADA, BOB, ETL], [1, 1, 10]),
        ({"howdah.pool.etl.min.maps": "2"}, [ADA, BOB, ETL], [4, 4, 4]),
        ({}, [ADA, priority("HIGH")], [4, 8]),
        (FIFO, [ADA, BOB], [12, 0]),
        (FIFO, [priority("LOW"), ADA, priority("HIGH")], [0, 0, 12]),
    ],
)
def test_slots_are_shared_as_the_scheduler_says(conf, jobs, expected):
    assert shares(conf, *jobs) == expected


def test_a_new_priority_counts_from_the_next_free_slot():
    rig = Rig(FIFO, nodes=1)
    _, second = rig.submit(maps=5), rig.submit(maps=5, own_conf={"mapreduce.job.priority": "LOW"})
    rig.handle(events.SetPriority(second, Priority.HIGH))
    rig.finish(rig.only())
    assert rig.only().job_id == second


def test_the_request_overrides_the_job_file_which_overrides_the_cluster():
    rig = Rig({"a": "cluster", "b": "cluster", "c": "cluster"}, nodes=1)
    rig.submit(own_conf={"b": "file", "c": "file"}, conf={"c": "request"})
    assert rig.only().conf == {"a": "cluster", "b": "file", "c": "request"}


def test_the_manuals_scheduler_works(tmp_path, monkeypatch):
    [source] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (tmp_path / "shortest.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    rig = Rig({"mapreduce.jobtracker.taskscheduler": "shortest:ShortestFirst"}, nodes=1)
    jobs = [rig.submit(maps=maps) for maps in (9, 6, 3)]
    order = []
    while rig.running():
        order.append(rig.only().job_id)
        rig.finish(rig.only())
    assert order == [jobs[0]] + [jobs[2]] * 3 + [jobs[1]] * 6 + [jobs[0]] * 8


@pytest.mark.parametrize(
    ("conf", "complaint"),
    [
        ({"mapreduce.jobtracker.taskscheduler": "lifo"}, "Cannot load the scheduler 'lifo'"),
        ({"mapreduce.jobtracker.taskscheduler": "json:loads"}, "is not a subclass"),
        ({"howdah.pool.etl.weight": "0"}, "howdah.pool.etl.weight=0"),
        ({"mapreduce.job.priority": "URGENT"}, "mapreduce.job.priority=URGENT"),
    ],
)
def test_a_bad_setting_stops_the_start(conf, complaint):
    with pytest.raises(UsageError, match=complaint):
        Rig(conf)
