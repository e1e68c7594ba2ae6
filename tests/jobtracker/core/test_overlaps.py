"""A map's last record may run on into the next split."""

import pytest

from howdah_engine.protocol.messages import Cause, Kind, Split
from tests.jobtracker.rig import Rig, failure


@pytest.mark.parametrize("reducers", [0, 1])
@pytest.mark.parametrize("has_finished", [False, True])
def test_the_next_map_runs_again_without_the_overlap(reducers, has_finished):
    rig = Rig(nodes=3)
    job = rig.submit(maps=3, reducers=reducers)
    first, second, third = rig.running(Kind.MAP)
    rig.finish(third)
    if has_finished:
        rig.finish(second, checksum=1)
    rig.finish(first, overrun_bytes=130)
    rig.restart()
    rig.advance(1)
    again = rig.only(Kind.MAP)
    assert (again.index, again.overlap_bytes) == (1, 130)
    rig.finish(again, checksum=2, overrun_bytes=30)
    assert (rig.only(Kind.MAP).index, rig.only(Kind.MAP).overlap_bytes) == (2, 30)
    rig.finish_all()
    assert rig.status(job).state == "SUCCEEDED" and rig.status(job).counters["map"] == 3


def test_a_map_that_finds_its_own_overlap_has_not_failed():
    rig = Rig(nodes=2)
    job = rig.submit(maps=2)
    first, second = rig.running(Kind.MAP)
    rig.fail(second, Cause.KILLED, overlap_bytes=7)
    _, again = rig.running(Kind.MAP)
    assert (again.overlap_bytes, again.careful) == (7, False)
    rig.finish(again)
    rig.finish(first, overrun_bytes=7)
    assert rig.status(job).state == "SUCCEEDED"


def test_no_reduce_goes_on_with_the_pairs_of_a_map_that_started_wrong():
    rig = Rig(nodes=2)
    rig.submit(maps=2, reducers=1)
    first, second = rig.running(Kind.MAP)
    rig.finish(second)
    reduce = rig.only(Kind.REDUCE)
    rig.finish(first, overrun_bytes=7)
    assert reduce.attempt_id not in [each.attempt_id for each in rig.running()]


@pytest.mark.parametrize("reducers", [0, 1])
@pytest.mark.parametrize(("overrun_bytes", "state"), [(0, "FAILED"), (7, "SUCCEEDED")])
def test_skips_count_against_the_limit_once_their_maps_start_is_sure(
    reducers, overrun_bytes, state
):
    rig = Rig(nodes=3)
    splits = [Split(label="in", size_bytes=9, data=b"", is_guessed=n > 0) for n in range(3)]
    job = rig.submit(splits, reducers, skip_bad_records=3)
    first, *others = rig.running(Kind.MAP)
    for other in others:
        rig.finish(other, skipped=2, last_skipped=failure(at=1))
    rig.restart()
    rig.advance(1)
    assert rig.status(job).state == "RUNNING"
    rig.finish(first, overrun_bytes=overrun_bytes)
    rig.finish_all()
    assert rig.status(job).state == state
