"""Why a job was slow, in plain sentences with the evidence.

A cause is named only if it cost a real part of the job's time, so a quick or a healthy job gets no
findings. The costliest come first. One that rests on an attempt ends with its id.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from howdah_common.durations import format_duration
from howdah_common.sizes import format_size
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Kind
from howdah_engine.protocol.settings import EngineSettings
from howdah_jobtracker.core.attempts import outcome_of
from howdah_jobtracker.core.model import Attempt, ClusterState, Job, Stage

QUICK_JOB_MS = 2000
# A cause matters if it cost both this long and this share of the job's time.
MIN_COST_MS = 1000
MIN_COST_SHARE = 0.2
# Spills and the job's own code are part of any job's work, so they are named only in a longer one.
LONG_JOB_MS = 5000
MANY_SPILLS_PER_MAP = 3
MOSTLY_USER_CODE = 0.8
SLOW_NODE_FACTOR = 2.0
# A key with less than a reduce's fair share is hot only if it stands out this much from the others.
HOT_SHARE = 0.1
HOT_FACTOR = 5
TINY_SPLIT_BYTES = 1 << 20
MANY_MAPS = 200
CLOCK_GRAIN_S = 0.002  # Attempts' times are stored in whole milliseconds.
# Medians come from at most this many tasks, since this runs on the loop that answers heartbeats.
MAPS_COMPARED = 10_000
REDUCES_COMPARED = 200


class Finding(NamedTuple):
    cost_ms: float
    text: str


def explain(cluster: ClusterState, job: Job) -> list[str]:
    elapsed_ms = (cluster.now - job.submitted_at) * 1000
    if elapsed_ms < QUICK_JOB_MS:
        return []
    maps, reduces = _winners(job.maps), _winners(job.reduces)
    hot_key, uncut = list(_hot_key(job, reduces)), list(_unsplittable(maps))
    least_ms = max(MIN_COST_MS, MIN_COST_SHARE * elapsed_ms)
    lost = [each for each in (*_rerun(job), *_absence(job)) if each.cost_ms >= least_ms]
    found = [*hot_key, *uncut, *lost, *_late_start(job), *_tiny_maps(cluster, job, maps)]
    if not lost:  # Attempts' times would blame a node for the wait.
        found += [*_slow_node(cluster, maps)] or [*_outrun_node(job)]
    if not uncut and job.maps.is_done:
        found += _idle_slots(cluster, Kind.MAP, maps, "Lower --split-size to make more.")
    if job.reduces.is_done:
        for idle in _idle_slots(cluster, Kind.REDUCE, reduces, "Ask for more with --reducers."):
            # More reduces would share out all but a hot key's time.
            found.append(idle._replace(cost_ms=idle.cost_ms - sum(k.cost_ms for k in hot_key)))
    texts = [text for cost_ms, text in sorted(found, reverse=True) if cost_ms >= least_ms]
    if elapsed_ms >= LONG_JOB_MS:
        texts += [*_spills(job), *([] if lost else _user_code(job))]
    return texts


def _winners(stage: Stage) -> list[Attempt]:
    return [task.winner for task in stage.tasks if task.winner]


def _thinned(attempts: list[Attempt], limit: int) -> list[Attempt]:
    return attempts[:: len(attempts) // limit + 1]


def _work_ms(attempt: Attempt) -> int:
    """The attempt's time, less any that it spent waiting for maps."""
    return outcome_of(attempt).counters.get(Counter.TASK_MILLISECONDS, attempt.elapsed_ms)


def _size(attempt: Attempt) -> int:
    return attempt.task.split.size_bytes if attempt.task.split else 0


def _hot_key(job: Job, reduces: list[Attempt]) -> Iterator[Finding]:
    if job.plan and job.plan.combining and job.plan.combining.folds:
        return  # The counts are of values that the maps have already combined.
    failed = [a for task, a in job.wasted.items() if task.kind is Kind.REDUCE and not task.winner]
    hottest = max(reduces + failed, key=lambda attempt: attempt.hot_key_records, default=None)
    if not (hottest and (hot := (outcome := outcome_of(hottest)).hot_key)):
        return
    counters = [job.totals.counters] + ([] if hottest.task.winner else [outcome.counters])
    all_records = max(sum(c.get(Counter.REDUCE_INPUT_RECORDS, 0) for c in counters), hot.records, 1)
    keys = sum(each.get(Counter.REDUCE_INPUT_GROUPS, 0) for each in counters)
    its_records = max(outcome.counters.get(Counter.REDUCE_INPUT_RECORDS, 0), hot.records, 1)
    share = hot.records / all_records
    stands_out = share >= HOT_SHARE and share * keys >= HOT_FACTOR
    if hot.records < 2 or not (stands_out or share >= min(0.5, 1.5 / len(job.reduces.tasks))):
        return
    others = [_work_ms(a) for a in _thinned(reduces, REDUCES_COMPARED) if a is not hottest]
    took_ms, typical_ms = _work_ms(hottest), median(others or [0])
    against = f", against {format_duration(typical_ms)} for a typical one" if others else ""
    yield Finding(
        min(took_ms - typical_ms, took_ms * hot.records / its_records),
        f"The key {hot.key} is hot: it has {hot.records:,} records, {share:.0%} of all that were "
        f"reduced. Its reduce took {format_duration(took_ms)}{against}. One key is never shared "
        f"among reduces, so add a combiner or split the key. See {hottest.id}.",
    )


def _unsplittable(maps: list[Attempt]) -> Iterator[Finding]:
    uncut = [a for a in maps if a.task.split and a.task.split.unsplittable]
    slowest = max(uncut, key=lambda attempt: attempt.elapsed_ms, default=None)
    if not (slowest and slowest.task.split):
        return
    others = [a.elapsed_ms for a in _thinned(maps, MAPS_COMPARED) if a is not slowest]
    typical_ms = median(others or [0])
    if slowest.elapsed_ms < 2 * typical_ms:
        return
    against = f", against {format_duration(typical_ms)} for a typical map" if others else ""
    path = slowest.task.label.removesuffix(f":0+{_size(slowest)}")
    yield Finding(
        slowest.elapsed_ms - typical_ms,
        f"{path} cannot be split, so one map read all "
        f"{format_size(_size(slowest))} of it and took {format_duration(slowest.elapsed_ms)}"
        f"{against}. Store it as several files, or uncompressed. See {slowest.id}.",
    )


def _slow_node(cluster: ClusterState, maps: list[Attempt]) -> Iterator[Finding]:
    compared = _thinned(maps, MAPS_COMPARED)
    by_node: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in compared:
        by_node[attempt.node].append(attempt)
    # One slow map may be the fault of its input, so a node is judged by two at least.
    paces = {
        node: median(attempt.elapsed_ms / max(_size(attempt), 1) for attempt in attempts)
        for node, attempts in by_node.items()
        if len(attempts) > 1
    }
    if len(paces) < 2:
        return
    node = max(paces, key=paces.__getitem__)
    its_pace = paces.pop(node)
    factor = its_pace / (median(paces.values()) or its_pace or 1)
    its_ms = median(attempt.elapsed_ms for attempt in by_node[node])
    others_ms = median(attempt.elapsed_ms for attempt in compared if attempt.node != node)
    # Small splits have a poor pace on any node, so its maps must also have taken longer.
    if min(factor, its_ms / max(others_ms, 1)) < SLOW_NODE_FACTOR:
        return
    its_maps = [attempt for attempt in maps if attempt.node == node]
    slots = tracker.slots[Kind.MAP] if (tracker := cluster.trackers.get(node)) else 1
    lost_ms = sum(attempt.elapsed_ms for attempt in its_maps) * (1 - 1 / factor)
    yield Finding(
        lost_ms / max(min(slots, len(its_maps)), 1),
        f"{node} is slow: its {len(its_maps):,} maps took {factor:.1f} times as long for each "
        f"byte as other nodes' (typically {format_duration(its_ms)} against "
        f"{format_duration(others_ms)}). Check its load and its disk.",
    )


def _outrun_node(job: Job) -> Iterator[Finding]:
    """A very slow node finishes no map at all: the evidence is a backup of the very same work."""
    delays_ms = {
        loser: loser.elapsed_ms - winner.elapsed_ms
        for loser in job.outrun
        if (winner := loser.task.winner)
        and loser.elapsed_ms >= SLOW_NODE_FACTOR * winner.elapsed_ms
    }
    if not delays_ms:
        return
    worst = max(delays_ms, key=delays_ms.__getitem__)
    count = sum(loser.node == worst.node for loser in job.outrun)
    yield Finding(
        delays_ms[worst],
        f"{worst.node} is slow: {count:,} of its maps lost to a backup on another node. One had "
        f"run for {format_duration(worst.elapsed_ms)}, and its backup took "
        f"{format_duration(worst.elapsed_ms - delays_ms[worst])}. Check its load and its disk. "
        f"See {worst.id}.",
    )


def _ended_at(attempt: Attempt) -> float:
    return attempt.started_at + attempt.elapsed_ms / 1000


def _map_ends(job: Job) -> list[float]:
    """When maps succeeded, also those whose output was lost later."""
    lost = [a for task, a in job.wasted.items() if task.kind is Kind.MAP]
    return sorted(_ended_at(a) for a in _winners(job.maps) + lost if a.progress.fraction == 1)


def _working_since(attempt: Attempt, map_ends: list[float], until: float) -> float:
    """A reduce only waits until the last map that ends before `until`."""
    ended = bisect_right(map_ends, until) if attempt.task.kind is Kind.REDUCE else 0
    return max(attempt.started_at, map_ends[ended - 1]) if ended else attempt.started_at


def _rerun(job: Job) -> Iterator[Finding]:
    map_ends, delays_s = _map_ends(job) if job.wasted else [], {}
    for task, first in job.wasted.items():
        if not task.winner or task.winner.started_at + CLOCK_GRAIN_S < _ended_at(first):
            continue  # It never ran again, or its backup was under way.
        if first.progress.fraction == 1 and task.kind is Kind.MAP:  # Its output was lost.
            delays_s[first] = task.winner.elapsed_ms / 1000
        else:
            since = _working_since(first, map_ends, _ended_at(first))
            delays_s[first] = task.winner.started_at - since
    if not delays_s:
        return
    worst = max(delays_s, key=delays_s.__getitem__)
    failure, others = outcome_of(worst).failure, len(delays_s) - 1
    why = failure.message.partition("\n")[0][:200].rstrip(".") if failure else ""
    more = f", as did {others:,} other task{'s' * (others > 1)}" if others else ""
    yield Finding(
        1000 * delays_s[worst],
        f"The job lost {format_duration(1000 * delays_s[worst])} when {worst.task.kind} "
        f"{worst.task.index} had to run again{more}. {why}. See {worst.id}.",
    )


def _absence(job: Job) -> Iterator[Finding]:
    """Attempts that finished while the JobTracker was away had to wait for it with their news."""
    winners = (winner for stage in job.stages.values() for winner in _winners(stage))
    spanning = [a for a in winners if a.started_at < a.timed_from <= _ended_at(a) + CLOCK_GRAIN_S]
    map_ends, waits_ms = _map_ends(job) if spanning else [], {}
    for attempt in _thinned(spanning, REDUCES_COMPARED):
        since = _working_since(attempt, map_ends, _ended_at(attempt))
        work_ms = outcome_of(attempt).counters.get(Counter.TASK_MILLISECONDS, 0)
        idle_ms = 1000 * (_ended_at(attempt) - since) - work_ms
        waits_ms[attempt] = min(idle_ms, 1000 * (attempt.timed_from - attempt.started_at))
    if waits_ms:
        worst = max(waits_ms, key=waits_ms.__getitem__)
        yield Finding(
            waits_ms[worst],
            f"The job lost about {format_duration(max(waits_ms[worst], 0))} while the JobTracker "
            f"was down or paused, until its restart. Its tasks waited for it. See {worst.id}.",
        )


def _tiny_maps(cluster: ClusterState, job: Job, maps: list[Attempt]) -> Iterator[Finding]:
    if len(maps) < MANY_MAPS:
        return
    sample = _thinned(maps, REDUCES_COMPARED)
    size_bytes = round(median(map(_size, sample)))
    took_ms = sum(attempt.elapsed_ms for attempt in sample)
    own_ms = sum(outcome_of(a).counters.get(Counter.USER_CODE_MILLISECONDS, 0) for a in sample)
    if 0 < size_bytes < TINY_SPLIT_BYTES and own_ms < took_ms / 2:
        slots = sum(tracker.slots[Kind.MAP] for tracker in cluster.trackers.values())
        yield Finding(
            (took_ms - own_ms) * len(maps) / len(sample) / max(slots, 1),
            f"Too many maps: the job had {len(job.maps.tasks):,}, of about "
            f"{format_size(size_bytes)} each, and most of their time went to starting and ending "
            "them. Raise --split-size to make fewer.",
        )


def _idle_slots(
    cluster: ClusterState, kind: Kind, winners: list[Attempt], advice: str
) -> Iterator[Finding]:
    slots = sum(tracker.slots[kind] for tracker in cluster.trackers.values())
    if not winners or len(winners) > slots / 2:
        return
    took_ms = median(map(_work_ms, _thinned(winners, REDUCES_COMPARED)))
    tasks = f"1 {kind}, which" if len(winners) == 1 else f"{len(winners):,} {kind}s, which each"
    yield Finding(
        took_ms * (1 - len(winners) / slots),
        f"Too few tasks: the cluster has {slots:,} {kind} slots, and the job had only {tasks} "
        f"took about {format_duration(took_ms)}. {advice}",
    )


def _late_start(job: Job) -> Iterator[Finding]:
    for plan in _winners(job.stages[Kind.PLAN]):
        waited_ms = (plan.started_at - job.submitted_at) * 1000
        if waited_ms >= LONG_JOB_MS and plan.task.launches == 1:
            yield Finding(
                waited_ms,
                f"The job waited {format_duration(waited_ms)} for its first slot. Raise its "
                "priority, or add nodes.",
            )


def _spills(job: Job) -> Iterator[str]:
    counters, maps = job.totals.counters, len(job.maps.tasks)
    spills, merges = counters.get(Counter.SPILLS, 0), counters.get(Counter.EXTRA_MERGES, 0)
    evidence = []
    if maps and spills >= MANY_SPILLS_PER_MAP * maps:
        evidence.append(f"each map spilled about {spills // maps:,} times")
    factor = EngineSettings.from_conf(job.conf).merge_factor if merges else 0
    if merges and maps > factor:  # No buffer would let a reduce merge so many at once.
        yield (
            f"Each reduce had the output of {maps:,} maps to merge, so {merges:,} of the merges "
            f"went back to disk. Raise --split-size to make fewer maps, or raise "
            f"mapreduce.task.io.sort.factor from {factor:,}."
        )
    elif merges:
        evidence.append(f"{merges:,} of the merges went back to disk")
    if evidence:
        yield (
            f"The sort buffer was too small: {', and '.join(evidence)}. Raise "
            "mapreduce.task.io.sort.mb, or add a combiner."
        )


def _user_code(job: Job) -> Iterator[str]:
    work_ms = job.totals.counters.get(Counter.TASK_MILLISECONDS, 0)
    own_ms = min(job.totals.counters.get(Counter.USER_CODE_MILLISECONDS, 0), work_ms)
    if own_ms >= max(MOSTLY_USER_CODE * work_ms, MOSTLY_USER_CODE * LONG_JOB_MS):
        yield (
            f"{own_ms / work_ms:.0%} of the tasks' time went to the job's own code "
            f"({format_duration(own_ms)} of {format_duration(work_ms)}), so that is where to "
            "look for speed."
        )
