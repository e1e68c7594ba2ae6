"""Works out every index and total of the core afresh, and checks it."""

from collections import Counter

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker.core import attempts
from howdah_jobtracker.core.model import SLOT_FOR, SLOT_KINDS, ClusterState, Job, Task, Tracker
from howdah_jobtracker.core.totals import MAX_COUNTERS
from howdah_jobtracker.resources import AttemptState


def story(cluster: ClusterState, subject: str) -> str:
    """The recent past of a job, a task, an attempt or a node."""
    kind, _, rest = subject.partition("_")
    key = rest if kind in ("job", "task", "attempt") else subject
    lines = (f"{at:9.3f} {about}: {text}" for at, about, text in cluster.story)
    return "\n".join(line for line in lines if key in line)


def validate(cluster: ClusterState) -> None:
    assert not cluster.trackers.keys() & cluster.lost.keys()
    assert cluster.held.keys() == {node for node, t in cluster.trackers.items() if t.held}
    subject = ""
    try:
        for tracker in cluster.trackers.values():
            subject = tracker.node
            _check_tracker(cluster, tracker)
        for job in cluster.jobs.values():
            for stage in job.stages.values():
                for task in stage.tasks:
                    subject = task.id
                    _check_task(cluster, task)
            subject = job.id
            _check_job(cluster, job)
    except AssertionError as error:
        error.add_note(f"The story of {subject}:\n{story(cluster, subject)}")
        raise


def _check_tracker(cluster: ClusterState, tracker: Tracker) -> None:
    slots = [(SLOT_FOR[a.task.kind], a.slot) for a in tracker.attempts.values()]
    assert len(set(slots)) == len(slots), "two attempts share a slot"
    booked = Counter(kind for kind, _ in slots)
    dying = Counter(dying.slot_kind for dying in tracker.dying.values())
    for kind in SLOT_KINDS:
        assert booked[kind] <= tracker.slots[kind], "it is overbooked"
        assert tracker.busy[kind] == booked[kind] + dying[kind], "its slots are miscounted"
    for attempt in tracker.attempts.values():
        assert cluster.running_attempt(attempt.id) is attempt, "its job does not know an attempt"
        assert attempt.incarnation == tracker.incarnation


def _check_task(cluster: ClusterState, task: Task) -> None:
    job, stage = task.job, task.stage
    states = [task in stage.pending, bool(task.running), task.is_done]
    assert states.count(True) == 1, f"pending, running, done: {states}"
    assert len({attempt.node for attempt in task.running}) == len(task.running) <= 2
    for attempt in task.running:
        assert attempt.state is AttemptState.RUNNING and job.is_active
        assert cluster.trackers[attempt.node].attempts[attempt.id] is stage.running[attempt.id]
    if winner := task.winner:
        assert winner.state is AttemptState.SUCCEEDED
        if task.kind is Kind.MAP and job.reduces.tasks:
            places = [task in job.outputs.get(winner.node, ()), task in job.gone, not task.is_done]
            assert places.count(True) == 1, f"on offer, gone, stale: {places}"
            assert not places[0] or cluster.trackers[winner.node].incarnation == winner.incarnation
    else:
        assert not task.retry_state.is_stale


def _check_job(cluster: ClusterState, job: Job) -> None:
    counters: Counter[str] = Counter()
    skipped = 0
    for stage in job.stages.values():
        assert stage.done == sum(task.is_done for task in stage.tasks)
        assert len(stage.pending) == sum(task in stage.pending for task in stage.tasks)
        assert len(stage.running) == sum(len(task.running) for task in stage.tasks)
        for task in stage.tasks:
            if task.winner:
                outcome = attempts.outcome_of(task.winner)
                counters.update(outcome.counters)
                skipped += outcome.skipped
    assert job.totals.skipped == skipped
    if len(job.totals.counters) < MAX_COUNTERS:
        assert Counter(job.totals.counters) == counters, "the counters are not the winners'"
    assert job.stale_maps == sum(task.retry_state.is_stale for task in job.maps.tasks)
    assert job.rejected_maps == sum(bool(task.retry_state.rejection) for task in job.maps.tasks)
    assert not (job.is_active and job.gone and job.reduces.pending), "a needed map is not run again"
    assert all(any(a in t.dying for t in cluster.trackers.values()) for a in job.dying)
    if job.is_publishing:
        assert not job.rejected_maps
        assert all(task.winner for stage in job.stages.values() for task in stage.tasks)
