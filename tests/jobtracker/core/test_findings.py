import pytest

from howdah_engine.protocol.messages import Combining, HotKey, Kind, Split
from tests.cluster.rig import NO_BACKUPS
from tests.jobtracker.rig import TICK_S, Rig


def split(label="in", size_bytes=100, **fields):
    return Split(label=label, size_bytes=size_bytes, data=b"", **fields)


def findings(
    maps, reducers=0, seconds=lambda *_: 1, outcome=lambda _: {}, nodes=2, combining=None, **facts
):
    """Run a job in which each attempt works for `seconds(assignment, node)`."""
    rig = Rig(NO_BACKUPS | {"mapreduce.job.reduce.slowstart.completedmaps": 1}, nodes, **facts)
    job, ends = rig.submit(maps, reducers, combining=combining), {}
    while running := rig.running():
        for attempt in running:
            node = rig.node_of(attempt).name
            if ends.setdefault(attempt.attempt_id, rig.now + seconds(attempt, node)) <= rig.now:
                rig.finish(attempt, **outcome(attempt))
        rig.advance(TICK_S)
    assert rig.status(job).state == "SUCCEEDED"
    return rig.status(job).findings


def hot_reduce(attempt):
    if attempt.kind is Kind.MAP:
        return {}
    hot_key = HotKey(key="'the'", records=8000 if attempt.index == 0 else 10)
    records = 8500 if attempt.index == 0 else 500
    return {"hot_key": hot_key, "counters": {"REDUCE_INPUT_RECORDS": records}}


def test_a_healthy_job_has_none():
    counters = {"TASK_MILLISECONDS": 1000, "USER_CODE_MILLISECONDS": 600, "SPILLS": 1}
    assert findings(16, 2, outcome=lambda _: {"counters": counters}) == []


def test_a_quick_job_has_none():
    assert findings([split(unsplittable=True)], 1, lambda *_: 0.5, hot_reduce) == []


def test_a_hot_key_is_named_only_if_it_cost_time():
    def seconds(attempt, _):
        return 9 if (attempt.kind, attempt.index) == ("reduce", 0) else 1

    [found] = findings(2, 4, seconds, hot_reduce)
    assert "The key 'the' is hot: it has 8,000 records, 80% of all" in found
    assert "against 1.1 s for a typical one" in found
    assert findings(2, 4, outcome=hot_reduce) == []
    combined = findings(2, 4, seconds, hot_reduce, combining=Combining(folds=[("count", [])]))
    assert "is hot" not in "".join(combined)


def test_a_slow_node_is_named():
    [found] = findings(24, seconds=lambda _, node: 4 if node == "node2" else 1, nodes=3)
    assert found.startswith("node2 is slow: its 3 maps took")


def test_a_node_whose_maps_all_lose_to_backups_is_named():
    rig = Rig(nodes=2)
    job = rig.submit(maps=2)
    slow, quick = rig.running()
    rig.advance(1)
    rig.finish(quick)
    while not (backups := [attempt for attempt in rig.running() if attempt != slow]):
        rig.advance(TICK_S)
    rig.advance(1)
    node = rig.node_of(slow).name
    rig.finish(*backups)
    [found] = rig.status(job).findings
    assert found.startswith(f"{node} is slow: 1 of its maps lost to a backup")


def test_a_node_that_only_had_larger_splits_is_not_slow():
    splits = [split(size_bytes=400, nodes=["node2"])] * 2 + [split(nodes=["node1"])] * 8
    assert findings(splits, seconds=lambda attempt, _: attempt.split.size_bytes / 100) == []


def test_a_file_that_cannot_be_split_is_named():
    splits = [split(f"/big.gz:0+{3 << 30}", 3 << 30, unsplittable=True), split(), split()]
    [found] = findings(splits, seconds=lambda attempt, _: 8 if attempt.index == 0 else 1)
    assert found.startswith("/big.gz cannot be split, so one map read all 3.0 GiB")


def test_too_few_tasks_for_the_slots():
    [found] = findings(2, seconds=lambda *_: 4, map_slots=4)
    assert "the cluster has 8 map slots, and the job had only 2 maps" in found


def test_repeated_spills():
    [found] = findings(12, outcome=lambda _: {"counters": {"SPILLS": 5, "EXTRA_MERGES": 1}})
    assert "each map spilled about 5 times, and 12 of the merges" in found


def test_time_in_the_jobs_own_code():
    counters = {"TASK_MILLISECONDS": 1000, "USER_CODE_MILLISECONDS": 930}
    [found] = findings(12, outcome=lambda _: {"counters": counters})
    assert found.startswith("93% of the tasks' time went to the job's own code (11.2 s of 12.0 s)")


def test_a_late_start():
    rig = Rig()
    job = rig.submit()
    rig.advance(8)
    rig.add_node("node1")
    rig.finish_all()
    [found] = rig.status(job).findings
    assert found.startswith("The job waited 8.0 s for its first slot")


def test_a_hot_key_with_less_than_a_reduces_share_is_named_with_its_attempt():
    def outcome(keys):
        def of(attempt):
            records, most = (4750, 3000) if attempt.index == 0 else (1750, 5)
            counters = {"REDUCE_INPUT_RECORDS": records, "REDUCE_INPUT_GROUPS": keys}
            facts = {"hot_key": HotKey(key="'the'", records=most), "counters": counters}
            return facts if attempt.kind is Kind.REDUCE else {}

        return of

    def seconds(attempt, _):
        return 9 if (attempt.kind, attempt.index) == ("reduce", 0) else 3

    [found] = findings(4, 4, seconds, outcome(keys=500))
    assert "30% of all" in found and found.endswith("_r_000000_0.")
    assert "is hot" not in "".join(findings(4, 4, seconds, outcome(keys=2)))


@pytest.mark.parametrize(("hot_records", "needs_more"), [(3000, True), (9000, False)])
def test_more_reduces_are_advised_beside_a_hot_key_only_if_they_would_help(hot_records, needs_more):
    def outcome(attempt):
        counters = {"REDUCE_INPUT_RECORDS": 10_000, "REDUCE_INPUT_GROUPS": 500}
        facts = {"hot_key": HotKey(key="'the'", records=hot_records), "counters": counters}
        return facts if attempt.kind is Kind.REDUCE else {}

    said = "".join(
        findings(8, 1, lambda a, _: 20 if a.kind is Kind.REDUCE else 1, outcome, nodes=4)
    )
    assert "is hot" in said and ("--reducers" in said) == needs_more


def test_time_lost_with_a_tracker_is_not_blamed_on_the_jobs_code():
    rig = Rig(NO_BACKUPS, nodes=1)
    job = rig.submit(maps=1)
    [lost] = rig.running()
    rig.advance(25)
    rig.node_of(lost).restart()
    [again] = rig.running()
    rig.advance(6)
    rig.finish(again, counters={"TASK_MILLISECONDS": 6000, "USER_CODE_MILLISECONDS": 5900})
    [found] = rig.status(job).findings
    assert found.startswith("The job lost 25.0 s when map 0 had to run again. Its TaskTracker")
    assert found.endswith(f"restarted. See {lost.attempt_id}.")


def test_many_tiny_maps_call_for_larger_splits_and_not_for_a_larger_buffer():
    def outcome(attempt):
        return {"counters": {"EXTRA_MERGES": 4}} if attempt.kind is Kind.REDUCE else {}

    found = findings(1200, 1, lambda *_: 0.3, outcome, map_slots=20)
    assert found[0].startswith("Too many maps: the job had 1,200")
    assert "the output of 1,200 maps" in found[1] and "io.sort.factor" in found[1]
    assert all("Raise --split-size" in text and "io.sort.mb" not in text for text in found)
