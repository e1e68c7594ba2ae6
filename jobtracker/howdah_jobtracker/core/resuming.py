"""The core's part in finished work: it passes keys on, and adds up what was reused and kept.

Attempts decide for themselves whether kept work is valid, so a reused task is a winner like any
other. A job that fails without having resumed has its trackers keep its work before the clean-up.
"""

from howdah_engine.protocol.counters import Counter, without_times
from howdah_engine.protocol.messages import Counters, Kind, Outcome
from howdah_engine.protocol.resuming import (
    FinishedJob,
    Kept,
    Keys,
    Memo,
    Resuming,
    Reuse,
    digest,
    first_few,
    work_name,
)
from howdah_jobtracker.core import attempts
from howdah_jobtracker.core.model import Attempt, ClusterState, Job, Task, Tracker
from howdah_jobtracker.core.rows import Verdict, storable
from howdah_jobtracker.resources import JobState

MAX_KEEPING_S = 600.0
NOT_KEPT = "they had not finished, or their work is no longer kept"
_SLOT_TIMES = Counter.SLOTS_MILLIS_MAPS, Counter.SLOTS_MILLIS_REDUCES


def orders_for(task: Task) -> Resuming | None:
    job, request, is_plan = task.job, task.job.request, task.kind is Kind.PLAN
    if task.retry_state.left_out or not (request.resume or job.settings.keep_work):
        return None
    used_ms = request.earlier_slot_ms + sum(job.counters[name] for name in _SLOT_TIMES)
    return Resuming(
        resume=request.resume,
        # A map that has a winner runs again because that one's output cannot be used.
        may_reuse=bool(request.resume) and not (task.winner or task.retry_state.merge),
        may_keep=job.settings.keep_work and not task.retry_state.merge,
        due_ms=job.settings.keep_after_ms - used_ms,
        name=(job.plan and job.plan.name) or request.name,
        lineage=request.lineage,
        keys=job.plan.keys if job.plan else Keys(),
        origins=request.origins if is_plan else {},
        earlier=request.earlier if is_plan else None,
    )


def place_at_kept_work(cluster: ClusterState, task: Task) -> None:
    job, identity = task.job, task.split.identity if task.split else ""
    if job.kept_on:
        node = job.kept_on.get(work_name(job.request.lineage, task.kind, task.index, identity))
        if node in cluster.trackers:
            task.nodes, task.has_kept_work = (node,), True


def conclude(cluster: ClusterState, job: Job, verdict: Verdict, output_version: str) -> Verdict:
    """Add to a verdict what the job has reused and kept."""
    if job.plan and (earlier := job.plan.up_to_date) and verdict.state is JobState.SUCCEEDED:
        is_of_earlier_code = earlier.is_tainted or earlier.key != job.plan.keys.job[0]
        count = is_of_earlier_code * (earlier.maps + earlier.reduces)
        reuse = Reuse(is_up_to_date=True, earlier_code=count)
        return verdict.model_copy(update={"finished": earlier, "reuse": reuse})
    tasks = (task for stage in job.stages.values() for task in stage.tasks)
    outcomes = {task.winner: attempts.outcome_of(task.winner) for task in tasks if task.winner}
    memos = {winner: outcome.memo or Memo() for winner, outcome in outcomes.items()}
    kept = sum((memo.kept for memo in memos.values() if job.request.resume), Kept())
    slot_ms = sum(winner.elapsed_ms for winner in memos if winner.task.kind is not Kind.PLAN)
    changes: dict[str, object] = {}
    if job.request.resume:
        changes["reuse"] = _reuse(job, list(memos.values()), kept)
    if verdict.state is JobState.SUCCEEDED:
        changes["finished"] = _finished(job, outcomes, slot_ms, output_version)
    elif job.request.resume:
        changes["kept"] = kept
    elif slot_ms and job.request.earlier_slot_ms + slot_ms >= job.settings.keep_after_ms:
        for node in {winner.node for winner, memo in memos.items() if memo.is_held}:
            if job.settings.keep_work and (tracker := cluster.trackers.get(node)):
                tracker.keeping.add(job.id)
                cluster.to_answer[tracker] = None
                changes["kept"] = kept
    return verdict.model_copy(update=changes)


def _reuse(job: Job, memos: list[Memo], kept: Kept) -> Reuse:
    reasons = []
    if sum(memo.is_reused for memo in memos) < len(job.maps.tasks + job.reduces.tasks):
        reasons = first_few(reason for memo in memos for reason in memo.reasons) or [NOT_KEPT]
    earlier_code = sum(memo.is_of_earlier_code for memo in memos)
    return Reuse(earlier_code=earlier_code, reasons=reasons, problems=kept.problems)


def _finished(
    job: Job, outcomes: dict[Attempt, Outcome], slot_ms: int, output_version: str
) -> FinishedJob:
    assert job.plan
    keys, is_tainted = job.plan.keys.job, False
    reads: dict[str, str] = {}
    identities: dict[str, str] = {}
    for winner, outcome in outcomes.items():
        if winner.task.kind is Kind.PLAN:
            continue
        memo = outcome.memo or Memo()
        is_tainted |= memo.is_tainted
        # Tasks that saw one thing in two states are together valid for neither.
        seen = (each for each in (memo.reads or {}).items() if not each[0].startswith("task "))
        if memo.reads is None or any(reads.setdefault(name, it) != it for name, it in seen):
            keys = []
        if job.request.is_temporary and outcome.manifest and memo.identity:
            identity = digest(memo.identity, [each.written for each in outcome.columns.values()])
            identities |= dict.fromkeys(outcome.manifest.files, identity)
    return FinishedJob(
        key=keys[0] if keys else "",
        reads=reads,
        is_tainted=is_tainted,
        maps=len(job.maps.tasks),
        reduces=len(job.reduces.tasks),
        counters=storable(without_times(job.totals.counters)),
        warnings=job.totals.warnings(),
        identities=identities,
        output_version=output_version,
        slot_ms=slot_ms,
        keep_after_ms=job.settings.keep_after_ms if job.settings.keep_work else None,
    )


def counters_of(earlier: FinishedJob) -> Counters:
    """Those of a job that was up to date."""
    reused = {Counter.REUSED_MAPS: earlier.maps, Counter.REUSED_REDUCES: earlier.reduces}
    return earlier.counters | {counter.value: count for counter, count in reused.items() if count}


def take_reports(cluster: ClusterState, tracker: Tracker, reports: dict[str, Kept | None]) -> None:
    for job_id in list(tracker.keeping):
        if not (job := cluster.jobs.get(job_id)):
            tracker.keeping.discard(job_id)
        elif (kept := reports.get(job_id)) and job.verdict and job.verdict.kept:
            tracker.keeping.discard(job_id)
            job.verdict = job.verdict.model_copy(update={"kept": job.verdict.kept + kept})
            cluster.touched[job] = None


def is_being_kept(cluster: ClusterState, job: Job) -> bool:
    return (
        bool(job.verdict and job.verdict.kept)
        and cluster.now - job.verdict_at < MAX_KEEPING_S
        and any(job.id in tracker.keeping for tracker in cluster.trackers.values())
    )
