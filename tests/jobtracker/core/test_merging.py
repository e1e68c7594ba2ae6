"""What the core does when winners' columns differ."""

import itertools

from howdah_common.messages import pack
from howdah_engine.protocol.messages import Columns, Kind
from tests.jobtracker.rig import Rig


def columns(names, is_merged=False):
    return {"": Columns(written=names.encode(), needed=names.encode(), is_merged=is_merged)}


def given(assignment):
    return [each.written.decode() for each in assignment.merge.columns[""]]


def finish_with(rig, kind, *names):
    while first := [each for each in rig.running(kind) if not each.merge]:
        rig.finish(first[-1], columns=columns(names[first[-1].index]))


def test_tasks_that_agree_run_once():
    rig = Rig(nodes=3)
    job = rig.submit(maps=3)
    finish_with(rig, Kind.MAP, "ab", "ab", "ab")
    assert rig.status(job).state == "SUCCEEDED" and rig.states(job, Kind.MAP) == ["SUCCEEDED"] * 3


def test_one_task_merges_and_only_those_that_differ_follow_also_across_restarts():
    rig = Rig(nodes=4)
    job = rig.submit(maps=4)
    finish_with(rig, Kind.MAP, "ab", "abc", "c", "ab")
    rig.restart()
    first = rig.only()
    assert (first.index, given(first)) == (2, ["ab", "abc", "c"])
    assert first.merge.outcome.columns == columns("c")
    rig.fail(first)
    assert rig.only().merge == first.merge
    rig.finish(rig.only(), columns=columns("abc", is_merged=True))
    rig.restart()
    assert [(each.index, given(each)) for each in rig.running()] == [(0, ["abc"]), (3, ["abc"])]
    for each in rig.running():
        rig.finish(each, columns=columns("abc", is_merged=True))
    status = rig.status(job)
    assert (status.state, status.counters["map"]) == ("SUCCEEDED", 4)


def test_a_map_that_feeds_reduces_runs_again_and_its_new_output_voids_their_files():
    rig = Rig(nodes=2)
    job = rig.submit(maps=1, reducers=2)
    rig.finish(rig.only(Kind.MAP), checksum=1, columns=columns("ab"))
    finish_with(rig, Kind.REDUCE, "c", "abc")
    rig.finish(rig.only(Kind.REDUCE), columns=columns("abc", is_merged=True))
    assert rig.only().kind is Kind.MAP and rig.only().merge.outcome is None
    rig.finish(rig.only(), checksum=2, columns=columns("abc", is_merged=True))
    assert [each.merge for each in rig.running(Kind.REDUCE)] == [None, None]
    finish_with(rig, Kind.REDUCE, "abc", "abc")
    assert rig.status(job).state == "SUCCEEDED"


def test_columns_that_never_settle_fail_the_job():
    rig = Rig(nodes=2)
    job = rig.submit(maps=2)
    for number in itertools.takewhile(lambda _: rig.running(), range(100)):
        attempt = rig.running()[0]
        rig.finish(attempt, columns=columns(str(number), is_merged=bool(attempt.merge)))
    assert "differed each time" in rig.status(job).error


def test_a_winner_that_told_its_columns_to_the_first_version_runs_again():
    rig = Rig(nodes=3)
    job = rig.submit(maps=3)
    for each in rig.running()[:2]:
        rig.finish(each)
    old = pack({"claims": {"The type of column 'n'": "int64"}})
    with rig.store.connection as database:
        database.execute("UPDATE attempts SET outcome = ? WHERE kind = 'map' AND task = 0", [old])
    rig.restart()
    rig.advance(1)
    assert [each.index for each in rig.running(job=job)] == [0, 2]
