"""The core's state as the REST API shows it. Nothing here changes it."""

import shlex
from collections.abc import Sequence

from howdah_common.messages import unpack
from howdah_engine.protocol.counters import Counter
from howdah_engine.protocol.messages import LIBRARIES_PHASE, Counters, Kind, Outcome
from howdah_jobtracker import ids
from howdah_jobtracker.core import pace, resuming
from howdah_jobtracker.core.model import SLOT_KINDS, Attempt, ClusterState, Job, Tracker
from howdah_jobtracker.core.rows import AttemptRow, JobRecord, storable
from howdah_jobtracker.core.totals import MAX_COUNTERS
from howdah_jobtracker.resources import (
    KEEPING,
    AttemptState,
    AttemptStatus,
    JobCommands,
    JobState,
    JobStatus,
    PoolStatus,
    Step,
    TaskState,
    TaskStatus,
    TrackerStatus,
)
from howdah_jobtracker.schedulers import read_pools

INPUTS_SHOWN = 100
NAME_CHARACTERS_SHOWN = 1000
# A shorter wait is the ordinary gap between two steps, and is not worth a message.
SAY_WAITING_AFTER_S = 1.0


def job_state(job: Job) -> JobState:
    if job.verdict and job.ended_at is not None:
        return job.verdict.state
    return JobState.RUNNING if job.plan else JobState.PREP


def job_status(cluster: ClusterState, job: Job) -> JobStatus:
    state = job_state(job)
    verdict = job.verdict if state.has_ended else None
    has_succeeded = state is JobState.SUCCEEDED
    until = cluster.now if job.ended_at is None else job.ended_at
    phases = dict.fromkeys(pace.phases(job), 1.0) if has_succeeded else pace.phases(job)
    waiting_for = None if verdict else _waiting_for(cluster, job)
    status = JobStatus(
        id=job.id,
        name=((job.plan and job.plan.name) or job.request.name)[:NAME_CHARACTERS_SHOWN],
        user=job.request.user,
        pool=job.pool,
        priority=job.priority,
        state=state,
        inputs=job.request.inputs[:INPUTS_SHOWN],
        output=job.request.output,
        map_progress=1.0 if has_succeeded else pace.progress(job.maps),
        reduce_progress=1.0 if has_succeeded else pace.progress(job.reduces),
        phases=phases,
        time_left_ms=None if waiting_for else pace.time_left_ms(job, phases, cluster.now),
        maps=len(job.maps.tasks),
        maps_done=len(job.maps.tasks) if has_succeeded else job.maps.done,
        reduces=len(job.reduces.tasks),
        reduces_done=job.reduces.done,
        counters=_live_counters(job),
        error=verdict.error if verdict else None,
        failure=verdict.failure if verdict else None,
        waiting_for=waiting_for,
        warnings=[*(job.plan.warnings if job.plan else ()), *job.totals.warnings()],
        findings=job.findings,
        replaced=verdict.replaced if verdict else [],
        reuse=verdict.reuse if verdict else None,
        kept=verdict.kept if verdict else None,
        submitted_ms=job.submitted_ms,
        elapsed_ms=round((until - job.submitted_at) * 1000),
    )
    if has_succeeded and job.plan and (earlier := job.plan.up_to_date):
        tasks = dict.fromkeys(("maps", "maps_done"), earlier.maps)
        tasks |= dict.fromkeys(("reduces", "reduces_done"), earlier.reduces)
        counters, warnings = resuming.counters_of(earlier), status.warnings + earlier.warnings
        return status.model_copy(update=tasks | {"counters": counters, "warnings": warnings})
    return status


def _live_counters(job: Job) -> Counters:
    counters = dict(job.totals.counters)
    for attempt in pace.leaders(job.maps) + pace.leaders(job.reduces):
        if not attempt.task.winner:
            for name, value in attempt.progress.counters.items():
                if name in counters or len(counters) < MAX_COUNTERS:
                    counters[name] = counters.get(name, 0) + value
    counters |= +job.counters
    return storable(counters)


def _waiting_for(cluster: ClusterState, job: Job) -> str | None:
    if job.step_delay:
        return job.step_delay
    if resuming.is_being_kept(cluster, job):
        return KEEPING if cluster.now - job.verdict_at >= SAY_WAITING_AFTER_S else None
    for attempt in job.running():
        if attempt.progress.phase == LIBRARIES_PHASE:
            return attempt.progress.status
    if cluster.now - job.busy_at < SAY_WAITING_AFTER_S:
        return None
    for kind in SLOT_KINDS:
        if job.wants(kind) and not job.stage_for(kind).running:
            if lack := _lack_of_trackers(cluster, job, kind):
                return lack
            if kind is Kind.MAP or job.maps.is_done:
                return f"Waiting for a {kind} slot."
    if job.step and not any(job.running()):
        return f"Waiting for the file system, to write {job.request.output}."
    return None


def _lack_of_trackers(cluster: ClusterState, job: Job, kind: Kind) -> str | None:
    python = job.request.python
    able = [t for t in cluster.trackers.values() if python in (None, t.python)]
    if not cluster.trackers:
        return cluster.without_trackers
    if not able:
        return f"No TaskTracker runs Python {python}. The job goes on when one joins."
    if not (able := [tracker for tracker in able if tracker.slots[kind]]):
        return f"No TaskTracker has a {kind} slot. The job goes on when one joins."
    if lack := lack_of_gpus(job, able):
        return f"{lack} The job goes on when one with enough joins (howdah.tasktracker.gpus)."
    if not any(tracker.has_free_gpus(job) for tracker in able):
        return "Waiting for a GPU."
    return None


def lack_of_gpus(job: Job, trackers: Sequence[Tracker]) -> str | None:
    needed, most = job.settings.gpus, max(tracker.gpus for tracker in trackers)
    if most >= needed:
        return None
    have = f"more than {most}" if most else "any"
    return f"Each task needs {needed} GPU{'s' * (needed > 1)}, and no TaskTracker has {have}."


def step(job: JobStatus, number: int, reads: list[int]) -> Step:
    reused = (job.counters.get(name, 0) for name in (Counter.REUSED_MAPS, Counter.REUSED_REDUCES))
    return Step(
        **job.model_dump(include={"id", "name", "state", "elapsed_ms"}),
        number=number,
        tasks=job.maps + job.reduces,
        reused_tasks=sum(reused),
        is_up_to_date=bool(job.reuse and job.reuse.is_up_to_date),
        reads=reads,
    )


def commands(record: JobRecord, replay_file: str | None) -> JobCommands:
    """Each word is quoted here, so that nothing that a client has sent can be another command."""
    submitter, resume = record.request.submitter, None
    if record.verdict and record.verdict.state is not JobState.SUCCEEDED and submitter.resume_words:
        words = ["howdah", *submitter.resume_words]
        resume = f"cd {shlex.quote(submitter.folder)} && {shlex.join(words)}"
    replay = replay_file and shlex.join(["howdah", "replay", replay_file])
    return JobCommands(host=submitter.host, replay=replay, resume=resume)


def attempt_status(row: AttemptRow, running: Attempt | None = None) -> AttemptStatus:
    outcome = Outcome.unpack(row.outcome) if row.outcome else Outcome()
    split, phase, status = unpack(row.texts)
    derived = {
        "task": ids.task_of(row.id),
        "phase": phase,
        "status": status,
        "counters": running.progress.counters if running else outcome.counters,
        "failure": outcome.failure,
        "split": split,
        "hot_key": outcome.hot_key,
        "is_reused": bool(outcome.memo and outcome.memo.is_reused),
    }
    return AttemptStatus.model_validate(row._asdict() | derived)  # Other columns are dropped.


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


def pools(cluster: ClusterState) -> list[PoolStatus]:
    """Those that have settings or jobs, by name. A job is planned in a map slot."""
    weights = {name: settings.weight for name, settings in read_pools(cluster.conf).items()}
    members: dict[str, list[Job]] = {name: [] for name in weights}
    for job in cluster.jobs.values():
        members.setdefault(job.pool, []).append(job)
    return [
        PoolStatus(
            name=name,
            weight=weights.get(name, 1.0),
            jobs=len(jobs),
            maps_running=sum(len(j.maps.running) + len(j.stages[Kind.PLAN].running) for j in jobs),
            reduces_running=sum(len(job.reduces.running) for job in jobs),
            tasks_pending=sum(len(stage.pending) for job in jobs for stage in job.stages.values()),
        )
        for name, jobs in sorted(members.items())
    ]


def tracker_status(cluster: ClusterState, tracker: Tracker) -> TrackerStatus:
    if tracker.node in cluster.lost:
        state = "lost"
    else:
        state = "set_aside" if tracker.strikes.is_out(cluster.now) else "live"
    return TrackerStatus(
        node=tracker.node,
        url=tracker.url,
        rack=tracker.rack,
        python=tracker.python,
        state=state,
        map_slots=tracker.slots[Kind.MAP],
        reduce_slots=tracker.slots[Kind.REDUCE],
        maps_running=tracker.busy[Kind.MAP],
        reduces_running=tracker.busy[Kind.REDUCE],
        failures=tracker.failures,
        silent_s=cluster.now - tracker.heard_at,
        load=tracker.load,
    )
