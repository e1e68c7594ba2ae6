"""A job's tasks, as their stored attempts tell of them."""

from collections.abc import Iterator

from howdah_engine.protocol.messages import Kind
from howdah_jobtracker import ids
from howdah_jobtracker.resources import (
    AttemptState,
    AttemptStatus,
    JobStatus,
    TaskState,
    TaskStatus,
)


def places(job: JobStatus, kind: Kind | None, start: int, limit: int) -> Iterator[tuple[Kind, int]]:
    """The kinds and indexes of tasks from the place `start`, where maps come before reduces."""
    maps = job.maps if kind in (None, Kind.MAP) else 0
    reduces = job.reduces if kind in (None, Kind.REDUCE) else 0
    for place in range(start, min(start + limit, maps + reduces)):
        yield (Kind.MAP, place) if place < maps else (Kind.REDUCE, place - maps)


def task_status(
    job: JobStatus, kind: Kind, index: int, attempts: list[AttemptStatus]
) -> TaskStatus:
    running = [a for a in attempts if a.state is AttemptState.RUNNING]
    winners = [a for a in attempts if a.state is AttemptState.SUCCEEDED]
    leader = max(running or winners, key=lambda attempt: attempt.progress, default=None)
    task_id = ids.task_id(job.id, kind, index)
    if leader:
        state = TaskState(leader.state)
    elif job.failure and ids.task_of(job.failure.attempt_id) == task_id:
        state = TaskState.FAILED
    else:
        state = TaskState.KILLED if job.state.has_ended else TaskState.PENDING
    return TaskStatus(
        id=task_id,
        kind=kind,
        index=index,
        state=state,
        progress=leader.progress if leader else 0.0,
        split=attempts[0].split if attempts else "",
        counters=leader.counters if leader else {},
        attempts=[attempt.id for attempt in attempts],
    )
