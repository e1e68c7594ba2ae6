"""Trackers join, restart and are lost. Nothing that a retired incarnation says is believed."""

from howdah_common.errors import Unavailable, UsageError
from howdah_jobtracker.core import attempts, failures, shuffle
from howdah_jobtracker.core.events import Reply, Sweep
from howdah_jobtracker.core.model import ClusterState, Tracker
from howdah_jobtracker.protocol import Heartbeat, HeartbeatReply
from howdah_jobtracker.resources import AttemptState

RETIRED_KEPT = 16
LOST_KEPT_S = 24 * 3600
MAX_SLOTS = 10_000


def admit(cluster: ClusterState, beat: Heartbeat) -> Tracker | None:
    """The live tracker that `beat` speaks for, or None if it must rejoin."""
    live = cluster.trackers.get(beat.node)
    if live and live.incarnation == beat.incarnation:
        return live
    earlier = live or cluster.lost.get(beat.node)
    retired = [*earlier.retired, earlier.incarnation] if earlier else []
    if beat.incarnation in retired:
        return None
    _check_newcomer(cluster, beat, live)
    if live:
        lose(cluster, live, "restarted")
    tracker = Tracker.of(beat, retired[-RETIRED_KEPT:], cluster.now)
    cluster.lost.pop(beat.node, None)
    cluster.trackers[beat.node] = tracker
    cluster.unsaved.trackers[beat.node] = None
    if cluster.racks.get(beat.node) != beat.rack:
        cluster.racks[beat.node] = beat.rack
        for job in cluster.jobs.values():
            job.maps.pending.place_node(beat.node, beat.rack)
    if earlier:
        cluster.instructions.append(Sweep())
    cluster.log(beat.node, "joined")
    return tracker


def _check_newcomer(cluster: ClusterState, beat: Heartbeat, live: Tracker | None) -> None:
    if not (beat.node and (beat.node + beat.incarnation).isprintable()):
        raise UsageError(f"{beat.node!r} cannot be a node's name. Give it one in plain text.")
    if not all(0 <= slots <= MAX_SLOTS for slots in (beat.map_slots, beat.reduce_slots)):
        raise UsageError(f"A TaskTracker has 0 to {MAX_SLOTS:,} slots of each kind.")
    # Two trackers with one name would otherwise take turns to destroy each other's work.
    if live and live.url != beat.url and cluster.now - live.heard_at < cluster.max_hold_s * 1.5:
        raise Unavailable(
            f"Another TaskTracker, at {live.url}, has the node name {beat.node}. This one joins "
            "once that has stopped; if both are to run, give it a name of its own."
        )


def expire(cluster: ClusterState) -> None:
    deadline = cluster.now - cluster.expiry_s
    for tracker in [t for t in cluster.trackers.values() if t.heard_at < deadline]:
        lose(cluster, tracker, f"was silent for {cluster.expiry_s:g} s")
    for node in [n for n, t in cluster.lost.items() if cluster.now - t.heard_at > LOST_KEPT_S]:
        del cluster.lost[node]
        cluster.racks.pop(node, None)
        cluster.unsaved.trackers[node] = None


def lose(cluster: ClusterState, tracker: Tracker, how: str) -> None:
    cluster.log(tracker.node, f"is lost: it {how}")
    lost = list(tracker.attempts.values())
    for attempt in lost:
        outcome = attempts.killed(f"Its TaskTracker, {tracker.node}, {how}.")
        attempts.end(cluster, attempt, AttemptState.KILLED, outcome)
    for attempt in lost:
        attempt.task.job.needs_sweep = True
        failures.count_loss(cluster, attempt)
        attempts.requeue(cluster, attempt.task)
    for job in cluster.jobs.values():
        shuffle.lose_outputs(cluster, job, tracker.node)
        if not job.dying.isdisjoint(tracker.dying):
            job.dying -= tracker.dying.keys()
            job.needs_sweep = True
            cluster.touched[job] = None
    if tracker.held:
        cluster.instructions.append(Reply(tracker.held.ticket, HeartbeatReply(rejoin=True)))
        del cluster.held[tracker.node]
    tracker.held = None
    tracker.dying.clear()
    tracker.busy.clear()
    cluster.lost[tracker.node] = cluster.trackers.pop(tracker.node)
    cluster.unsaved.trackers[tracker.node] = None
    cluster.metrics["trackers_lost"] += 1
    cluster.has_new_work = True  # A retry may have been waiting for this node.


def excuse_absence(cluster: ClusterState, away_s: float) -> None:
    """The JobTracker itself was paused, so nobody's silence counts."""
    cluster.log("jobtracker", f"was paused for {away_s:.1f} s")
    for tracker in cluster.trackers.values():
        tracker.heard_at = cluster.now
        for attempt in tracker.attempts.values():
            attempt.timed_from += away_s
            attempt.moved_at += away_s
    for job in cluster.jobs.values():
        job.complaints.clear()
        job.verdict_at += away_s
        if job.maps_done_at is not None:
            job.maps_done_at += away_s
