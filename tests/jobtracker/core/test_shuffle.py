"""Map output that is gone, damaged, unreachable or different the second time."""

import pytest

from howdah_common.errors import Conflict
from howdah_engine.protocol.messages import Columns, Kind
from howdah_jobtracker.core import events, shuffle
from howdah_jobtracker.protocol import FetchProblem
from tests.jobtracker.invariants import story
from tests.jobtracker.rig import Rig


def mappers_and_reducers(mappers=1, reducers=1, **conf):
    """Nodes that only map, and nodes that only reduce."""
    rig = Rig({"mapreduce.reduce.speculative": "false", **conf})
    for number in range(mappers):
        rig.add_node(f"mapper{number}", reduce_slots=0)
    for number in range(reducers):
        rig.add_node(f"reducer{number}", map_slots=0)
    return rig


def offered(rig, reduce, cursor=""):
    return [attempt_id for _, attempt_id, _ in rig.finished_maps(reduce, cursor).maps]


def test_reducers_hear_of_each_map_once_and_of_all_again_after_a_restart(monkeypatch):
    monkeypatch.setattr(shuffle, "MAX_MAPS_PER_REPLY", 2)
    rig = mappers_and_reducers()
    rig.submit(maps=3, reducers=1)
    rig.finish_all(Kind.MAP)
    reduce = rig.only()
    first = rig.finished_maps(reduce)
    second = rig.finished_maps(reduce, first.cursor)
    assert [(index, url) for index, _, url in first.maps + second.maps] == [
        (index, "http://mapper0") for index in range(3)
    ]
    assert offered(rig, reduce, second.cursor) == []
    rig.restart()
    assert offered(rig, reduce, second.cursor) == [each for _, each, _ in first.maps]
    rig.handle(events.StopAttempt(reduce.attempt_id, as_failed=False))
    with pytest.raises(Conflict):
        rig.finished_maps(reduce)


def test_one_report_of_damage_runs_the_map_again_and_spares_the_reducer():
    rig = mappers_and_reducers(mappers=2)
    job = rig.submit(reducers=1)
    first = rig.only()
    rig.finish(first, checksum=7)
    reduce = rig.only()
    cursor = rig.finished_maps(reduce).cursor
    for _ in range(2):
        rig.complain(reduce, FetchProblem.DAMAGED, first.attempt_id, "nonsense")
    second = rig.only(Kind.MAP)
    assert rig.node_of(second) is not rig.node_of(first) and offered(rig, reduce) == []
    rig.finish(second, checksum=7)
    rig.complain(reduce, FetchProblem.DAMAGED, first.attempt_id)
    assert offered(rig, reduce, cursor) == [second.attempt_id]
    rig.finish(reduce)
    assert rig.states(job, Kind.MAP) == ["KILLED", "SUCCEEDED"]
    assert rig.states(job, Kind.REDUCE) == ["SUCCEEDED"]
    assert (rig.status(job).counters["map"], rig.status(job).counters["FAILED_SHUFFLE"]) == (1, 3)


def test_output_that_is_always_damaged_ends_the_job():
    rig = mappers_and_reducers()
    job = rig.submit(reducers=1)
    while running := rig.running(Kind.MAP):
        rig.finish(running[0])
        rig.complain(rig.only(), FetchProblem.DAMAGED, running[0].attempt_id)
    assert "map 0 (in:0)" in rig.status(job).error and "damaged" in rig.status(job).error


@pytest.mark.parametrize("restarts", [False, True])
def test_lost_output_is_made_again_only_once_a_reducer_needs_it(restarts):
    rig = mappers_and_reducers()
    job = rig.submit(reducers=1)
    rig.finish(rig.only())
    reduce = rig.only()
    rig.report(reduce, phase="reduce")
    rig.nodes["mapper0"].restart()
    if restarts:
        rig.restart()
    assert rig.running() == [reduce]
    rig.fail(reduce)
    assert rig.only().kind is Kind.MAP  # The reduce waits for it, and holds no slot meanwhile.
    rig.finish(rig.only())
    rig.finish(rig.only())
    assert (rig.status(job).state, rig.status(job).counters["map"]) == ("SUCCEEDED", 1)


def test_a_job_does_not_wait_for_a_map_that_no_reducer_needed_after_all():
    rig = mappers_and_reducers()
    job = rig.submit(reducers=1)
    rig.finish(rig.only())
    rig.nodes["mapper0"].restart()
    rig.finish(rig.only(Kind.REDUCE))
    status = rig.status(job)
    assert (status.state, status.maps_done, status.counters["map"]) == ("SUCCEEDED", 1, 1)
    assert rig.states(job, Kind.MAP) == ["SUCCEEDED", "KILLED"]


@pytest.mark.parametrize(("checksum", "reduces"), [(1, 2), (2, 4)])
def test_every_reducer_runs_again_if_a_maps_second_output_differs(checksum, reduces):
    rig = mappers_and_reducers(reducers=2)
    job = rig.submit(reducers=2)
    rig.finish(rig.only(), checksum=1)
    rig.finish(rig.running()[0], columns={"": Columns(written=b"1", needed=b"")})
    rig.nodes["mapper0"].restart()
    rig.restart()
    rig.finish(rig.only(Kind.MAP), checksum=checksum)
    for reduce in rig.running():
        rig.finish(reduce, columns={"": Columns(written=b"%d" % checksum, needed=b"")})
    status = rig.status(job)
    assert (status.state, status.counters["reduce"]) == ("SUCCEEDED", 2)
    assert status.counters["TOTAL_LAUNCHED_REDUCES"] == reduces


def test_a_map_that_keeps_differing_fails_the_job_by_name():
    rig = mappers_and_reducers()
    job = rig.submit(reducers=1)
    for checksum in range(4):
        rig.finish(rig.only(Kind.MAP), checksum=checksum)
        rig.nodes["mapper0"].restart()
    assert "map 0 (in:0)" in rig.status(job).error


def run_with_cuts(rig, job, can_reach):
    """Reducers finish once they have had every map, and complain each second until then."""
    fetched = {}
    for second in range(60):
        rig.finish_all(Kind.MAP)
        for reduce in rig.running(Kind.REDUCE):
            if reduce not in rig.running():
                continue
            have, here = fetched.setdefault(reduce.attempt_id, set()), rig.node_of(reduce).name
            maps = rig.finished_maps(reduce).maps
            nodes = {index: url.removeprefix("http://") for index, _, url in maps}
            have.update(i for i, node in nodes.items() if node == here or can_reach(here, node))
            if len(have) == reduce.maps:
                rig.finish(reduce)
            else:
                missing = [attempt_id for index, attempt_id, _ in maps if index not in have]
                rig.complain(reduce, FetchProblem.UNREACHABLE, *missing)
        if rig.status(job).state.has_ended:
            return second
        rig.advance(1)
    raise AssertionError(story(rig.cluster, job))


@pytest.mark.parametrize("nodes", [2, 3, 5])
@pytest.mark.parametrize(
    "can_reach",
    [
        lambda here, there: {here, there} != {"node1", "node2"},
        lambda here, there: "node1" not in (here, there),
        lambda here, there: here != "node1",
        lambda here, there: there != "node2",
    ],
    ids=["a pair", "one node", "from one node", "to one node"],
)
def test_a_job_gets_round_nodes_that_cannot_reach_each_other(nodes, can_reach):
    rig = Rig(nodes=nodes)
    job = rig.submit(maps=nodes, reducers=nodes)
    assert run_with_cuts(rig, job, can_reach) < 30
    assert (rig.status(job).state, rig.status(job).counters["map"]) == ("SUCCEEDED", nodes)


def test_a_job_whose_maps_can_never_be_reached_fails_and_names_both_nodes():
    rig = mappers_and_reducers()
    job = rig.submit(reducers=1)
    run_with_cuts(rig, job, lambda here, there: False)
    assert "reducer0 cannot fetch map output from mapper0" in rig.status(job).error


def test_a_source_that_is_only_paused_is_not_taken_to_be_cut_off():
    rig = mappers_and_reducers()
    job = rig.submit(reducers=1)
    first = rig.only()
    rig.finish(first)
    reduce, source = rig.only(), rig.nodes["mapper0"]
    source.is_silent = True
    for _ in range(6):
        rig.complain(reduce, FetchProblem.UNREACHABLE, first.attempt_id)
        rig.advance(1)
    source.wake()
    rig.finish(reduce)
    assert rig.states(job, Kind.MAP) == ["SUCCEEDED"]
