"""Speculation: finds the stragglers, which a second attempt on another node should race.

An attempt is judged against finished peers, scaled up by its size, so one that is only larger than
they were is never behind. It is a straggler if it is overdue, and a fresh attempt would be done
before it. Settings, REST and the dashboard call the second attempt a backup.

Say that finished maps took 10 s for 100 MB. A map of 200 MB is then expected to take 20 s, and is
overdue at 30 s. If it is 25% done by then, it has 90 s left at its pace, so a fresh attempt would
gain 70 s. If it is 75% done, it has 10 s left, and is left alone.
"""

from statistics import median

from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import Counters, Kind, Outcome
from howdah_jobtracker.core.model import Attempt, ClusterState, Job, Peer, Stage

SPECULATE_EVERY_S = 0.25
# How many times its expected duration an attempt must have run. Below that, estimates are noise.
OVERDUE = 1.5
TASKS_PER_SPECULATION = 100


def add_peer(cluster: ClusterState, winner: Attempt, outcome: Outcome) -> None:
    if winner.timed_from == winner.started_at:
        duration_s = cluster.now - _working_since(winner)
        winner.task.stage.peers.append(Peer(duration_s, _size(winner, outcome.counters)))


def find_stragglers(cluster: ClusterState) -> None:
    if cluster.now - cluster.speculated_at < SPECULATE_EVERY_S:
        return
    cluster.speculated_at = cluster.now
    for job in cluster.jobs.values():
        # A reduce that waits for a map is not slow, and a fresh one would need the gone maps.
        reduces_work = job.maps.is_done and not job.gone
        job.maps.stragglers = _stragglers(cluster, job, job.maps, job.settings.speculate_maps)
        job.reduces.stragglers = _stragglers(
            cluster, job, job.reduces, job.settings.speculate_reduces and reduces_work
        )


def _stragglers(cluster: ClusterState, job: Job, stage: Stage, is_allowed: bool) -> list[Attempt]:
    if not (is_allowed and stage.peers and stage.running) or stage.pending:
        return []
    typical_s = median(peer.duration_s for peer in stage.peers)
    s_per_byte = median(peer.duration_s / max(peer.size_bytes, 1) for peer in stage.peers)
    room = max(job.settings.max_speculative, len(stage.tasks) // TASKS_PER_SPECULATION)
    gains = {}
    for attempt in stage.running.values():
        room -= attempt.is_backup
        if attempt.is_speculated or len(attempt.task.running) > 1:
            continue
        expected_s = max(typical_s, s_per_byte * _size(attempt, attempt.progress.counters))
        age_s = cluster.now - _working_since(attempt)
        is_overdue = age_s >= max(OVERDUE * expected_s, job.settings.speculate_after_ms / 1000)
        if is_overdue and (gain_s := _time_left_s(cluster, attempt) - expected_s) > 0:
            gains[attempt] = gain_s
    job.slow_nodes.update(attempt.node for attempt in gains)
    return sorted(gains, key=lambda attempt: -gains[attempt])[: max(room, 0)]


def _working_since(attempt: Attempt) -> float:
    maps_done_at = attempt.task.job.maps_done_at
    if attempt.task.kind is Kind.REDUCE and maps_done_at is not None:
        return max(attempt.timed_from, maps_done_at)
    return attempt.timed_from


def _size(attempt: Attempt, counters: Counters) -> int:
    split = attempt.task.split
    return split.size_bytes if split else counters.get(Counter.REDUCE_SHUFFLE_BYTES, 0)


def _time_left_s(cluster: ClusterState, attempt: Attempt) -> float:
    """Estimate by the pace so far. An attempt that is stuck may stay so for as long again."""
    since, fraction = _working_since(attempt), attempt.progress.fraction
    moved_at = max(attempt.moved_at, since)
    still_s = cluster.now - moved_at
    by_pace_s = (moved_at - since) * (1 - fraction) / max(fraction, 0.001) - still_s
    return max(by_pace_s, still_s)
