"""A map's last record may run on into the next split."""

import pytest

from howdah_engine.protocol.messages import Cause, Kind
from tests.jobtracker.rig import Rig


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
